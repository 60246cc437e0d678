//! PVCs and PersistentVolumes.

use std::slice;

use kube_unwind_plan::model::keep::KeepReason;
use serde_json::json;
use unwind_testkit::objects::{Build, claim, stateful_set, volume};

use super::bound_pvc;
use crate::plans::{assert_deletes, why_kept};
use crate::world::{NS, World, app, id_of};

fn database() -> World {
    app(&[stateful_set(NS, "db")]).with(&[claim(NS, "data-db-0"), claim(NS, "data-db-old-0")])
}

#[test]
fn a_pvc_from_a_template_is_kept() {
    let plan = database().plan("app");

    assert_deletes(&plan, "StatefulSet/db");
    let reason = why_kept(&plan, "PersistentVolumeClaim/data-db-0");
    assert_eq!(reason, KeepReason::TemplatePvc(id_of(&stateful_set(NS, "db"))));
}

#[test]
fn a_pvc_from_a_template_can_be_included() {
    let plan = database().plan("app --include=volumes");

    assert_deletes(&plan, "StatefulSet/db PersistentVolumeClaim/data-db-0");
}

#[test]
fn the_pvcs_of_a_template_start_at_its_first_ordinal() {
    let db = stateful_set(NS, "db").with(json!({"spec": {"ordinals": {"start": 5}}}));
    let plan = app(&[db]).with(&[claim(NS, "data-db-0"), claim(NS, "data-db-5")]).plan("app --include=volumes");

    assert_deletes(&plan, "StatefulSet/db PersistentVolumeClaim/data-db-5");
}

#[test]
fn a_kept_volume_keeps_the_pvc_whose_deletion_would_reclaim_it() {
    let disk = volume("disk", &bound_pvc(), "Delete");

    let plan = app(&[bound_pvc()]).with(slice::from_ref(&disk)).plan("app --keep=persistentvolume");

    assert_deletes(&plan, "");
    assert_eq!(why_kept(&plan, "PersistentVolumeClaim/data"), KeepReason::NeededBy(id_of(&disk)));
}

#[test]
fn a_retained_volume_does_not_need_its_pvc() {
    let disk = volume("disk", &bound_pvc(), "Retain");

    let plan = app(&[bound_pvc()]).with(&[disk]).plan("app --keep=persistentvolume");

    assert_deletes(&plan, "PersistentVolumeClaim/data");
}
