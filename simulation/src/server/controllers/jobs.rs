//! Runs one pod for a Job, and completes the Job when the pod has succeeded.

use fastrand::Rng;
use kube_unwind_plan::k8s::kinds::{JOB, POD};
use kube_unwind_plan::util::json::Lookup;
use serde_json::{Value, json};

use super::workloads::{Family, new_pod};
use super::{CONTROL_PLANE, Controller, Reconciled, USUAL_DELAY_MS};
use crate::server::Key;
use crate::server::object::{is_terminating, reference_to};
use crate::server::store::Store;

pub(super) const CONTROLLER: Controller = Controller {
    affected: |store, key, object| FAMILY.affected(store, key, object),
    reconcile,
    delay_ms: USUAL_DELAY_MS,
};
const FAMILY: Family = Family { parent: JOB, child: POD };

fn reconcile(store: &mut Store, key: &Key, job: &Value, _: &mut Rng) -> Reconciled {
    if is_terminating(job) || job.is_true("/spec/suspend") || job.has_condition("Complete") {
        return Ok(());
    }

    let pod = store.list(POD, &key.namespace).map(|(_, pod)| pod).find(|pod| reference_to(pod, job).is_some());
    let Some(pod) = pod else {
        store.create(CONTROL_PLANE, new_pod(key, job))?;
        return Ok(());
    };

    if pod.str("/status/phase") == "Succeeded" {
        let status = json!({"succeeded": 1, "conditions": [{"type": "Complete", "status": "True"}]});
        store.merge(CONTROL_PLANE, key, &json!({"status": status}))?;
    }
    Ok(())
}
