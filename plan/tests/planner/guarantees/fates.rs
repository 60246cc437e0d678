//! Each object of an earlier plan is proven gone, reported as kept, or still in the plan.

use kube_unwind_plan::model::keep::{KeepReason, NotOurs};
use kube_unwind_plan::model::release::ReleaseId;
use kube_unwind_plan::snapshot::presence::Proof;
use kube_unwind_plan::teardown::departures::Fate;
use kube_unwind_plan::teardown::plan::{Action, Plan};
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, claim, pod, secret};

use super::{Run, bound_pvc, disk, logs, made_again, settings};
use crate::plans::{deleted, waiting_for};
use crate::records::{helm_member, helm_revision};
use crate::world::{NS, World, app, cluster, id_of, live, terminating};

fn child() -> Value {
    pod(NS, "child").owned_by(&live(&logs()))
}

fn stack() -> World {
    app(&[settings(), logs(), bound_pvc(), secret(NS, "keys")]).with(&[child(), disk("Delete")])
}

/// The one fate of an object, which must have left the plan.
#[track_caller]
fn fate(plan: &Plan, object: &Value) -> Fate {
    let id = id_of(object);
    let departures: Vec<_> = plan.departures.iter().filter(|departure| departure.id == id).collect();
    assert_eq!(departures.len(), 1, "{:?}", plan.departures);
    assert_eq!(live(object)["metadata"]["uid"], *departures[0].uid.0);
    assert!(!plan.deletes(&id));
    departures[0].fate.clone()
}

#[test]
fn nothing_leaves_the_plan_while_nothing_changes() {
    assert_eq!(Run::begin(&stack(), "app").replan(&stack()).departures, []);
}

#[rstest]
#[case::not_found(settings(), stack().without(&settings()), Fate::Gone(Proof::NotFound))]
#[case::another_uid(settings(), stack().replacing(&made_again(&settings())), Fate::Gone(Proof::OtherUid))]
#[case::released_by_its_owner(child(), stack().replacing(&live(&pod(NS, "child"))), Fate::Kept(KeepReason::LostOwner))]
#[case::marked(
    child(),
    stack().replacing(&live(&child().kept())),
    Fate::Kept(KeepReason::Marked("unwind.dev/keep".into()))
)]
#[case::switched_to_retain(
    disk("Delete"),
    stack().replacing(&live(&disk("Retain"))),
    Fate::Kept(KeepReason::RetainedVolume)
)]
#[case::switched_to_retain_after_its_pvc_is_gone(
    disk("Delete"),
    stack().without(&bound_pvc()).replacing(&live(&disk("Retain"))),
    Fate::Kept(KeepReason::RetainedVolume)
)]
fn an_object_leaves_the_plan_with_a_fate(#[case] object: Value, #[case] later: World, #[case] expected: Fate) {
    let plan = Run::begin(&stack(), "app").replan(&later);

    assert_eq!(fate(&plan, &object), expected);
}

#[test]
fn a_member_that_another_release_adopts_is_kept() {
    let later = stack().without(&settings()).release(ReleaseId::new(NS, "other"), &[settings()]);

    let fate = fate(&Run::begin(&stack(), "app").replan(&later), &settings());

    assert!(matches!(fate, Fate::Kept(KeepReason::NotOurs(NotOurs::BelongsTo(_)))), "{fate:?}");
}

#[test]
fn a_released_child_that_is_already_terminating_is_still_awaited() {
    let later = stack().replacing(&live(&terminating(pod(NS, "child"))));

    let plan = Run::begin(&stack(), "app").replan(&later);

    assert_eq!(plan.departures, []);
    assert!(deleted(&plan).contains("Pod/child"));
}

#[rstest]
#[case::forbidden(World::forbidding)]
#[case::outage(World::unavailable)]
fn an_unreadable_pod_is_blocked_and_holds_back_its_secret(#[case] fail: fn(World, &'static str) -> World) {
    let mounting = child().with(json!({"spec": {"volumes": [{"name": "keys", "secret": {"secretName": "keys"}}]}}));
    let world = stack().replacing(&live(&mounting));
    let run = Run::begin(&world, "app");

    let plan = run.replan(&fail(world, "Pod"));

    assert_eq!(plan.departures, []);
    let node = plan.nodes.iter().find(|node| node.object.id == id_of(&child())).unwrap();
    assert!(matches!(node.action, Action::Blocked(_)), "{:?}", node.action);
    assert!(waiting_for(&plan, "Pod/child").contains("Secret/keys"));
}

#[test]
fn a_volume_is_still_awaited_when_the_name_of_its_pvc_is_used_again() {
    let later = stack().replacing(&made_again(&claim(NS, "data")));

    let plan = Run::begin(&stack(), "app").replan(&later);

    assert_eq!(fate(&plan, &bound_pvc()), Fate::Gone(Proof::OtherUid));
    assert!(deleted(&plan).contains("PersistentVolume/disk"));
}

#[test]
fn a_helm_member_that_another_installer_adopts_is_kept() {
    let member = helm_member(settings());
    let world = cluster(&[helm_revision(1, "deployed", "settings"), member.clone()]);
    let run = Run::begin(&world, "helm:app");

    let adopted = live(&member).labelled("applyset.kubernetes.io/part-of", "applyset-1");
    let plan = run.replan(&world.replacing(&adopted));

    assert!(matches!(fate(&plan, &member), Fate::Kept(KeepReason::Adopted(_))));
}
