//! What outlives the member that led to it is still found by a later plan.

use kube_unwind_plan::model::progress::{Journal, Progress};
use rstest::rstest;
use serde_json::Value;
use unwind_testkit::objects::{
    Build, CLOUD_GROUP, claim, crd, namespace, object, secret, service, stateful_set, volume,
};

use super::bound_pvc;
use crate::plans::assert_deletes;
use crate::world::{NS, World, app, id_of, live, request, verified_plan};

fn node() -> Value {
    object("v1", "Node", "", "n1")
}

fn progress_after_first_plan(world: &World) -> Progress {
    let mut progress = Progress::default();
    progress.learn(world.plan("app").learned);
    progress
}

/// What a new run knows of a run that was killed.
fn stored(journal: Journal) -> Progress {
    let mut progress = Progress::default();
    progress.journal = journal;
    progress.stored_in.push(id_of(&secret(NS, "journal")));
    progress
}

#[test]
fn a_volume_that_its_node_owns_is_awaited_after_its_pvc_is_gone() {
    let disk = volume("disk", &bound_pvc(), "Delete").owned_by(&live(&node()));
    let world = app(&[bound_pvc()]).with(&[node(), disk]);
    let progress = progress_after_first_plan(&world);

    let plan = world.without(&bound_pvc()).replan("app", &progress).unwrap();

    assert_deletes(&plan, "PersistentVolume/disk");
}

#[test]
fn endpoints_are_deleted_after_their_service_is_gone() {
    let world = app(&[service(NS, "db")]).with(&[object("v1", "Endpoints", NS, "db")]);
    let progress = progress_after_first_plan(&world);

    let plan = world.without(&service(NS, "db")).replan("app", &progress).unwrap();

    assert_deletes(&plan, "Endpoints/db");
}

#[test]
fn endpoints_that_were_adopted_meanwhile_are_kept() {
    let endpoints = object("v1", "Endpoints", NS, "db");
    let world = app(&[service(NS, "db")]).with(&[node(), endpoints.clone()]);
    let progress = progress_after_first_plan(&world);

    let adopted = live(&endpoints).owned_by(&live(&node()));
    let plan = world.without(&service(NS, "db")).replacing(&adopted).replan("app", &progress).unwrap();

    assert_deletes(&plan, "");
}

#[test]
fn the_contents_of_a_namespace_are_spared_with_it() {
    let world = app(&[namespace("shop")]).with(&[claim("shop", "theirs")]);
    let first = world.plan("app --include=all");
    assert_deletes(&first, "Namespace/shop PersistentVolumeClaim/theirs");
    let progress = stored(first.learned.journal);

    let plan = world.replan("app --include=all --keep=namespace/shop", &progress).unwrap();

    assert_deletes(&plan, "");
}

#[rstest]
#[case::still_selected(true, "PersistentVolumeClaim/data-db-0")]
#[case::no_longer_selected(false, "")]
fn the_pvcs_of_a_selected_release_are_spared_with_it(#[case] is_selected: bool, #[case] deleted: &str) {
    let world = app(&[stateful_set(NS, "db")]).with(&[claim(NS, "data-db-0")]);
    let mut request = request("app --include=volumes -l");
    let progress = stored(world.plan("app --include=volumes").learned.journal);

    if !is_selected {
        request.targets.clear();
    }

    let plan = world.without(&stateful_set(NS, "db")).ask(|view| verified_plan(view, &request, &progress)).unwrap();

    assert_deletes(&plan, deleted);
}

#[rstest]
#[case::misspelt("pcv/data", false)]
#[case::its_crd_is_deleted("bucket/logs", true)]
fn a_resumed_run_checks_the_kinds_to_keep(#[case] pattern: &str, #[case] is_accepted: bool) {
    let buckets = crd(&format!("{CLOUD_GROUP}/v1"), "Bucket");
    let world = app(&[claim(NS, "data"), buckets.clone()]);
    let progress = stored(world.plan("app").learned.journal);

    let plan = world.without(&buckets).replan(&format!("app --keep={pattern}"), &progress);

    assert_eq!(plan.is_ok(), is_accepted);
}
