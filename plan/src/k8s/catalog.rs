//! The kinds that a cluster serves, and how command lines name them.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use strsim::osa_distance;

use super::identity::{GroupKind, Name, ObjectRef};
use super::kinds::{CRD, EVENT, EVENT_V1, KnownKind};
use crate::util::json::Lookup;
use crate::util::text::{join_truncated, printable};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Resource {
    pub kind: GroupKind,
    /// The preferred version first.
    pub versions: Vec<Name>,
    pub plural: Name,
    /// The singular and the short names.
    pub aliases: Vec<Name>,
    pub namespaced: bool,
    /// It has both `list` and `delete`.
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

    /// An identity that has a namespace exactly when the kind has one.
    pub fn identify(&self, namespace: &str, name: &str) -> ObjectRef {
        if self.namespaced {
            ObjectRef::new(self.kind.clone(), namespace, name)
        } else {
            ObjectRef::cluster_scoped(self.kind.clone(), name)
        }
    }

    fn has_name(&self, name: &str) -> bool {
        self.kind.kind.eq_ignore_ascii_case(name)
            || self.plural.eq_ignore_ascii_case(name)
            || self.aliases.iter().any(|alias| alias.eq_ignore_ascii_case(name))
    }

    /// Whether the text after a kind's name, `GROUP` or `VERSION.GROUP`, fits. A group may be cut short at a dot.
    fn has_qualifier(&self, qualifier: &str) -> bool {
        if self.group_starts_with(qualifier) {
            return true;
        }
        let (version, group) = qualifier.split_once('.').unwrap_or((qualifier, ""));
        self.versions.iter().any(|served| **served == *version) && self.group_starts_with(group)
    }

    fn group_starts_with(&self, start: &str) -> bool {
        let rest = self.kind.group.strip_prefix(start);
        rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
    }
}

/// Why a word on the command line does not name one kind.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum KindError {
    #[error("the server has no kind \"{}\"", printable(.word))]
    Unknown { word: String },
    #[error(
        "\"{}\" names several kinds; write one of {}",
        printable(.word),
        join_truncated(.kinds.iter().map(GroupKind::word), 8)
    )]
    Ambiguous { word: String, kinds: Vec<GroupKind> },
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
        let known = match self.resources.entry(resource.kind.clone()) {
            Entry::Vacant(place) => {
                place.insert(resource);
                return;
            }
            Entry::Occupied(place) => place.into_mut(),
        };

        // Two resources can share a kind, as OpenShift's `templates` and `processedtemplates` do. The one that can be
        // listed and deleted stores the objects.
        if known.plural != resource.plural && known.searchable != resource.searchable {
            if resource.searchable {
                *known = resource;
            }
            return;
        }

        for version in resource.versions {
            if !known.versions.contains(&version) {
                known.versions.push(version);
            }
        }
    }

    pub fn get(&self, kind: &GroupKind) -> Option<&Resource> {
        self.resources.get(kind)
    }

    pub fn known(&self, kind: KnownKind) -> Option<&Resource> {
        self.get(&kind.into())
    }

    pub fn serves(&self, kind: &GroupKind) -> bool {
        self.resources.contains_key(kind)
    }

    pub fn all(&self) -> impl Iterator<Item = &Resource> {
        self.resources.values()
    }

    /// The kinds in which something could be left behind. Events expire by themselves.
    pub fn searchable(&self) -> impl Iterator<Item = &Resource> {
        self.all().filter(|resource| resource.searchable && !matches!(resource.kind.parts(), EVENT | EVENT_V1))
    }

    /// Finds a kind by `PLURAL.GROUP`, which is also the name of its CRD.
    pub fn by_plural(&self, qualified: &str) -> Option<&Resource> {
        let (plural, group) = qualified.split_once('.').unwrap_or((qualified, ""));
        self.all().find(|resource| *resource.plural == *plural && *resource.kind.group == *group)
    }

    /// The name that the CRD of a served kind would have.
    pub fn crd_of(&self, kind: &GroupKind) -> Option<ObjectRef> {
        Some(ObjectRef::cluster_scoped(CRD, &self.get(kind)?.crd_name()))
    }

    /// Drops a stray namespace, or fills in a missing one.
    pub fn normalize(&self, id: &ObjectRef, default_namespace: &str) -> ObjectRef {
        match self.get(&id.kind) {
            Some(resource) => resource.identify(id.namespace.as_deref().unwrap_or(default_namespace), &id.name),
            None => id.clone(),
        }
    }

    /// Whether a served kind is at most two typing mistakes away from this lower-case name and group.
    pub fn has_similar(&self, name: &str, group: &str) -> bool {
        self.all().any(|resource| {
            let in_name =
                osa_distance(name, &resource.kind.kind.to_ascii_lowercase()).min(osa_distance(name, &resource.plural));
            in_name + osa_distance(group, &resource.kind.group) <= 2
        })
    }

    /// Reads a kind as kubectl does, except that it does not choose between custom kinds of one name.
    pub fn resolve(&self, word: &str) -> Result<&Resource, KindError> {
        let lower_case = word.to_ascii_lowercase();
        let (name, qualifier) = match lower_case.split_once('.') {
            Some((name, qualifier)) => (name, Some(qualifier)),
            None => (lower_case.as_str(), None),
        };
        let matches: Vec<&Resource> = self
            .all()
            .filter(|resource| resource.has_name(name) && qualifier.is_none_or(|text| resource.has_qualifier(text)))
            .collect();

        let in_exact_group = matches.iter().find(|resource| Some(&*resource.kind.group) == qualifier);
        let built_in = matches.iter().find(|resource| !resource.kind.is_custom());
        if let Some(resource) = in_exact_group.or(built_in) {
            return Ok(resource);
        }
        match matches[..] {
            [] => Err(KindError::Unknown { word: word.into() }),
            [only] => Ok(only),
            _ => {
                let kinds = matches.iter().map(|resource| resource.kind.clone()).collect();
                Err(KindError::Ambiguous { word: word.into(), kinds })
            }
        }
    }
}
