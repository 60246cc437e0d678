//! Argo CD's finalizers, hooks, operations and ways of tracking.

use std::slice::from_ref;

use kube_unwind_plan::installers;
use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::model::refusal::{CascadeHazard, RefusalCause};
use kube_unwind_plan::teardown::plan::Plan;
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, claim, config_map, deployment, object, operator};

use crate::plans::{assert_deletes, deleted, only_refusal, waiting_for};
use crate::records::{argo_application, listed};
use crate::world::{NS, cluster, id_of, live, request, terminating, verified_plan};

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

fn with_both_hooks() -> Value {
    application(&[CASCADE, PRE, POST])
}

fn assert_hazard(plan: &Plan, expected: CascadeHazard, name: &str) {
    let refusal = only_refusal(plan);
    assert!(matches!(refusal.cause, RefusalCause::HooksNeedController { hazard, .. } if hazard == expected));
    assert_eq!(refusal.objects.iter().map(|id| &*id.name).collect::<Vec<_>>(), [name]);
}

fn copied_to_another_namespace() -> Value {
    tracked("a").with(json!({"metadata": {"namespace": "kube-system", "name": "copy", "uid": "copy"}}))
}

#[rstest]
#[case::another_applications(config_map(NS, "b").noted("argocd.argoproj.io/tracking-id", "other:/ConfigMap:default/b"))]
#[case::spared(copied_to_another_namespace().noted("helm.sh/resource-policy", "keep"))]
#[case::a_hook(tracked("b").noted("argocd.argoproj.io/hook", "PreDelete"))]
fn hooks_in_both_phases_run_around_the_cascade(#[case] neighbour: Value) {
    let plan = cluster(&[with_both_hooks(), tracked("a"), neighbour]).plan("application/app");

    assert_deletes(&plan, "Application/app ConfigMap/a");
    assert!(plan.refusals.is_empty());
    assert!(waiting_for(&plan, "Application/app").contains("ConfigMap/a"));
    assert_eq!(finalizers_once_resumed(&plan, &with_both_hooks()), json!([CASCADE, PRE, POST]));
}

#[test]
fn a_kept_member_loses_its_mark_before_the_cascade() {
    let plan = cluster(&[with_both_hooks(), tracked("a").kept()]).plan("application/app");

    assert!(plan.refusals.is_empty());
    assert!(waiting_for(&plan, "ConfigMap/a").contains("Application/app"));
}

#[rstest]
#[case::live(with_both_hooks())]
#[case::terminating(terminating(with_both_hooks()))]
fn a_cascade_that_would_delete_more_than_the_plan_is_refused(#[case] application: Value) {
    let plan = cluster(&[application, tracked("a"), copied_to_another_namespace()]).plan("application/app");

    assert_hazard(&plan, CascadeHazard::DeletesKept, "copy");
}

#[test]
fn a_cascade_that_would_wait_for_a_suspended_child_is_refused() {
    let child = object("argoproj.io/v1alpha1", "Application", NS, "child")
        .noted("argocd.argoproj.io/tracking-id", "app:argoproj.io/Application:default/child")
        .with(json!({"spec": {"destination": {"name": "in-cluster"}}}));
    let resources = json!([{"group": "argoproj.io", "kind": "Application", "namespace": NS, "name": "child"}]);
    let parent = with_both_hooks().with(json!({"status": {"resources": resources}}));

    assert_hazard(&cluster(&[parent, child]).plan("application/app"), CascadeHazard::IgnoresOrder, "child");
}

#[test]
fn hooks_in_both_phases_need_the_cascade_finalizer_until_the_deletion_has_begun() {
    assert_hazard(&plan_of(&application(&[PRE, POST])), CascadeHazard::NoFinalizer, "app");
    assert!(plan_of(&terminating(application(&[PRE, POST]))).refusals.is_empty());
}

#[rstest]
#[case::this_cluster("in-cluster", json!([POST]))]
#[case::another_cluster("other", json!([CASCADE, POST]))]
fn resuming_by_hand_starts_no_cascade_in_this_cluster(#[case] destination: &str, #[case] expected: Value) {
    let suspended = terminating(application(&[CASCADE, POST]))
        .noted("argocd.argoproj.io/skip-reconcile", "true")
        .with(json!({"spec": {"destination": {"name": destination}}}));

    let patch = cluster(from_ref(&suspended)).ask(|view| {
        let object = view.require(&id_of(&suspended), Depth::Full)?;
        Ok(object.and_then(|object| installers::resume_patch(view, &object)))
    });

    let resumed = suspended.with(patch.unwrap().unwrap());
    assert_eq!(resumed["metadata"]["finalizers"], expected);
    assert!(resumed["metadata"]["annotations"]["argocd.argoproj.io/skip-reconcile"].is_null());
}

#[test]
fn only_the_finalizer_of_an_ended_sync_is_removed_from_a_member() {
    let finalizers = ["argocd.argoproj.io/hook-finalizer", "example.com/other"];
    let hook = tracked("a").with(json!({"metadata": {"finalizers": finalizers}}));
    let world = cluster(&[application(&[]), hook.clone()]);
    let patch = |target| {
        let plan = world.plan(target);
        plan.nodes.iter().find(|node| node.object.id == id_of(&hook)).unwrap().resume_patch(&hook)
    };

    assert_eq!(patch("application/app"), Some(json!({"metadata": {"finalizers": ["example.com/other"]}})));
    assert_eq!(patch("configmap/a"), None);
}

#[test]
fn the_rest_of_argo_outlives_an_application() {
    let repo_server = deployment(NS, "repo-server").labelled("app.kubernetes.io/part-of", "argocd");
    let world = cluster(&[application(&[PRE]), tracked("a"), repo_server, deployment(NS, "other")]).with(&operator(
        NS,
        "controller",
        "argoproj.io",
    ));

    let later = waiting_for(&world.plan("application/app deployment/repo-server deployment/other"), "Application/app");

    assert!(later.contains("Deployment/repo-server"));
    assert!(!later.contains("Deployment/other"));
}

#[rstest]
#[case::reverse("Reverse", true)]
#[case::all_at_once("AllAtOnce", false)]
fn a_set_may_ask_for_its_steps_in_reverse(#[case] order: &str, #[case] waits: bool) {
    let step = |stage| json!({"matchExpressions": [{"key": "stage", "operator": "In", "values": [stage]}]});
    let strategy =
        json!({"type": "RollingSync", "deletionOrder": order, "rollingSync": {"steps": [step("db"), step("web")]}});
    let set = object("argoproj.io/v1alpha1", "ApplicationSet", NS, "set").with(json!({"spec": {"strategy": strategy}}));
    let stage = |name| {
        object("argoproj.io/v1alpha1", "Application", NS, name)
            .with(json!({"spec": {"destination": {"name": "in-cluster"}}}))
            .labelled("stage", name)
            .owned_by(&live(&set))
    };

    let plan = cluster(&[stage("db"), stage("web"), set.clone()]).plan("applicationset/set");

    assert_eq!(waiting_for(&plan, "Application/web").contains("Application/db"), waits);
}

#[test]
fn hooks_in_both_phases_can_be_skipped() {
    let application = with_both_hooks();
    let mut request = request("application/app");
    request.options.no_hooks = true;
    let world = cluster(&[application.clone(), tracked("a")]);
    let plan = world.ask(|view| verified_plan(view, &request, &Progress::default())).unwrap();

    assert_deletes(&plan, "Application/app ConfigMap/a");
    assert_eq!(finalizers_once_resumed(&plan, &application), json!([]));
}

#[rstest]
#[case::of_the_chart("argocd.argoproj.io/instance")]
#[case::custom("example.com/application")]
fn a_parent_is_found_by_the_configured_label_key(#[case] key: &str) {
    let data = json!({"application.resourceTrackingMethod": "label", "application.instanceLabelKey": key});
    let settings =
        config_map(NS, "argocd-cm").labelled("app.kubernetes.io/part-of", "argocd").with(json!({"data": data}));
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

#[test]
fn a_cascade_that_would_delete_a_hooks_pvc_is_refused() {
    let data = claim(NS, "data")
        .noted("argocd.argoproj.io/tracking-id", "app:/PersistentVolumeClaim:default/data")
        .noted("argocd.argoproj.io/hook", "PreSync");

    let plan = cluster(&[with_both_hooks(), tracked("a"), data]).plan("application/app");

    assert_hazard(&plan, CascadeHazard::DeletesKept, "data");
}

#[test]
fn a_cascade_is_refused_while_a_kind_cannot_be_listed() {
    let world = cluster(&[with_both_hooks(), tracked("a")]);

    assert_hazard(&world.clone().unavailable("Service").plan("application/app"), CascadeHazard::Unsearchable, "app");
    assert_eq!(world.forbidding("Service").plan("application/app").refusals, []);
}
