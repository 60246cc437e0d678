//! Gives a Deployment one ReplicaSet for each template, and scales the old ones down once the newest is ready.

use fastrand::Rng;
use kube_unwind_plan::k8s::kinds::{DEPLOYMENT, REPLICA_SET};
use serde_json::{Value, json};

use super::workloads::{Family, Replicas, count, desired_replicas, report, template_hash};
use super::{CONTROL_PLANE, Controller, Reconciled, USUAL_DELAY_MS};
use crate::server::Key;
use crate::server::object::{add_controller, is_terminating};
use crate::server::store::Store;

pub(super) const CONTROLLER: Controller = Controller {
    affected: |store, key, object| FAMILY.affected(store, key, object),
    reconcile,
    delay_ms: USUAL_DELAY_MS,
};
const FAMILY: Family = Family { parent: DEPLOYMENT, child: REPLICA_SET };
const HASH_LABEL: &str = "pod-template-hash";

fn reconcile(store: &mut Store, key: &Key, deployment: &Value, _: &mut Rng) -> Reconciled {
    if is_terminating(deployment) {
        return Ok(());
    }

    let hash = template_hash(deployment);
    let replica_sets = FAMILY.claim(store, key, deployment)?;
    let Some(newest) = replica_sets.iter().find(|set| set["metadata"]["labels"][HASH_LABEL] == hash) else {
        store.create(CONTROL_PLANE, new_replica_set(key, deployment, &hash))?;
        return Ok(());
    };

    let desired = desired_replicas(deployment);
    scale(store, newest, desired)?;

    let mut replicas = Replicas { updated: count(newest, "/status/replicas"), ..Replicas::default() };
    for set in &replica_sets {
        if set != newest && count(newest, "/status/readyReplicas") >= desired {
            scale(store, set, 0)?;
        }
        replicas.total += count(set, "/status/replicas");
        replicas.ready += count(set, "/status/readyReplicas");
    }
    report(store, key, deployment, &replicas)
}

fn scale(store: &mut Store, replica_set: &Value, replicas: usize) -> Reconciled {
    if desired_replicas(replica_set) != replicas {
        store.merge(CONTROL_PLANE, &Key::of(replica_set), &json!({"spec": {"replicas": replicas}}))?;
    }
    Ok(())
}

fn new_replica_set(key: &Key, deployment: &Value, hash: &str) -> Value {
    let spec = &deployment["spec"];
    let mut spec = json!({"replicas": spec["replicas"], "selector": spec["selector"], "template": spec["template"]});
    spec["selector"]["matchLabels"][HASH_LABEL] = hash.into();
    spec["template"]["metadata"]["labels"][HASH_LABEL] = hash.into();

    // Kubernetes copies a Deployment's annotations, so the ReplicaSet also has the marks of the Deployment's installer.
    let metadata = json!({
        "namespace": key.namespace,
        "name": format!("{}-{hash}", key.name),
        "labels": spec["template"]["metadata"]["labels"],
        "annotations": deployment["metadata"]["annotations"],
    });
    let mut replica_set = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": spec});
    add_controller(&mut replica_set, deployment);
    replica_set
}
