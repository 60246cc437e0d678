//! What each installer prunes, for the check of a pull request.

use kube_unwind_plan::inspect::merge;
use kube_unwind_plan::model::manifest::{self, Strictness};
use kube_unwind_plan::util::yaml;
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, config_map, stateful_set};

use crate::records::{
    argo_application, flux_helm_release, flux_member, helm_member, helm_revision, kustomization, listed,
};
use crate::world::{NS, World, cluster, request};

type Installed = (World, &'static str);

fn it() -> Value {
    config_map(NS, "it")
}

fn helm(member: Value) -> Installed {
    (cluster(&[helm_revision(1, "deployed", "it"), helm_member(member)]), "helm:app")
}

fn flux(member: Value, prune: bool) -> Installed {
    let installer = kustomization(&[it()]).with(json!({"spec": {"prune": prune}}));
    (cluster(&[installer, flux_member(&member)]), "kustomization/app")
}

fn argo(options: &str) -> Installed {
    let member = it().noted("argocd.argoproj.io/tracking-id", "app:/ConfigMap:default/it");
    let member = member.noted("argocd.argoproj.io/sync-options", options);
    (cluster(&[argo_application(listed(&["it"])), member]), "application/app")
}

fn other() -> Value {
    config_map(NS, "other")
}

#[rstest]
#[case::helm_drops(helm(it()), other(), true)]
#[case::helm_still_has(helm(it()), config_map("", "it"), false)]
#[case::helm_keeps(helm(it().noted("helm.sh/resource-policy", "keep")), other(), false)]
#[case::helm_ignores_our_marker(helm(it().kept()), other(), true)]
#[case::helm_makes_it_a_hook(helm(it()), it().noted("helm.sh/hook", "test"), true)]
#[case::a_helm_release_drops_by_name((helm(it()).0.with(&[flux_helm_release()]).replacing(&it()), "helmrelease/app"), other(), true)]
#[case::flux_drops(flux(it(), true), other(), true)]
#[case::flux_does_not_prune(flux(it(), false), other(), false)]
#[case::flux_keeps(flux(it().noted("kustomize.toolkit.fluxcd.io/prune", "disabled"), true), other(), false)]
#[case::flux_ignores_helms_marker(flux(it().noted("helm.sh/resource-policy", "keep"), true), other(), true)]
#[case::flux_has_no_hooks(flux(it(), true), it().noted("helm.sh/hook", "test"), false)]
#[case::argo_keeps(argo("Prune=false"), other(), false)]
#[case::argo_keeps_only_in_a_cascade(argo("Delete=false"), other(), true)]
fn a_member_is_pruned_by_its_installers_rules(
    #[case] installed: Installed,
    #[case] input: Value,
    #[case] is_pruned: bool,
) {
    let (world, target) = installed;
    let text = yaml::decode(input.to_string().into()).unwrap();
    let manifests = manifest::parse("input", &text, Strictness::Input).unwrap().manifests;

    let (dropped, _) = world.ask(|view| merge::dropped(view, &request(target), &manifests)).unwrap();
    assert_eq!(dropped.pruned.len(), usize::from(is_pruned));
}

#[test]
fn an_update_that_cannot_be_judged_is_a_gap() {
    let db = stateful_set(NS, "db");
    let manifests = manifest::parse("input", &db.to_string(), Strictness::Input).unwrap().manifests;
    let gaps = |world: World| {
        world.ask(|view| merge::dropped(view, &request("helm:app"), &manifests)).unwrap().0.skipped_checks
    };
    let world = || helm(it()).0.with(std::slice::from_ref(&db));

    assert_eq!(gaps(world()), []);
    assert_eq!(gaps(world().forbidding("StatefulSet")).len(), 1);
}
