//! A mistake in a request fails closed, and success means that the request was met.

use kube_unwind_plan::installers::manifests_target;
use kube_unwind_plan::model::error::{Error, InputError};
use kube_unwind_plan::model::keep::KeepReason;
use kube_unwind_plan::model::manifest::{self, Strictness};
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::model::refusal::RefusalCause;
use kube_unwind_plan::model::release::MANAGER;
use kube_unwind_plan::model::request::Request;
use kube_unwind_plan::model::warning::Warning;
use kube_unwind_plan::teardown::plan::Plan;
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, claim, config_map, namespace, object};

use super::settings;
use crate::plans::{assert_deletes, deleted, only_refusal, why_kept};
use crate::world::{NS, World, app, cluster, id_of, live, verified_plan};

fn database() -> World {
    app(&[claim(NS, "data")]).with(&[claim(NS, "theirs"), claim("other", "far")])
}

#[rstest]
#[case::mistyped("app --keep=persistentvolumeclaim/dta")]
#[case::in_an_unrelated_namespace("app --keep=persistentvolumeclaim/far")]
fn a_keep_that_names_nothing_is_refused(#[case] words: &str) {
    let plan = database().plan(words);

    assert!(matches!(only_refusal(&plan).cause, RefusalCause::KeepNamesNothing(_)));
    assert_eq!(only_refusal(&plan).objects, [id_of(&claim(NS, "data"))]);
}

#[rstest]
#[case::a_live_object("app --keep=persistentvolumeclaim/theirs")]
#[case::a_kind_that_is_not_deleted("app --keep=configmap/absent")]
fn a_keep_that_endangers_nothing_is_only_a_warning(#[case] words: &str) {
    let plan = database().plan(words);

    assert_deletes(&plan, "PersistentVolumeClaim/data");
    assert!(plan.warnings.iter().any(|warning| matches!(warning, Warning::UnusedKeep(_))), "{:?}", plan.warnings);
}

/// The plan for `delete -f`.
fn plan_manifests(world: &World, objects: &[Value]) -> Plan {
    try_manifests(world, objects).unwrap()
}

fn try_manifests(world: &World, objects: &[Value]) -> Result<Plan, Error> {
    let text: String = objects.iter().map(|object| format!("---\n{object}\n")).collect();
    let manifests = manifest::parse("test.yaml", &text, Strictness::Input).unwrap().manifests;
    let target = manifests_target(&manifests, NS);
    let request = Request { targets: vec![target], ..Request::default() };
    world.ask(|view| verified_plan(view, &request, &Progress::default()))
}

#[rstest]
#[case::misspelt("v1", "ConfgMap", true)]
#[case::in_the_wrong_group("apps/v1", "Service", true)]
#[case::removed_from_kubernetes("policy/v1beta1", "PodSecurityPolicy", false)]
#[case::its_crd_is_gone("cloud.unwind.test/v1", "Bucket", false)]
fn a_manifest_of_a_mistaken_kind_is_an_error(#[case] api_version: &str, #[case] kind: &str, #[case] is_error: bool) {
    let plan = try_manifests(&cluster(&[settings()]), &[settings(), object(api_version, kind, NS, "other")]);

    assert_eq!(matches!(plan, Err(Error::Input(InputError::TargetKind(_)))), is_error);
}

#[test]
fn manifests_that_are_all_kept_are_refused() {
    let plan = plan_manifests(&cluster(&[settings().kept()]), &[settings()]);

    assert!(matches!(only_refusal(&plan).cause, RefusalCause::ManifestsAreKept(_)));
    assert_eq!(only_refusal(&plan).objects, [id_of(&settings())]);
}

#[test]
fn manifests_that_are_partly_kept_are_not_refused() {
    let other = config_map(NS, "other");

    let plan = plan_manifests(&cluster(&[settings().kept(), other.clone()]), &[settings(), other]);

    assert_deletes(&plan, "ConfigMap/other");
}

#[rstest]
#[case::named_last("app namespace/shop")]
#[case::named_first("namespace/shop app")]
fn a_named_target_wins_over_its_being_a_member(#[case] words: &str) {
    let world = app(&[namespace("shop")]).with(&[config_map("shop", "theirs")]);

    assert_deletes(&world.plan("app"), "");
    assert_deletes(&world.plan(words), "Namespace/shop ConfigMap/theirs");
}

#[rstest]
#[case::built_in("confgmap/settings --ignore-not-found")]
#[case::built_in_group("deploymnt.apps/web --ignore-not-found")]
#[case::custom_without_its_group("bucket/logs --ignore-not-found")]
fn an_unknown_kind_is_an_error_even_if_missing_targets_are_ignored(#[case] words: &str) {
    let error = cluster(&[settings()]).try_plan(words).unwrap_err();

    assert!(matches!(error, Error::Input(InputError::TargetKind(_))), "{error:?}");
}

#[rstest]
#[case::known_kind("configmap/absent --ignore-not-found")]
#[case::crd_is_gone("bucket.cloud.unwind.test/logs --ignore-not-found")]
#[case::installer_is_gone("kustomization/app --ignore-not-found")]
fn a_missing_target_of_a_plausible_kind_is_ignored(#[case] words: &str) {
    assert_deletes(&cluster(&[settings()]).plan(words), "");
}

fn default_service_account() -> Value {
    object("v1", "ServiceAccount", NS, "default")
}

/// A ConfigMap whose only owner is the default ServiceAccount, and that this field manager has written.
fn owned_by_the_default_service_account(manager: &str) -> World {
    let uid = &live(&default_service_account())["metadata"]["uid"];
    let owner = json!({"apiVersion": "v1", "kind": "ServiceAccount", "name": "default", "uid": uid});
    let metadata = json!({"ownerReferences": [owner], "managedFields": [{"manager": manager}]});
    cluster(&[default_service_account(), settings().with(json!({"metadata": metadata}))])
}

#[test]
fn a_temporary_owner_that_another_run_left_brings_nothing_into_the_plan() {
    let plan = owned_by_the_default_service_account(MANAGER).plan("serviceaccount/default");

    assert_deletes(&plan, "ServiceAccount/default");
    assert_eq!(why_kept(&plan, "ConfigMap/settings"), KeepReason::Anchored);
}

#[test]
fn the_same_owner_from_somebody_else_does() {
    let plan = owned_by_the_default_service_account("kubectl").plan("serviceaccount/default");

    assert!(deleted(&plan).contains("ConfigMap/settings"));
}
