//! Which objects share an external resource, and how one holder is patched before it is deleted.

use std::collections::HashSet;
use std::slice;

use kube_unwind_plan::external::{HolderDeletion, SharedSecret, decide_again};
use kube_unwind_plan::k8s::object::{Depth, Object};
use kube_unwind_plan::k8s::readiness::{self, Readiness};
use kube_unwind_plan::model::error::Error;
use kube_unwind_plan::model::options::Options;
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::model::rules::Rules;
use kube_unwind_plan::teardown::plan::{Node, Note, Plan};
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, config_map, deployment, job, namespace, object, secret};

use crate::plans::reasons;
use crate::world::{World, app, cluster, id_of, live, request, terminating, verified_plan};

/// Remembers what unwind's own patch changed.
const PATCH_NOTE: &str = "unwind.dev/left-standing";
const FINALIZER: &str = "configuration.finalizers.terraform-controller";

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

fn node_of<'p>(plan: &'p Plan, object: &Value) -> &'p Node {
    plan.nodes.iter().find(|node| node.object.id == id_of(object)).expect("the plan has the object")
}

#[rstest]
#[case::one_state("v0.8.0", "db", Note::LastHolderDestroys)]
#[case::two_states("v0.8.0", "other", Note::DestroysExternalResource)]
#[case::no_safe_patch("v0.7.5", "db", Note::DestroysExternalResource)]
fn a_plan_with_two_configurations_says_which_destroy(#[case] tag: &str, #[case] state: &str, #[case] note: Note) {
    let pair = [configuration("default", "a", suffix("db")), configuration("default", "b", suffix(state))];

    let plan = cluster(&pair).with(&[controller(tag)]).plan("configuration/a configuration/b");

    for holder in &pair {
        assert_eq!(node_of(&plan, holder).notes, slice::from_ref(&note));
        assert!(node_of(&plan, holder).may_destroy());
    }
}

fn writing(name: &str, state: &str, secret: &str) -> Value {
    configuration("one", name, suffix(state)).with(json!({"spec": {"writeConnectionSecretToRef": {"name": secret}}}))
}

#[rstest]
#[case::reserved_for_this_holder(writing("b", "db", "out"), "one", "a", true)]
#[case::reserved_for_the_other_holder(writing("b", "db", "out"), "one", "b", true)]
#[case::reserved_for_a_stranger(writing("b", "db", "out"), "one", "c", false)]
#[case::reserved_for_a_namesake(writing("b", "db", "out"), "two", "a", false)]
#[case::another_state(writing("b", "other", "out"), "one", "b", false)]
#[case::another_secret(writing("b", "db", "other"), "one", "a", false)]
fn only_holders_that_share_a_connection_secret_remove_its_owner(
    #[case] theirs: Value,
    #[case] namespace: &str,
    #[case] owner: &str,
    #[case] is_removed: bool,
) {
    let ours = writing("a", "db", "out");
    let holder = Object::parse(&id_of(&ours).kind, &live(&ours).to_string(), Depth::Full).unwrap();
    let world = cluster(&[ours, theirs, controller("v0.8.0")]);
    let labels = json!({"terraform.core.oam.dev/owned-by": owner, "terraform.core.oam.dev/owned-namespace": namespace});

    let shared = world.ask(|view| Ok(SharedSecret::of(view, &Rules::default(), &holder))).unwrap();
    let patch = shared.and_then(|shared| shared.opening_patch(&json!({"metadata": {"labels": labels}})));

    assert_eq!(patch.is_some(), is_removed);
}

#[rstest]
#[case::in_one_argument(json!({"args": ["--controller-namespace=jobs"]}), true)]
#[case::in_two_arguments(json!({"args": ["--controller-namespace", "jobs"]}), true)]
#[case::from_a_variable(json!({"args": ["--controller-namespace=$(A)"], "env": [{"name": "A", "value": "jobs"}]}), true)]
#[case::empty(json!({"args": ["--controller-namespace", ""]}), false)]
#[case::not_set(json!({}), false)]
fn bypassing_the_controller_deletes_inputs_in_its_own_namespace(#[case] settings: Value, #[case] is_deleted: bool) {
    let pair = ["a", "b"].map(|name| configuration("default", name, s3("k")).held(FINALIZER));
    let inputs = ["a", "b"].map(|name| config_map("jobs", &format!("tf-uid-{name}")));
    let first = pair[0].clone().with(json!({"metadata": {"uid": "uid-a"}}));
    let world = cluster(&pair).with_live(&first).with(&inputs).with(&[controller_with("v0.7.12", settings)]);
    let mut request = request("configuration/a");
    request.options.remove_finalizers.push(FINALIZER.to_owned());

    let plan = world.ask(|view| verified_plan(view, &request, &Progress::default())).unwrap();

    let deleted = inputs.map(|input| plan.nodes.iter().any(|node| node.object.id == id_of(&input)));
    assert_eq!(deleted, [is_deleted, false]);
}

fn tofu_named(name: &str) -> Value {
    tofu().with(json!({"metadata": {"namespace": "default", "name": name}})).held("finalizers.tf.contrib.fluxcd.io")
}

#[rstest]
#[case::one_suffix("db", true)]
#[case::two_suffixes("other", false)]
fn a_backend_config_counts_where_the_default_backend_is_disabled(#[case] suffix: &str, #[case] is_shared: bool) {
    let variable = json!({"name": "DISABLE_TF_K8S_BACKEND", "value": "1"});
    let container = json!({"image": "unwind.test/tofu-controller:v1", "env": [variable]});
    let controller = deployment("system", "tofu").pods(json!({"containers": [container]}));
    let theirs = tofu_named("b").with(json!({"spec": {"path": "b", "backendConfig": {"secretSuffix": suffix}}}));

    assert_eq!(deletion_of_first(&[tofu_named("a"), theirs, controller]) != HolderDeletion::Plain, is_shared);
}

fn suspended_tofu() -> Value {
    tofu_named("a").with(json!({"spec": {"suspend": true}}))
}

#[rstest]
#[case::not_suspended(vec![tofu_named("a")], Value::Null)]
#[case::suspended(vec![suspended_tofu()], json!({"suspend": false}))]
#[case::terminating(vec![terminating(suspended_tofu())], json!({"suspend": false}))]
#[case::terminating_beside_another_holder(
    vec![terminating(suspended_tofu()), tofu_named("b")],
    json!({"suspend": false, "destroyResourcesOnDeletion": false})
)]
fn a_suspended_terraform_is_resumed_without_harm_to_others(#[case] objects: Vec<Value>, #[case] spec: Value) {
    let plan = cluster(&objects).plan("terraform/a");

    let node = node_of(&plan, &objects[0]);
    assert_eq!(node.resume.clone().unwrap_or_default()["spec"], spec);
    assert_eq!(node.notes.contains(&Note::IsResumed), !spec.is_null());
}

fn applied(state: &str) -> Value {
    json!({"observedGeneration": 2, "apply": {"state": state, "message": "why"}})
}

#[rstest]
#[case::available(applied("Available"), Readiness::Ready)]
#[case::tried_again(applied("ApplyFailed"), Readiness::Waiting("ApplyFailed: why".into()))]
#[case::invalid(applied("ConfigurationSpecNotValid"), Readiness::Failed("ConfigurationSpecNotValid: why".into()))]
#[case::silent(Value::Null, Readiness::Waiting("its controller has not reported on it yet".into()))]
#[case::outdated(
    applied("Available").with(json!({"observedGeneration": 1})),
    Readiness::Waiting("its controller has not seen this change yet".into())
)]
fn a_configuration_is_ready_once_it_is_available(#[case] status: Value, #[case] expected: Readiness) {
    let body = configuration("one", "a", Value::Null).with(json!({"metadata": {"generation": 2}, "status": status}));
    let kind = id_of(&body).kind;
    let rules = Rules::default();

    assert_eq!(rules.state_field(&kind).unwrap().refine(readiness::of(&kind, &body), &body), expected);
    assert!(rules.state_field(&id_of(&tofu()).kind).is_none());
}

/// A Provider, its credentials and a state, all in another namespace than the holder.
fn central(holder: Value) -> World {
    let credentials = json!({"secretRef": {"namespace": "default", "name": "keys"}});
    let provider = object("terraform.core.oam.dev/v1beta1", "Provider", "default", "default")
        .with(json!({"spec": {"credentials": credentials}}));
    let variable = json!({"name": "TERRAFORM_BACKEND_NAMESPACE", "value": "default"});

    cluster(&["keys", "tfstate-default-a", "other"].map(|name| secret("default", name))).with(&[
        provider,
        holder,
        controller_with("v0.8.0", json!({"env": [variable]})),
    ])
}

fn far_holder(spec: Value) -> Value {
    configuration("far", "a", Value::Null).held(FINALIZER).with(json!({"spec": spec}))
}

#[rstest]
#[case::its_provider("provider/default", json!({}), true)]
#[case::its_credentials("secret/keys", json!({}), true)]
#[case::its_state("secret/tfstate-default-a", json!({}), true)]
#[case::another_secret("secret/other", json!({}), false)]
#[case::another_provider("provider/default", json!({"providerRef": {"name": "other"}}), false)]
#[case::inline_credentials("secret/keys", json!({"inlineCredentials": true}), false)]
#[case::nothing_to_destroy("secret/keys", json!({"deleteResource": false}), false)]
#[case::abandoned("provider/default --abandon", json!({}), false)]
fn what_a_configuration_needs_to_destroy_is_refused(
    #[case] words: &str,
    #[case] spec: Value,
    #[case] is_refused: bool,
) {
    let holder = far_holder(spec);

    let plan = central(holder.clone()).plan(words);

    let harmed: Vec<_> = plan.refusals.into_iter().flat_map(|refusal| refusal.objects).collect();
    assert_eq!(harmed, if is_refused { vec![id_of(&holder)] } else { Vec::new() });
}

#[test]
fn a_destroy_that_is_under_way_is_waited_for() {
    let holder = terminating(far_holder(json!({})));

    let plan = central(holder.clone()).plan("provider/default");

    assert!(plan.refusals.is_empty());
    assert!(node_of(&plan, &holder).is_deletion());
}

#[rstest]
#[case::its_own_secret("out", true)]
#[case::a_password("password", false)]
fn what_the_controller_deletes_does_not_keep_a_namespace(#[case] name: &str, #[case] is_deleted: bool) {
    let output = json!({"writeConnectionSecretToRef": {"namespace": "shop", "name": "out"}});
    let holder = configuration("shop", "a", Value::Null).held(FINALIZER).with(json!({"spec": output}));
    let made = [config_map("shop", "tf-a"), job("shop", "a-apply"), secret("shop", name), controller("v0.8.0")];

    let plan = app(&[namespace("shop"), holder]).with(&made).plan("app");

    let deletes = |object: &Value| plan.nodes.iter().any(|node| node.is_deletion() && node.object.id == id_of(object));
    assert_eq!([deletes(&namespace("shop")), deletes(&secret("shop", name))], [is_deleted; 2]);
}

#[test]
fn a_destroy_job_in_the_controllers_namespace_outlives_its_configuration() {
    let holder = configuration("default", "a", Value::Null).held(FINALIZER).with(json!({"metadata": {"uid": "one"}}));
    let controller = controller_with("v0.8.0", json!({"args": ["--controller-namespace=jobs"]}));
    let world = cluster(&[namespace("jobs"), job("jobs", "one-destroy"), job("jobs", "other"), controller]);

    let plan = world.with(slice::from_ref(&holder)).with_live(&holder).plan("configuration/a namespace/jobs");

    assert!(reasons(&plan, "Configuration/a", "Job/one-destroy").contains(&"reference"));
    assert!(!reasons(&plan, "Configuration/a", "Job/other").contains(&"reference"));
}

#[rstest]
#[case::no_longer_kept("Orphan", "Delete", false)]
#[case::still_kept("Orphan", "Orphan", true)]
#[case::kept_since("Delete", "Orphan", true)]
fn a_policy_that_has_come_to_destroy_needs_a_new_plan(#[case] then: &str, #[case] now: &str, #[case] proceeds: bool) {
    let [then, now] = [then, now].map(|policy| crossplane(json!({"deletionPolicy": policy})));
    let planned = Object::parse(&id_of(&then).kind, &live(&then).to_string(), Depth::Full).unwrap();

    let decision = cluster(&[now]).ask(|view| decide_again(view, &Options::default(), &planned, &HashSet::new()));

    assert_eq!(decision.unwrap().is_some(), proceeds);
}
