//! Pods that belong to the node, or that all other pods need.

use rstest::rstest;
use serde_json::json;
use unwind_testkit::objects::{Build, namespace, pod};

use crate::{IDLE, NODE, await_ready_pod, lab, running, shell};

#[test]
#[ignore = "needs root: cargo test --test node -- --ignored"]
fn a_namespace_with_a_static_pod_is_refused() {
    let lab = lab("edge");
    let mirror = NODE.add_static_pod(&pod("edge", "agent").with(json!({"spec": running(shell(IDLE))})));
    lab.live(&mirror);

    lab.unwind("delete namespace/edge --yes --timeout=30s").exits(3).says("static");

    lab.assert_intact(&[namespace("edge"), mirror]);
}

#[rstest]
#[case::dns("needs-dns", "deployment/coredns")]
#[case::proxy("needs-proxy", "daemonset/kube-proxy")]
#[ignore = "needs root: cargo test --test node -- --ignored"]
fn what_running_pods_need_is_refused(#[case] namespace: &str, #[case] target: &str) {
    let lab = lab(namespace);
    lab.create_one(&pod(namespace, "web").with(json!({"spec": running(shell(IDLE))})));
    await_ready_pod(&lab, namespace);

    lab.unwind(&format!("delete {target} -n kube-system --dry-run")).exits(3);
}
