//! A PVC claims a PersistentVolume, and a VolumeSnapshot claims its content, in the same way.

use super::identity::{GroupKind, ObjectRef};
use super::kinds::{PVC, VOLUME_SNAPSHOT, VOLUME_SNAPSHOT_CONTENT};
use super::object::Object;
use crate::util::json::Lookup;

/// The PersistentVolume of a PVC, or the VolumeSnapshotContent of a VolumeSnapshot.
pub fn bound_object(object: &Object) -> Option<ObjectRef> {
    if let Some(pvc) = object.as_pvc() {
        return pvc.volume();
    }
    let name = object.body().filter(|_| object.is(VOLUME_SNAPSHOT))?.text("/status/boundVolumeSnapshotContentName")?;
    Some(ObjectRef::cluster_scoped(VOLUME_SNAPSHOT_CONTENT, name))
}

/// Group snapshots have an API group of their own, and so do the snapshots of some drivers.
pub fn is_snapshot_content(kind: &GroupKind) -> bool {
    kind.kind.ends_with("SnapshotContent")
}

/// The reverse of [`bound_object`].
pub fn claimant(object: &Object) -> Option<ObjectRef> {
    if let Some(volume) = object.as_pv() {
        return volume.claim();
    }
    let reference = object.body().filter(|_| object.is(VOLUME_SNAPSHOT_CONTENT))?.at("/spec/volumeSnapshotRef");
    Some(ObjectRef::new(VOLUME_SNAPSHOT, reference.text("/namespace")?, reference.text("/name")?))
}

/// Whether this is a volume or a content with the policy `Delete`.
pub fn is_deleted_with_its_claim(object: &Object) -> bool {
    match object.as_pv() {
        Some(volume) => volume.is_deleted_with_its_claim(),
        None => {
            object.is(VOLUME_SNAPSHOT_CONTENT)
                && object.body().is_some_and(|body| body.str("/spec/deletionPolicy") == "Delete")
        }
    }
}

/// A StatefulSet names its PVCs `TEMPLATE-SET-ORDINAL`. This is the name of such a PVC without its ordinal.
pub fn series_of(id: &ObjectRef) -> Option<&str> {
    let (series, ordinal) = id.is(PVC).then(|| id.name.rsplit_once('-'))??;
    ordinal.parse::<u32>().is_ok().then_some(series)
}

/// Whether a driver has made this PersistentVolume, or serves it.
pub fn has_driver(object: &Object) -> bool {
    object.as_pv().is_some_and(|volume| volume.spec.csi.is_some())
        || object.annotations.get("pv.kubernetes.io/provisioned-by").is_some()
}
