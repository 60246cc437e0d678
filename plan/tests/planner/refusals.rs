//! What is refused, and the flag that gets past each refusal.

use std::slice;

use kube_unwind_plan::model::keep::{KeepReason, KeptObject};
use kube_unwind_plan::model::refusal::{Harm, RefusalCause};

use serde_json::json;
use unwind_testkit::objects::{
    Build, CLOUD, CLOUD_GROUP, HOLD, api_service, bucket, claim, config_map, crd, deployment, namespace, object,
    operator, secret, service, volume, webhook,
};

use crate::plans::{only_refusal, waiting_for};
use crate::records::{flux_member, kustomization};
use crate::world::{NS, app, app_with_operator, cluster, id_of, terminating};

#[test]
fn deleting_the_controller_of_a_finalizer_is_refused() {
    let theirs = bucket("other", "theirs").held(HOLD);
    let world = app_with_operator(CLOUD_GROUP, &[]).with(slice::from_ref(&theirs));

    let plan = world.plan("app");

    let lost = id_of(&deployment(NS, "op"));
    assert_eq!(
        only_refusal(&plan).cause,
        RefusalCause::BreaksOthers { lost, harm: Harm::FinalizerLosesController, finalizers: [HOLD.into()].into() }
    );
    assert_eq!(only_refusal(&plan).objects, [id_of(&theirs)]);
    assert_eq!(world.plan("app --abandon").refusals, []);
}

#[test]
fn deleting_the_service_of_an_api_service_is_refused() {
    let metrics = api_service("m.test", NS, "web");
    let world = app(&[service(NS, "web"), deployment(NS, "web")]).with(slice::from_ref(&metrics));

    let plan = world.plan("app");

    let lost = id_of(&service(NS, "web"));
    assert_eq!(
        only_refusal(&plan).cause,
        RefusalCause::BreaksOthers { lost, harm: Harm::RequestsFail, finalizers: [].into() }
    );
    assert_eq!(only_refusal(&plan).objects, [id_of(&metrics)]);
    assert_eq!(world.plan("app --include=dependents").refusals, []);
}

#[test]
fn deleting_the_workload_behind_a_webhook_is_refused() {
    let checks = webhook("checks", NS, "web", "CREATE");
    let world = app(&[deployment(NS, "web")]).with(&[service(NS, "web"), checks.clone()]);

    let plan = world.plan("app");

    let lost = id_of(&deployment(NS, "web"));
    assert_eq!(
        only_refusal(&plan).cause,
        RefusalCause::BreaksOthers { lost, harm: Harm::RequestsFail, finalizers: [].into() }
    );
    assert_eq!(only_refusal(&plan).objects, [id_of(&checks)]);
    assert_eq!(world.plan("app --abandon").refusals, []);
}

#[test]
fn deleting_the_driver_of_a_bound_volume_is_refused() {
    let driver = object("storage.k8s.io/v1", "CSIDriver", "", "disks.unwind.test");
    let disk = volume("disk", &claim("other", "data"), "Delete").with(json!({"status": {"phase": "Bound"}}));
    let world = app(slice::from_ref(&driver)).with(slice::from_ref(&disk));

    let plan = world.plan("app");

    let lost = id_of(&driver);
    assert_eq!(
        only_refusal(&plan).cause,
        RefusalCause::BreaksOthers { lost, harm: Harm::VolumeLosesDriver, finalizers: [].into() }
    );
    assert_eq!(only_refusal(&plan).objects, [id_of(&disk)]);
    assert_eq!(world.plan("app --abandon").refusals, []);
}

#[test]
fn deleting_what_an_installer_would_restore_is_refused() {
    let synced = config_map(NS, "synced");
    let installer = kustomization(slice::from_ref(&synced));
    let world = cluster(&[flux_member(&synced), installer.clone()]);

    let plan = world.plan("configmap/synced");

    assert_eq!(only_refusal(&plan).cause, RefusalCause::WouldBeRestored { installer_object: id_of(&installer) });
    assert_eq!(only_refusal(&plan).objects, [id_of(&synced)]);
    assert_eq!(world.plan("configmap/synced --keep=configmap").refusals, []);
}

#[test]
fn deleting_an_installation_in_another_cluster_is_refused() {
    let remote = kustomization(&[config_map(NS, "near")]).with(json!({"spec": {"kubeConfig": {}}}));
    let world = cluster(slice::from_ref(&remote));

    let plan = world.plan("kustomization/app");

    let RefusalCause::OtherCluster { installer_object, .. } = &only_refusal(&plan).cause else {
        panic!("{:?}", plan.refusals);
    };
    assert_eq!(*installer_object, id_of(&remote));
    assert_eq!(world.plan("kustomization/app --keep=kustomization").refusals, []);
}

#[test]
fn deleting_a_namespace_with_a_kept_object_is_refused() {
    let precious = secret("shop", "precious").kept();
    let world = cluster(&[namespace("shop"), precious.clone()]);

    let plan = world.plan("namespace/shop");

    let RefusalCause::NamespaceContainsKept { kept, .. } = &only_refusal(&plan).cause else {
        panic!("{:?}", plan.refusals);
    };
    assert_eq!(kept.len(), 1);
    assert_eq!(kept[0].id, id_of(&precious));
    assert_eq!(world.plan("namespace/shop --include=kept").refusals, []);
}

#[test]
fn deleting_a_crd_with_instances_is_refused() {
    let target = "customresourcedefinition/buckets.cloud.unwind.test";
    let world = cluster(&[crd(CLOUD, "Bucket"), bucket(NS, "logs")]);

    let plan = world.plan(target);

    let reason = KeepReason::Contains { objects: vec![id_of(&bucket(NS, "logs"))], holders: Vec::new() };
    let id = id_of(&crd(CLOUD, "Bucket"));
    let kept = KeptObject { uid: format!("uid of {id}").as_str().into(), id, reason };
    assert_eq!(only_refusal(&plan).cause, RefusalCause::TargetIsKept(kept));
    assert_eq!(world.plan(&format!("{target} --include=all")).refusals, []);
}

#[test]
fn deleting_a_wildcard_controller_is_not_refused() {
    let world = app_with_operator("*", &[]).with(&[bucket("other", "theirs").held(HOLD)]);

    assert_eq!(world.plan("app").refusals, []);
}

#[test]
fn deleting_one_of_two_controllers_is_not_refused() {
    let world = app_with_operator(CLOUD_GROUP, &[])
        .with(&operator(NS, "second", CLOUD_GROUP))
        .with(&[bucket("other", "theirs").held(HOLD)]);

    assert_eq!(world.plan("app").refusals, []);
}

#[test]
fn a_resource_that_is_already_terminating_is_awaited_and_not_refused() {
    let theirs = terminating(bucket("other", "theirs").held(HOLD));

    let plan = app_with_operator(CLOUD_GROUP, &[]).with(&[theirs]).plan("app");

    assert_eq!(plan.refusals, []);
    assert!(waiting_for(&plan, "Bucket/theirs").contains("Deployment/op"));
}

#[test]
fn a_namespace_that_is_already_terminating_is_not_refused() {
    let world = cluster(&[terminating(namespace("shop")), secret("shop", "precious").kept()]);

    assert_eq!(world.plan("namespace/shop").refusals, []);
}
