//! What a later plan may add to the one that was approved.

use std::slice;

use kube_unwind_plan::approval::{NotCovered, Permit};
use kube_unwind_plan::model::progress::Progress;
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{
    Build, CLEAN_UP, bucket, claim, config_map, namespace, object, pod, service, stateful_set,
};

use super::{Run, bound_pvc, disk, logs, made_again, settings};
use crate::records::{helm_member, helm_revision, kustomization};
use crate::risks::{content, snapshot};
use crate::world::{NS, World, app, cluster, id_of, live, terminating};

/// Asserts that the later plan deletes the object, and that the approval covers this.
#[track_caller]
fn assert_joins(mut run: Run, later: &World, object: &Value) {
    let plan = run.replan(later);
    assert!(plan.deletes(&id_of(object)));
    assert_eq!(run.check(plan).err(), None);
}

#[track_caller]
fn assert_stops(mut run: Run, later: &World, object: &Value) {
    let plan = run.replan(later);
    assert_eq!(run.check(plan).err(), Some(NotCovered::Newcomers(vec![id_of(object)])));
}

fn shop() -> World {
    cluster(&[namespace("shop"), config_map("shop", "settings")])
}

#[rstest]
#[case::pod(pod(NS, "late"))]
#[case::with_data(claim(NS, "late"))]
#[case::with_an_external_resource(bucket(NS, "late").held(CLEAN_UP))]
fn a_descendant_of_an_approved_object_joins(#[case] object: Value) {
    let child = object.owned_by(&live(&logs()));

    assert_joins(Run::begin(&app(&[logs()]), "app"), &app(&[logs()]).with(slice::from_ref(&child)), &child);
}

#[test]
fn a_new_member_that_holds_nothing_joins() {
    let added = config_map(NS, "added");

    assert_joins(Run::begin(&app(&[settings()]), "app"), &app(&[settings(), added.clone()]), &added);
}

#[rstest]
#[case::data(claim(NS, "added"))]
#[case::finalizer(bucket(NS, "added").held(CLEAN_UP))]
#[case::load_balancer(service(NS, "added").with(json!({"spec": {"type": "LoadBalancer"}})))]
#[case::installation(kustomization(&[]))]
fn a_new_member_that_cannot_be_replaced_stops_the_run(#[case] added: Value) {
    assert_stops(Run::begin(&app(&[settings()]), "app"), &app(&[settings(), added.clone()]), &added);
}

#[rstest]
#[case::holds_nothing(config_map("shop", "added"))]
#[case::deleted_by_somebody_else(terminating(claim("shop", "added")))]
fn new_contents_of_a_target_namespace_join(#[case] added: Value) {
    assert_joins(Run::begin(&shop(), "namespace/shop"), &shop().with(slice::from_ref(&added)), &added);
}

#[rstest]
#[case::data(claim("shop", "added"))]
#[case::finalizer(bucket("shop", "added").held(CLEAN_UP))]
#[case::of_another_installation(helm_member(config_map("shop", "added")))]
fn new_contents_that_cannot_be_replaced_stop_the_run(#[case] added: Value) {
    assert_stops(Run::begin(&shop(), "namespace/shop"), &shop().with(slice::from_ref(&added)), &added);
}

#[test]
fn what_comes_back_under_a_name_that_the_run_deleted_joins() {
    let pvc = claim("shop", "data");
    let mut run = Run::begin(&shop().with(slice::from_ref(&pvc)), "namespace/shop");
    run.progress.entry(&id_of(&pvc), &"earlier".into()).is_deleted = true;

    assert_joins(run, &shop().replacing(&made_again(&pvc)), &pvc);
}

#[test]
fn a_pvc_that_somebody_else_replaced_stops_the_run() {
    let pvc = claim("shop", "data");
    let run = Run::begin(&shop().with(slice::from_ref(&pvc)), "namespace/shop");

    assert_stops(run, &shop().replacing(&made_again(&pvc)), &pvc);
}

#[test]
fn a_new_pvc_from_a_template_stops_the_run() {
    let world = app(&[stateful_set(NS, "db").with(json!({"spec": {"replicas": 2}}))]).with(&[claim(NS, "data-db-0")]);
    let run = Run::begin(&world, "app --include=volumes");

    assert_stops(run, &world.with(&[claim(NS, "data-db-1")]), &claim(NS, "data-db-1"));
}

#[test]
fn a_retained_volume_that_is_switched_to_delete_stops_the_run() {
    let mut run = Run::begin(&app(&[bound_pvc()]).with(&[disk("Retain")]), "app");

    let plan = run.replan(&app(&[bound_pvc()]).with(&[disk("Delete")]));

    assert_eq!(run.check(plan).err(), Some(NotCovered::Newcomers(vec![id_of(&disk("Delete")), id_of(&bound_pvc())])));
}

#[test]
fn a_release_that_is_installed_anew_before_the_run_begins_stops_it() {
    let mut run = Run::begin(&app(&[settings()]), "app");
    run.progress = Progress::default();
    let added = config_map(NS, "added");
    let later = app(slice::from_ref(&added));

    assert_stops(run, &later, &added);
}

#[test]
fn a_newcomer_joins_once_it_is_approved_too() {
    let mut run = Run::begin(&app(&[settings()]), "app");
    let later = app(&[settings(), claim(NS, "added")]);
    run.approval.grant(&run.replan(&later));

    assert_joins(run, &later, &claim(NS, "added"));
}

#[test]
fn another_cluster_is_not_covered() {
    let world = app(&[settings()]).with(&[namespace("kube-system")]);
    let mut run = Run::begin(&world, "app");
    assert_eq!(run.check(run.replan(&world)).err(), None);

    let plan = run.replan(&world.replacing(&made_again(&namespace("kube-system"))));

    assert_eq!(run.check(plan).err(), Some(NotCovered::OtherCluster));
}

#[test]
fn a_member_volume_that_is_switched_to_delete_stops_the_run() {
    let run = Run::begin(&app(&[bound_pvc(), disk("Retain")]), "app");

    assert_stops(run, &app(&[bound_pvc(), disk("Delete")]), &bound_pvc());
}

#[test]
fn a_named_object_that_is_adopted_is_kept() {
    let run = Run::begin(&cluster(&[settings()]), "configmap/settings");

    let plan = run.replan(&cluster(&[helm_member(settings())]));

    assert_eq!(plan.refusals, []);
    assert!(!plan.deletes(&id_of(&settings())));
}

fn dns_record(namespace: &str) -> Value {
    object("externaldns.k8s.io/v1alpha1", "DNSEndpoint", namespace, "shop")
}

#[rstest]
#[case::a_namespace("namespace/shop")]
#[case::a_cluster("cluster:")]
fn a_new_risk_stops_the_run_although_its_object_would_join(#[case] words: &'static str) {
    assert_stops(Run::begin(&shop(), words), &shop().with(&[dns_record("shop")]), &dns_record("shop"));
}

#[test]
fn a_snapshot_that_is_switched_to_delete_stops_the_run() {
    let run = Run::begin(&app(&[snapshot()]).with(&[content("Retain")]), "app");

    assert_stops(run, &app(&[snapshot()]).with(&[content("Delete")]), &snapshot());
}

#[test]
fn a_new_risk_under_an_owner_stops_the_run_only_while_that_can_save_it() {
    let child = dns_record(NS).owned_by(&live(&logs()));

    assert_stops(Run::begin(&app(&[logs()]), "app"), &app(&[logs()]).with(slice::from_ref(&child)), &child);
    assert_joins(
        Run::begin(&app(&[logs()]), "app"),
        &app(&[terminating(logs())]).with(slice::from_ref(&child)),
        &child,
    );
}

#[test]
fn an_approved_object_may_gain_a_finalizer() {
    assert_joins(Run::begin(&app(&[logs()]), "app"), &app(&[logs().held(CLEAN_UP)]), &logs());
}

#[rstest]
#[case::data(claim(NS, "uploads"), true)]
#[case::finalizer(logs().held(CLEAN_UP), true)]
#[case::nothing_to_lose(settings(), false)]
fn the_last_holder_asks_before_it_destroys_what_was_shown_as_kept(#[case] member: Value, #[case] asks: bool) {
    let alone = app(&[member.clone().shared()]);
    let run = Run::begin(&alone.clone().sharing(&member), "app");

    if asks { assert_stops(run, &alone, &member) } else { assert_joins(run, &alone, &member) }
}

#[test]
fn only_what_the_plan_deletes_has_a_permit() {
    let world = app(&[settings(), logs().kept()]).with(&[config_map(NS, "theirs")]);
    let mut run = Run::begin(&world, "app");
    let approved = run.check(run.replan(&world)).unwrap();
    let uid_of = |object: &Value| live(object)["metadata"]["uid"].as_str().unwrap().into();

    assert_eq!(approved.permit(&uid_of(&settings())).unwrap().id(), &id_of(&settings()));
    for other in [logs(), config_map(NS, "theirs")] {
        assert!(approved.permit(&uid_of(&other)).is_none());
        assert!(approved.permit_for_hook(&id_of(&other), &uid_of(&other)).is_none());
        assert!(Permit::for_bookkeeping(&id_of(&other), &uid_of(&other)).is_none());
    }
}

#[test]
fn a_refused_plan_is_never_approved() {
    let mut run = Run::begin(&app(&[bound_pvc()]).with(&[disk("Retain")]), "app --protect-data");

    let plan = run.replan(&app(&[bound_pvc()]).with(&[disk("Delete")]));
    run.approval.grant(&plan);

    assert!(matches!(run.check(plan), Err(NotCovered::Refused(_))));
}

#[rstest]
#[case::an_upgrade(false)]
#[case::another_install(true)]
fn a_release_that_is_installed_anew_during_the_run_stops_it(#[case] is_installed_anew: bool) {
    let first = helm_revision(1, "deployed", "settings");
    let before = cluster(&[first.clone(), helm_member(settings())]);
    let mut run = Run::begin(&before, "helm:app");
    for id in [id_of(&settings()), id_of(&first)] {
        run.progress.entry(&id, &format!("earlier {id}").as_str().into()).is_deleted = true;
    }
    let later = before.replacing(&made_again(&helm_member(settings())));
    let later = if is_installed_anew {
        later.replacing(&first.with(json!({"metadata": {"uid": "another record"}})))
    } else {
        later.with(&[helm_revision(2, "deployed", "settings")])
    };

    assert_eq!(run.check(run.replan(&later)).is_err(), is_installed_anew);
}
