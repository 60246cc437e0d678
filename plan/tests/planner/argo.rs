//! Argo CD's finalizers, hooks, operations and ways of tracking.

use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::teardown;
use kube_unwind_plan::teardown::plan::Plan;
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, config_map, object};

use crate::plans::{assert_deletes, deleted, only_refusal, waiting_for};
use crate::records::{argo_application, listed};
use crate::world::{NS, cluster, live, request, terminating};

const CASCADE: &str = "resources-finalizer.argocd.argoproj.io";
const PRE: &str = "pre-delete-finalizer.argocd.argoproj.io";
const POST: &str = "post-delete-finalizer.argocd.argoproj.io";

fn application(finalizers: &[&str]) -> Value {
    argo_application(listed(&["a"])).with(json!({"metadata": {"finalizers": finalizers}}))
}

fn tracked(name: &str) -> Value {
    config_map(NS, name).noted("argocd.argoproj.io/tracking-id", &format!("app:/ConfigMap:default/{name}"))
}

fn plan_of(application: &Value) -> Plan {
    cluster(&[application.clone(), tracked("a")]).plan("application/app")
}

fn finalizers_once_resumed(plan: &Plan, application: &Value) -> Value {
    let node = plan.nodes.iter().find(|node| node.resume.is_some()).unwrap();
    let patch = node.resume_patch(application).unwrap_or(json!({}));
    application.clone().with(patch)["metadata"]["finalizers"].clone()
}

#[rstest]
#[case::plain(CASCADE)]
#[case::background("resources-finalizer.argocd.argoproj.io/background")]
fn only_the_cascade_finalizer_is_removed(#[case] cascade: &str) {
    let application = application(&[cascade, POST, "example.com/other"]);

    assert_eq!(finalizers_once_resumed(&plan_of(&application), &application), json!([POST, "example.com/other"]));
}

#[test]
fn the_cascade_in_another_cluster_is_left_to_argo() {
    let elsewhere = terminating(application(&[CASCADE])).with(json!({"spec": {"destination": {"name": "other"}}}));

    assert_eq!(finalizers_once_resumed(&plan_of(&elsewhere), &elsewhere), json!([CASCADE]));
}

#[rstest]
#[case::never_synced(json!({}), false)]
#[case::sync_failed(json!({"operationState": {"phase": "Failed"}}), false)]
#[case::synced(json!({"history": [{"id": 0}]}), true)]
fn the_label_on_a_helm_member_counts_only_after_a_sync(#[case] status: Value, #[case] is_deleted: bool) {
    let member = config_map(NS, "a")
        .labelled("app.kubernetes.io/instance", "app")
        .labelled("app.kubernetes.io/managed-by", "Helm")
        .noted("meta.helm.sh/release-name", "app")
        .noted("meta.helm.sh/release-namespace", NS);

    let plan = cluster(&[application(&[]).with(json!({"status": status})), member]).plan("application/app");

    assert_eq!(deleted(&plan).contains("ConfigMap/a"), is_deleted);
}

#[rstest]
#[case::create_only("create-only", &[CASCADE], "ApplicationSet/set")]
#[case::create_update("create-update", &[CASCADE], "ApplicationSet/set")]
#[case::no_finalizer("create-only", &[], "ApplicationSet/set Application/app ConfigMap/a")]
#[case::may_delete("sync", &[CASCADE], "ApplicationSet/set Application/app ConfigMap/a")]
fn a_set_that_may_not_delete_keeps_its_applications(
    #[case] mode: &str,
    #[case] finalizers: &[&str],
    #[case] expected: &str,
) {
    let set = object("argoproj.io/v1alpha1", "ApplicationSet", NS, "set")
        .with(json!({"metadata": {"finalizers": finalizers}, "spec": {"syncPolicy": {"applicationsSync": mode}}}));

    let plan = cluster(&[application(&[]).owned_by(&live(&set)), set, tracked("a")]).plan("applicationset/set");

    assert_deletes(&plan, expected);
}

#[rstest]
#[case::syncing(json!({"operation": {"sync": {}}}), false)]
#[case::idle(json!({}), true)]
fn a_suspension_is_not_done_while_a_sync_runs(#[case] state: Value, #[case] is_done: bool) {
    let suspended = application(&[]).noted("argocd.argoproj.io/skip-reconcile", "true").with(state);

    assert_eq!(plan_of(&suspended).suspensions[0].is_done, is_done);
}

#[rstest]
#[case::pre_delete(PRE, "Application/app", "ConfigMap/a")]
#[case::post_delete(POST, "ConfigMap/a", "Application/app")]
fn hooks_decide_whether_the_members_wait(#[case] finalizer: &str, #[case] first: &str, #[case] then: &str) {
    let plan = plan_of(&application(&[CASCADE, finalizer]));

    assert_deletes(&plan, "Application/app ConfigMap/a");
    assert!(waiting_for(&plan, first).contains(then));
    assert!(plan.needs_journal);
}

#[rstest]
#[case::running(terminating(application(&[POST])), false)]
#[case::left_by_a_sync(application(&[POST]), true)]
fn a_running_delete_hook_is_no_member(#[case] application: Value, #[case] is_deleted: bool) {
    let mut resources = listed(&["a"]);
    resources[0]["hook"] = json!(true);

    let plan = plan_of(&application.with(json!({"status": {"resources": resources}})));

    assert_eq!(deleted(&plan).contains("ConfigMap/a"), is_deleted);
}

#[test]
fn hooks_in_both_phases_are_refused_unless_they_are_skipped() {
    let application = application(&[CASCADE, PRE, POST]);
    assert_eq!(only_refusal(&plan_of(&application)).cause.code(), "hooks-need-controller");

    let mut request = request("application/app");
    request.options.no_hooks = true;
    let world = cluster(&[application.clone(), tracked("a")]);
    let plan = world.ask(|view| teardown::plan(view, &request, &Progress::default())).unwrap();

    assert_deletes(&plan, "Application/app ConfigMap/a");
    assert_eq!(finalizers_once_resumed(&plan, &application), json!([]));
}

#[test]
fn a_parent_is_found_by_the_label_key_of_the_chart() {
    let key = "argocd.argoproj.io/instance";
    let data = json!({"application.resourceTrackingMethod": "label", "application.instanceLabelKey": key});
    let settings = config_map(NS, "argocd-cm").with(json!({"data": data}));
    let parent = application(&[]).with(json!({"spec": {"syncPolicy": {"automated": {}}}}));
    let world = cluster(&[
        settings,
        parent,
        config_map(NS, "a").labelled(key, "app"),
        config_map(NS, "b").labelled(key, "app"),
    ]);

    assert_eq!(only_refusal(&world.plan("configmap/a")).cause.code(), "would-be-restored");
    assert_deletes(&world.plan("configmap/b"), "ConfigMap/b");
}

#[test]
fn settings_may_be_forbidden_but_not_unavailable() {
    let secrets = json!([{"apiVersion": "v1", "kind": "Secret", "namespace": NS, "name": "a"}]);
    let member = object("v1", "Secret", NS, "a").noted("argocd.argoproj.io/tracking-id", "app:/Secret:default/a");
    let world = cluster(&[argo_application(secrets), member]);

    assert_deletes(&world.clone().forbidding("ConfigMap").plan("application/app"), "Application/app Secret/a");
    assert!(world.unavailable("ConfigMap").try_plan("application/app").is_err());
}
