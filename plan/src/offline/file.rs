//! The file of a snapshot: one gzipped JSON document, with what is known about the cluster, and then all its objects.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::RandomState;
use std::sync::Arc;

use foldhash::HashSet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use super::redact::Redactor;
use crate::k8s::catalog::{Catalog, Resource};
use crate::k8s::identity::{GroupKind, Name, ObjectRef, is_addressable};
use crate::k8s::kinds::CRD;
use crate::k8s::object::{Depth, Object};
use crate::model::error::Result;
use crate::model::rules::Rules;
use crate::model::warning::Warning;
use crate::snapshot::best_effort::Check;
use crate::snapshot::read::{Access, Answer, Caller, DryRunOutcome, Failure, Query, Read, Verb};
use crate::snapshot::view::View;
use crate::util::budget::Budget;
use crate::util::decode::{self, JsonError};
use crate::util::encoding::{EncodingError, gunzip_within, gzip};
use crate::util::json::merge;
use crate::util::nesting;
use crate::util::text::excerpt;

const KIND: &str = "unwind.dev/Snapshot";
const FORMAT: u64 = 1;
/// The limit on a snapshot's JSON.
const MOST_MIB: u64 = 256;
const MOST_OBJECTS: usize = 300_000;
const LARGEST_OBJECT_MIB: usize = 32;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SnapshotProblem {
    #[error("it is not a file that `unwind snapshot` wrote")]
    OtherFile,
    #[error("it has format {0}, and this version of unwind reads format {FORMAT}; upgrade unwind")]
    OtherFormat(u64),
    #[error(
        "a snapshot may have {MOST_OBJECTS} objects and {MOST_MIB} MiB of JSON, and {LARGEST_OBJECT_MIB} MiB in one object"
    )]
    TooLarge,
    #[error(transparent)]
    Encoding(#[from] EncodingError),
    #[error("it is damaged: {0}")]
    Json(#[from] JsonError),
    #[error("it is damaged: it has an object twice, or one with no name or of an unknown kind")]
    BadObject,
}

/// Where and when a snapshot was taken.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Place {
    pub server: String,
    pub context: String,
    /// The default namespace. A kind that may not be listed in the whole cluster is listed there.
    pub namespace: Name,
    /// In RFC 3339.
    pub time: String,
}

/// Everything but the objects. Released versions have stored this, so a new field needs a default.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct About {
    #[serde(flatten)]
    place: Place,
    user: String,
    groups: Vec<String>,
    /// Each as a verb, a kind and a namespace. `None` means that the caller may do everything.
    permissions: Option<BTreeSet<(String, GroupKind, Option<Name>)>>,
    resources: Vec<Resource>,
    unavailable_groups: BTreeSet<Name>,
    failed_lists: Vec<FailedList>,
}

#[derive(Serialize, Deserialize)]
struct FailedList {
    kind: GroupKind,
    namespace: Option<Name>,
    forbidden: bool,
    message: Name,
}

/// Writes a snapshot. The engine lists each of [`Recorder::kinds`] in full, and adds what it gets.
pub struct Recorder {
    about: About,
    redactor: Redactor,
    objects: BTreeMap<ObjectRef, String>,
}

impl Recorder {
    /// Finds the caller's permissions, and the names that objects may refer to.
    pub fn new(view: &View, rules: &Rules, place: Place) -> Self {
        let catalog = view.catalog();
        let names = catalog.all().map(|resource| resource.kind.group.clone()).collect();
        let mut redactor =
            Redactor { rules: rules.clone(), names, managers: HashSet::default(), key: RandomState::new() };
        let mut permissions = (!view.allows(Access::Everything)).then(BTreeSet::new);

        for kind in catalog.searchable().map(|resource| &resource.kind) {
            let mut namespaces = BTreeSet::from([place.namespace.clone()]);
            for object in view.best_effort(Check::Hint).list_visible(kind.clone(), &namespaces, Depth::Metadata) {
                redactor.names.extend(object.id.namespace.iter().chain([&object.id.name]).cloned());
                redactor.managers.extend(object.managers.iter().map(|manager| Name::from(&**manager)));
                namespaces.extend(object.id.related_namespace().cloned());
                // The name of a CRD has its group, which may not be served.
                if object.is(CRD)
                    && let Some((_, group)) = object.id.name.split_once('.')
                {
                    redactor.names.insert(group.into());
                }
            }

            let Some(permissions) = &mut permissions else { continue };
            for verb in [Verb::Delete, Verb::Patch, Verb::Create] {
                let allows = |namespace: &Option<Name>| {
                    view.allows(Access::To { verb, kind: kind.clone(), namespace: namespace.clone(), name: None })
                };
                let allowed = if allows(&None) {
                    vec![None]
                } else {
                    namespaces.iter().cloned().map(Some).filter(allows).collect()
                };
                permissions.extend(allowed.into_iter().map(|namespace| (verb.word().into(), kind.clone(), namespace)));
            }
        }

        let Caller { user, groups } = view.caller().cloned().unwrap_or_default();
        let (resources, unavailable_groups) = (catalog.all().cloned().collect(), catalog.unavailable.clone());
        let about = About { place, user, groups, permissions, resources, unavailable_groups, failed_lists: Vec::new() };
        Self { about, redactor, objects: BTreeMap::new() }
    }

    pub fn kinds(&self) -> Vec<Resource> {
        self.about.catalog().searchable().cloned().collect()
    }

    /// What the snapshot keeps of an object, which was parsed in full from this JSON.
    pub fn redact(&self, object: &Object, json: &str) -> (ObjectRef, String) {
        let mut body = self.redactor.object(object, nesting::parse(json.as_bytes()).unwrap_or_default());
        // The items of a list do not say what they are. An identity has no version.
        let ObjectRef { kind, namespace, name } = &object.id;
        let metadata = json!({"namespace": namespace, "name": name, "uid": object.uid});
        merge(&mut body, &json!({"group": kind.group, "kind": kind.kind, "metadata": metadata}));
        (object.id.clone(), body.to_string())
    }

    /// Takes the redacted objects of a list, or the reason why there are none.
    pub fn add(&mut self, query: &Query, listed: Result<Vec<(ObjectRef, String)>, Failure>) {
        match listed {
            Ok(objects) => self.objects.extend(objects),
            Err(failure) => self.about.failed_lists.push(FailedList {
                kind: query.kind.clone(),
                namespace: query.namespace.clone(),
                forbidden: failure.is_forbidden(),
                message: failure.to_string().into(),
            }),
        }
    }

    pub fn count(&self) -> usize {
        self.objects.len()
    }

    /// Names the kinds that could not be listed in the whole cluster, and the API groups that are down.
    pub fn warnings(&self) -> Vec<Warning> {
        let mut kinds: BTreeSet<GroupKind> = self.about.failed_lists.iter().map(|list| list.kind.clone()).collect();
        kinds.extend(self.about.unavailable_groups.iter().map(|group| GroupKind::new(group, "*")));
        if kinds.is_empty() { Vec::new() } else { vec![Warning::IncompleteList(kinds.into_iter().collect())] }
    }

    /// The content of the file. One that could not be read again is an error.
    pub fn finish(self) -> Result<Vec<u8>, SnapshotProblem> {
        let objects: Vec<String> = self.objects.into_values().collect();
        let about = json!(self.about);
        let text = format!(
            "{{\"kind\":\"{KIND}\",\"format\":{FORMAT},\"about\":{about},\"objects\":[\n{}\n]}}\n",
            objects.join(",\n")
        );
        let largest = objects.iter().map(String::len).max().unwrap_or(0);
        if objects.len() > MOST_OBJECTS || largest > LARGEST_OBJECT_MIB << 20 || text.len() as u64 > MOST_MIB << 20 {
            return Err(SnapshotProblem::TooLarge);
        }
        Ok(gzip(text.as_bytes()))
    }
}

impl About {
    fn catalog(&self) -> Catalog {
        let mut catalog = Catalog::default();
        catalog.unavailable.clone_from(&self.unavailable_groups);
        for resource in self.resources.iter().filter(|resource| !resource.versions.is_empty()) {
            catalog.add(resource.clone());
        }
        catalog
    }
}

#[derive(Deserialize)]
struct Document<'a> {
    kind: Option<String>,
    format: Option<u64>,
    #[serde(borrow)]
    about: Option<&'a RawValue>,
    #[serde(borrow)]
    objects: Option<&'a RawValue>,
}

/// A snapshot that has been read.
pub struct Recording {
    about: About,
    pub time: Timestamp,
    pub catalog: Arc<Catalog>,
    objects: BTreeMap<ObjectRef, Box<str>>,
}

impl Recording {
    pub fn read(file: &[u8]) -> Result<Self, SnapshotProblem> {
        if !file.starts_with(&[0x1f, 0x8b]) {
            return Err(SnapshotProblem::OtherFile);
        }
        let json = gunzip_within(file, MOST_MIB)?;
        let document: Document = serde_json::from_slice(&json).map_err(JsonError::from)?;
        let (about, objects) = match (document.kind.as_deref(), document.format, document.about, document.objects) {
            (Some(KIND), Some(FORMAT), Some(about), Some(objects)) => (about.get(), objects.get()),
            (Some(KIND), Some(other), ..) if other != FORMAT => return Err(SnapshotProblem::OtherFormat(other)),
            _ => return Err(SnapshotProblem::OtherFile),
        };
        if about.len() > LARGEST_OBJECT_MIB << 20 {
            return Err(SnapshotProblem::TooLarge);
        }
        let mut about: About = decode::from_slice(about.as_bytes())?;
        about.place.server = excerpt(&about.place.server);
        let time = about.place.time.parse().or(Err(JsonError::UnexpectedShape { path: "about.time".into() }))?;
        let catalog = Arc::new(about.catalog());
        Ok(Self { objects: read_objects(objects, &catalog)?, about, time, catalog })
    }

    pub fn place(&self) -> &Place {
        &self.about.place
    }

    /// Events and dry runs need a server, so they tell nothing.
    pub fn answer(&self, read: &Read) -> Answer {
        match read {
            Read::List(query) => self.list(query, None),
            Read::Get(id, depth) => {
                self.list(&Query::unfiltered(&id.kind, id.namespace.as_ref(), *depth), Some(&id.name))
            }
            Read::Access(Access::Everything) => Answer::Allowed(self.about.permissions.is_none()),
            Read::Access(Access::To { verb, kind, namespace, .. }) => {
                let has =
                    |all: &BTreeSet<_>, namespace| all.contains(&(verb.word().to_owned(), kind.clone(), namespace));
                Answer::Allowed(
                    self.about.permissions.as_ref().is_none_or(|all| has(all, None) || has(all, namespace.clone())),
                )
            }
            Read::Caller => Answer::Caller(Caller { user: self.about.user.clone(), groups: self.about.groups.clone() }),
            Read::Events(..) => Answer::Events(Vec::new()),
            Read::DryRun(_) => Answer::DryRun(DryRunOutcome::Inconclusive),
        }
    }

    fn list(&self, query: &Query, name: Option<&Name>) -> Answer {
        if let Some(failure) = self.failure_of(query) {
            return Answer::Failed(failure);
        }
        let Query { kind, namespace, labels, depth } = query;
        let first =
            ObjectRef { kind: kind.clone(), namespace: namespace.clone(), name: name.cloned().unwrap_or_default() };
        let is_asked = |id: &ObjectRef| match name {
            Some(_) => *id == first,
            None => id.kind == *kind && (namespace.is_none() || id.namespace == *namespace),
        };

        let mut objects = Vec::new();
        for (_, json) in self.objects.range(&first..).take_while(|(id, _)| is_asked(id)) {
            match Object::parse(kind, json, *depth) {
                Ok(object) if labels.as_ref().is_none_or(|labels| object.labels.match_query(labels)) => {
                    objects.push(object)
                }
                Ok(_) => {}
                Err(error) => return Answer::Failed(Failure::Unavailable(error.to_string().into())),
            }
        }
        Answer::Objects(objects)
    }

    /// What was not listed is unknown, and never absent.
    fn failure_of(&self, query: &Query) -> Option<Failure> {
        if !self.catalog.searchable().any(|resource| resource.kind == query.kind) {
            return Some(Failure::Unavailable("a snapshot does not have this kind".into()));
        }
        let failed_in = |namespace: Option<&Name>| {
            self.about.failed_lists.iter().find(|list| list.kind == query.kind && list.namespace.as_ref() == namespace)
        };
        let mut failed = failed_in(None)?;
        if query.namespace.as_ref() == Some(&self.about.place.namespace) {
            failed = failed_in(query.namespace.as_ref())?;
        }
        let message = excerpt(&failed.message).into();
        Some(if failed.forbidden { Failure::Forbidden(message) } else { Failure::Unavailable(message) })
    }
}

/// Checks one item of the list at a time, since a list of all could take many times the memory of its text.
fn read_objects(list: &str, catalog: &Catalog) -> Result<BTreeMap<ObjectRef, Box<str>>, SnapshotProblem> {
    let mut rest = list.strip_prefix('[').ok_or(SnapshotProblem::OtherFile)?;
    let mut budget = Budget::for_objects();
    // A plan may hold all of them at once, so the budget has to see that they fit.
    let mut parsed = Vec::new();
    let mut objects = BTreeMap::new();
    loop {
        let mut items = serde_json::Deserializer::from_str(rest).into_iter::<&RawValue>();
        if rest.trim_start() == "]" {
            return Ok(objects);
        }
        let Some(Ok(item)) = items.next() else { return Err(SnapshotProblem::BadObject) };
        rest = rest[items.byte_offset()..].trim_start().trim_start_matches(',');

        let json = item.get();
        if objects.len() == MOST_OBJECTS || json.len() > LARGEST_OBJECT_MIB << 20 {
            return Err(SnapshotProblem::TooLarge);
        }
        Budget::for_document()
            .admit(json.as_bytes())
            .and_then(|()| budget.admit_object(json))
            .map_err(JsonError::from)?;
        let kind: GroupKind = serde_json::from_str(json).map_err(JsonError::from)?;
        let object = Object::parse(&kind, json, Depth::for_planning(&kind))?;
        let is_valid = catalog.serves(&kind) && is_addressable(&object.id.name);
        if !is_valid || objects.insert(object.id.clone(), json.into()).is_some() {
            return Err(SnapshotProblem::BadObject);
        }
        parsed.push(object);
    }
}
