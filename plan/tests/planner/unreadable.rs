//! A read that fails is never taken for an empty answer, and a missing permission is found before the run.

use std::collections::BTreeSet;

use kube_unwind_plan::k8s::identity::GroupKind;
use kube_unwind_plan::model::error::Error;
use kube_unwind_plan::model::keep::KeepReason;
use kube_unwind_plan::model::refusal::RefusalCause;
use kube_unwind_plan::snapshot::best_effort::Check;
use kube_unwind_plan::snapshot::read::{Failure, Verb};
use kube_unwind_plan::teardown::plan::Action;
use rstest::rstest;
use unwind_testkit::objects::{CLOUD, CLOUD_GROUP, bucket, config_map, crd, namespace};

use crate::plans::{assert_deletes, only_refusal, waiting_for, why_kept};
use crate::records::kustomization;
use crate::world::{NS, World, app, app_with_operator, cluster, id_of};

#[rstest]
#[case::forbidden(World::forbidding)]
#[case::outage(World::unavailable)]
fn a_namespace_and_a_crd_that_cannot_be_searched_are_kept(#[case] fail: fn(World, &'static str) -> World) {
    let world = app(&[namespace("shop"), crd(CLOUD, "Bucket")]).with(&[bucket("other", "theirs")]);

    let plan = fail(world, "Bucket").plan("app");

    assert_deletes(&plan, "");
    assert!(matches!(why_kept(&plan, "Namespace/shop"), KeepReason::Unsearchable(_)));
    assert!(matches!(
        why_kept(&plan, "CustomResourceDefinition/buckets.cloud.unwind.test"),
        KeepReason::Unsearchable(_)
    ));
}

#[rstest]
#[case::forbidden(World::forbidding)]
#[case::outage(World::unavailable)]
fn a_record_that_cannot_be_read_is_not_a_missing_release(#[case] fail: fn(World, &'static str) -> World) {
    let error = fail(app(&[config_map(NS, "a")]), "Secret").try_plan("app").unwrap_err();

    assert!(matches!(error, Error::Unreadable(_)), "{error:?}");
}

#[test]
fn a_member_that_may_not_be_read_is_refused() {
    let world = app(&[bucket(NS, "logs")]).forbidding("Bucket");

    let plan = world.plan("app");

    assert_eq!(only_refusal(&plan).cause, RefusalCause::NotPermitted(Verb::Get));
    assert_eq!(only_refusal(&plan).objects, [id_of(&bucket(NS, "logs"))]);
    assert_eq!(world.plan("app --keep=bucket").refusals, []);
}

#[test]
fn a_member_in_an_outage_is_blocked_and_holds_back_its_controller() {
    let plan = app_with_operator(CLOUD_GROUP, &[bucket(NS, "logs")]).unavailable("Bucket").plan("app");

    let logs = plan.nodes.iter().find(|node| node.object.id == id_of(&bucket(NS, "logs"))).unwrap();
    assert!(matches!(logs.action, Action::Blocked(Failure::Unavailable(_))), "{:?}", logs.action);
    assert!(waiting_for(&plan, "Bucket/logs").contains("Deployment/op"));
}

#[test]
fn a_kind_that_cannot_be_searched_for_descendants_is_listed_as_not_checked() {
    let plan = app(&[config_map(NS, "a")]).with(&[bucket(NS, "theirs")]).unavailable("Bucket").plan("app");

    let unavailable = BTreeSet::from([GroupKind::new(CLOUD_GROUP, "Bucket")]);
    assert_deletes(&plan, "ConfigMap/a");
    let search = plan.skipped_checks.iter().find(|skipped| skipped.check == Check::Search).unwrap();
    assert_eq!(search.kinds, unavailable);
}

#[test]
fn a_member_that_may_not_be_deleted_is_refused() {
    let world = app(&[config_map(NS, "a"), bucket(NS, "logs")]).denying(Verb::Delete, "Bucket");

    let plan = world.plan("app");

    assert_eq!(only_refusal(&plan).cause, RefusalCause::NotPermitted(Verb::Delete));
    assert_eq!(only_refusal(&plan).objects, [id_of(&bucket(NS, "logs"))]);
    assert_deletes(&world.plan("app --keep=bucket"), "ConfigMap/a");
}

#[test]
fn an_installer_that_may_not_be_suspended_is_refused() {
    let plan = cluster(&[kustomization(&[])]).denying(Verb::Patch, "Kustomization").plan("kustomization/app");

    assert_eq!(only_refusal(&plan).cause, RefusalCause::NotPermitted(Verb::Patch));
    assert_eq!(only_refusal(&plan).objects, [id_of(&kustomization(&[]))]);
}
