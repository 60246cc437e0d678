//! Orderings that come from how installers work.

use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::flux;
use unwind_testkit::objects::{Build, HOLD, bucket, config_map, deployment, job, operator};

use super::assert_rule;
use crate::plans::{set, waiting_for};
use crate::records::{
    argo_application, flux_member, helm_member, helm_record, helm_release, helm_revision, kustomization, listed,
};
use crate::world::{NS, World, app, cluster};

/// A Flux whose Kustomization `root` lists Flux itself, the ConfigMap `other`, and `root`.
fn bootstrapped_flux() -> World {
    let labels = json!({"app.kubernetes.io/instance": "flux-system", "app.kubernetes.io/part-of": "flux"});
    let mut members = Vec::new();
    for component in operator("flux-system", "flux", "*") {
        members.push(component.with(json!({"metadata": {"labels": labels}})));
    }
    members.push(config_map("flux-system", "other"));

    let with_itself = [&members[..], &[flux::kustomization("root", &[])]].concat();
    members.push(flux::kustomization("root", &with_itself).with(json!({"metadata": {"labels": labels}})));

    let marked: Vec<Value> = members.iter().map(|member| flux::member_of("root", member)).collect();
    cluster(&marked)
}

#[test]
fn an_installer_object_before_a_controller_that_is_its_own_member() {
    let plan = bootstrapped_flux().plan("flux:flux-system");

    assert_rule("installer-controller", &plan, "Kustomization/root", "Deployment/flux");
    assert!(waiting_for(&plan, "ConfigMap/other").contains("Kustomization/root"));
    assert_eq!(
        waiting_for(&plan, "Kustomization/root"),
        set("Deployment/flux ServiceAccount/flux ClusterRole/flux ClusterRoleBinding/flux")
    );
}

#[test]
fn what_flux_runs_before_flux() {
    let plan = bootstrapped_flux().plan("flux:flux-system");

    assert_rule("installer-last", &plan, "ConfigMap/other", "Deployment/flux");
}

#[test]
fn a_member_before_its_installers_object() {
    let member = config_map(NS, "a");

    let plan = cluster(&[flux_member(&member), kustomization(&[member])]).plan("kustomization/app");

    assert_rule("installed", &plan, "ConfigMap/a", "Kustomization/app");
}

#[test]
fn a_kept_member_loses_its_mark_before_its_installers_object_is_deleted() {
    let member = config_map(NS, "a").noted("argocd.argoproj.io/tracking-id", "app:/ConfigMap:default/a");

    let plan = cluster(&[argo_application(listed(&["a"])), member]).plan("application/app --keep=configmap");

    assert_rule("unmark-first", &plan, "ConfigMap/a", "Application/app");
}

#[rstest]
#[case::a_member_before_the_record("ConfigMap/a", "Secret/v2")]
#[case::an_older_record_before_the_newest("Secret/v1", "Secret/v2")]
fn a_record_outlives_what_it_lists(#[case] first: &str, #[case] then: &str) {
    let history = [helm_revision(1, "superseded", "a"), helm_revision(2, "deployed", "a")];

    let plan = cluster(&history).with(&[helm_member(config_map(NS, "a"))]).plan("helm:app");

    assert_rule("record", &plan, first, then);
}

#[rstest]
#[case::before_the_members("pre-delete", "Job/hook", "ConfigMap/a")]
#[case::after_the_members("post-delete", "ConfigMap/a", "Job/hook")]
fn a_hook_runs_in_its_turn(#[case] event: &str, #[case] first: &str, #[case] then: &str) {
    let hook = json!({"manifest": job(NS, "hook").to_string(), "events": [event]});
    let release = helm_release("deployed", &config_map(NS, "a").to_string()).with(json!({"hooks": [hook]}));
    let record = helm_record(1, "deployed", release.to_string().as_bytes());

    let plan = cluster(&[record, helm_member(config_map(NS, "a"))]).plan("helm:app");

    assert_rule("hooks", &plan, first, then);
}

#[test]
fn an_object_with_a_finalizer_before_the_rest_of_its_installation() {
    let plan = app(&[bucket(NS, "logs").held(HOLD), config_map(NS, "a")]).plan("app");

    assert_rule("installation", &plan, "Bucket/logs", "ConfigMap/a");
}

#[test]
fn an_unreadable_member_before_the_rest_of_its_installation() {
    let plan = app(&[deployment(NS, "web"), config_map(NS, "a")]).unavailable("Deployment").plan("app");

    assert_rule("unreadable", &plan, "Deployment/web", "ConfigMap/a");
}

#[rstest]
#[case::member("pre", "ConfigMap/a")]
#[case::namespace("post", "Namespace/shop")]
fn argo_delete_hooks_finish_before_what_they_need_is_deleted(#[case] phase: &str, #[case] needed: &str) {
    let resources = json!([{"version": "v1", "kind": "ConfigMap", "namespace": "shop", "name": "a"}]);
    let application = argo_application(resources).held(&format!("{phase}-delete-finalizer.argocd.argoproj.io"));
    let member = config_map("shop", "a").noted("argocd.argoproj.io/tracking-id", "app:/ConfigMap:shop/a");
    let namespace = unwind_testkit::objects::object("v1", "Namespace", "", "shop");

    let plan = cluster(&[application, member, namespace]).plan("application/app namespace/shop");

    assert_rule("controller-hooks", &plan, "Application/app", needed);
}
