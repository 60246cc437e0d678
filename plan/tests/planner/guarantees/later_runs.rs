//! What a later plan or a later run must still know of an earlier one.

use kube_unwind_plan::model::keep::KeepReason;
use kube_unwind_plan::model::progress::Progress;
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, claim, config_map, deployment, namespace, pod, secret, stateful_set, workload};

use super::Run;
use crate::plans::{assert_deletes, reasons, waiting_for, why_kept};
use crate::world::{NS, World, app, id_of, live};

fn replica_set(name: &str) -> Value {
    workload("ReplicaSet", NS, &format!("{name}-abc")).owned_by(&live(&deployment(NS, name)))
}

fn pod_of(name: &str) -> Value {
    let volumes = json!([{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]);
    let pod = pod(NS, name).labelled("pod-template-hash", "abc").owned_by(&live(&replica_set(name)));
    pod.with(json!({"spec": {"volumes": volumes}}))
}

fn web() -> World {
    app(&[deployment(NS, "web"), claim(NS, "data"), secret(NS, "keys")]).with(&[replica_set("web"), pod_of("web")])
}

#[test]
fn a_pod_keeps_no_pvc_only_because_its_replica_set_cannot_be_read() {
    let plan = web().forbidding("ReplicaSet").plan("app");
    assert_deletes(&plan, "Deployment/web PersistentVolumeClaim/data Secret/keys");

    let theirs = [deployment(NS, "other"), replica_set("other"), pod_of("other")];
    let plan = web().with(&theirs).forbidding("ReplicaSet").plan("app");
    assert_eq!(why_kept(&plan, "PersistentVolumeClaim/data"), KeepReason::InUse(id_of(&pod_of("other"))));
}

#[rstest]
fn a_run_that_continues_waits_for_a_pod_that_it_cannot_follow(#[values("Pod", "ReplicaSet")] kind: &'static str) {
    let mut progress = Progress::default();
    progress.journal = web().plan("app").learned.journal;
    let later = web().without(&deployment(NS, "web")).without(&replica_set("web"));

    let plan = later.unavailable(kind).replan("app", &progress).unwrap();

    assert!(waiting_for(&plan, "Pod/web").contains("Secret/keys"));
}

#[test]
fn a_namespace_that_was_kept_anyway_keeps_its_members_once_it_is_marked() {
    let world = |shop: Value| app(&[shop, config_map("shop", "ours")]).with(&[config_map("shop", "theirs")]);
    let run = Run::begin(&world(namespace("shop")), "app");
    assert_deletes(&run.replan(&world(namespace("shop"))), "ConfigMap/ours");

    let plan = run.replan(&world(namespace("shop").kept()));

    assert_eq!(why_kept(&plan, "ConfigMap/ours"), KeepReason::FollowsKept(id_of(&namespace("shop"))));
}

fn pvc_made_by(manager: &str, name: &str) -> Value {
    let fields = json!({"f:spec": {"f:accessModes": {}}});
    let managed = json!([{"manager": manager, "operation": "Update", "fieldsType": "FieldsV1", "fieldsV1": fields}]);
    claim(NS, name).with(json!({"metadata": {"managedFields": managed}}))
}

#[test]
fn a_pvc_that_a_stateful_set_made_at_its_end_is_found_without_it() {
    let world = app(&[stateful_set(NS, "db")]).with(&[pvc_made_by("kube-controller-manager", "data-db-0")]);
    let run = Run::begin(&world, "app --include=volumes");
    let late = [
        pvc_made_by("kube-controller-manager", "data-db-1"),
        pvc_made_by("kube-controller-manager", "data-db-2-0"),
        pvc_made_by("kubectl-create", "data-db-7"),
    ];

    let plan = run.replan(&world.without(&stateful_set(NS, "db")).with(&late));

    assert_deletes(&plan, "PersistentVolumeClaim/data-db-0 PersistentVolumeClaim/data-db-1");
}

#[test]
fn the_pvcs_of_a_stateful_set_wait_for_it_while_it_has_no_pod() {
    let plan = app(&[stateful_set(NS, "db")]).with(&[claim(NS, "data-db-0")]).plan("app --include=volumes");

    assert!(reasons(&plan, "StatefulSet/db", "PersistentVolumeClaim/data-db-0").contains(&"mounts"));
}

#[test]
fn a_later_run_names_or_deletes_the_pvcs_of_a_stateful_set_that_is_gone() {
    let world = app(&[stateful_set(NS, "db")]).with(&[pvc_made_by("kube-controller-manager", "data-db-0")]);
    let mut progress = Progress::default();
    progress.journal = world.plan("app").learned.journal;
    let later = |words| world.clone().without(&stateful_set(NS, "db")).replan(words, &progress).unwrap();

    let reason = why_kept(&later("app"), "PersistentVolumeClaim/data-db-0");

    assert_eq!(reason, KeepReason::TemplatePvc(id_of(&stateful_set(NS, "db"))));
    assert_deletes(&later("app --include=volumes"), "PersistentVolumeClaim/data-db-0");
}
