//! The built program on a real node, for what stand-ins cannot show. All tests share it, each in a namespace of its own.

mod guard;
mod hooks;
mod readiness;
mod stopping;
mod system_pods;
mod volumes;

use std::path::Path;
use std::sync::LazyLock;

use serde_json::{Value, json};
use unwind_testkit::node::{BUSYBOX, Node};
use unwind_testkit::objects::Build;
use unwind_testkit::{Lab, until};

static NODE: LazyLock<Node> = LazyLock::new(Node::start);

/// A shell that is process 1 ignores SIGTERM unless it has a trap, and its pod then takes the whole grace period to stop.
const IDLE: &str = "trap exit TERM; sleep 1d & wait";

fn lab(namespace: &str) -> Lab {
    NODE.lab(env!("CARGO_BIN_EXE_unwind"), namespace)
}

/// A container that runs a shell script.
fn shell(script: &str) -> Value {
    json!({"name": "main", "image": BUSYBOX, "command": ["sh", "-c", script]})
}

/// The spec of a pod with one container.
fn running(container: Value) -> Value {
    json!({"containers": [container]})
}

/// The spec of a pod with one container, which has a volume at /disk. `source` is the volume without its name.
fn mounting(container: Value, source: Value) -> Value {
    let container = container.with(json!({"volumeMounts": [{"name": "disk", "mountPath": "/disk"}]}));
    running(container).with(json!({"volumes": [source.with(json!({"name": "disk"}))]}))
}

fn host_path(disk: &Path) -> Value {
    json!({"hostPath": {"path": disk}})
}

/// It is empty if no pod has written the file.
fn contents(file: &Path) -> String {
    std::fs::read_to_string(file).unwrap_or_default()
}

/// Waits until the first container of a pod in the namespace has such a status.
#[track_caller]
fn await_container(lab: &Lab, namespace: &str, what: &str, has_status: impl Fn(&Value) -> bool) {
    until(what, || {
        lab.api.list("v1", "Pod", namespace).into_iter().find(|pod| has_status(&pod["status"]["containerStatuses"][0]))
    });
}

#[track_caller]
fn await_ready_pod(lab: &Lab, namespace: &str) {
    await_container(lab, namespace, "a pod is ready", |status| status["ready"] == true);
}
