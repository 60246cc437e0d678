//! Data is deleted only with evidence that it belongs to the plan.

use kube_unwind_plan::model::keep::KeepReason;
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{
    Build, CLOUD_GROUP, bucket, claim, config_map, crd, namespace, operator, secret, stateful_set,
};

use super::{mounting_secret, written_by};
use crate::plans::{assert_deletes, why_kept};
use crate::records::{flux_helm_release, helm_record};
use crate::world::{NS, app, cluster, id_of};

#[rstest]
#[case::terraform("HashiCorp")]
#[case::an_unknown_program("vault-sync")]
fn a_mounted_secret_that_another_program_wrote_is_data(#[case] manager: &str) {
    let [service_account, role, binding, workload] = operator("shop", "op", CLOUD_GROUP);
    let members = [namespace("shop"), service_account, role, binding, mounting_secret(workload, "password")];
    let password = written_by(secret("shop", "password"), manager);
    let expected = KeepReason::Contains { objects: vec![id_of(&password)], holders: Vec::new() };

    let plan = app(&members).with(&[password]).plan("app");

    assert_eq!(why_kept(&plan, "Namespace/shop"), expected);
}

#[test]
fn only_the_pvcs_that_a_stateful_set_made_are_included() {
    let pvcs = [
        written_by(claim(NS, "data-db-7"), "kube-controller-manager"),
        written_by(claim(NS, "data-db-0"), "kubectl-create"),
        claim(NS, "data-db-20261224"),
    ];

    let plan = app(&[stateful_set(NS, "db")]).with(&pvcs).plan("app --include=volumes");

    assert_deletes(&plan, "StatefulSet/db PersistentVolumeClaim/data-db-7");
}

fn hook(object: Value) -> Value {
    object.noted("helm.sh/hook", "pre-install")
}

/// The record of a release that has only this hook. The record has the name of the release.
fn release_with_hook(name: &str, status: &str, hook: &Value) -> Value {
    let hooks = json!([{"manifest": hook.to_string(), "events": ["pre-install"]}]);
    let release = json!({"name": name, "info": {"status": status}, "hooks": hooks});
    helm_record(1, status, release.to_string().as_bytes())
        .labelled("name", name)
        .with(json!({"metadata": {"name": name}}))
}

#[rstest]
#[case::by_default("helm:app", "Secret/app")]
#[case::included("helm:app --include=volumes", "Secret/app PersistentVolumeClaim/data")]
fn a_pvc_that_a_hook_made_has_to_be_included(#[case] words: &str, #[case] deleted: &str) {
    let data = hook(claim(NS, "data"));

    let plan = cluster(&[release_with_hook("app", "deployed", &data), data]).plan(words);

    assert_deletes(&plan, deleted);
}

#[rstest]
#[case::the_other_is_installed("deployed", "helm:app", "Secret/app")]
#[case::the_other_is_history("uninstalled", "helm:app", "Secret/app ConfigMap/setup")]
#[case::both_are_deleted("deployed", "helm:app helm:other", "Secret/app Secret/other ConfigMap/setup")]
fn an_object_of_two_hooks_is_deleted_with_the_last(#[case] status: &str, #[case] words: &str, #[case] deleted: &str) {
    let setup = hook(config_map(NS, "setup"));
    let objects = [release_with_hook("app", "deployed", &setup), release_with_hook("other", status, &setup), setup];

    assert_deletes(&cluster(&objects).plan(words), deleted);
}

#[test]
fn a_helm_release_of_flux_does_not_share_its_hooks_with_itself() {
    let setup = hook(config_map(NS, "setup"));

    let plan =
        cluster(&[flux_helm_release(), release_with_hook("app", "deployed", &setup), setup]).plan("helmrelease/app");

    assert_deletes(&plan, "HelmRelease/app Secret/app ConfigMap/setup");
}

#[rstest]
#[case::one("helm:app --include=all", "Secret/app")]
#[case::both(
    "helm:app helm:other --include=all",
    "Secret/app Secret/other CustomResourceDefinition/buckets.cloud.unwind.test Bucket/logs"
)]
fn a_crd_of_two_releases_is_deleted_with_the_last(#[case] words: &str, #[case] deleted: &str) {
    let buckets = hook(crd(&format!("{CLOUD_GROUP}/v1"), "Bucket"));
    let records = ["app", "other"].map(|name| release_with_hook(name, "deployed", &buckets));

    assert_deletes(&cluster(&records).with(&[buckets, bucket(NS, "logs")]).plan(words), deleted);
}
