//! What a plan destroys outside the cluster, and `--protect-data`.

use kube_unwind_plan::model::refusal::RefusalCause;
use kube_unwind_plan::render::stake;
use kube_unwind_plan::render::wording::Wording;
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, HOLD, bucket, claim, config_map, object, secret, service, volume};

use crate::plans::only_refusal;
use crate::world::{NS, World, app, cluster, terminating};

pub fn bound_pvc() -> Value {
    claim(NS, "data").with(json!({"spec": {"volumeName": "pv"}}))
}

pub fn disk(policy: &str) -> Value {
    volume("pv", &bound_pvc(), policy).with(json!({"spec": {"csi": {"driver": "d", "volumeHandle": "vol-1"}}}))
}

fn risks(world: &World) -> Vec<String> {
    world.plan("app").risks().map(|risk| stake::describe(risk, &Wording::default())).collect()
}

pub fn snapshot() -> Value {
    let status = json!({"status": {"boundVolumeSnapshotContentName": "content"}});
    object("snapshot.storage.k8s.io/v1", "VolumeSnapshot", NS, "nightly").held(HOLD).with(status)
}

pub fn content(policy: &str) -> Value {
    object("snapshot.storage.k8s.io/v1", "VolumeSnapshotContent", "", "content")
        .with(json!({"spec": {"deletionPolicy": policy, "volumeSnapshotRef": {"namespace": NS, "name": "nightly"}}, "status": {"snapshotHandle": "snap-1"}}))
}

fn managed_database(policy: &str) -> Value {
    object("rds.aws.upbound.io/v1", "Instance", "", "db")
        .noted("crossplane.io/external-name", "orders")
        .with(json!({"spec": {"forProvider": {}, "deletionPolicy": policy}}))
}

fn ingress() -> Value {
    object("networking.k8s.io/v1", "Ingress", NS, "web")
}

#[rstest]
#[case::a_disk(bound_pvc(), vec![disk("Delete")], "disk vol-1 (1Gi) of PersistentVolumeClaim default/data")]
#[case::a_snapshot(snapshot(), vec![content("Delete")], "snapshot snap-1 of VolumeSnapshot default/nightly")]
#[case::a_load_balancer(service(NS, "lb").with(json!({"spec": {"type": "LoadBalancer"}})), vec![], "load balancer of Service default/lb")]
#[case::a_finalized_ingress(ingress().held(HOLD), vec![], "load balancer of Ingress default/web")]
#[case::a_database(managed_database("Delete"), vec![], "database orders of Instance db")]
#[case::an_unknown_kind(bucket(NS, "logs").held(HOLD), vec![], "external resource of Bucket default/logs")]
fn these_are_risks(#[case] member: Value, #[case] outside: Vec<Value>, #[case] expected: &str) {
    let world = app(&[member]).with(&outside);

    assert_eq!(risks(&world), [expected]);
    assert_eq!(only_refusal(&world.plan("app --protect-data")).cause, RefusalCause::DestroysData);
}

#[rstest]
#[case::a_retained_disk(bound_pvc(), vec![disk("Retain")])]
#[case::an_unbound_pvc(claim(NS, "data"), vec![])]
#[case::a_retained_snapshot(snapshot(), vec![content("Retain")])]
#[case::an_orphaned_database(managed_database("Orphan"), vec![])]
#[case::a_plain_service(service(NS, "web"), vec![])]
#[case::a_plain_ingress(ingress(), vec![])]
#[case::a_protected_secret(secret(NS, "keys").held(HOLD), vec![])]
#[case::a_flux_source(object("source.toolkit.fluxcd.io/v1", "GitRepository", NS, "a").held(HOLD), vec![])]
#[case::already_terminating(terminating(bucket(NS, "logs").held(HOLD)), vec![])]
#[case::configuration(config_map(NS, "a"), vec![])]
fn these_are_no_risks(#[case] member: Value, #[case] outside: Vec<Value>) {
    let world = app(&[member]).with(&outside);

    assert_eq!(risks(&world), [""; 0]);
    assert_eq!(world.plan("app --protect-data").refusals, []);
}

#[test]
fn a_volume_that_cannot_be_read_may_be_destroyed() {
    let world = app(&[bound_pvc()]).with(&[disk("Retain")]).forbidding("PersistentVolume");

    assert_eq!(risks(&world), ["disk of PersistentVolumeClaim default/data"]);
}

#[test]
fn keeping_the_pvc_satisfies_protect_data() {
    let world = app(&[bound_pvc(), secret(NS, "a")]).with(&[disk("Delete")]);

    assert_eq!(world.plan("app --protect-data --keep=persistentvolumeclaim/data").refusals, []);
}

#[test]
fn protecting_data_refuses_a_namespace_that_may_hide_a_pvc() {
    let world = cluster(&[object("v1", "Namespace", "", "db"), claim("db", "data"), object("v1", "Pod", "db", "p")]);

    let plan = world.clone().forbidding("PersistentVolumeClaim").plan("namespace/db --protect-data");

    assert_eq!(only_refusal(&plan).cause.code(), "may-hide-data");
    assert_eq!(world.forbidding("Pod").plan("namespace/db --protect-data").refusals, []);
}

#[test]
fn a_terminating_pvc_still_has_its_disk() {
    assert_eq!(app(&[terminating(bound_pvc()), disk("Delete")]).plan("app").risks().count(), 1);
}
