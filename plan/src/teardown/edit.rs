//! Changes to kept objects, as merge patches that hold only for the version they were made from.

use serde_json::{Value, json};

use crate::installers;
use crate::k8s::identity::Uid;
use crate::k8s::kinds::{PV, PVC};
use crate::k8s::labels::StringMap;
use crate::k8s::object::{Object, Owner};
use crate::model::hold;
use crate::model::marks::Mark;
use crate::model::policy::KEEP;
use crate::model::release::{RELEASE_MARK, ReleaseId, marked_by};
use crate::util::json::{Lookup, combine, satisfies};

#[derive(Clone, Debug, PartialEq)]
pub enum Edit {
    /// Removes a release's mark and field manager. For a shared object, one of `other_holders` must still hold it.
    RemoveRelease { release: ReleaseId, other_holders: Vec<ReleaseId> },
    /// Removes another installer's mark, so that its controller does not delete the object.
    RemoveMark { mark: Mark, needs_other_sharer: bool },
    /// Removes owner references, so that the garbage collector does not delete it. It may add an owner that is kept.
    Detach { owners: Vec<Uid>, anchor: Option<Owner> },
    /// Sets a PersistentVolume to `Retain`, and marks it as held.
    HoldVolume,
    /// Gives it a keep marker of its own, since the one that keeps it is deleted with its installer's object.
    MarkAsKept,
}

impl Edit {
    /// Whether the object is kept only for other holders, who may leave first.
    pub fn may_become_deletion(&self) -> bool {
        match self {
            Self::RemoveRelease { other_holders, .. } => !other_holders.is_empty(),
            Self::RemoveMark { needs_other_sharer, .. } => *needs_other_sharer,
            Self::Detach { .. } | Self::HoldVolume | Self::MarkAsKept => false,
        }
    }
}

/// What to do about a live object.
#[derive(Debug, PartialEq)]
pub enum PatchDecision {
    AlreadyDone,
    Send(Value),
    /// What the plan assumed no longer holds.
    Replan,
}

pub fn decide(edits: &[Edit], live: &Value) -> PatchDecision {
    let annotations: StringMap = live.pairs("/metadata/annotations").collect();
    if edits.iter().any(|edit| has_become_last_holder(edit, &annotations)) {
        return PatchDecision::Replan;
    }

    let mut patch = json!({});
    let mut removed_managers = Vec::new();
    for edit in edits {
        let part = match edit {
            Edit::RemoveRelease { release, .. } => {
                removed_managers.push(release.manager());
                Some(without_release_marks(release, &annotations))
            }
            Edit::RemoveMark { mark, .. } => installers::unmark_patch(mark, live),
            Edit::Detach { owners, anchor } => with_other_owners(live, owners, anchor.as_ref()),
            Edit::HoldVolume => hold::holding(live),
            Edit::MarkAsKept => Some(json!({"metadata": {"annotations": {KEEP: "true"}}})),
        };
        if let Some(part) = part {
            combine(&mut patch, &part);
        }
    }
    if let Some(part) = without_managers(live, &removed_managers) {
        combine(&mut patch, &part);
    }

    if satisfies(live, &patch) { PatchDecision::AlreadyDone } else { PatchDecision::Send(conditional(patch, live)) }
}

fn has_become_last_holder(edit: &Edit, annotations: &StringMap) -> bool {
    match edit {
        Edit::RemoveRelease { other_holders, .. } => {
            !other_holders.is_empty() && other_holders.iter().all(|other| mark_keys(other, annotations).is_empty())
        }
        Edit::RemoveMark { mark: Mark::Installation(ours), needs_other_sharer: true } => {
            installers::sharers(annotations).iter().all(|sharer| sharer.installation == *ours)
        }
        Edit::RemoveMark { .. } | Edit::Detach { .. } | Edit::HoldVolume | Edit::MarkAsKept => false,
    }
}

/// The keys of the annotations by which a release holds an object.
fn mark_keys(release: &ReleaseId, annotations: &StringMap) -> Vec<String> {
    let mut keys = vec![release.holder_key(), RELEASE_MARK.to_owned()];
    keys.retain(|key| annotations.has(key, &release.mark()));
    keys
}

fn without_release_marks(release: &ReleaseId, annotations: &StringMap) -> Value {
    let mut patch = json!({});
    for key in mark_keys(release, annotations) {
        combine(&mut patch, &json!({"metadata": {"annotations": {key: null}}}));
    }
    patch
}

fn with_other_owners(live: &Value, removed: &[Uid], anchor: Option<&Owner>) -> Option<Value> {
    let before = live.items("/metadata/ownerReferences");
    let mut after = before.to_vec();
    after.retain(|reference| !removed.contains(&reference.str("/uid").into()));
    if let Some(anchor) = anchor
        && before.iter().all(|reference| *reference.str("/uid") != *anchor.uid.0)
    {
        after.push(
            json!({"apiVersion": anchor.api_version, "kind": anchor.kind, "name": anchor.name, "uid": anchor.uid}),
        );
    }
    if after == before { None } else { Some(json!({"metadata": {"ownerReferences": after}})) }
}

fn without_managers(live: &Value, removed: &[String]) -> Option<Value> {
    let before = live.items("/metadata/managedFields");
    let mut after = before.to_vec();
    after.retain(|entry| !removed.iter().any(|manager| manager == entry.str("/manager")));
    if after.len() == before.len() {
        return None;
    }
    if after.is_empty() {
        // The server ignores an empty list here. One empty entry is how it is cleared.
        after.push(json!({}));
    }
    Some(json!({"metadata": {"managedFields": after}}))
}

/// Makes a patch fail with a conflict unless the object is still as it was read.
pub fn conditional(mut patch: Value, live: &Value) -> Value {
    let metadata = &live["metadata"];
    combine(&mut patch, &json!({"metadata": {"uid": metadata["uid"], "resourceVersion": metadata["resourceVersion"]}}));
    patch
}

/// Whether a decision to delete still holds: since it was made, nobody has marked, joined, adopted, released or kept
/// the object, and no further controller has begun to finalize it.
pub fn has_same_ownership(planned: &Object, live: &Object) -> bool {
    let keep = |object: &Object| installers::policy_of(&object.labels, &object.annotations).keep;
    installers::marks_on(planned) == installers::marks_on(live)
        && marked_by(planned).eq(marked_by(live))
        && installers::sharers(&planned.annotations).len() == installers::sharers(&live.annotations).len()
        && keep(planned) == keep(live)
        && live.owners.iter().all(|owner| planned.is_owned_by(&owner.uid))
        && planned.owners.iter().all(|owner| live.is_owned_by(&owner.uid))
        && live.controller_finalizers().all(|finalizer| planned.has_finalizer(finalizer))
}

/// Whether a change to more than its metadata calls for a new plan. An installer deletes what its own inventory lists,
/// a volume's reclaim policy decides about its disk, and a workload with a new spec starts pods that the plan lacks.
/// A record changes when an upgrade supersedes it.
pub fn has_relevant_change(planned: &Object, live: &Object) -> bool {
    let has_new_pods = planned.workload().is_some() && planned.generation != live.generation;
    let is_inventory = installers::of_object(planned).is_some() || installers::recorded_in(planned).is_some();
    has_new_pods || is_inventory || planned.is(PV) || planned.is(PVC)
}
