//! Keeps the desired number of pods for a ReplicaSet.

use fastrand::Rng;
use kube_unwind_plan::k8s::kinds::{POD, REPLICA_SET};
use kube_unwind_plan::util::json::Lookup;
use serde_json::Value;

use super::workloads::{Family, Replicas, desired_replicas, new_pod, report};
use super::{CONTROL_PLANE, Controller, Reconciled, USUAL_DELAY_MS};
use crate::server::Key;
use crate::server::deletion::DeleteOptions;
use crate::server::object::is_terminating;
use crate::server::selector::is_selected_by;
use crate::server::store::Store;

pub(super) const CONTROLLER: Controller = Controller {
    affected: |store, key, object| FAMILY.affected(store, key, object),
    reconcile,
    delay_ms: USUAL_DELAY_MS,
};
const FAMILY: Family = Family { parent: REPLICA_SET, child: POD };

fn reconcile(store: &mut Store, key: &Key, replica_set: &Value, _: &mut Rng) -> Reconciled {
    // Kubernetes rejects a selector that does not match the template. Here it would create pods without end.
    if !is_selected_by(replica_set, &replica_set["spec"]["template"]) {
        return Ok(());
    }

    let mut pods = FAMILY.claim(store, key, replica_set)?;
    pods.retain(|pod| !is_terminating(pod));
    let ready = pods.iter().filter(|pod| pod.has_condition("Ready")).count();
    report(store, key, replica_set, &Replicas { total: pods.len(), updated: pods.len(), ready })?;
    if is_terminating(replica_set) {
        return Ok(());
    }

    let desired = desired_replicas(replica_set);
    for _ in pods.len()..desired {
        store.create(CONTROL_PLANE, new_pod(key, replica_set))?;
    }
    for surplus in pods.iter().skip(desired) {
        store.delete(CONTROL_PLANE, &Key::of(surplus), &DeleteOptions::default())?;
    }
    Ok(())
}
