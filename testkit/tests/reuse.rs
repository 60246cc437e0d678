//! A control plane that is handed on has nothing of the test before.
//!
//! This is the only test in its program, so no other can take the control plane in between.

use std::time::Duration;

use serde_json::json;
use unwind_testkit::Lab;
use unwind_testkit::objects::{
    Build, CLOUD, HOLD, RBAC, api_service, bucket, crd, deployment, namespace, object, service, webhook,
};

#[test]
fn the_next_lab_finds_the_cluster_as_it_began() {
    let first = Lab::start("unwind");
    let server = first.api.server.clone();
    let edge = service("default", "edge")
        .with(json!({"spec": {"type": "NodePort", "ports": [{"port": 80, "nodePort": 30080}]}}));
    let added = [
        namespace("shop"),
        crd(CLOUD, "Bucket"),
        bucket("shop", "logs").held(HOLD),
        deployment("default", "web"),
        edge,
        api_service("metrics.unwind.test", "default", "absent"),
    ];
    let deleted = first.live(&object(RBAC, "ClusterRole", "", "system:basic-user"));
    first.add_node("one", Duration::from_secs(3600));
    first.create(&added);
    first.await_running_pods("default", 1);
    first.api.delete(&namespace("shop")).unwrap();
    first.api.delete(&deleted).unwrap();
    first.api.patch(&namespace("default"), json!({"metadata": {"labels": {"changed": "true"}}})).unwrap();
    drop(first);

    let second = Lab::start("unwind");
    assert_eq!(second.api.server, server, "the control plane was not used again");
    second.assert_gone(&added);
    assert!(second.api.list("v1", "Pod", "").is_empty() && second.api.list("v1", "Node", "").is_empty());
    assert_eq!(second.live(&deleted)["rules"], deleted["rules"]);
    assert!(second.live(&namespace("default"))["metadata"]["labels"]["changed"].is_null());

    // The names and the port are free, and the controllers work.
    second.create(&added);
    second.await_running_pods("default", 1);
    second.create(&[webhook("check", "default", "absent", "CREATE")]);
    drop(second);

    assert_ne!(Lab::start("unwind").api.server, server, "the server may still call the webhook");
}
