//! The CRDs of a Helm release's subcharts, which no record lists.

use kube_unwind_plan::installers;
use kube_unwind_plan::k8s::object::{Depth, Object};
use kube_unwind_plan::model::keep::KeepReason;
use kube_unwind_plan::util::encoding::base64;
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, CLOUD, CLOUD_GROUP, bucket, config_map, crd, operator};

use super::written_by;
use crate::plans::{assert_deletes, why_kept};
use crate::records::{helm_member, helm_record};
use crate::world::{NS, World, cluster, id_of};

const INSTALLED: &str = "2026-01-01T12:00:00Z";
const JUST_BEFORE: &str = "2026-01-01T11:59:58Z";
const A_MINUTE_BEFORE: &str = "2026-01-01T11:59:00Z";
const LATER: &str = "2026-02-01T12:00:00Z";
const WITH_CRD: &str = "Secret/app CustomResourceDefinition/buckets.cloud.unwind.test";

fn created(object: Value, time: &str) -> Value {
    object.with(json!({"metadata": {"creationTimestamp": time}}))
}

fn bucket_crd(manager: &str, time: &str) -> Value {
    created(written_by(crd(CLOUD, "Bucket"), manager), time)
}

fn chart(name: &str, subchart: &str, repository: &str) -> Value {
    json!({"name": name, "dependencies": [{"name": subchart, "repository": repository}]})
}

fn our_chart() -> Value {
    chart("shop", "storage", "https://charts.example.com")
}

/// The first record of a release. It has the name of the release.
fn release(name: &str, chart: &Value, installed: &str, members: &[Value]) -> Value {
    let manifest: String = members.iter().map(|member| format!("---\n{member}\n")).collect();
    let info = json!({"status": "deployed", "first_deployed": installed});
    let release = json!({"name": name, "info": info, "manifest": manifest, "chart": {"metadata": chart}});
    let record = helm_record(1, "deployed", release.to_string().as_bytes()).labelled("name", name);
    created(record, installed).with(json!({"metadata": {"name": name}}))
}

/// A member that names the CRD's API group.
fn settings() -> Value {
    config_map(NS, "settings").with(json!({"data": {"api": CLOUD}}))
}

fn installed() -> World {
    // The instance makes the cluster serve the kind.
    let own = helm_member(bucket(NS, "own"));
    cluster(&[
        release("app", &our_chart(), INSTALLED, std::slice::from_ref(&own)),
        own,
        bucket_crd("helm", JUST_BEFORE),
    ])
}

fn reason_for_crd(world: &World, words: &str) -> KeepReason {
    why_kept(&world.plan(words), "CustomResourceDefinition/buckets.cloud.unwind.test")
}

#[rstest]
#[case::made_at_the_install(bucket_crd("helm", JUST_BEFORE), &[], WITH_CRD)]
#[case::a_slow_install_that_names_the_group(bucket_crd("helm", A_MINUTE_BEFORE), &[settings()], WITH_CRD)]
#[case::earlier_and_unrelated(bucket_crd("helm", A_MINUTE_BEFORE), &[], "Secret/app")]
#[case::long_before(bucket_crd("helm", "2026-01-01T11:00:00Z"), &[settings()], "Secret/app")]
#[case::after_the_install(bucket_crd("helm", "2026-01-01T12:00:01Z"), &[settings()], "Secret/app")]
#[case::made_by_kubectl(bucket_crd("kubectl", JUST_BEFORE), &[settings()], "Secret/app")]
#[case::a_hook(bucket_crd("helm", JUST_BEFORE).noted("helm.sh/hook", "pre-install"), &[], "Secret/app")]
fn only_what_helm_made_at_the_install_is_included(
    #[case] crd: Value,
    #[case] members: &[Value],
    #[case] deleted: &str,
) {
    let world = cluster(&[release("app", &our_chart(), INSTALLED, members), crd]);

    assert_deletes(&world.plan("helm:app --include=crds"), deleted);
}

fn restored_record() -> Value {
    created(release("app", &our_chart(), INSTALLED, &[]), LATER)
}

fn restored_crd(first_written: &str) -> Value {
    let managers = json!([{"manager": "helm", "time": first_written}]);
    bucket_crd("helm", "2026-02-01T11:57:00Z").with(json!({"metadata": {"managedFields": managers}}))
}

#[rstest]
#[case::the_crd_was_left(bucket_crd("helm", JUST_BEFORE))]
#[case::the_crd_was_restored_too(restored_crd(JUST_BEFORE))]
fn it_is_still_found_after_a_restore(#[case] crd: Value) {
    assert_deletes(&cluster(&[restored_record(), crd]).plan("helm:app --include=crds"), WITH_CRD);
}

#[test]
fn a_slow_install_has_a_crd_that_is_named_after_its_subchart() {
    let record = release("app", &chart("shop", "cloud", ""), INSTALLED, &[]);

    assert_deletes(&cluster(&[record, bucket_crd("helm", A_MINUTE_BEFORE)]).plan("helm:app --include=crds"), WITH_CRD);
}

#[rstest]
#[case::a_slow_install(&[release("app", &our_chart(), INSTALLED, &[]), bucket_crd("helm", A_MINUTE_BEFORE)], true)]
#[case::restored_without_its_times(&[restored_record(), restored_crd("2026-02-01T11:57:00Z")], true)]
#[case::restored_and_much_older(&[restored_record(), restored_crd("2025-01-01T12:00:00Z")], false)]
#[case::no_subcharts(&[release("app", &json!({"name": "shop"}), INSTALLED, &[]), bucket_crd("helm", JUST_BEFORE)], false)]
#[case::another_install_came_first(&[
    release("app", &our_chart(), INSTALLED, &[]),
    release("other", &chart("blog", "x", ""), "2026-01-01T11:59:01Z", &[]),
    bucket_crd("helm", A_MINUTE_BEFORE),
], false)]
fn a_doubtful_one_is_kept_and_named(#[case] objects: &[Value], #[case] is_named: bool) {
    let plan = cluster(objects).plan("helm:app --include=crds");

    assert_deletes(&plan, "Secret/app");
    assert_eq!(
        Vec::from_iter(plan.warnings.iter().map(|warning| warning.code())),
        Vec::from_iter(is_named.then_some("helm-doubtful-crds"))
    );
}

#[rstest]
#[case::with_its_times(JUST_BEFORE, true)]
#[case::without_its_times("2026-02-01T11:57:00Z", true)]
#[case::much_older("2025-01-01T12:00:00Z", false)]
fn a_restored_release_protects_it_from_leftovers(#[case] first_written: &str, #[case] is_protected: bool) {
    let crd = Object::from_value(&restored_crd(first_written), Depth::Metadata).unwrap();

    assert_eq!(cluster(&[restored_record()]).ask(|view| installers::may_be_installed(view, &crd)), Ok(is_protected));
}

#[test]
fn it_is_named_and_kept_by_default() {
    assert_eq!(reason_for_crd(&installed(), "helm:app"), KeepReason::LeftCrd);
}

#[rstest]
#[case::the_same_chart(release("other", &chart("shop", "x", ""), LATER, &[]))]
#[case::the_same_subchart(release("other", &chart("blog", "storage", "https://charts.example.com"), LATER, &[]))]
#[case::installed_together(release("other", &chart("blog", "x", ""), INSTALLED, &[settings()]))]
#[case::lists_it(release("other", &json!({"name": "blog"}), LATER, &[crd(CLOUD, "Bucket")]))]
fn another_release_keeps_it(#[case] other: Value) {
    let reason = reason_for_crd(&installed().with(&[other]), "helm:app --include=crds");

    assert!(matches!(reason, KeepReason::MayBelongTo(_)), "{reason:?}");
}

#[rstest]
#[case::installed_later(LATER)]
#[case::installed_together(INSTALLED)]
fn an_unrelated_release_does_not_keep_it(#[case] time: &str) {
    let world = installed().with(&[release("other", &chart("blog", "storage", ""), time, &[])]);

    assert_deletes(&world.plan("helm:app --include=crds"), &format!("{WITH_CRD} Bucket/own"));
}

#[test]
fn an_instance_keeps_it_even_if_dependents_are_included() {
    let theirs = bucket("team", "theirs");
    let expected = KeepReason::InUse(id_of(&theirs));

    assert_eq!(reason_for_crd(&installed().with(&[theirs]), "helm:app --include=crds --include=dependents"), expected);
}

#[test]
fn it_is_kept_if_other_releases_cannot_be_listed() {
    let reason = reason_for_crd(&installed().forbidding("ConfigMap"), "helm:app --include=crds");

    assert!(matches!(reason, KeepReason::HoldersUnknown(_)), "{reason:?}");
}

#[test]
fn a_controller_keeps_it() {
    let theirs = operator("team", "op", CLOUD_GROUP);
    let expected = KeepReason::InUse(id_of(&theirs[3]));

    assert_eq!(reason_for_crd(&installed().with(&theirs), "helm:app --include=crds"), expected);
}

#[rstest]
#[case::installed_in_between(release("other", &chart("crds", "inner", ""), "2026-01-01T11:59:59Z", &[]))]
#[case::our_subchart_alone(release("other", &json!({"name": "storage"}), LATER, &[]))]
#[case::our_subchart_from_a_mirror(release("other", &chart("web", "storage", "oci://mirror.example.com"), LATER, &[]))]
#[case::a_damaged_record(helm_record(1, "deployed", b"{").labelled("name", "other"))]
fn another_release_that_may_have_it_keeps_it(#[case] other: Value) {
    let world = installed().with(&[other]);

    assert_deletes(&world.plan("helm:app --include=crds"), "Bucket/own Secret/app");
}

#[rstest]
#[case::installed_with_it("helm", JUST_BEFORE, true)]
#[case::a_slow_install("helm", A_MINUTE_BEFORE, true)]
#[case::made_again_later("kubectl-client-side-apply", LATER, true)]
#[case::made_by_hand("kubectl-client-side-apply", JUST_BEFORE, false)]
#[case::from_an_earlier_install("helm", "2026-01-01T11:00:00Z", false)]
fn a_listed_crd_belongs_to_the_release_unless_it_existed_before(
    #[case] manager: &str,
    #[case] time: &str,
    #[case] is_ours: bool,
) {
    assert_eq!(deletes_listed(&[bucket_crd(manager, time)]), is_ours);
}

#[rstest]
#[case::created_by_hand(JUST_BEFORE, false)]
#[case::upgraded_by_hand(LATER, true)]
fn a_crd_that_helm_and_a_person_have_written_belongs_to_the_first(#[case] time: &str, #[case] is_ours: bool) {
    let managers = json!([{"manager": "helm", "time": JUST_BEFORE}, {"manager": "kubectl", "time": time}]);
    let definition = bucket_crd("helm", JUST_BEFORE).with(json!({"metadata": {"managedFields": managers}}));

    assert_eq!(deletes_listed(&[definition]), is_ours);
}

#[rstest]
#[case::surely_ours(JUST_BEFORE, true)]
#[case::perhaps_from_another_install(A_MINUTE_BEFORE, false)]
fn a_listed_crd_leads_to_others_objects_only_if_it_surely_came_with_the_install(
    #[case] time: &str,
    #[case] is_deleted: bool,
) {
    assert_eq!(deletes_listed(&[bucket_crd("helm", time), bucket("prod", "invoices")]), is_deleted);
}

/// Whether a release that has the CRD in its `crds/` deletes it, in a cluster with these objects.
fn deletes_listed(objects: &[Value]) -> bool {
    let file = json!({"name": "crds/bucket.json", "data": base64(crd(CLOUD, "Bucket").to_string().as_bytes())});
    let stored = json!({"name": "app", "info": {"first_deployed": INSTALLED}, "chart": {"files": [file]}});
    let record = created(helm_record(1, "deployed", stored.to_string().as_bytes()), INSTALLED);

    cluster(&[record]).with(objects).plan("helm:app --include=all").deletes(&id_of(&crd(CLOUD, "Bucket")))
}
