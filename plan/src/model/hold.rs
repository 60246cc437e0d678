//! A held volume: a PersistentVolume whose reclaim policy unwind has changed from `Delete` to `Retain`.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::k8s::object::Object;
use crate::util::json::{Lookup, combine};

/// The annotation on a held volume. It is stored on objects, so its spelling never changes.
pub const HELD: &str = "unwind.dev/held";

/// The guard's holds have this, and a time, as the annotation's value.
const UNTIL: &str = "until ";

/// When the guard ends its hold on a volume.
pub fn end_of(object: &Object) -> Option<Timestamp> {
    object.annotations.get(HELD).filter(|_| is_held(object))?.strip_prefix(UNTIL)?.parse().ok()
}

/// Like [`holding`], for a hold that the guard ends. It never shortens a hold that has no end.
pub fn holding_until(live: &Value, end: Timestamp) -> Option<Value> {
    let mut patch = holding(live)?;
    patch["metadata"]["annotations"][HELD] = format!("{UNTIL}{end:.0}").into();
    Some(patch)
}

pub fn is_held(object: &Object) -> bool {
    object.annotations.get(HELD).is_some() && object.as_pv().is_some_and(|volume| !volume.is_deleted_with_its_claim())
}

/// The merge patch that holds a volume. `None` means that its disk is safe as it is.
pub fn holding(live: &Value) -> Option<Value> {
    let is_temporary = live["metadata"]["annotations"][HELD].as_str().is_some_and(|value| value.starts_with(UNTIL));
    if live.str("/spec/persistentVolumeReclaimPolicy") != "Delete" && !is_temporary {
        return None;
    }
    Some(json!({"metadata": {"annotations": {HELD: "true"}}, "spec": {"persistentVolumeReclaimPolicy": "Retain"}}))
}

/// The merge patch that ends a hold. Unless the volume is bound, its driver then destroys the disk at once.
pub fn ending() -> Value {
    json!({"metadata": {"annotations": {HELD: null}}, "spec": {"persistentVolumeReclaimPolicy": "Delete"}})
}

/// The merge patch that has a held volume's disk destroyed.
pub fn destroying(live: &Value) -> Value {
    let mut patch = ending();
    // Only a Released volume is reclaimed. A volume is Released when its reference has the UID of no existing PVC.
    if live.text("/spec/claimRef/uid").is_none() {
        let namespace = live.text("/spec/claimRef/namespace").unwrap_or("default");
        let claim = json!({"namespace": namespace, "name": "released-by-unwind", "uid": "released-by-unwind"});
        combine(&mut patch, &json!({"spec": {"claimRef": claim}}));
    }
    patch
}
