//! What outlives the member that led to it is still found by a later plan.

use kube_unwind_plan::model::progress::Progress;
use serde_json::Value;
use unwind_testkit::objects::{Build, object, service, volume};

use super::bound_pvc;
use crate::plans::assert_deletes;
use crate::world::{NS, World, app, live};

fn node() -> Value {
    object("v1", "Node", "", "n1")
}

fn progress_after_first_plan(world: &World) -> Progress {
    let mut progress = Progress::default();
    progress.learn(world.plan("app").learned);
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
