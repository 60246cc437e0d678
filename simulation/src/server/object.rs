//! Reads and edits of the metadata that all objects have.

use kube_unwind_plan::util::json::Lookup;
use serde_json::{Value, json};

pub const FOREGROUND: &str = "foregroundDeletion";
pub const ORPHAN: &str = "orphan";
pub const CRD_CLEANUP: &str = "customresourcecleanup.apiextensions.k8s.io";
pub const PVC_PROTECTION: &str = "kubernetes.io/pvc-protection";
pub const PV_PROTECTION: &str = "kubernetes.io/pv-protection";

pub fn uid(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap_or("")
}

pub fn is_terminating(object: &Value) -> bool {
    object["metadata"]["deletionTimestamp"].is_string()
}

pub fn finalizers(object: &Value) -> &[Value] {
    object["metadata"]["finalizers"].as_array().map_or(&[], Vec::as_slice)
}

pub fn has_finalizer(object: &Value, name: &str) -> bool {
    finalizers(object).iter().any(|finalizer| finalizer == name)
}

pub fn add_finalizer(object: &mut Value, name: &str) {
    if !has_finalizer(object, name) {
        let mut all = finalizers(object).to_vec();
        all.push(name.into());
        object["metadata"]["finalizers"] = all.into();
    }
}

pub fn remove_finalizer(object: &mut Value, name: &str) {
    if let Some(Value::Array(all)) = object["metadata"].get_mut("finalizers") {
        all.retain(|finalizer| finalizer != name);
    }
}

pub fn owner_references(object: &Value) -> &[Value] {
    object["metadata"]["ownerReferences"].as_array().map_or(&[], Vec::as_slice)
}

pub fn reference_to<'o>(object: &'o Value, owner: &Value) -> Option<&'o Value> {
    owner_references(object).iter().find(|reference| reference["uid"] == uid(owner))
}

pub fn remove_owner(object: &mut Value, owner_uid: &str) {
    if let Some(Value::Array(references)) = object["metadata"].get_mut("ownerReferences") {
        references.retain(|reference| reference["uid"] != owner_uid);
    }
}

pub fn add_controller(object: &mut Value, owner: &Value) {
    let mut references = owner_references(object).to_vec();
    references.push(json!({
        "apiVersion": owner["apiVersion"],
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "uid": uid(owner),
        "controller": true,
        "blockOwnerDeletion": true,
    }));
    object["metadata"]["ownerReferences"] = references.into();
}

pub fn has_finished(pod: &Value) -> bool {
    matches!(pod.str("/status/phase"), "Succeeded" | "Failed")
}

/// The server does not store an empty map or list in the metadata.
pub fn drop_empty_metadata(object: &mut Value) {
    let Value::Object(metadata) = &mut object["metadata"] else { return };
    metadata.retain(|_, value| match value {
        Value::Null => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(fields) => !fields.is_empty(),
        _ => true,
    });
}

/// Applies a JSON merge patch (RFC 7386).
pub fn merge_patch(target: &mut Value, patch: &Value) {
    let Value::Object(patched_fields) = patch else {
        *target = patch.clone();
        return;
    };
    if !target.is_object() {
        *target = json!({});
    }

    for (name, value) in patched_fields {
        if !value.is_null() {
            merge_patch(&mut target[name], value);
        } else if let Value::Object(fields) = target {
            fields.remove(name);
        }
    }
}
