//! Gives a restored PVC the disk that it had, where that still exists.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::candidate::Candidate;
use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::object::{Depth, Object};
use crate::model::backup::Treatment;
use crate::model::hold;
use crate::model::warning::Warning;
use crate::snapshot::view::View;
use crate::util::json::{Lookup, satisfies};

/// How a PVC gets its volume.
#[derive(Clone, Debug, PartialEq)]
pub enum Binding {
    /// The object is not a PVC, or was not bound.
    None,
    /// The volume is in the backup, and its disk was not destroyed.
    Restored,
    /// The volume has outlived the teardown.
    Retained { volume: ObjectRef, uid: Uid },
    /// The teardown destroyed its disk, so it gets a new, empty one.
    Destroyed,
    /// Its volume is gone, or cannot be read. It gets a new one, unless its author named the volume.
    Unknown,
}

impl Binding {
    pub fn has_its_disk(&self) -> bool {
        matches!(self, Self::Restored | Self::Retained { .. })
    }

    /// For a PVC that is not restored.
    pub(super) fn warning_if_held(&self, view: &View, pvc: &ObjectRef) -> Option<Warning> {
        let Self::Retained { volume, .. } = self else { return None };
        let live = view.get(volume, Depth::Full).ok()??;
        hold::is_held(&live).then(|| Warning::StillHeld { volume: volume.clone(), pvc: pvc.clone() })
    }
}

/// Whether a saved PersistentVolume had a driver that destroyed the disk.
pub(super) fn was_destroyed(candidate: &Candidate) -> bool {
    let saved = &candidate.object;
    let Some(volume) = saved.as_pv() else { return false };
    let has_driver = saved.annotations.get("pv.kubernetes.io/provisioned-by").is_some() || volume.spec.csi.is_some();
    let was_released_from_hold = hold::is_held(saved) && candidate.saved.entry.loss.is_some();
    was_released_from_hold || (volume.is_deleted_with_its_claim() && has_driver)
}

/// The PersistentVolumes that the teardown deleted.
#[derive(Default)]
pub(super) struct SavedVolumes {
    destroyed: BTreeSet<ObjectRef>,
    restored: BTreeSet<ObjectRef>,
}

impl SavedVolumes {
    pub fn among(candidates: &[Arc<Candidate>]) -> Self {
        let mut volumes = Self::default();
        for candidate in candidates.iter().filter(|candidate| candidate.object.as_pv().is_some()) {
            if was_destroyed(candidate) {
                volumes.destroyed.insert(candidate.id().clone());
            } else if candidate.saved.entry.treatment == Treatment::Deleted {
                volumes.restored.insert(candidate.id().clone());
            }
        }
        volumes
    }
}

pub(super) fn binding(view: &View, candidate: &Candidate, saved: &SavedVolumes) -> Binding {
    let Some(id) = candidate.object.as_pvc().and_then(|pvc| pvc.volume()) else { return Binding::None };
    match view.get(&id, Depth::Full) {
        Ok(Some(live)) if can_be_bound_again(&live, candidate.id()) => {
            Binding::Retained { volume: id, uid: live.uid.clone() }
        }
        _ if saved.restored.contains(&id) => Binding::Restored,
        _ if saved.destroyed.contains(&id) => Binding::Destroyed,
        _ => Binding::Unknown,
    }
}

fn can_be_bound_again(live: &Object, pvc: &ObjectRef) -> bool {
    let Some(volume) = live.as_pv() else { return false };
    let is_free = volume.claim().is_none_or(|claim| claim == *pvc);
    is_free && !live.terminating && !volume.is_deleted_with_its_claim()
}

/// The merge patch that reserves a volume for a PVC that does not exist yet. With no reference at all, any PVC could
/// take it. Returns `None` if it is reserved, or is another PVC's.
pub fn reserving(live: &Value, pvc: &ObjectRef) -> Option<Value> {
    let is_free = live.at("/spec/claimRef").is_null() || is_reserved_for(live, pvc);
    let reference = json!({"namespace": pvc.ns(), "name": pvc.name, "uid": null, "resourceVersion": null});
    let patch = json!({"spec": {"claimRef": reference}});
    if is_free && !satisfies(live, &patch) { Some(patch) } else { None }
}

pub fn is_reserved_for(live: &Value, pvc: &ObjectRef) -> bool {
    live.str("/spec/claimRef/namespace") == pvc.ns() && *live.str("/spec/claimRef/name") == *pvc.name
}

pub fn is_bound_to(live: &Value, pvc: &Uid) -> bool {
    live.str("/status/phase") == "Bound" && *live.str("/spec/claimRef/uid") == *pvc.0
}
