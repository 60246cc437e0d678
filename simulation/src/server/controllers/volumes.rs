//! Releases a PersistentVolume when its PVC is gone, and then follows its reclaim policy.

use fastrand::Rng;
use kube_unwind_plan::k8s::kinds::{PV, PVC};
use kube_unwind_plan::util::json::Lookup;
use serde_json::{Value, json};

use super::{CONTROL_PLANE, Controller, Reconciled, USUAL_DELAY_MS};
use crate::server::Key;
use crate::server::deletion::DeleteOptions;
use crate::server::object::{PV_PROTECTION, is_terminating, remove_finalizer, uid};
use crate::server::store::Store;

pub(super) const CONTROLLER: Controller = Controller { affected, reconcile, delay_ms: USUAL_DELAY_MS };

/// The PVC that a volume is bound to or reserved for. The name is empty if there is none.
pub fn pvc_key(volume: &Value) -> Key {
    Key::named(PVC, volume.str("/spec/claimRef/namespace"), volume.str("/spec/claimRef/name"))
}

fn affected(_: &Store, key: &Key, object: &Value) -> Vec<Key> {
    match key.group_kind() {
        PV => vec![key.clone()],
        PVC => vec![Key::named(PV, "", object.str("/spec/volumeName"))],
        _ => Vec::new(),
    }
}

fn reconcile(store: &mut Store, key: &Key, volume: &Value, _: &mut Rng) -> Reconciled {
    let phase = volume.str("/status/phase");
    if phase == "Bound" {
        let has_pvc = store.get(&pvc_key(volume)).is_some_and(|pvc| uid(&pvc) == volume.str("/spec/claimRef/uid"));
        if !has_pvc {
            store.merge(CONTROL_PLANE, key, &json!({"status": {"phase": "Released"}}))?;
        }
    } else if is_terminating(volume) {
        store.edit(CONTROL_PLANE, key, |volume| remove_finalizer(volume, PV_PROTECTION))?;
    } else if phase == "Released" && volume.str("/spec/persistentVolumeReclaimPolicy") == "Delete" {
        store.delete(CONTROL_PLANE, key, &DeleteOptions::default())?;
    }
    Ok(())
}
