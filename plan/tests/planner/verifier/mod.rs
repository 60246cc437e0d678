//! The verifier rejects a plan that is wrong, and passes every plan that the planner makes.

mod generated;

use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::model::error::Error;
use kube_unwind_plan::model::flaw::Problem;
use kube_unwind_plan::model::origin::Origin;
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::teardown;
use kube_unwind_plan::teardown::plan::{Action, Plan};
use kube_unwind_plan::verify::verify;
use rstest::rstest;
use serde_json::Value;
use unwind_testkit::objects::{
    Build, CLOUD, bucket, config_map, crd, deployment, namespace, object, pod, secret, service,
};

use crate::risks::{bound_pvc, disk};
use crate::world::{NS, World, app, id_of, live, request};

/// Plans for one request, changes the plan, and verifies it for another.
fn problem(world: &World, planned: &str, asked: &str, spoil: impl Fn(&mut Plan)) -> Problem {
    let progress = Progress::default();
    let verified = world.ask(|view| {
        let mut plan = teardown::plan(view, &request(planned), &progress)?;
        assert_eq!(plan.refusals, []);
        spoil(&mut plan);
        verify(view, &request(asked), &progress, plan)
    });
    match verified {
        Err(Error::Flawed(flaw)) => flaw.problem,
        other => panic!("{:?}", other.map(drop)),
    }
}

fn leave_out(plan: &mut Plan, id: &ObjectRef) {
    plan.nodes.retain(|node| node.object.id != *id);
    plan.orderings.clear();
}

#[rstest]
#[case::an_owner(deployment(NS, "web"), pod(NS, "p").owned_by(&live(&deployment(NS, "web"))))]
#[case::a_namespace(namespace("shop"), secret("shop", "keys"))]
#[case::a_crd(crd(CLOUD, "Bucket"), bucket(NS, "logs"))]
#[case::a_pvc(bound_pvc(), disk("Delete"))]
#[case::a_service(service(NS, "web"), object("v1", "Endpoints", NS, "web"))]
fn what_disappears_has_to_be_in_the_plan(#[case] member: Value, #[case] other: Value) {
    let world = app(std::slice::from_ref(&member)).with(std::slice::from_ref(&other));

    let found = problem(&world, "app --include=all", "app --include=all", |plan| leave_out(plan, &id_of(&other)));

    assert_eq!(found, Problem::DeletedUnseen(id_of(&member)));
}

#[rstest]
#[case::a_marker("app --include=kept", "app", Problem::MustBeKept)]
#[case::a_flag("app", "app --keep=configmap/a", Problem::MustBeKept)]
#[case::a_namespaces_contents("namespace/shop", "namespace/shop --keep=secret/shop/theirs", Problem::MustBeKept)]
#[case::another_target("app secret/shop/theirs", "app", Problem::NoReason)]
#[case::a_dependent("app --include=all", "app", Problem::NoReason)]
#[case::protected_data("app", "app --protect-data", Problem::BreaksPromise)]
#[case::a_disk_to_hold("app", "app --hold-volumes", Problem::BreaksPromise)]
fn a_plan_may_do_only_what_was_asked(#[case] planned: &str, #[case] asked: &str, #[case] expected: Problem) {
    let members = [config_map(NS, "a"), secret(NS, "marked").kept(), bound_pvc(), namespace("shop")];
    let world = app(&members).with(&[secret("shop", "theirs"), disk("Delete")]);

    assert_eq!(problem(&world, planned, asked, |_| {}), expected);
}

#[rstest]
#[case(Origin::Member)]
#[case(Origin::Descendant)]
#[case(Origin::Contents)]
#[case(Origin::Housekeeping)]
#[case(Origin::TemplatePvc)]
#[case(Origin::Reclaimed)]
#[case(Origin::Dependent)]
#[case(Origin::AlreadyTerminating)]
fn no_origin_excuses_deleting_a_bystander(#[case] origin: Origin) {
    let world = app(&[]).with(&[config_map(NS, "theirs")]);

    assert_eq!(problem(&world, "app configmap/theirs", "app", |plan| plan.nodes[0].origin = origin), Problem::NoReason);
}

#[test]
fn a_member_may_not_be_forgotten() {
    let found = problem(&app(&[config_map(NS, "a")]), "app", "app", |plan| plan.nodes.clear());

    assert_eq!(found, Problem::Forgotten);
}

#[test]
fn a_gap_has_to_be_shown() {
    let world = app(&[config_map(NS, "a")]).forbidding("Service");

    assert!(matches!(problem(&world, "app", "app", |plan| plan.skipped_checks.clear()), Problem::HiddenGap(_)));
}

#[test]
fn the_risks_are_exactly_what_is_destroyed() {
    let world = |policy| app(&[bound_pvc()]).with(&[disk(policy)]);
    let risks = world("Delete").plan("app").stakes;

    assert_eq!(problem(&world("Delete"), "app", "app", |plan| plan.stakes.clear()), Problem::UnlistedRisk);
    assert_eq!(problem(&world("Retain"), "app", "app", |plan| plan.stakes.clone_from(&risks)), Problem::FalseRisk);
}

#[rstest]
#[case::a_hold(bound_pvc(), disk("Delete"))]
#[case::a_detachment(deployment(NS, "web"), secret(NS, "keys").kept().owned_by(&live(&deployment(NS, "web"))))]
fn a_protection_has_to_be_there_and_to_come_first(#[case] member: Value, #[case] protected: Value) {
    let world = app(std::slice::from_ref(&member)).with(&[protected]);
    let words = "app --hold-volumes";
    let drop_edits = |plan: &mut Plan| plan.nodes.retain(|node| !matches!(node.action, Action::Edit(_)));

    assert_eq!(problem(&world, words, words, |plan| plan.orderings.clear()), Problem::ProtectedTooLate(id_of(&member)));
    assert_eq!(problem(&world, words, words, drop_edits), Problem::DeletedUnseen(id_of(&member)));
}
