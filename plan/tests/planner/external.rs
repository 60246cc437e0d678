//! Which objects share an external resource, and how one holder is patched before it is deleted.

use std::collections::HashSet;
use std::slice;

use kube_unwind_plan::external::{HolderDeletion, decide_again};
use kube_unwind_plan::k8s::object::{Depth, Object};
use kube_unwind_plan::model::error::Error;
use kube_unwind_plan::model::options::Options;
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, deployment, object};

use crate::world::{World, cluster, id_of, live};

/// Remembers what unwind's own patch changed.
const PATCH_NOTE: &str = "unwind.dev/left-standing";

fn controller(tag: &str) -> Value {
    controller_with(tag, json!({}))
}

fn controller_with(tag: &str, settings: Value) -> Value {
    let container = json!({"image": format!("unwind.test/terraform-controller:{tag}")}).with(settings);
    deployment("system", "terraform").pods(json!({"containers": [container]}))
}

fn configuration(namespace: &str, name: &str, backend: Value) -> Value {
    object("terraform.core.oam.dev/v1beta2", "Configuration", namespace, name)
        .with(json!({"spec": {"backend": backend}}))
}

fn decide(world: &World, holder: &Value) -> Result<HolderDeletion, Error> {
    let planned = Object::parse(&id_of(holder).kind, &live(holder).to_string(), Depth::Full).unwrap();
    let decision = world.ask(|view| decide_again(view, &Options::default(), &planned, &HashSet::new()))?;
    Ok(decision.expect("the holder exists").deletion)
}

/// How the first of the objects is deleted.
fn deletion_of_first(objects: &[Value]) -> HolderDeletion {
    decide(&cluster(objects), &objects[0]).unwrap()
}

#[track_caller]
fn patch_of_first(objects: &[Value]) -> Value {
    match deletion_of_first(objects) {
        HolderDeletion::AfterPatch(patch) => patch,
        other => panic!("{other:?}"),
    }
}

fn suffix(name: &str) -> Value {
    json!({"secretSuffix": name})
}

fn s3(key: &str) -> Value {
    json!({"backendType": "s3", "s3": {"bucket": "b", "key": key}})
}

fn typed_suffix() -> Value {
    json!({"backendType": "kubernetes", "kubernetes": {"secret_suffix": "db", "namespace": "one"}})
}

fn inline_s3() -> Value {
    json!({"inline": "terraform {\n  backend \"s3\" {\n    bucket = \"b\" # a comment\n    key = \"k\"\n  }\n}"})
}

#[rstest]
#[case::one_suffix(suffix("db"), configuration("one", "b", suffix("db")))]
#[case::a_suffix_and_a_name(suffix("db"), configuration("one", "db", Value::Null))]
#[case::two_forms_of_one_secret(suffix("db"), configuration("two", "b", typed_suffix()))]
#[case::two_forms_of_one_s3_object(s3("k"), configuration("two", "b", inline_s3()))]
fn these_configurations_share_a_state(#[case] backend: Value, #[case] theirs: Value) {
    let patch = patch_of_first(&[configuration("one", "a", backend), theirs, controller("v0.8.0")]);

    assert_eq!(patch["spec"]["deleteResource"], false);
}

#[rstest]
#[case::two_namespaces(suffix("db"), configuration("two", "b", suffix("db")))]
#[case::two_s3_objects(s3("k"), configuration("one", "b", s3("other")))]
#[case::a_block_without_a_backend_type(json!({"s3": {"bucket": "b", "key": "k"}}), configuration("one", "b", s3("k")))]
fn these_configurations_have_separate_states(#[case] backend: Value, #[case] theirs: Value) {
    let deletion = deletion_of_first(&[configuration("one", "a", backend), theirs, controller("v0.8.0")]);

    assert_eq!(deletion, HolderDeletion::Plain);
}

#[test]
fn one_name_is_one_state_if_states_have_a_central_namespace() {
    let central =
        controller_with("v0.8.0", json!({"env": [{"name": "TERRAFORM_BACKEND_NAMESPACE", "value": "states"}]}));

    let patch =
        patch_of_first(&[configuration("one", "a", Value::Null), configuration("two", "a", Value::Null), central]);

    assert_eq!(patch["spec"]["deleteResource"], false);
}

#[test]
fn states_that_are_named_by_uid_are_separate() {
    let by_uid = controller_with("v0.8.0", json!({"args": ["--controller-namespace=jobs"]}));

    let deletion =
        deletion_of_first(&[configuration("one", "a", suffix("db")), configuration("one", "b", suffix("db")), by_uid]);

    assert_eq!(deletion, HolderDeletion::Plain);
}

fn two_holders(tag: &str) -> [Value; 3] {
    [configuration("one", "a", Value::Null), configuration("one", "b", suffix("a")), controller(tag)]
}

#[rstest]
#[case::the_first_safe_version("v0.8.0")]
#[case::with_a_digest("0.9.1@sha256:ab")]
fn a_known_safe_version_is_patched(#[case] tag: &str) {
    assert_eq!(patch_of_first(&two_holders(tag))["spec"]["deleteResource"], false);
}

#[rstest]
#[case::two_digits("v0.7.12")]
#[case::old("v0.7.5")]
#[case::a_release_candidate("v0.8.0-rc1")]
#[case::unknown("latest")]
fn any_other_version_is_unsafe(#[case] tag: &str) {
    let deletion = deletion_of_first(&two_holders(tag));

    assert!(matches!(deletion, HolderDeletion::Unsafe(_)), "{deletion:?}");
}

#[test]
fn an_outage_does_not_make_a_holder_the_last_one() {
    let objects = two_holders("v0.8.0");

    let error = decide(&cluster(&objects).unavailable("Configuration"), &objects[0]).unwrap_err();

    assert!(matches!(error, Error::Unreadable(_)), "{error:?}");
}

fn crossplane(spec: Value) -> Value {
    object("s3.aws.upbound.io/v1", "Bucket", "", "a")
        .noted("crossplane.io/external-name", "logs")
        .with(json!({"spec": {"forProvider": {"region": "north"}}}))
        .with(json!({"spec": spec}))
}

fn ack() -> Value {
    object("s3.services.k8s.aws/v1", "Bucket", "one", "a")
        .with(json!({"status": {"ackResourceMetadata": {"arn": "arn:logs"}}}))
}

fn config_connector() -> Value {
    object("sql.cnrm.cloud.google.com/v1", "SQLInstance", "one", "a").with(json!({"spec": {"resourceID": "db"}}))
}

fn tofu() -> Value {
    object("infra.contrib.fluxcd.io/v1", "Terraform", "one", "a")
        .with(json!({"spec": {"destroyResourcesOnDeletion": true, "backendConfig": {"secretSuffix": "db"}}}))
}

#[rstest]
#[case::crossplane_with_a_deletion_policy(
    crossplane(json!({"deletionPolicy": "Delete", "managementPolicies": ["*"]})),
    "/spec/deletionPolicy",
    json!("Orphan")
)]
#[case::crossplane_with_listed_management_policies(
    crossplane(json!({"deletionPolicy": "Orphan", "managementPolicies": ["Observe", "Delete"]})),
    "/spec/managementPolicies",
    json!(["Observe"])
)]
#[case::crossplane_without_a_deletion_policy(
    crossplane(json!({"managementPolicies": ["*"]})),
    "/spec/managementPolicies",
    json!(["Observe", "Create", "Update", "LateInitialize"])
)]
#[case::ack(ack(), "/metadata/annotations/services.k8s.aws~1deletion-policy", json!("retain"))]
#[case::config_connector(config_connector(), "/metadata/annotations/cnrm.cloud.google.com~1deletion-policy", json!("abandon"))]
#[case::tofu(tofu(), "/spec/destroyResourcesOnDeletion", json!(false))]
fn each_built_in_kind_keeps_a_shared_resource_in_its_own_way(
    #[case] ours: Value,
    #[case] field: &str,
    #[case] value: Value,
) {
    let theirs = ours.clone().with(json!({"metadata": {"name": "b"}}));

    assert_eq!(deletion_of_first(slice::from_ref(&ours)), HolderDeletion::Plain);
    assert_eq!(patch_of_first(&[ours, theirs]).pointer(field), Some(&value));
}

fn keeping_configuration() -> Value {
    configuration("one", "a", Value::Null).with(json!({"spec": {"deleteResource": false}}))
}

/// The note also has a field that the rule never patches.
fn with_patch_note(holder: Value, uid: &str) -> Value {
    let note = json!({"uid": uid, "before": {"spec": {"deleteResource": true, "hcl": "smuggled"}}});
    holder.noted(PATCH_NOTE, &note.to_string())
}

#[test]
fn the_last_holder_loses_our_patch_and_nothing_else() {
    let holder = with_patch_note(keeping_configuration(), "uid of Configuration one/a");

    assert_eq!(patch_of_first(&[holder, controller("v0.8.0")])["spec"], json!({"deleteResource": true}));
}

#[rstest]
#[case::no_note(keeping_configuration())]
#[case::a_copied_note(with_patch_note(keeping_configuration(), "copied from another"))]
fn the_last_holder_keeps_a_setting_that_is_not_ours(#[case] holder: Value) {
    assert_eq!(deletion_of_first(&[holder, controller("v0.8.0")]), HolderDeletion::Plain);
}

#[rstest]
#[case::a_config_in_each_namespace("ProviderConfig", false)]
#[case::one_config_for_the_cluster("ClusterProviderConfig", true)]
fn one_name_in_two_namespaces_is_shared_only_within_one_account(#[case] config: &str, #[case] is_shared: bool) {
    let buckets = ["dev", "prod"].map(|namespace| {
        object("s3.aws.m.upbound.io/v1", "Bucket", namespace, "db")
            .noted("crossplane.io/external-name", "db")
            .with(json!({"spec": {"forProvider": {}, "providerConfigRef": {"kind": config, "name": "default"}}}))
    });

    assert_eq!(deletion_of_first(&buckets) != HolderDeletion::Plain, is_shared);
}

#[rstest]
#[case::a_grant("IAMPolicyMember", false)]
#[case::a_named_resource("IAMServiceAccount", true)]
fn a_config_connector_name_is_shared_only_if_the_cloud_uses_it(#[case] kind: &str, #[case] is_shared: bool) {
    let objects = ["dev", "prod"].map(|namespace| object("iam.cnrm.cloud.google.com/v1beta1", kind, namespace, "app"));

    assert_eq!(deletion_of_first(&objects) != HolderDeletion::Plain, is_shared);
}
