//! Pods that take time to stop, and need their Node's agents to do so.

use std::time::Duration;

use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, csi_node_plugin, deployment, network_agent, pod};

use crate::{NS, deletions, lab};

const STOP_TIME: Duration = Duration::from_millis(700);

fn csi_volume() -> Value {
    json!({"volumes": [{"name": "data", "csi": {"driver": "disks.unwind.test"}}]})
}

#[test]
fn node_agents_outlive_the_pods_that_need_them() {
    let lab = lab();
    lab.add_node("one", STOP_TIME);
    lab.add_node("two", STOP_TIME);
    let members = [network_agent(NS, "cni"), csi_node_plugin(NS, "disks"), deployment(NS, "web").pods(csi_volume())];
    lab.apply("app", &members).ok();
    lab.await_running_pods(NS, 5);

    lab.delete("app").ok();

    assert_eq!(lab.api.list("v1", "Pod", NS), Vec::<Value>::new());
    let mut order = deletions(&lab);
    order.retain(|name| ["cni", "disks", "web"].contains(&name.as_str()));
    assert_eq!(order, ["web", "disks", "cni"]);
}

/// This shows that the stand-in kubelet punishes the wrong order.
#[rstest]
#[case::network(network_agent(NS, "agent"), json!({}))]
#[case::storage(csi_node_plugin(NS, "agent"), csi_volume())]
fn a_pod_does_not_stop_without_its_agent(#[case] agent: Value, #[case] needs: Value) {
    let lab = lab();
    lab.add_node("one", STOP_TIME);
    let dependent = pod(NS, "dependent").with(json!({"spec": needs}));
    let independent = pod(NS, "independent").with(json!({"spec": {"hostNetwork": true}}));
    lab.create(&[agent.clone(), dependent.clone(), independent.clone()]);
    lab.await_running_pods(NS, 3);
    lab.delete("daemonset/agent --abandon").ok();

    lab.api.delete(&dependent).expect("it exists");
    lab.delete("pod/independent").ok();
    lab.assert_gone(&[independent]);
    assert!(lab.api.get(&dependent).is_some());

    lab.create(&[agent]);
    lab.await_gone(&dependent);
}
