//! Keeps the numbered pods of a StatefulSet, and creates their PVCs. The PVCs have no owner, so they outlive it.

use fastrand::Rng;
use kube_unwind_plan::k8s::kinds::{POD, STATEFUL_SET};
use kube_unwind_plan::util::json::Lookup;
use serde_json::{Value, json};

use super::workloads::{Family, Replicas, desired_replicas, new_pod, report, template_hash};
use super::{CONTROL_PLANE, Controller, Reconciled, USUAL_DELAY_MS};
use crate::server::Key;
use crate::server::deletion::DeleteOptions;
use crate::server::object::is_terminating;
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
        let pvc = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": template["spec"]});
        if store.get(&Key::of(&pvc)).is_none() {
            store.create(CONTROL_PLANE, pvc)?;
        }
        volumes.push(json!({"name": volume_name, "persistentVolumeClaim": {"claimName": pvc_name}}));
    }

    pod["spec"]["volumes"] = volumes.into();
    store.create(CONTROL_PLANE, pod)?;
    Ok(())
}
