//! Starts pending pods and stops deleted ones.

use fastrand::Rng;
use kube_unwind_plan::k8s::kinds::POD;
use kube_unwind_plan::util::json::Lookup;
use serde_json::{Value, json};

use super::{CONTROL_PLANE, Controller, Reconciled, USUAL_DELAY_MS};
use crate::server::Key;
use crate::server::deletion::{DeleteOptions, is_in_grace_period};
use crate::server::object::{is_terminating, owner_references};
use crate::server::store::Store;

pub(super) const START: Controller = Controller { affected: pending_pod, reconcile: start, delay_ms: USUAL_DELAY_MS };
pub(super) const STOP: Controller = Controller { affected: deleted_pod, reconcile: stop, delay_ms: 100..=3000 };

fn pending_pod(_: &Store, key: &Key, object: &Value) -> Vec<Key> {
    if key.group_kind() == POD && is_pending(object) { vec![key.clone()] } else { Vec::new() }
}

fn is_pending(pod: &Value) -> bool {
    pod.str("/status/phase") == "Pending" && !is_terminating(pod)
}

/// The pod of a Job succeeds at once.
fn start(store: &mut Store, key: &Key, pod: &Value, _: &mut Rng) -> Reconciled {
    if !is_pending(pod) {
        return Ok(());
    }

    let status = if owner_references(pod).iter().any(|owner| owner["kind"] == "Job") {
        json!({"phase": "Succeeded"})
    } else {
        json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]})
    };
    store.merge(CONTROL_PLANE, key, &json!({"status": status}))?;
    Ok(())
}

fn deleted_pod(_: &Store, key: &Key, object: &Value) -> Vec<Key> {
    if key.group_kind() == POD && is_in_grace_period(key, object) { vec![key.clone()] } else { Vec::new() }
}

fn stop(store: &mut Store, key: &Key, pod: &Value, _: &mut Rng) -> Reconciled {
    if is_in_grace_period(key, pod) {
        store.delete(
            CONTROL_PLANE,
            key,
            &DeleteOptions { grace_period_seconds: Some(0), ..DeleteOptions::default() },
        )?;
    }
    Ok(())
}
