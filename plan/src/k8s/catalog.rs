//! The kinds that a cluster serves, and how command lines name them.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use crate::k8s::identity::{GroupKind, Name, ObjectRef};
use crate::k8s::kinds::{EVENT, EVENT_V1};
use crate::util::json::Lookup;
use crate::util::text::{join_truncated, printable};

#[derive(Clone, Debug, PartialEq)]
pub struct Resource {
    pub kind: GroupKind,
    /// The preferred version first.
    pub versions: Vec<Name>,
    pub plural: Name,
    /// The singular and the short names.
    pub aliases: Vec<Name>,
    pub namespaced: bool,
    /// Has both `list` and `delete`.
    pub searchable: bool,
}

impl Resource {
    /// What a CRD will serve once it is established.
    pub fn defined_by(crd: &Value) -> Option<Self> {
        let served = crd.items("/spec/versions").iter().filter(|version| version.is_true("/served"));
        Some(Self {
            kind: GroupKind::new(crd.text("/spec/group")?, crd.text("/spec/names/kind")?),
            versions: served.map(|version| version.str("/name").into()).collect(),
            plural: crd.text("/spec/names/plural")?.into(),
            aliases: Vec::new(),
            namespaced: crd.str("/spec/scope") != "Cluster",
            searchable: true,
        })
    }

    pub fn crd_name(&self) -> String {
        format!("{}.{}", self.plural, self.kind.group)
    }

    /// An identity with a namespace exactly when the kind has one.
    pub fn identify(&self, namespace: &str, name: &str) -> ObjectRef {
        ObjectRef::new(self.kind.clone(), if self.namespaced { namespace } else { "" }, name)
    }

    fn answers_to(&self, name: &str, qualifier: Option<&str>) -> bool {
        let group = &*self.kind.group;
        let in_group =
            |text: &str| group.strip_prefix(text).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
        let versioned = |text: &str| {
            let (version, rest) = text.split_once('.').unwrap_or((text, ""));
            self.versions.iter().any(|served| **served == *version) && in_group(rest)
        };
        [&self.kind.kind, &self.plural].into_iter().chain(&self.aliases).any(|known| known.eq_ignore_ascii_case(name))
            && qualifier.is_none_or(|text| in_group(text) || versioned(text))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Catalog {
    resources: BTreeMap<GroupKind, Resource>,
    /// Groups whose discovery failed, as it does behind a dead APIService.
    pub unavailable: BTreeSet<Name>,
}

impl Catalog {
    /// Adds a kind, or further versions of it.
    pub fn add(&mut self, resource: Resource) {
        match self.resources.get_mut(&resource.kind) {
            Some(known) => {
                let new: Vec<_> = resource.versions.into_iter().filter(|v| !known.versions.contains(v)).collect();
                known.versions.extend(new);
            }
            None => drop(self.resources.insert(resource.kind.clone(), resource)),
        }
    }

    pub fn get(&self, kind: &GroupKind) -> Option<&Resource> {
        self.resources.get(kind)
    }

    pub fn all(&self) -> impl Iterator<Item = &Resource> {
        self.resources.values()
    }

    /// The kinds in which something could be left behind. Events expire by themselves.
    pub fn searchable(&self) -> impl Iterator<Item = &Resource> {
        self.all().filter(|resource| resource.searchable && !matches!(resource.kind.parts(), EVENT | EVENT_V1))
    }

    pub fn by_plural(&self, qualified: &str) -> Option<&Resource> {
        let (plural, group) = qualified.split_once('.').unwrap_or((qualified, ""));
        self.all().find(|resource| *resource.plural == *plural && *resource.kind.group == *group)
    }

    /// Drops a stray namespace, or fills in a missing one.
    pub fn normalize(&self, id: &ObjectRef, default_namespace: &str) -> ObjectRef {
        match self.get(&id.kind) {
            Some(resource) => resource.identify(id.namespace.as_deref().unwrap_or(default_namespace), &id.name),
            None => id.clone(),
        }
    }

    /// Reads a kind as kubectl does, except that it does not choose between custom kinds of one name.
    pub fn resolve(&self, word: &str) -> Result<Option<&Resource>, String> {
        let word = word.to_ascii_lowercase();
        let (name, qualifier) = word.split_once('.').map_or((&*word, None), |(name, rest)| (name, Some(rest)));
        let matches: Vec<_> = self.all().filter(|resource| resource.answers_to(name, qualifier)).collect();
        let exact = matches.iter().find(|resource| Some(&*resource.kind.group) == qualifier);
        match (exact.or_else(|| matches.iter().find(|resource| !resource.kind.is_custom())), &matches[..]) {
            (Some(resource), _) | (None, [resource]) => Ok(Some(resource)),
            (None, []) => Ok(None),
            (None, several) => Err(format!(
                "\"{}\" names several kinds; write one of {}",
                printable(&word),
                join_truncated(several.iter().map(|resource| resource.kind.word()), 8)
            )),
        }
    }

    pub fn require(&self, word: &str) -> Result<&Resource, String> {
        self.resolve(word)?.ok_or_else(|| format!("the server has no kind \"{}\"", printable(word)))
    }
}
