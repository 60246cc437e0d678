//! What platforms and surviving owners keep in a namespace.

use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::teardown::plan::{Action, Plan};
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, CLEAN_UP, CLOUD, RBAC, bucket, claim, config_map, namespace, object, secret};

use super::written_by;
use crate::plans::assert_deletes;
use crate::world::{app, cluster, live};

const EVERYWHERE: &[&str] = &["shop", "default", "kube-public"];

fn copies(build: fn(&str, &str) -> Value, manager: &str, namespaces: &[&str]) -> Vec<Value> {
    namespaces.iter().map(|namespace| written_by(build(namespace, "injected"), manager)).collect()
}

fn source() -> Value {
    object(CLOUD, "Source", "", "source")
}

fn from_source(child: Value) -> Value {
    child.owned_by(&live(&source()))
}

fn in_two_namespaces(kind: &str) -> Vec<Value> {
    vec![source(), from_source(object("v1", kind, "shop", "child")), from_source(object("v1", kind, "other", "child"))]
}

fn owned_by_default_service_account(child: Value) -> Vec<Value> {
    let service_account = object("v1", "ServiceAccount", "shop", "default");
    vec![child.owned_by(&live(&service_account)), service_account]
}

fn is_left_to_namespace(plan: &Plan, name: &str) -> bool {
    let node = plan.nodes.iter().find(|node| *node.object.id.name == *name).expect("it is in the plan");
    matches!(node.action, Action::WithNamespace)
}

#[rstest]
#[case::an_unknown_platform(copies(config_map, "mesh", EVERYWHERE), "injected")]
#[case::a_known_platform(vec![object("v1", "ResourceQuota", "shop", "gke-resource-quotas")], "gke-resource-quotas")]
#[case::a_pull_secret(owned_by_default_service_account(secret("shop", "pull")), "pull")]
#[case::a_replica(in_two_namespaces("ResourceQuota"), "child")]
fn these_are_deleted_with_a_member_namespace(#[case] objects: Vec<Value>, #[case] name: &str) {
    let plan = app(&[namespace("shop")]).with(&objects).plan("app");

    assert!(is_left_to_namespace(&plan, name));
}

#[rstest]
#[case::a_pvc(copies(claim, "mesh", EVERYWHERE))]
#[case::made_by_a_person(copies(secret, "kubectl-create", EVERYWHERE))]
#[case::made_by_terraform(copies(secret, "HashiCorp", EVERYWHERE))]
#[case::only_in_some_namespaces(copies(secret, "mesh", &["shop", "default", "other"]))]
#[case::only_the_name_is_the_same([copies(secret, "shop", &["shop"]), copies(secret, "mesh", &EVERYWHERE[1..])].concat())]
#[case::a_known_name_by_hand(vec![written_by(object("v1", "ServiceAccount", "shop", "deployer"), "kubectl-create")])]
#[case::a_pvc_of_housekeeping(owned_by_default_service_account(claim("shop", "data")))]
#[case::a_secret_of_one_name(in_two_namespaces("Secret"))]
#[case::an_openshift_name_elsewhere(vec![object("v1", "ServiceAccount", "shop", "deployer")])]
#[case::an_only_child(vec![source(), from_source(secret("shop", "password"))])]
fn these_keep_a_member_namespace(#[case] objects: Vec<Value>) {
    assert_deletes(&app(&[namespace("shop")]).with(&objects).plan("app"), "");
}

#[rstest]
#[case::configuration(secret("shop", "child"), true)]
#[case::a_pvc(claim("shop", "child"), false)]
#[case::a_finalizer(bucket("shop", "child").held(CLEAN_UP), false)]
fn a_named_namespace_deletes_what_an_owner_would_put_back(#[case] child: Value, #[case] is_left: bool) {
    let plan = cluster(&[namespace("shop"), source(), from_source(child)]).plan("namespace/shop");

    assert_eq!(is_left_to_namespace(&plan, "child"), is_left);
}

#[rstest]
#[case::the_same_object(true, "Namespace/shop Role/reader")]
#[case::another_object(false, "Role/reader")]
fn a_role_that_is_served_twice_counts_once(#[case] has_same_uid: bool, #[case] deleted: &str) {
    let role = object(RBAC, "Role", "shop", "reader");
    let uid = if has_same_uid { live(&role)["metadata"]["uid"].clone() } else { json!("another") };
    let second = object(CLOUD, "Role", "shop", "reader").with(json!({"metadata": {"uid": uid}}));

    assert_deletes(&app(&[namespace("shop"), role]).replacing(&second).plan("app"), deleted);
}

fn generated(suffix: &str) -> Value {
    object("v1", "ResourceQuota", "shop", &format!("quota-{suffix}"))
        .with(json!({"metadata": {"generateName": "quota-"}}))
}

#[rstest]
#[case::under_generated_names([generated("a"), generated("b"), generated("c")], true)]
#[case::with_a_finalizer([(); 3].map(|()| generated("c").held(CLEAN_UP)), true)]
#[case::unrelated_objects(["a", "b", "quota-c"].map(|name| secret("shop", name)), false)]
fn what_keeps_coming_back_is_left_to_its_namespace(#[case] series: [Value; 3], #[case] is_left: bool) {
    let mut progress = Progress::default();
    for (number, object) in series.iter().enumerate() {
        let object = &if number < 2 {
            object.clone().with(json!({"metadata": {"uid": number.to_string()}}))
        } else {
            live(object)
        };
        let plan = cluster(&[namespace("shop")]).with_live(object).plan("namespace/shop");
        progress.note_planned(plan.outstanding()[&crate::world::id_of(object)].clone());
        progress.note_gone(&number.to_string().as_str().into());
    }

    let plan = cluster(&[namespace("shop"), series[2].clone()]).replan("namespace/shop", &progress).unwrap();

    assert_eq!(is_left_to_namespace(&plan, "quota-c"), is_left);
}

#[rstest]
#[case::inherited(written_by(config_map("shop", "child"), "hierarchy"), true)]
#[case::made_by_a_person(written_by(config_map("shop", "child"), "kubectl-create"), false)]
#[case::a_pvc(written_by(claim("shop", "child"), "hierarchy"), false)]
fn what_admission_protects_may_be_left_to_its_namespace(#[case] child: Value, #[case] is_left: bool) {
    let world = cluster(&[namespace("shop"), child.clone()]);
    let mut progress = Progress::default();
    progress.entry(&crate::world::id_of(&child), &live(&child)["metadata"]["uid"].as_str().unwrap().into()).is_denied =
        true;

    assert!(!is_left_to_namespace(&world.plan("namespace/shop"), "child"));
    assert_eq!(is_left_to_namespace(&world.replan("namespace/shop", &progress).unwrap(), "child"), is_left);
}
