//! What a plan does to things outside the cluster.

use std::collections::BTreeSet;

use crate::external::{self, Footprint, OnDeletion};
use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::kinds::{PVC, VOLUME_SNAPSHOT, VOLUME_SNAPSHOT_CONTENT};
use crate::k8s::object::{Depth, Object};
use crate::model::external_kinds::Nature;
use crate::model::keep::KeepReason;
use crate::teardown::plan::{Node, Note};
use crate::teardown::scope::Scope;
use crate::util::json::Lookup;

/// An external resource, and the deleted object that stands for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Stake {
    pub object: ObjectRef,
    pub uid: Uid,
    pub footprint: Footprint,
    /// The PersistentVolume, if this is a disk that unwind holds.
    pub held_volume: Option<ObjectRef>,
}

impl Stake {
    /// Whether the plan destroys the resource, or may.
    pub fn is_risk(&self) -> bool {
        self.footprint.on_deletion != OnDeletion::Outlives
    }

    /// A disk is named after its PVC, and after its PersistentVolume once the PVC is gone.
    pub fn is_same_resource(&self, other: &Self) -> bool {
        let is_same_disk = self.footprint.nature == Nature::Disk && self.footprint.id.is_some();
        self.uid == other.uid || (is_same_disk && self.footprint.id == other.footprint.id)
    }

    /// Whether this is a disk that the plan destroys, and that holding volumes would keep.
    pub fn can_be_held(&self) -> bool {
        self.object.is(PVC) && self.footprint.on_deletion == OnDeletion::Destroyed
    }
}

/// The worst loss comes first.
pub(super) fn of(scope: &Scope, nodes: &[Node]) -> Vec<Stake> {
    let mut stakes = Vec::new();
    for node in nodes.iter().filter(|node| decides_about_its_resource(node)) {
        let object = &node.object;
        let claimant = claimant(object).and_then(|id| scope.entry(&id));
        if claimant.is_some_and(|claimant| bound_object(&claimant.object).as_ref() == Some(&object.id)) {
            continue;
        }
        if let Some(mut footprint) = footprint(scope, object) {
            let held_volume = bound_object(object).filter(|volume| is_held(scope, volume));
            if held_volume.is_some() {
                footprint.on_deletion = OnDeletion::Outlives;
            } else if node.ends_hold() {
                footprint.on_deletion = OnDeletion::Destroyed;
            }
            stakes.push(Stake { object: object.id.clone(), uid: object.uid.clone(), footprint, held_volume });
        }
    }
    add_unclaimed_held_volumes(scope, &mut stakes);
    stakes.sort_by_key(|stake| (stake.footprint.on_deletion, stake.footprint.nature, stake.object.clone()));
    stakes
}

fn is_held(scope: &Scope, volume: &ObjectRef) -> bool {
    scope.kept.get(volume).is_some_and(|kept| kept.reason == KeepReason::HeldVolume)
}

/// The held volumes whose PVCs are gone or terminating.
fn add_unclaimed_held_volumes(scope: &Scope, stakes: &mut Vec<Stake>) {
    let named: BTreeSet<ObjectRef> = stakes.iter().filter_map(|stake| stake.held_volume.clone()).collect();
    for (id, kept) in scope.kept.iter().filter(|(id, _)| is_held(scope, id) && !named.contains(id)) {
        let volume = &kept.entry.object;
        if let Some(footprint) = footprint(scope, volume) {
            let footprint = Footprint { on_deletion: OnDeletion::Outlives, ..footprint };
            stakes.push(Stake {
                object: id.clone(),
                uid: volume.uid.clone(),
                footprint,
                held_volume: Some(id.clone()),
            });
        }
    }
}

fn decides_about_its_resource(node: &Node) -> bool {
    let is_held_by_others = node.notes.iter().any(|note| matches!(note, Note::KeepsExternalResource(_)));
    // A terminating PVC that a pod still mounts has all its data, and can be rescued.
    let is_under_way = node.object.terminating && !node.object.is(PVC) && !node.notes.contains(&Note::IsResumed);
    node.is_deletion() && !is_held_by_others && !is_under_way
}

/// People know a disk or a snapshot by the namespaced object that claims it, so it is reported under that one.
fn footprint(scope: &Scope, object: &Object) -> Option<Footprint> {
    let context = scope.context;
    let nature = match object.id.kind.parts() {
        PVC => Nature::Disk,
        VOLUME_SNAPSHOT => Nature::Snapshot,
        _ => return external::footprint(context.view, &context.options.rules, object),
    };

    let Some(body) = object.body() else { return Some(Footprint::uncertain(nature)) };
    match context.view.get(&bound_object(object)?, Depth::Full) {
        Ok(bound) => external::footprint(context.view, &context.options.rules, &*bound?),
        Err(_) => {
            let size = body.text("/status/capacity/storage").or(body.text("/status/restoreSize"));
            Some(Footprint { size: size.map(str::to_owned), ..Footprint::uncertain(nature) })
        }
    }
}

/// The PersistentVolume of a PVC, or the VolumeSnapshotContent of a VolumeSnapshot.
fn bound_object(object: &Object) -> Option<ObjectRef> {
    if let Some(pvc) = object.as_pvc() {
        return pvc.volume();
    }
    let name = object.body()?.text("/status/boundVolumeSnapshotContentName")?;
    Some(ObjectRef::cluster_scoped(VOLUME_SNAPSHOT_CONTENT, name))
}

/// The reverse of [`bound_object`].
fn claimant(object: &Object) -> Option<ObjectRef> {
    if let Some(volume) = object.as_pv() {
        return volume.claim();
    }
    if !object.is(VOLUME_SNAPSHOT_CONTENT) {
        return None;
    }
    let reference = object.body()?.at("/spec/volumeSnapshotRef");
    Some(ObjectRef::new(VOLUME_SNAPSHOT, reference.text("/namespace")?, reference.text("/name")?))
}
