//! The record of a release of ours, and the marks that its members carry.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::k8s::identity::{Name, ObjectRef, ReleaseId, Uid, digest};
use crate::k8s::kinds::{LEASE, SECRET};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::{Error, Result};
use crate::model::policy::Policy;
use crate::snapshot::view::View;
use crate::store::secrets::{self, RecordKind};

pub const RELEASE_MARK: &str = "unwind.dev/release";
pub const ADOPTED_FROM: &str = "unwind.dev/adopted-from";
pub const HOLDER_PREFIX: &str = "holders.unwind.dev/";
const USES: &str = "unwind.dev/uses";
const STATE: &str = "unwind.dev/state";
const COMPONENT: &str = "unwind.dev/component";
const MEMBERS: &str = "unwind.dev/members";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordEntry {
    pub id: ObjectRef,
    /// Unknown until the object has been applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<Uid>,
    #[serde(default)]
    pub policy: Policy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReleaseState {
    Applying,
    Applied,
    Deleting,
}

impl ReleaseState {
    pub fn word(self) -> &'static str {
        match self {
            Self::Applying => "applying",
            Self::Applied => "applied",
            Self::Deleting => "deleting",
        }
    }

    pub fn patch(self) -> Value {
        json!({"metadata": {"annotations": {STATE: self.word()}}})
    }
}

/// The part of a record that a metadata list shows.
#[derive(Clone, Debug, PartialEq)]
pub struct Head {
    pub release: ReleaseId,
    pub state: ReleaseState,
    /// Components in the same namespace that this release holds.
    pub uses: BTreeSet<Name>,
    /// It was applied only through `--uses`, so it goes with its last user.
    pub component: bool,
}

impl Head {
    pub fn of(secret: &Object) -> Option<Self> {
        let notes = &secret.annotations;
        let state =
            [ReleaseState::Applied, ReleaseState::Deleting].into_iter().find(|state| notes.has(STATE, state.word()));
        Some(Self {
            release: ReleaseId::new(secret.id.ns(), RecordKind::Release.name_in(&secret.id)?),
            state: state.unwrap_or(ReleaseState::Applying),
            uses: notes.get(USES).unwrap_or("").split_terminator(',').map(Into::into).collect(),
            component: notes.has(COMPONENT, "true"),
        })
    }

    pub fn is_using(&self, component: &ReleaseId) -> bool {
        self.release.namespace == component.namespace && self.uses.contains(&component.name)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub head: Head,
    pub entries: Vec<RecordEntry>,
    /// Of the manifests last applied, to tell whether two users of a component mean the same thing.
    pub digest: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Body<E> {
    release: ReleaseId,
    #[serde(default)]
    digest: Option<String>,
    members: E,
}

impl Record {
    pub fn read(view: &View, release: &ReleaseId) -> Result<Option<Arc<Self>>> {
        let Some(secret) = view.require(&head_of(release), Depth::Full)? else { return Ok(None) };
        view.decoded(&secret, || Self::decode(view, &secret)).map(Some)
    }

    fn decode(view: &View, secret: &Object) -> Result<Self> {
        let body: Body<Vec<RecordEntry>> = secrets::decode(view, secret)?;
        // A tool that replicates Secrets must not turn one release's record into another's.
        let head = Head::of(secret).filter(|head| head.release == body.release);
        let head = head
            .ok_or_else(|| Error::bad_record(&secret.id, format!("it is a copy of the record of {}", body.release)))?;
        Ok(Self { head, entries: body.members, digest: body.digest })
    }

    pub fn encode(&self) -> Vec<(ObjectRef, Value)> {
        let Head { release, state, uses, component } = &self.head;
        let annotations = json!({
            STATE: state.word(),
            USES: uses.iter().map(|name| &**name).collect::<Vec<_>>().join(","),
            COMPONENT: component.to_string(),
            MEMBERS: self.entries.len().to_string(),
        });
        let body = Body { release: release.clone(), digest: self.digest.clone(), members: &self.entries };
        secrets::encode(RecordKind::Release, &head_of(release), annotations, &body)
    }
}

pub fn head_of(release: &ReleaseId) -> ObjectRef {
    RecordKind::Release.head(&release.namespace, &release.name)
}

pub fn lock_of(release: &ReleaseId) -> ObjectRef {
    ObjectRef { kind: LEASE.into(), ..head_of(release) }
}

/// The releases of one namespace, or of all if it is empty.
pub fn heads(view: &View, namespace: &str) -> Result<Vec<(Head, LiveObject)>> {
    let secrets = view.select(SECRET, namespace, &RecordKind::Release.selector(), Depth::Metadata);
    let secrets = secrets.map_err(Error::unreadable("the release records"))?;
    Ok(secrets.into_iter().filter_map(|secret| Some((Head::of(&secret)?, secret))).collect())
}

/// The versions of some releases' records and of their users'. A plan holds for as long as these do.
pub fn versions(view: &View, releases: &BTreeSet<ReleaseId>) -> Result<Vec<(ReleaseId, Name)>> {
    let mut found = Vec::new();
    for namespace in releases.iter().map(|release| &release.namespace).collect::<BTreeSet<_>>() {
        for (Head { release, uses, .. }, secret) in heads(view, namespace)? {
            if releases.contains(&release) || uses.iter().any(|name| releases.contains(&release.sibling(name))) {
                found.push((release, secret.version.clone()));
            }
        }
    }
    Ok(found)
}

/// A release that cannot be looked up is taken to exist.
pub fn exists(view: &View, release: &ReleaseId) -> bool {
    !matches!(view.get(&head_of(release), Depth::Metadata), Ok(None))
}

/// Each holder of a shared object writes a key of its own, so that holders never contend for one field.
pub fn holder_key(release: &ReleaseId) -> String {
    format!("{HOLDER_PREFIX}{}", digest(release.to_string().as_bytes()))
}

/// The releases whose marks an object carries. Operators copy annotations, so a mark alone proves nothing.
pub fn marked_by(object: &Object) -> impl Iterator<Item = ReleaseId> {
    let marks = object.annotations.iter().filter(|(key, _)| *key == RELEASE_MARK || key.starts_with(HOLDER_PREFIX));
    marks.filter_map(|(_, value)| ReleaseId::from_mark(value))
}

/// The live releases that have applied an object: marked, and among its field managers unless those were wiped.
pub fn holders(view: &View, object: &Object) -> Vec<ReleaseId> {
    let original = object.owners.is_empty() && !object.managers.iter().any(|manager| manager.starts_with("unwind/"));
    let lists_it = |release: &ReleaseId| match Record::read(view, release) {
        Ok(record) => record.is_some_and(|record| record.entries.iter().any(|e| e.uid.as_ref() == Some(&object.uid))),
        Err(_) => true,
    };
    let applied = |release: &ReleaseId| object.is_managed_by(&release.manager()) || (original && lists_it(release));
    let mut holders: Vec<_> = marked_by(object).filter(|release| applied(release) && exists(view, release)).collect();
    holders.sort();
    holders.dedup();
    holders
}
