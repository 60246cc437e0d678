//! Namespaces and CRDs, whose deletion deletes all that is in them.

use std::slice;

use kube_unwind_plan::model::keep::KeepReason;
use serde_json::{Value, json};
use unwind_testkit::objects::{
    Build, CLOUD, CLOUD_GROUP, bucket, config_map, crd, deployment, lease, namespace, operator, secret,
};

use super::{mounting_secret, written_by};
use crate::plans::{assert_deletes, why_kept};
use crate::world::{app, id_of};

fn housekeeping() -> [Value; 2] {
    [config_map("shop", "kube-root-ca.crt"), lease("shop", "leader")]
}

#[test]
fn a_namespace_is_deleted_with_its_housekeeping() {
    let plan = app(&[namespace("shop")]).with(&housekeeping()).plan("app");

    assert_deletes(&plan, "Namespace/shop ConfigMap/kube-root-ca.crt Lease/leader");
}

#[test]
fn a_namespace_is_kept_for_anything_else() {
    let theirs = secret("shop", "theirs");

    let plan = app(&[namespace("shop")]).with(&housekeeping()).with(slice::from_ref(&theirs)).plan("app");

    assert_deletes(&plan, "");
    assert_eq!(
        why_kept(&plan, "Namespace/shop"),
        KeepReason::Contains { objects: vec![id_of(&theirs)], holders: Vec::new() }
    );
}

#[test]
fn a_namespace_is_deleted_with_included_dependents() {
    let plan = app(&[namespace("shop")]).with(&[secret("shop", "theirs")]).plan("app --include=dependents");

    assert_deletes(&plan, "Namespace/shop Secret/theirs");
}

#[test]
fn a_secret_that_an_operator_wrote_is_housekeeping() {
    let [service_account, role, binding, workload] = operator("shop", "op", CLOUD_GROUP);
    let members = [namespace("shop"), service_account, role, binding, mounting_secret(workload, "tls")];

    let plan = app(&members).with(&[written_by(secret("shop", "tls"), "op")]).plan("app");

    assert_deletes(
        &plan,
        "Namespace/shop Secret/tls Deployment/op ServiceAccount/op ClusterRole/op ClusterRoleBinding/op",
    );
}

#[test]
fn a_secret_that_is_only_mounted_is_data() {
    let web = mounting_secret(deployment("shop", "web"), "tls");

    let plan = app(&[namespace("shop"), web]).with(&[secret("shop", "tls")]).plan("app");

    assert_deletes(&plan, "Deployment/web");
}

#[test]
fn an_ownerless_secret_that_a_resource_only_names_is_data() {
    let logs = bucket("shop", "logs").with(json!({"spec": {"privateKeySecretRef": {"name": "key"}}}));

    let plan = app(&[namespace("shop"), logs]).with(&[secret("shop", "key")]).plan("app");

    assert_deletes(&plan, "Bucket/logs");
}

#[test]
fn a_system_namespace_is_never_deleted() {
    let plan = app(&[namespace("kube-system")]).plan("app --include=all");

    assert_deletes(&plan, "");
    assert_eq!(why_kept(&plan, "Namespace/kube-system"), KeepReason::SystemNamespace);
}

#[test]
fn a_crd_is_kept_for_the_instances_of_others() {
    let theirs = bucket("other", "theirs");

    let plan = app(&[crd(CLOUD, "Bucket")]).with(slice::from_ref(&theirs)).plan("app");

    assert_deletes(&plan, "");
    let reason = why_kept(&plan, "CustomResourceDefinition/buckets.cloud.unwind.test");
    assert_eq!(reason, KeepReason::Contains { objects: vec![id_of(&theirs)], holders: Vec::new() });
}

#[test]
fn a_crd_is_deleted_with_included_instances() {
    let world = app(&[crd(CLOUD, "Bucket")]).with(&[bucket("other", "theirs")]);

    let plan = world.plan("app --include=dependents=bucket/theirs");

    assert_deletes(&plan, "CustomResourceDefinition/buckets.cloud.unwind.test Bucket/theirs");
}
