//! What is deleted because its owners are.

use std::slice;

use kube_unwind_plan::model::keep::KeepReason;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, config_map, deployment, pod, secret, workload};

use crate::plans::{assert_deletes, why_kept};
use crate::world::{NS, app, id_of, live};

fn parent() -> Value {
    config_map(NS, "parent")
}

fn child() -> Value {
    secret(NS, "child").owned_by(&live(&parent()))
}

#[test]
fn a_descendant_is_deleted() {
    let plan = app(&[parent()]).with(&[child()]).plan("app");

    assert_deletes(&plan, "ConfigMap/parent Secret/child");
}

#[test]
fn a_descendant_with_another_owner_is_kept() {
    let other = config_map(NS, "other");
    let reference =
        json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "other", "uid": live(&other)["metadata"]["uid"]});
    let mut child = child();
    child["metadata"]["ownerReferences"].as_array_mut().unwrap().push(reference);

    let plan = app(&[parent()]).with(&[child, other.clone()]).plan("app");

    assert_deletes(&plan, "ConfigMap/parent");
    assert_eq!(why_kept(&plan, "Secret/child"), KeepReason::OtherOwner(id_of(&other)));
}

#[test]
fn an_orphaned_descendant_is_kept() {
    let plan = app(&[parent().noted("unwind.dev/propagation", "orphan")]).with(&[child()]).plan("app");

    assert_deletes(&plan, "ConfigMap/parent");
}

#[test]
fn a_descendant_with_a_keep_marker_is_kept() {
    let plan = app(&[parent()]).with(&[child().kept()]).plan("app");

    assert_deletes(&plan, "ConfigMap/parent");
    assert!(matches!(why_kept(&plan, "Secret/child"), KeepReason::Marked(_)));
}

fn pod_of_replica_set(name: &str, replica_set: &str) -> Value {
    pod(NS, name).labelled("pod-template-hash", "abc").owned_by(&live(&workload("ReplicaSet", NS, replica_set)))
}

#[test]
fn a_pod_of_a_replica_set_that_was_never_seen_is_deleted_with_its_deployment() {
    let web = deployment(NS, "web");
    let world = app(slice::from_ref(&web))
        .without(&web)
        .with(&[deployment(NS, "other"), workload("ReplicaSet", NS, "other")])
        .with(&[pod_of_replica_set("theirs", "web-two-abc"), pod_of_replica_set("ours", "web-abc")]);

    assert_deletes(&world.plan("app"), "Pod/ours");
}
