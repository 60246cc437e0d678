//! The record of a release of unwind's own.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use crate::k8s::identity::{Name, ObjectRef, Within};
use crate::k8s::kinds::{LEASE, SECRET};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::{Error, RecordProblem, Result};
use crate::model::release::{MANAGER_PREFIX, ReleaseId, marked_by};
use crate::model::request::RecordEntry;
use crate::snapshot::view::View;
use crate::store::format1::journal as format1;
use crate::store::secrets::{self, RecordKind, StoredSecret};

const USES: &str = "unwind.dev/uses";
const STATE: &str = "unwind.dev/state";
const COMPONENT: &str = "unwind.dev/component";
const MEMBERS: &str = "unwind.dev/members";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ReleaseState {
    Applying,
    Applied,
    Deleting,
}

impl ReleaseState {
    /// As it is stored, and as `status` reports it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Applying => "applying",
            Self::Applied => "applied",
            Self::Deleting => "deleting",
        }
    }

    /// The merge patch that sets this state on a record's head.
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
    /// It was applied only as a component, so it is deleted with its last user.
    pub is_component: bool,
}

impl Head {
    pub fn of(secret: &Object) -> Option<Self> {
        let name = RecordKind::Release.name_in(&secret.id)?;
        let annotations = &secret.annotations;
        let later_states = [ReleaseState::Applied, ReleaseState::Deleting];
        let state = later_states.into_iter().find(|state| annotations.has(STATE, state.word()));
        Some(Self {
            release: ReleaseId::new(secret.id.ns(), name),
            state: state.unwrap_or(ReleaseState::Applying),
            uses: annotations.get(USES).unwrap_or("").split_terminator(',').map(Into::into).collect(),
            is_component: annotations.has(COMPONENT, "true"),
        })
    }

    pub fn is_using(&self, component: &ReleaseId) -> bool {
        self.release.namespace == component.namespace && self.uses.contains(&component.name)
    }

    pub fn components(&self) -> impl Iterator<Item = ReleaseId> {
        self.uses.iter().map(|name| self.release.sibling(name))
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub head: Head,
    pub entries: Vec<RecordEntry>,
    /// Of the manifests last applied, to tell whether two users of a component mean the same thing.
    pub digest: Option<String>,
}

impl Record {
    pub fn read(view: &View, release: &ReleaseId) -> Result<Option<Arc<Self>>> {
        let Some(secret) = view.require(&head_of(release), Depth::Full)? else { return Ok(None) };
        Ok(Some(view.decode_once(&secret, || Self::decode(view, &secret))?))
    }

    fn decode(view: &View, secret: &Object) -> Result<Self> {
        let stored: format1::Record = secrets::decode(view, secret)?;
        let release = stored.release;
        // A tool that replicates Secrets must not turn one release's record into another's.
        let Some(head) = Head::of(secret).filter(|head| head.release == release) else {
            return Err(Error::bad_record(&secret.id, RecordProblem::CopyOf(release)));
        };
        Ok(Self { head, entries: stored.members, digest: stored.digest })
    }

    pub fn encode(&self) -> Vec<StoredSecret> {
        let head = &self.head;
        let uses: Vec<&str> = head.uses.iter().map(|name| &**name).collect();
        let annotations = json!({
            STATE: head.state.word(),
            USES: uses.join(","),
            COMPONENT: if head.is_component { "true" } else { "false" },
            MEMBERS: self.entries.len().to_string(),
        });
        let stored = format1::Record {
            release: head.release.clone(),
            digest: self.digest.clone(),
            members: self.entries.clone(),
        };
        secrets::encode(RecordKind::Release, &head_of(&head.release), annotations, &stored)
    }
}

pub fn head_of(release: &ReleaseId) -> ObjectRef {
    RecordKind::Release.head(&release.namespace, &release.name)
}

pub fn lock_of(release: &ReleaseId) -> ObjectRef {
    head_of(release).with_kind(LEASE)
}

fn head_secrets(view: &View, namespace: &str) -> Result<Vec<LiveObject>> {
    let selector = RecordKind::Release.selector();
    Ok(view.require_selected(SECRET, Within::Namespace(namespace), &selector, Depth::Metadata)?)
}

/// The releases of one namespace.
pub fn heads(view: &View, namespace: &str) -> Result<Vec<Head>> {
    Ok(head_secrets(view, namespace)?.iter().filter_map(|secret| Head::of(secret)).collect())
}

/// The `resourceVersion` of a release's record.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RecordVersion {
    release: ReleaseId,
    version: Name,
}

/// The versions of some releases' records and of their users'. A plan holds for as long as these do.
pub fn versions(view: &View, releases: &BTreeSet<ReleaseId>) -> Result<Vec<RecordVersion>> {
    let namespaces: BTreeSet<&Name> = releases.iter().map(|release| &release.namespace).collect();
    let mut found = Vec::new();
    for namespace in namespaces {
        for secret in head_secrets(view, namespace)? {
            let Some(head) = Head::of(&secret) else { continue };
            if releases.contains(&head.release) || head.components().any(|component| releases.contains(&component)) {
                found.push(RecordVersion { release: head.release, version: secret.version.clone() });
            }
        }
    }
    Ok(found)
}

/// The existing releases that have applied an object. A release that cannot be looked up counts as existing.
pub fn holders(view: &View, object: &Object) -> Vec<ReleaseId> {
    let mut holders = Vec::new();
    for release in marked_by(object) {
        if was_applied_by(view, object, &release) && !view.is_absent(&head_of(&release)) {
            holders.push(release);
        }
    }
    holders.sort();
    holders.dedup();
    holders
}

/// A mark may have been copied from another object, so the field managers decide. If those were wiped, the record does.
fn was_applied_by(view: &View, object: &Object, release: &ReleaseId) -> bool {
    if object.is_managed_by(&release.manager()) {
        return true;
    }
    let has_release_manager = object.managers.iter().any(|manager| manager.starts_with(MANAGER_PREFIX));
    if has_release_manager || !object.owners.is_empty() {
        return false;
    }
    match Record::read(view, release) {
        Ok(Some(record)) => record.entries.iter().any(|entry| entry.uid.as_ref() == Some(&object.uid)),
        Ok(None) => false,
        Err(_) => true,
    }
}
