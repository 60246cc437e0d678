//! Keep markers, and what a kept object needs.

use kube_unwind_plan::model::keep::KeepReason;
use serde_json::json;
use unwind_testkit::objects::{
    Build, CLOUD_GROUP, HOLD, bucket, claim, config_map, deployment, namespace, object, secret, service,
};

use super::mounting_secret;
use crate::plans::{assert_deletes, why_kept};
use crate::world::{NS, app, app_with_operator, id_of};

#[test]
fn a_kept_pvc_keeps_its_namespace() {
    let pvc = claim("shop", "data").noted("argocd.argoproj.io/sync-options", "Prune=false");

    let plan = app(&[namespace("shop"), pvc]).plan("app --include=all");

    assert_deletes(&plan, "");
}

#[test]
fn a_kept_workload_keeps_its_secret() {
    let web = mounting_secret(deployment(NS, "web"), "tls").kept();

    let plan = app(&[web.clone(), secret(NS, "tls"), config_map(NS, "a")]).plan("app");

    assert_deletes(&plan, "ConfigMap/a");
    assert_eq!(why_kept(&plan, "Secret/tls"), KeepReason::NeededBy(id_of(&web)));
}

#[test]
fn a_kept_token_keeps_its_service_account() {
    let token = secret(NS, "token")
        .noted("kubernetes.io/service-account.name", "ci")
        .with(json!({"type": "kubernetes.io/service-account-token"}))
        .kept();

    let plan = app(&[object("v1", "ServiceAccount", NS, "ci"), token.clone()]).plan("app");

    assert_deletes(&plan, "");
    assert_eq!(why_kept(&plan, "ServiceAccount/ci"), KeepReason::NeededBy(id_of(&token)));
}

#[test]
fn kept_endpoints_keep_their_service() {
    let endpoints = object("v1", "Endpoints", NS, "db").kept();

    let plan = app(&[service(NS, "db"), endpoints.clone()]).plan("app");

    assert_deletes(&plan, "");
    assert_eq!(why_kept(&plan, "Service/db"), KeepReason::NeededBy(id_of(&endpoints)));
}

#[test]
fn a_kept_resource_keeps_its_operator() {
    let logs = bucket(NS, "logs").held(HOLD).kept();

    let plan = app_with_operator(CLOUD_GROUP, &[logs.clone(), config_map(NS, "a")]).plan("app");

    assert_deletes(&plan, "ConfigMap/a");
    assert_eq!(why_kept(&plan, "Deployment/op"), KeepReason::NeededBy(id_of(&logs)));
}

#[test]
fn a_keep_marker_can_be_overridden() {
    let plan = app(&[config_map(NS, "a").noted("helm.sh/resource-policy", "keep")]).plan("app --include=kept");

    assert_deletes(&plan, "ConfigMap/a");
}

#[test]
fn the_keep_flag_cannot_be_overridden() {
    let plan = app(&[config_map(NS, "a")]).plan("app --include=kept --keep=configmap");

    assert_deletes(&plan, "");
    assert_eq!(why_kept(&plan, "ConfigMap/a"), KeepReason::Requested);
}

#[test]
fn a_token_outside_the_target_can_be_kept_too() {
    let token = secret(NS, "token")
        .noted("kubernetes.io/service-account.name", "ci")
        .with(json!({"type": "kubernetes.io/service-account-token"}));

    let plan = app(&[object("v1", "ServiceAccount", NS, "ci")]).with(&[token]).plan("app --keep=secret/token");

    assert_deletes(&plan, "");
    assert_eq!(why_kept(&plan, "Secret/token"), KeepReason::Requested);
}
