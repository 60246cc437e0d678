//! The order that authors declared, reversed.

use serde_json::json;
use unwind_testkit::objects::{Build, config_map, namespace};

use super::assert_rule;
use crate::plans::{set, waiting_for};
use crate::records::{flux_member, kustomization, timoni_record};
use crate::world::{NS, app, cluster};

#[test]
fn steps_count_as_numbers() {
    let plan = app(&[config_map(NS, "a").step(10), config_map(NS, "b").step(9)]).plan("app");

    assert_rule("step", &plan, "ConfigMap/a", "ConfigMap/b");
}

#[test]
fn a_later_sync_wave_before_an_earlier_one() {
    let earlier = config_map(NS, "b").noted("argocd.argoproj.io/sync-wave", "-1");

    let plan = app(&[config_map(NS, "a"), earlier]).plan("app");

    assert_rule("step", &plan, "ConfigMap/a", "ConfigMap/b");
}

#[test]
fn a_namespace_is_exempt_from_steps() {
    let plan = app(&[namespace("shop").step(5), config_map("shop", "a"), config_map(NS, "outside")]).plan("app");

    assert_rule("contents", &plan, "ConfigMap/a", "Namespace/shop");
    assert_eq!(waiting_for(&plan, "Namespace/shop"), set(""));
}

#[test]
fn an_object_before_what_it_depends_on() {
    let dependent = config_map(NS, "a").noted("config.kubernetes.io/depends-on", "/namespaces/default/ConfigMap/b");

    let plan = app(&[dependent, config_map(NS, "b")]).plan("app");

    assert_rule("depends-on", &plan, "ConfigMap/a", "ConfigMap/b");
}

#[test]
fn a_kapp_change_group_before_what_is_deleted_after_it() {
    let in_group = config_map(NS, "a").noted("kapp.k14s.io/change-group", "g");
    let after_group = config_map(NS, "b").noted("kapp.k14s.io/change-rule", "delete after deleting g");

    let plan = app(&[in_group, after_group]).plan("app");

    assert_rule("change-rule", &plan, "ConfigMap/a", "ConfigMap/b");
}

#[test]
fn an_installation_before_the_one_that_it_depends_on() {
    let member = config_map(NS, "a");
    let base = kustomization(&[]).with(json!({"metadata": {"name": "base"}}));
    let user = kustomization(std::slice::from_ref(&member)).with(json!({"spec": {"dependsOn": [{"name": "base"}]}}));

    let plan = cluster(&[base, user, flux_member(&member)]).plan("kustomization/app kustomization/base");

    assert_rule("installation-depends-on", &plan, "ConfigMap/a", "Kustomization/base");
}

#[test]
fn a_later_instance_of_a_bundle_before_an_earlier_one() {
    let instance = |name: &str, created: &str| {
        timoni_record(json!({"entries": []}))
            .with(json!({"metadata": {"name": format!("timoni.{name}"), "creationTimestamp": created}}))
            .labelled("app.kubernetes.io/created-by", "timoni")
            .labelled("app.kubernetes.io/component", "instance")
            .labelled("bundle.timoni.sh/name", "all")
    };
    let instances = [instance("a", "2026-01-01T00:00:00Z"), instance("b", "2026-01-02T00:00:00Z")];

    let plan = cluster(&instances).plan("timoni-bundle:all");

    assert_rule("bundle", &plan, "Secret/timoni.b", "Secret/timoni.a");
}
