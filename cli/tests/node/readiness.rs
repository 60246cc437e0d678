//! What `apply` says about pods that do not become ready, or do not stay so.

use serde_json::{Value, json};
use unwind_testkit::objects::{Build, deployment};
use unwind_testkit::{Lab, Outcome, wait_until};

use crate::{IDLE, await_container, lab, mounting, running, shell};

/// Applies a Deployment whose pod has this spec, and does not wait. Returns the command without that flag.
fn begin_release(lab: &Lab, namespace: &str, pod_spec: Value) -> String {
    let file = lab.file(&[deployment(namespace, "web").pods(pod_spec)]);
    let command = format!("apply app -n {namespace} --yes -f {file}");
    lab.unwind(&format!("{command} --no-wait")).ok();
    command
}

/// The apply that times out begins after the kubelet's event, so that a slow machine cannot hide the cause.
fn time_out_after_event(namespace: &str, pod_spec: Value, reason: &str) -> Outcome {
    let lab = lab(namespace);
    let command = begin_release(&lab, namespace, pod_spec);
    wait_until(&format!("the kubelet reports {reason}"), || {
        lab.api.list("v1", "Event", namespace).iter().any(|event| event["reason"] == reason)
    });

    lab.unwind(&format!("{command} --timeout=15s")).exits(4)
}

#[test]
#[ignore = "needs root: cargo test --test node -- --ignored"]
fn a_crash_loop_is_not_ready_between_its_crashes() {
    let lab = lab("crash-loop");
    let command = begin_release(&lab, "crash-loop", running(shell("sleep 3; exit 3")));
    await_container(&lab, "crash-loop", "the container has restarted", |status| {
        status["restartCount"].as_u64() > Some(0)
    });

    // The kubelet starts it again after 10 and after 20 seconds, and each time it is ready until it exits.
    lab.unwind(&format!("{command} --timeout=45s")).exits(4);
}

#[test]
#[ignore = "needs root: cargo test --test node -- --ignored"]
fn a_timeout_names_the_config_map_that_cannot_be_mounted() {
    let pod_spec = mounting(shell(IDLE), json!({"configMap": {"name": "forgotten-settings"}}));

    time_out_after_event("no-volume", pod_spec, "FailedMount").says("forgotten-settings");
}

#[test]
#[ignore = "needs root: cargo test --test node -- --ignored"]
fn a_timeout_names_the_probe_that_fails() {
    let container = shell(IDLE).with(json!({"readinessProbe": {"tcpSocket": {"port": 8080}, "periodSeconds": 2}}));

    time_out_after_event("probe", running(container), "Unhealthy").says("Readiness probe failed");
}
