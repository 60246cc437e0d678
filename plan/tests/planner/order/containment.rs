//! What Kubernetes itself would delete, or hang on, if the order were wrong.

use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::model::release::ReleaseId;
use kube_unwind_plan::model::request::Request;
use kube_unwind_plan::model::target::Target;
use rstest::rstest;
use serde_json::json;
use unwind_testkit::objects::{
    Build, CLOUD, RBAC, api_service, binding, bucket, claim, config_map, crd, namespace, object, pod, secret, volume,
};

use super::assert_rule;
use crate::risks::{bound_pvc, disk};
use crate::world::{NS, World, app, live, verified_plan};

#[test]
fn a_kept_child_is_detached_before_its_owner_is_deleted() {
    let parent = config_map(NS, "parent");
    let child = secret(NS, "child").owned_by(&live(&parent)).kept();

    let plan = app(&[parent]).with(&[child]).plan("app");

    assert_rule("detach-first", &plan, "Secret/child", "ConfigMap/parent");
}

#[test]
fn an_owner_before_its_descendant() {
    let parent = config_map(NS, "parent");
    let child = secret(NS, "child").owned_by(&live(&parent));

    let plan = app(&[parent]).with(&[child]).plan("app");

    assert_rule("owner", &plan, "ConfigMap/parent", "Secret/child");
}

#[test]
fn an_owner_before_a_member_that_it_owns() {
    let parent = config_map(NS, "parent");
    let child = secret(NS, "child").owned_by(&live(&parent));

    let plan = app(&[parent, child]).plan("app");

    assert_rule("owned-member", &plan, "ConfigMap/parent", "Secret/child");
}

#[test]
fn an_instance_before_its_crd() {
    let plan = app(&[crd(CLOUD, "Bucket"), bucket(NS, "logs")]).plan("app");

    assert_rule("instances", &plan, "Bucket/logs", "CustomResourceDefinition/buckets.cloud.unwind.test");
}

#[test]
fn contents_before_their_namespace() {
    let plan = app(&[namespace("shop"), config_map("shop", "a")]).plan("app");

    assert_rule("contents", &plan, "ConfigMap/a", "Namespace/shop");
}

#[test]
fn an_api_service_before_any_namespace() {
    let plan = app(&[namespace("shop"), api_service("m.test", "elsewhere", "adapter")]).plan("app");

    assert_rule("discovery", &plan, "APIService/v1.m.test", "Namespace/shop");
}

fn storage() -> World {
    let class = object("storage.k8s.io/v1", "StorageClass", "", "fast");
    let pvc = claim(NS, "data").with(json!({"spec": {"volumeName": "disk", "storageClassName": "fast"}}));
    let disk = volume("disk", &pvc, "Delete").with(json!({"spec": {"storageClassName": "fast"}}));
    let db = pod(NS, "db").with(json!({"spec": {"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]}}));
    app(&[class, disk, pvc, db])
}

#[rstest]
#[case::a_pvc_before_its_volume("PersistentVolumeClaim/data", "PersistentVolume/disk")]
#[case::a_volume_before_its_class("PersistentVolume/disk", "StorageClass/fast")]
fn storage_outlives_its_user(#[case] first: &str, #[case] then: &str) {
    assert_rule("storage", &storage().plan("app"), first, then);
}

#[test]
fn a_pvc_outlives_its_pod() {
    assert_rule("mounts", &storage().plan("app"), "Pod/db", "PersistentVolumeClaim/data");
}

#[test]
fn everything_before_the_namespace_with_the_record() {
    let release = ReleaseId::new("shop", "app");
    let world = World::default().release(release.clone(), &[namespace("shop"), config_map("other", "a")]);
    let request = Request { targets: vec![Target::Release(release)], ..Request::default() };

    let plan = world.ask(|view| verified_plan(view, &request, &Progress::default())).unwrap();

    assert_rule("record-namespace", &plan, "ConfigMap/a", "Namespace/shop");
}

#[test]
fn everything_before_the_callers_own_permissions() {
    let role = object(RBAC, "ClusterRole", "", "admin");
    let granted = binding("", "tester", &role, json!({"kind": "User", "name": "tester"}));

    let plan = app(&[role, granted, config_map(NS, "a")]).plan("app");

    assert_rule("own-permissions", &plan, "ConfigMap/a", "ClusterRoleBinding/tester");
    assert_rule("own-permissions", &plan, "ConfigMap/a", "ClusterRole/admin");
}

#[test]
fn a_volume_is_held_before_its_pvc_is_deleted() {
    let plan = app(&[bound_pvc()]).with(&[disk("Delete")]).plan("app --hold-volumes");

    assert_rule("hold-first", &plan, "PersistentVolume/pv", "PersistentVolumeClaim/data");
}
