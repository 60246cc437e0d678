//! Names that scenarios use, and what the stand-ins and the oracle read from an object.

use serde_json::Value;

use crate::server::Key;

/// The namespace of the release's members.
pub const SHOP: &str = "shop";
/// A namespace that no request names.
pub const ELSEWHERE: &str = "elsewhere";
/// The release that requests are about.
pub const APP: &str = "app";
/// The Helm release of a bystander.
pub const OTHER: &str = "other";
/// The release of unwind's that shares objects with [`APP`].
pub const PEER: &str = "peer";
/// The names of the members that an upgrade adds begin with this.
pub const UPGRADE: &str = "upgrade";
/// The label that a selector asks for, with the value [`PREVIEW`].
pub const ENV: &str = "env";
pub const PREVIEW: &str = "preview";
/// The operator's Deployment, and the `app` label of its pods.
pub const OPERATOR: &str = "operator";

pub const WIDGET_GROUP: &str = "example.com";
pub const WIDGET_FINALIZER: &str = "example.com/cleanup";
pub const SLOW_FINALIZER: &str = "slow.test/wait";
pub const KEEP: &str = "unwind.dev/keep";
pub const SHARED: &str = "unwind.dev/shared";
pub const FLUX_GROUP: &str = "kustomize.toolkit.fluxcd.io";
pub const STEP: &str = "unwind.dev/step";
pub const HELM_RELEASE: &str = "meta.helm.sh/release-name";

pub const CRD: &str = "CustomResourceDefinition";
pub const PVC: &str = "PersistentVolumeClaim";
pub const PV: &str = "PersistentVolume";

pub fn key(group: &str, kind: &str, namespace: &str, name: &str) -> Key {
    Key { group: group.into(), kind: kind.into(), namespace: namespace.into(), name: name.into() }
}

/// Every kind in a scenario has a regular plural.
pub fn plural(kind: &str) -> String {
    format!("{}s", kind.to_lowercase())
}

pub fn uid(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap_or_default()
}

pub fn annotation<'a>(object: &'a Value, name: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][name].as_str()
}

pub fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

pub fn finalizers(object: &Value) -> Vec<&str> {
    items(&object["metadata"]["finalizers"]).iter().filter_map(Value::as_str).collect()
}

/// The UIDs of its owners.
pub fn owners(object: &Value) -> Vec<&str> {
    items(&object["metadata"]["ownerReferences"]).iter().filter_map(|owner| owner["uid"].as_str()).collect()
}

pub fn is_terminating(object: &Value) -> bool {
    !object["metadata"]["deletionTimestamp"].is_null()
}

pub fn is_operator_pod(object: &Value) -> bool {
    object["kind"] == "Pod" && object["metadata"]["labels"]["app"] == OPERATOR
}

/// The annotation by which [`PEER`] holds a shared object.
pub fn mark_of_peer(object: &Value) -> Option<&str> {
    let mut annotations = object["metadata"]["annotations"].as_object()?.iter();
    let is_peer = |holder: &Value| holder.as_str().and_then(|id| id.split_once('/')) == Some((ELSEWHERE, PEER));
    annotations.find(|(_, holder)| is_peer(holder)).map(|(name, _)| name.as_str())
}

/// Whether it is a record of the release [`APP`], by any installer.
pub fn is_record(key: &Key) -> bool {
    match key.kind.as_str() {
        "Secret" => key.name == "unwind.release.app" || key.name.starts_with("sh.helm.release.v1.app."),
        kind => kind == "Kustomization",
    }
}

/// Whether it is one of unwind's own journals, Leases or Events.
pub fn is_bookkeeping(key: &Key) -> bool {
    match key.kind.as_str() {
        "Secret" => key.name.starts_with("unwind.teardown."),
        "Lease" | "Event" => key.name.starts_with("unwind."),
        _ => false,
    }
}
