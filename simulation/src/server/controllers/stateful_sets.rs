//! Keeps the numbered pods of a StatefulSet, and creates their PVCs. It owns those only if its retention policy says so.

use fastrand::Rng;
use kube_unwind_plan::k8s::kinds::{POD, PVC, STATEFUL_SET};
use kube_unwind_plan::util::json::Lookup;
use serde_json::{Value, json};

use super::workloads::{Family, Replicas, desired_replicas, new_pod, report, template_hash};
use super::{CONTROL_PLANE, Controller, Reconciled, USUAL_DELAY_MS};
use crate::server::Key;
use crate::server::deletion::DeleteOptions;
use crate::server::object::{add_controller, is_terminating, reference_to};
use crate::server::store::Store;

pub(super) const CONTROLLER: Controller = Controller {
    affected: |store, key, object| FAMILY.affected(store, key, object),
    reconcile,
    delay_ms: USUAL_DELAY_MS,
};
const FAMILY: Family = Family { parent: STATEFUL_SET, child: POD };
const HASH_LABEL: &str = "controller-revision-hash";

fn reconcile(store: &mut Store, key: &Key, set: &Value, _: &mut Rng) -> Reconciled {
    if is_terminating(set) {
        return Ok(());
    }

    let hash = template_hash(set);
    let names: Vec<_> = (0..desired_replicas(set)).map(|ordinal| format!("{}-{ordinal}", key.name)).collect();
    let mut replicas = Replicas::default();
    for pod in FAMILY.claim(store, key, set)? {
        let pod_key = Key::of(&pod);
        replicas.total += 1;
        if !names.contains(&pod_key.name) || pod["metadata"]["labels"][HASH_LABEL] != hash {
            store.delete(CONTROL_PLANE, &pod_key, &DeleteOptions::default())?;
        } else if !is_terminating(&pod) {
            replicas.updated += 1;
            replicas.ready += usize::from(pod.has_condition("Ready"));
        }
    }
    report(store, key, set, &replicas)?;

    for name in names {
        if store.get(&Key::named(POD, &key.namespace, &name)).is_none() {
            create_pod(store, key, set, &name)?;
        }
        if owns_its_pvcs(set) {
            own_pvcs(store, key, set, &name)?;
        }
    }
    Ok(())
}

fn owns_its_pvcs(set: &Value) -> bool {
    set.str("/spec/persistentVolumeClaimRetentionPolicy/whenDeleted") == "Delete"
}

/// Puts back an owner reference that somebody has removed.
fn own_pvcs(store: &mut Store, key: &Key, set: &Value, pod_name: &str) -> Reconciled {
    for template in set.items("/spec/volumeClaimTemplates") {
        let pvc = Key::named(PVC, &key.namespace, &format!("{}-{pod_name}", template.str("/metadata/name")));
        if store.get(&pvc).is_some_and(|pvc| reference_to(&pvc, set).is_none()) {
            store.edit(CONTROL_PLANE, &pvc, |pvc| add_controller(pvc, set))?;
        }
    }
    Ok(())
}

fn create_pod(store: &mut Store, key: &Key, set: &Value, name: &str) -> Reconciled {
    let mut pod = new_pod(key, set);
    pod["metadata"]["name"] = name.into();
    pod["metadata"]["labels"][HASH_LABEL] = template_hash(set).into();

    let mut volumes = pod.items("/spec/volumes").to_vec();
    for template in set.items("/spec/volumeClaimTemplates") {
        let volume_name = template.str("/metadata/name");
        let pvc_name = format!("{volume_name}-{name}");
        let metadata =
            json!({"namespace": key.namespace, "name": pvc_name, "labels": set.at("/spec/selector/matchLabels")});
        let mut pvc = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": template["spec"]});
        if owns_its_pvcs(set) {
            add_controller(&mut pvc, set);
        }
        if store.get(&Key::of(&pvc)).is_none() {
            store.create(CONTROL_PLANE, pvc)?;
        }
        volumes.push(json!({"name": volume_name, "persistentVolumeClaim": {"claimName": pvc_name}}));
    }

    pod["spec"]["volumes"] = volumes.into();
    store.create(CONTROL_PLANE, pod)?;
    Ok(())
}
