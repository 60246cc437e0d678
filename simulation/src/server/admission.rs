//! What the server checks and fills in before it stores an object.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use kube_unwind_plan::k8s::kinds::{CRD, DEPLOYMENT, NAMESPACE, POD, PV, PVC, REPLICA_SET, SECRET, STATEFUL_SET};
use kube_unwind_plan::util::json::Lookup;
use serde_json::{Value, json};

use super::kinds::{Kind, Scope};
use super::object::{PV_PROTECTION, PVC_PROTECTION, add_finalizer, finalizers, is_terminating, uid};
use super::store::Store;
use super::{Key, Rejection};

/// These exist from the start and cannot be deleted.
pub const PERMANENT_NAMESPACES: [&str; 2] = ["default", "kube-system"];

pub fn check_creation(store: &Store, kind: &Kind, key: &Key) -> Result<(), Rejection> {
    if let Some(crd) = &kind.crd
        && store.get(&Key::named(CRD, "", crd)).is_some_and(|crd| is_terminating(&crd))
    {
        return Err(Rejection::forbidden(kind, &key.name, "its custom resource definition is terminating"));
    }

    if kind.scope == Scope::Namespaced {
        let namespaces = store.reach(NAMESPACE)?;
        let namespace = store.require(&namespaces, &Key::named(NAMESPACE, "", &key.namespace))?;
        if is_terminating(&namespace) {
            let why = format!("the namespace {} is being terminated", key.namespace);
            return Err(Rejection::forbidden(kind, &key.name, &why));
        }
    } else if !key.namespace.is_empty() {
        return Err(Rejection::bad_request("a cluster-scoped object has no namespace"));
    }

    if key.name.is_empty() {
        return Err(Rejection::invalid(kind, "", "metadata.name is required"));
    }
    if store.get(key).is_some() {
        return Err(Rejection::already_exists(kind, &key.name));
    }
    Ok(())
}

pub fn check_update(kind: &Kind, key: &Key, old: &Value, new: &Value) -> Result<(), Rejection> {
    if Key::of(new) != *key {
        return Err(Rejection::bad_request("the body names another object than the path"));
    }
    if new.text("/metadata/resourceVersion").is_some_and(|version| version != old.str("/metadata/resourceVersion")) {
        return Err(Rejection::conflict(kind, &key.name, "version"));
    }
    if !uid(new).is_empty() && uid(new) != uid(old) {
        return Err(Rejection::invalid(kind, &key.name, "metadata.uid is immutable"));
    }
    if is_terminating(old) && finalizers(new).iter().any(|finalizer| !finalizers(old).contains(finalizer)) {
        return Err(Rejection::invalid(kind, &key.name, "a terminating object accepts no new finalizers"));
    }
    Ok(())
}

/// Sets what only a new object gets.
pub fn initialize(kind: &Kind, object: &mut Value) {
    match kind.group_kind() {
        NAMESPACE => {
            object["spec"] = json!({"finalizers": ["kubernetes"]});
            object["status"] = json!({"phase": "Active"});
        }
        CRD => {
            let conditions =
                json!([{"type": "NamesAccepted", "status": "True"}, {"type": "Established", "status": "True"}]);
            object["status"] = json!({"acceptedNames": object["spec"]["names"], "conditions": conditions});
        }
        POD => set_default(&mut object["status"]["phase"], "Pending"),
        PVC => {
            add_finalizer(object, PVC_PROTECTION);
            set_default(&mut object["status"]["phase"], "Pending");
        }
        PV => {
            add_finalizer(object, PV_PROTECTION);
            set_default(&mut object["status"]["phase"], "Available");
        }
        _ => {}
    }
}

/// Sets what an object gets at every write.
pub fn set_defaults(kind: &Kind, object: &mut Value) {
    match kind.group_kind() {
        NAMESPACE => object["metadata"]["labels"]["kubernetes.io/metadata.name"] = object["metadata"]["name"].clone(),
        DEPLOYMENT | REPLICA_SET | STATEFUL_SET => set_default(&mut object["spec"]["replicas"], 1),
        POD => set_default(&mut object["spec"]["serviceAccountName"], "default"),
        PV => set_default(&mut object["spec"]["persistentVolumeReclaimPolicy"], "Retain"),
        SECRET => {
            set_default(&mut object["type"], "Opaque");
            encode_string_data(object);
        }
        _ => {}
    }
}

fn set_default(field: &mut Value, default: impl Into<Value>) {
    if field.is_null() {
        *field = default.into();
    }
}

fn encode_string_data(secret: &mut Value) {
    let Some(plain) = secret.as_object_mut().and_then(|fields| fields.remove("stringData")) else { return };
    for (name, text) in plain.pairs("") {
        secret["data"][name] = BASE64_STANDARD.encode(text).into();
    }
}
