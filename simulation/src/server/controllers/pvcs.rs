//! Binds PVCs to volumes, and holds a deleted PVC while a pod uses it.

use fastrand::Rng;
use kube_unwind_plan::k8s::kinds::{POD, PV, PVC};
use kube_unwind_plan::util::json::Lookup;
use serde_json::{Value, json};

use super::volumes::pvc_key;
use super::{CONTROL_PLANE, Controller, Reconciled, USUAL_DELAY_MS};
use crate::server::Key;
use crate::server::object::{PVC_PROTECTION, is_terminating, remove_finalizer, uid};
use crate::server::store::Store;

pub(super) const CONTROLLER: Controller = Controller { affected, reconcile, delay_ms: USUAL_DELAY_MS };
const PROVISIONED_CLASS: &str = "standard";
const DRIVER: &str = "disks.unwind.test";

fn affected(_: &Store, key: &Key, object: &Value) -> Vec<Key> {
    match key.group_kind() {
        PVC => vec![key.clone()],
        PV => vec![pvc_key(object)],
        POD => pvc_names(object).map(|name| Key::named(PVC, &key.namespace, name)).collect(),
        _ => Vec::new(),
    }
}

fn pvc_names(pod: &Value) -> impl Iterator<Item = &str> {
    pod.items("/spec/volumes").iter().filter_map(|volume| volume.text("/persistentVolumeClaim/claimName"))
}

fn reconcile(store: &mut Store, key: &Key, pvc: &Value, _: &mut Rng) -> Reconciled {
    if is_terminating(pvc) {
        let is_in_use = store.list(POD, &key.namespace).any(|(_, pod)| pvc_names(pod).any(|name| name == key.name));
        if !is_in_use {
            store.edit(CONTROL_PLANE, key, |pvc| remove_finalizer(pvc, PVC_PROTECTION))?;
        }
        return Ok(());
    }
    if pvc.str("/status/phase") != "Pending" {
        return Ok(());
    }

    let reserved = store.list(PV, "").find(|(_, volume)| is_reserved_for(volume, key, pvc));
    let volume = match reserved.map(|(volume, _)| volume.clone()) {
        Some(volume) => volume,
        None if pvc.str("/spec/storageClassName") == PROVISIONED_CLASS => {
            Key::of(&*store.create(CONTROL_PLANE, new_volume(key, pvc))?)
        }
        None => return Ok(()),
    };

    let bound = json!({"phase": "Bound"});
    store.merge(CONTROL_PLANE, &volume, &json!({"spec": {"claimRef": claim_ref(key, pvc)}, "status": bound}))?;
    store.merge(CONTROL_PLANE, key, &json!({"spec": {"volumeName": volume.name}, "status": bound}))?;
    Ok(())
}

fn is_reserved_for(volume: &Value, key: &Key, pvc: &Value) -> bool {
    pvc_key(volume) == *key && volume.text("/spec/claimRef/uid").is_none_or(|reserved| reserved == uid(pvc))
}

fn claim_ref(key: &Key, pvc: &Value) -> Value {
    json!({"apiVersion": "v1", "kind": key.kind, "namespace": key.namespace, "name": key.name, "uid": uid(pvc)})
}

fn new_volume(key: &Key, pvc: &Value) -> Value {
    let name = format!("pvc-{}", uid(pvc));
    json!({
        "apiVersion": "v1",
        "kind": "PersistentVolume",
        "metadata": {"name": name, "annotations": {"pv.kubernetes.io/provisioned-by": DRIVER}},
        "spec": {
            "storageClassName": PROVISIONED_CLASS,
            "persistentVolumeReclaimPolicy": "Delete",
            "csi": {"driver": DRIVER, "volumeHandle": name},
            "claimRef": claim_ref(key, pvc),
        },
    })
}
