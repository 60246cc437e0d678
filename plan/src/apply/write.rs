//! One object to apply, with the marks that make it a member of its release.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{Item, Ownership};
use crate::installers;
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::IRREPLACEABLE;
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::external::ExternalKey;
use crate::model::marks::InstallationRef;
use crate::model::refusal::Irreplaceable;
use crate::model::release::{ADOPTED_FROM, HOLDER_PREFIX, RELEASE_MARK, ReleaseId, marked_by};
use crate::model::request::RecordEntry;
use crate::util::json::combine;

#[derive(Clone, Debug)]
pub struct Write {
    pub item: Item,
    pub ownership: Ownership,
    /// An external resource that others hold, or held a moment ago, and that the object holds after this write.
    pub joins: Option<ExternalKey>,
}

impl Write {
    /// The existing object that this write changes.
    pub fn live(&self) -> Option<&LiveObject> {
        match &self.ownership {
            Ownership::Ours(live) | Ownership::Joining(live) | Ownership::Adopting(live, _) => Some(live),
            Ownership::Absent | Ownership::Terminating(_) | Ownership::Borrowed => None,
        }
    }

    pub fn id(&self) -> &ObjectRef {
        &self.item.id
    }

    /// Until it is applied, an object that is being adopted or joined is not ours to delete, so its UID is left out.
    pub fn entry(&self) -> Option<RecordEntry> {
        let uid = match &self.ownership {
            Ownership::Borrowed => return None,
            Ownership::Ours(live) => Some(live.uid.clone()),
            Ownership::Absent | Ownership::Terminating(_) | Ownership::Joining(_) | Ownership::Adopting(..) => None,
        };
        Some(RecordEntry { id: self.item.id.clone(), uid, policy: self.item.policy.clone() })
    }

    /// The manifest with the release's marks, and with no mark that was exported along with it.
    pub fn body(&self, release: &ReleaseId) -> Value {
        let mut body = self.item.body();
        if let Some(Value::Object(annotations)) = body.pointer_mut("/metadata/annotations") {
            annotations.retain(|key, _| key != RELEASE_MARK && key != ADOPTED_FROM && !key.starts_with(HOLDER_PREFIX));
        }

        let key = if self.item.policy.is_shared() { release.holder_key() } else { RELEASE_MARK.to_owned() };
        combine(&mut body, &json!({"metadata": {"annotations": {key: release.mark()}}}));

        let adopted_from = self.adopted_from();
        if !adopted_from.is_empty() {
            body["metadata"]["annotations"][ADOPTED_FROM] = adopted_from.join(",").into();
        }
        body
    }

    /// The sorted keys of the other installers' marks that are in the manifest or on the live object.
    fn adopted_from(&self) -> Vec<String> {
        let manifest = &self.item.manifest;
        let mut marks = installers::marks_in(&manifest.labels, &manifest.annotations);
        if let Some(live) = self.live() {
            marks.extend(installers::marks_on(live));
        }

        let keys: BTreeSet<String> = marks.iter().map(InstallationRef::key).collect();
        keys.into_iter().collect()
    }

    /// Whether another field manager could object to the apply.
    pub fn may_conflict(&self, release: &ReleaseId) -> bool {
        let (Ownership::Ours(live) | Ownership::Joining(live)) = &self.ownership else {
            return false;
        };
        let our_manager = release.manager();
        !live.terminating && live.managers.iter().any(|manager| **manager != *our_manager)
    }

    /// Why the object may not be deleted in order to create it again. Returns `None` if it may.
    pub fn irreplaceable(&self, release: &ReleaseId) -> Option<Irreplaceable> {
        let Ownership::Ours(live) = &self.ownership else {
            return Some(Irreplaceable::NotOursYet);
        };
        if IRREPLACEABLE.contains(&live.id.kind.parts()) {
            return Some(Irreplaceable::HoldsData);
        }

        let policy = installers::policy_of(&live.labels, &live.annotations).over(&self.item.policy);
        if policy.keep_marker().is_some() {
            return Some(Irreplaceable::Kept);
        }
        if marked_by(live).any(|holder| holder != *release) {
            return Some(Irreplaceable::Shared);
        }
        None
    }

    /// The object as it will be once applied, for planning the prune that follows. Returns `None` if it is not applied,
    /// or if its manifest is malformed, which the API server will report.
    pub fn as_applied(&self, release: &ReleaseId) -> Option<Object> {
        if matches!(self.ownership, Ownership::Borrowed) {
            return None;
        }

        let id = self.id();
        let uid = match self.live() {
            Some(live) => live.uid.0.to_string(),
            None => format!("foreseen {}/{}/{}/{}", id.kind.group, id.kind.kind, id.ns(), id.name),
        };
        let mut body = self.body(release);
        combine(&mut body, &json!({"metadata": {"uid": uid, "managedFields": [{"manager": release.manager()}]}}));

        if let Some(live) = self.live()
            && !live.finalizers.is_empty()
        {
            body["metadata"]["finalizers"] = json!(live.finalizers);
        }
        Object::from_value(&body, Depth::for_planning(&id.kind)).ok()
    }
}
