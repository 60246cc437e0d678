//! The causes of a stuck deletion.

use kube_unwind_plan::inspect::why;
use kube_unwind_plan::k8s::identity::Within;
use kube_unwind_plan::render;
use kube_unwind_plan::render::wording::Wording;
use serde_json::{Value, json};
use unwind_testkit::objects::{
    Build, CLEAN_UP, CLOUD_GROUP, HOLD, api_service, bucket, claim, config_map, namespace, object, operator, pod,
    secret, webhook,
};

use crate::world::{cluster, live, terminating};

/// The findings about some objects, each under the codes of its cause and its remedies.
fn explain(objects: &[Value]) -> String {
    let mut text = String::new();
    for found in cluster(objects).ask(|view| why::everything(view, Within::Cluster)).unwrap() {
        let worded = render::finding::finding(&found, &Wording::default());
        let remedies: Vec<_> = worded.remedies.iter().map(|remedy| remedy.code).collect();
        text += &format!("[{}: {}]\n{worded}\n", worded.code, remedies.join(", "));
    }
    text
}

fn stuck_bucket() -> Value {
    terminating(bucket("shop", "logs").held(CLEAN_UP))
}

fn ready_controller() -> Value {
    let [.., workload] = operator("ops", "buckets", CLOUD_GROUP);
    let status = json!({"observedGeneration": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1});
    workload.with(json!({"status": status}))
}

/// The stuck Bucket, the permissions of its controller, and these workloads.
fn stuck_bucket_with(workloads: &[Value]) -> Vec<Value> {
    let [service_account, role, binding, _] = operator("ops", "buckets", CLOUD_GROUP);
    [&[stuck_bucket(), service_account, role, binding], workloads].concat()
}

#[test]
fn a_missing_controller() {
    insta::assert_snapshot!(explain(&[terminating(namespace("shop")), stuck_bucket()]));
}

#[test]
fn a_controller_scaled_to_zero() {
    let objects = stuck_bucket_with(&[ready_controller().with(json!({"spec": {"replicas": 0}}))]);

    insta::assert_snapshot!(explain(&objects));
}

#[test]
fn a_crashing_controller() {
    let status = json!({"containerStatuses": [{"state": {"waiting": {"reason": "CrashLoopBackOff"}}}]});
    let crashing = pod("ops", "buckets-1")
        .labelled("app", "buckets")
        .owned_by(&live(&ready_controller()))
        .with(json!({"spec": {"serviceAccountName": "buckets"}, "status": status}));

    insta::assert_snapshot!(explain(&stuck_bucket_with(&[ready_controller(), crashing])));
}

#[test]
fn a_controller_without_permissions() {
    let [service_account, role, ..] = operator("ops", "buckets", CLOUD_GROUP);

    insta::assert_snapshot!(explain(&[stuck_bucket(), service_account, role, ready_controller()]));
}

#[test]
fn a_slow_controller() {
    insta::assert_snapshot!(explain(&stuck_bucket_with(&[ready_controller()])));
}

fn dead_api_service() -> Value {
    let condition =
        json!({"type": "Available", "status": "False", "reason": "ServiceNotFound", "message": "no such service"});
    api_service("metrics.test", "gone", "adapter").with(json!({"status": {"conditions": [condition]}}))
}

#[test]
fn a_dead_api_service() {
    insta::assert_snapshot!(explain(&[terminating(namespace("shop")), dead_api_service()]));
}

#[test]
fn a_dead_webhook() {
    let checked = stuck_bucket().labelled("checked", "true");

    insta::assert_snapshot!(explain(&[checked, webhook("checks", "gone", "checker", "UPDATE")]));
}

fn waiting_parent() -> Value {
    terminating(config_map("shop", "parent").held("foregroundDeletion"))
}

#[test]
fn a_stuck_descendant() {
    let child = stuck_bucket().owned_by(&live(&waiting_parent()));

    insta::assert_snapshot!(explain(&[child, waiting_parent()]));
}

#[test]
fn a_returning_child() {
    let child = secret("shop", "child").owned_by(&live(&waiting_parent()));

    insta::assert_snapshot!(explain(&[child, waiting_parent()]));
}

fn protected_pvc() -> Value {
    terminating(claim("shop", "data").held("kubernetes.io/pvc-protection"))
}

fn pod_with_pvc() -> Value {
    pod("shop", "db")
        .with(json!({"spec": {"nodeName": "n1", "volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}}))
}

#[test]
fn a_pvc_in_use() {
    insta::assert_snapshot!(explain(&[protected_pvc(), pod_with_pvc()]));
}

#[test]
fn a_lost_node() {
    let lost = object("v1", "Node", "", "n1")
        .with(json!({"status": {"conditions": [{"type": "Ready", "status": "Unknown"}]}}));

    insta::assert_snapshot!(explain(&[protected_pvc(), terminating(pod_with_pvc()), lost]));
}

#[test]
fn one_cause_for_two_objects_and_another_for_a_third() {
    let same_finalizer = terminating(bucket("web", "assets").held(CLEAN_UP));
    let other_finalizer = terminating(bucket("web", "old").held(HOLD));

    insta::assert_snapshot!(explain(&[stuck_bucket(), same_finalizer, other_finalizer]));
}

#[test]
fn two_namespaces_that_wait_for_one_api_service() {
    let objects = [terminating(namespace("shop")), terminating(namespace("web")), dead_api_service()];

    insta::assert_snapshot!(explain(&objects));
}

#[test]
fn a_suspended_object() {
    insta::assert_snapshot!(explain(&[stuck_bucket().with(json!({"spec": {"suspend": true}}))]));
}
