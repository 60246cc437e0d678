//! Pods that have work to do before they stop.

use std::fs;
use std::path::Path;

use serde_json::{Value, json};
use unwind_testkit::node::Image;
use unwind_testkit::objects::{Build, CLEAN_UP, CLOUD, CLOUD_GROUP, bucket, crd, operator, pod};
use unwind_testkit::tools::Tool;
use unwind_testkit::{Lab, wait_until};

use crate::{IDLE, NODE, await_ready_pod, contents, host_path, lab, mounting, shell};

const OPERATOR_IMAGE: &str = "unwind.test/buckets:1";
/// Both its clean-up and its shutdown take long enough that a run which did not wait would be caught.
const OPERATOR: &str = r#"
    trap 'sleep 3; echo stopped >>/disk/log; exit' TERM
    while sleep 1; do
        for name in $(kubectl get buckets -o 'jsonpath={.items[?(@.metadata.deletionTimestamp)].metadata.name}'); do
            sleep 3
            kubectl patch bucket $name --type=merge -p '{"metadata": {"finalizers": null}}' &&
                echo "cleaned up $name" >>/disk/log
        done
    done
"#;
/// It lasts until the test lets it end.
const PRE_STOP: &str = "echo began >>/disk/log; until [ -e /disk/go-on ]; do sleep 1; done; echo ended >>/disk/log";

#[test]
#[ignore = "needs root: cargo test --test node -- --ignored"]
fn an_operator_outlives_its_resource_and_has_stopped_when_the_run_ends() {
    let lab = lab("operator");
    let disk = NODE.disk("operator");
    NODE.import(&Image::new(OPERATOR_IMAGE).program(&Tool::Kubectl.install()));
    let container = shell(OPERATOR).with(json!({"image": OPERATOR_IMAGE}));
    let [account, role, binding, deployment] = operator("operator", "buckets", CLOUD_GROUP);
    let deployment = deployment.pods(mounting(container, host_path(&disk)));
    let members = [account, role, binding, deployment, bucket("operator", "logs").held(CLEAN_UP)];
    lab.create_one(&crd(CLOUD, "Bucket"));
    lab.apply("app -n operator", &members).ok();

    lab.delete("app -n operator").ok();

    assert_eq!(contents(&disk.join("log")), "cleaned up logs\nstopped\n");
    assert_eq!(lab.api.list("v1", "Pod", "operator"), Vec::<Value>::new());
    lab.assert_gone(&members);
}

/// Starts the pod `web`, whose preStop hook is [`PRE_STOP`].
fn start_pod_with_pre_stop(lab: &Lab, namespace: &str, disk: &Path) -> Value {
    let container = shell(IDLE).with(json!({"lifecycle": {"preStop": {"exec": {"command": ["sh", "-c", PRE_STOP]}}}}));
    let spec = mounting(container, host_path(disk)).with(json!({"terminationGracePeriodSeconds": 600}));
    let live = lab.create_one(&pod(namespace, "web").with(json!({"spec": spec})));
    await_ready_pod(lab, namespace);
    live
}

fn await_pre_stop(disk: &Path) {
    wait_until("the preStop hook begins", || contents(&disk.join("log")) == "began\n");
}

#[test]
#[ignore = "needs root: cargo test --test node -- --ignored"]
fn a_run_waits_for_a_pre_stop_hook() {
    let lab = lab("pre-stop");
    let disk = NODE.disk("pre-stop");
    let web = start_pod_with_pre_stop(&lab, "pre-stop", &disk);

    let mut run = lab.begin("delete pod/web -n pre-stop --yes --timeout=3m");
    await_pre_stop(&disk);
    run.await_stderr("Pod pre-stop/web waits");
    assert!(!run.has_ended(), "{}", run.finish().transcript());
    fs::write(disk.join("go-on"), "").unwrap();
    run.finish().ok();

    assert_eq!(contents(&disk.join("log")), "began\nended\n");
    lab.assert_gone(&[web]);
}

#[test]
#[ignore = "needs root: cargo test --test node -- --ignored"]
fn a_pod_in_its_grace_period_is_not_stuck() {
    let lab = lab("grace");
    let disk = NODE.disk("grace");
    let web = start_pod_with_pre_stop(&lab, "grace", &disk);
    lab.api.delete(&web).unwrap();
    await_pre_stop(&disk);

    lab.unwind("why pod/web -n grace").ok().says("grace period").says("preStop");
}
