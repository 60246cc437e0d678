//! Gives a restored PVC the disk that it had, where that still exists.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value, json};

use super::candidate::Candidate;
use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::object::{Depth, Object};
use crate::k8s::shapes::{Pv, PvPhase};
use crate::k8s::storage;
use crate::model::backup::{Loss, Treatment};
use crate::model::error::Result;
use crate::model::external_kinds::Nature;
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
    /// The volume has outlived the teardown, or does so far because its old PVC is not gone yet. Then it `needs_hold`.
    Retained { volume: ObjectRef, uid: Uid, needs_hold: bool },
    /// The teardown destroyed its disk, so it gets a new, empty one.
    Destroyed,
    /// Its volume is gone. It gets a new one, unless its author named the volume.
    Unknown,
}

impl Binding {
    pub fn has_its_disk(&self) -> bool {
        matches!(self, Self::Restored | Self::Retained { .. })
    }

    pub fn retained_volume(&self) -> Option<&ObjectRef> {
        if let Self::Retained { volume, .. } = self { Some(volume) } else { None }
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

/// `is_doomed` means that the saved PVC itself is still there, and is being deleted.
pub(super) fn binding(view: &View, candidate: &Candidate, is_doomed: bool, saved: &SavedVolumes) -> Result<Binding> {
    let Some(id) = candidate.object.as_pvc().and_then(|pvc| pvc.volume()) else { return Ok(Binding::None) };
    let is_still_bound = |live: &Object| {
        let is_bound =
            |volume: &Pv| volume.status.phase == PvPhase::Bound && volume.is_reserved_for(&candidate.object.uid);
        is_doomed && !live.terminating && live.as_pv().is_some_and(is_bound)
    };
    Ok(match view.require(&id, Depth::Full) {
        Ok(Some(live)) if can_be_bound_again(&live, candidate.id()) || is_still_bound(&live) => {
            let needs_hold = storage::is_deleted_with_its_claim(&live);
            Binding::Retained { volume: id, uid: live.uid.clone(), needs_hold }
        }
        _ if saved.restored.contains(&id) => Binding::Restored,
        _ if saved.destroyed.contains(&id) => Binding::Destroyed,
        // The teardown did not destroy this disk, so an empty one must not take its place on a guess.
        Err(unreadable) if candidate.saved.entry.loss.is_none() && !unreadable.failure.is_forbidden() => {
            return Err(unreadable.into());
        }
        _ => Binding::Unknown,
    })
}

/// The disk that a PVC had, for a plan that has to say that it is lost.
pub(super) fn disk_of(candidate: &Candidate) -> Option<Loss> {
    let volume = candidate.object.as_pvc()?.volume()?;
    Some(Loss { nature: Nature::Disk, id: Some(volume.name.to_string()), size: None })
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
