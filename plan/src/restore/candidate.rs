//! A saved object, and the owners that it gets once those exist again.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;

use crate::installers;
use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::readiness::{self, Readiness};
use crate::model::backup::{IndexEntry, SavedObject, Treatment};
use crate::model::error::Result;
use crate::model::policy::Policy;
use crate::util::decode::JsonError;
use crate::util::json::Lookup;

/// A saved object, with what planning reads of it.
pub struct Candidate {
    pub saved: SavedObject,
    pub object: LiveObject,
    pub policy: Policy,
    /// The version of its kind at which it was saved.
    pub version: String,
    /// It had a status that said so. What was not ready before is not waited for.
    pub was_ready: bool,
}

impl Candidate {
    /// Whether the teardown only gave up its share of the object.
    pub(super) fn is_held_by_others(&self) -> bool {
        self.saved.entry.treatment != Treatment::Deleted && self.policy.is_shared()
    }

    /// Whether this is the saved object. A shared one may have been deleted and restored with another holder since.
    pub fn is_still(&self, live: &Object) -> bool {
        let is_shared = || installers::policy_of(&live.labels, &live.annotations).is_shared();
        live.uid == self.object.uid || (self.is_held_by_others() && is_shared())
    }

    pub fn new(saved: SavedObject) -> Result<Self, JsonError> {
        let body = saved.body();
        let kind = &saved.entry.id.kind;
        let object = Object::from_value(&body, Depth::for_planning(kind))?;
        Ok(Self {
            policy: installers::policy_of(&object.labels, &object.annotations),
            version: body.str("/apiVersion").rsplit('/').next().unwrap_or_default().to_owned(),
            was_ready: !body["status"].is_null() && readiness::of(kind, &body) == Readiness::Ready,
            object: Arc::new(object),
            saved,
        })
    }

    /// A namespace that the saved objects need, and that the backup does not have.
    pub(super) fn bare_namespace(id: &ObjectRef, content: &IndexEntry) -> Self {
        let uid = Uid(format!("namespace {}", id.name).into());
        let body = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": id.name, "uid": uid}});
        let entry = IndexEntry { id: id.clone(), uid, loss: None, ..content.clone() };
        Self::new(SavedObject::new(entry, &body)).expect("this is a valid Namespace")
    }

    pub fn id(&self) -> &ObjectRef {
        &self.object.id
    }
}

/// What the reference to an owner with some old UID becomes.
#[derive(Clone, Debug, PartialEq)]
pub enum NewOwner {
    /// The restore has yet to create it.
    Pending,
    Live(Uid),
}

/// By the owner's old UID. A reference to any other owner is dropped, or the garbage collector would delete the child.
pub type NewOwners = BTreeMap<Uid, NewOwner>;
