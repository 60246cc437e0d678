//! What a plan could not check.

use std::collections::BTreeSet;

use kube_unwind_plan::model::keep::KeepReason;
use kube_unwind_plan::render::wording::Wording;
use kube_unwind_plan::render::{Outline, PlanHeader};
use unwind_testkit::objects::{api_service, bucket, namespace, service, webhook};

use super::{Run, settings};
use crate::plans::{assert_deletes, deleted, full_text, label_of, set, why_kept};
use crate::world::{NS, World, app};

const WEBHOOKS: &str = "ValidatingWebhookConfiguration";

fn web() -> World {
    app(&[service(NS, "web")]).with(&[webhook("checks", "other", "theirs", "CREATE")])
}

/// The nodes that may not start under the plan for `later`.
fn held_back(first: &World, later: &World) -> BTreeSet<String> {
    let mut run = Run::begin(first, "app");
    let approved = run.check(run.replan(later)).unwrap();
    let held = approved.plan().nodes.iter().filter(|node| approved.hold_on(node).is_some());
    held.map(|node| label_of(&node.object.id)).collect()
}

#[test]
fn a_check_that_is_newly_lost_holds_deletions_back() {
    assert_eq!(held_back(&web(), &web().unavailable(WEBHOOKS)), set("Service/web"));
}

#[test]
fn a_check_that_the_approved_plan_lacked_too_holds_nothing_back() {
    let world = web().unavailable(WEBHOOKS);

    assert_eq!(held_back(&world, &world), set(""));
}

#[test]
fn an_unrelated_kind_that_can_no_longer_be_searched_holds_nothing_back() {
    let world = app(&[settings()]).with(&[bucket(NS, "theirs")]);

    assert_eq!(held_back(&world, &world.clone().unavailable("Bucket")), set(""));
}

#[test]
fn a_member_namespace_is_kept_while_a_group_is_down() {
    let plan = app(&[namespace("shop")]).with_group_down("metrics.test").plan("app");

    assert_deletes(&plan, "");
    assert!(matches!(why_kept(&plan, "Namespace/shop"), KeepReason::Unsearchable(_)));
}

#[test]
fn a_member_namespace_is_deleted_if_the_api_service_that_is_down_is_deleted_too() {
    let members = [namespace("shop"), api_service("metrics.test", "shop", "metrics")];

    let plan = app(&members).with_group_down("metrics.test").plan("app");

    assert_eq!(deleted(&plan), set("Namespace/shop APIService/v1.metrics.test"));
}

#[test]
fn not_checked_as_text() {
    insta::assert_snapshot!(full_text(&web().forbidding(WEBHOOKS).plan("app")));
}

#[test]
fn not_checked_as_json() {
    let plan = web().forbidding(WEBHOOKS).plan("app");

    let json = serde_json::to_value(Outline::new(&plan, PlanHeader::default(), &Wording::default())).unwrap();

    assert!(json["notChecked"].as_array().unwrap().iter().any(|check| check["code"] == "webhooks"), "{json}");
}
