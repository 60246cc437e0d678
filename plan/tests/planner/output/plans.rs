//! A plan as text, as a diagram and as JSON.

use kube_unwind_plan::render;
use kube_unwind_plan::render::wording::Wording;
use kube_unwind_plan::render::{Outline, PlanHeader};
use serde_json::json;
use unwind_testkit::objects::{
    Build, CLEAN_UP, CLOUD, CLOUD_GROUP, RBAC, bucket, claim, crd, namespace, object, operator, secret, stateful_set,
};

use crate::plans::only_refusal;
use crate::world::{NS, World, app};

fn stack() -> World {
    let logs = bucket("shop", "logs").held(CLEAN_UP).with(json!({"spec": {"secretRef": {"name": "keys"}}}));
    let mut members =
        vec![namespace("shop"), crd(CLOUD, "Bucket"), secret("shop", "keys"), logs, stateful_set("shop", "db")];
    members.extend(operator("shop", "buckets", CLOUD_GROUP));
    app(&members).with(&[claim("shop", "data-db-0")])
}

fn outline(world: &World) -> Outline {
    let header = PlanHeader { title: None, context: "lab".into(), server: "https://127.0.0.1:6443".into() };
    Outline::new(&world.plan("app"), header, &Wording::default())
}

#[test]
fn as_text() {
    insta::assert_snapshot!(outline(&stack()).to_text(false));
}

#[test]
fn as_mermaid() {
    insta::assert_snapshot!(outline(&stack()).to_mermaid());
}

#[test]
fn as_json() {
    let world = app(&[crd(CLOUD, "Bucket"), bucket(NS, "logs"), secret(NS, "keys").kept()]);

    insta::assert_snapshot!(serde_json::to_string_pretty(&outline(&world)).unwrap());
}

#[test]
fn refused() {
    let plan = stack().with(&[bucket("billing", "invoices").held(CLEAN_UP)]).plan("app");

    insta::assert_snapshot!(render::refusal::refusal(only_refusal(&plan), &Wording::default()));
}

fn hostile_outline() -> Outline {
    outline(&app(&[object(RBAC, "ClusterRole", "", "a\"]\nclick n0 <b>\u{1b}[2J")]))
}

#[test]
fn a_hostile_name_is_inert_in_text() {
    assert!(!hostile_outline().to_text(true).contains('\u{1b}'));
}

#[test]
fn a_hostile_name_is_inert_in_a_diagram() {
    let diagram = hostile_outline().to_mermaid();

    assert_eq!(diagram.lines().count(), 2, "{diagram}");
    assert_eq!(diagram.matches('"').count(), 2, "{diagram}");
    assert!(!diagram.contains('<'), "{diagram}");
}
