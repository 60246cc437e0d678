//! Turns a saved object into one that can be created.

use std::sync::Arc;

use serde_json::{Value, json};

use super::candidate::{Candidate, NewOwner, NewOwners};
use super::managers::{self, Writer};
use super::status::SavedStatus;
use super::volumes::Binding;
use crate::installers;
use crate::k8s::catalog::Resource;
use crate::k8s::identity::Uid;
use crate::k8s::kinds::{self, CONFIG_MAP, CRD, JOB, NAMESPACE, POD, PV, PVC, SECRET, SERVICE};
use crate::k8s::object::{Depth, Object};
use crate::util::json::{Lookup, merge, removal};

/// The annotation on an object whose owners and field managers are still to be set. It holds the object's old UID, so
/// that a restore which is run again can tell the object from somebody else's.
pub const RESTORING: &str = "unwind.dev/restoring";
/// The annotation on a restored record. It holds the old UID, and tells that record from one of a new installation.
pub const RESTORED: &str = "unwind.dev/restored";

const TOKEN: &str = "kubernetes.io/service-account-token";

const SET_BY_THE_SERVER: [&str; 9] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "selfLink",
    "managedFields",
    "ownerReferences",
];

/// With these a PVC would count as bound, or would be provisioned for a node that may be gone.
const BINDING_ANNOTATIONS: [&str; 5] = [
    "pv.kubernetes.io/bind-completed",
    "pv.kubernetes.io/bound-by-controller",
    "volume.kubernetes.io/selected-node",
    "volume.kubernetes.io/storage-provisioner",
    "volume.beta.kubernetes.io/storage-provisioner",
];

/// One request that creates an object.
pub struct Creation {
    pub body: Value,
    /// `None` means that unwind writes it in its own name, and marks it as unfinished.
    pub writer: Option<Writer>,
}

/// The closest to the saved object, in one request if that is possible.
pub fn exact(step: &Step, owners: &NewOwners) -> Creation {
    let saved = step.candidate.saved.body();
    // A CRD gets its saved managed fields, whose times tie it to the Helm release that installed it.
    let writer = if has_pending_owner(step, owners) || step.status.is_some() || step.candidate.object.is(CRD) {
        None
    } else {
        managers::only_writer(&saved)
    };
    Creation { body: body(step, saved, owners, writer.as_ref()), writer }
}

/// For a server that rejects the exact form. A Service's addresses and ports may have been given to another since.
pub fn lenient(step: &Step, owners: &NewOwners) -> Creation {
    let saved = step.candidate.saved.body();
    let mut body = body(step, saved.clone(), owners, None);
    if step.candidate.object.is(SERVICE) {
        free_addresses(&mut body, &saved);
    }
    Creation { body, writer: None }
}

/// The paths of the saved fields that a live object lacks, or has with another value. It may have more fields, as a
/// newer server adds defaults, but no more data and no other installation.
pub fn differences(step: &Step, live: &Value) -> Vec<String> {
    let mut wanted = lenient(step, &NewOwners::new()).body;
    wanted["metadata"] = json!({"labels": wanted["metadata"]["labels"]});
    remove(&mut wanted, "/status");
    if !wanted["aggregationRule"].is_null() {
        remove(&mut wanted, "/rules");
    }
    let mut paths = Vec::new();
    add_differences("", &wanted, live, &mut paths);

    let saved = &step.candidate.object;
    if matches!(saved.id.kind.parts(), SECRET | CONFIG_MAP) && live["type"] != TOKEN {
        let added = live.pairs("/data").filter(|(key, _)| wanted["data"][key].is_null());
        paths.extend(added.map(|(key, _)| format!(".data.{key}")));
    }
    let holders = Object::from_value(live, Depth::Metadata).map(|live| installers::marking(&live)).unwrap_or_default();
    if installers::marking(saved).iter().any(|holder| !holders.contains(holder)) {
        paths.push("the marks of its installation".into());
    }
    paths
}

fn add_differences(path: &str, wanted: &Value, live: &Value, paths: &mut Vec<String>) {
    match (wanted, live) {
        (Value::Null, _) => {}
        (Value::Object(fields), _) => {
            // A certificate's injector writes its own.
            for (key, value) in fields.iter().filter(|(key, _)| *key != "caBundle") {
                add_differences(&format!("{path}.{key}"), value, &live[key], paths);
            }
        }
        (Value::Array(items), _) if items.len() == live.as_array().map_or(0, Vec::len) => {
            for (index, item) in items.iter().enumerate() {
                add_differences(&format!("{path}[{index}]"), item, &live[index], paths);
            }
        }
        _ if wanted == live => {}
        _ => paths.push(path.to_owned()),
    }
}

pub fn has_pending_owner(step: &Step, owners: &NewOwners) -> bool {
    step.candidate.object.owners.iter().any(|owner| owners.get(&owner.uid) == Some(&NewOwner::Pending))
}

/// The saved references to those owners that exist, with their UIDs of today.
pub fn owner_references(saved: &Value, owners: &NewOwners) -> Vec<Value> {
    let mut references = Vec::new();
    for reference in saved.items("/metadata/ownerReferences") {
        if let Some(NewOwner::Live(uid)) = owners.get(&reference.str("/uid").into()) {
            let mut reference = reference.clone();
            reference["uid"] = json!(uid);
            references.push(reference);
        }
    }
    references
}

fn body(step: &Step, mut body: Value, owners: &NewOwners, writer: Option<&Writer>) -> Value {
    let object = &step.candidate.object;
    let references = owner_references(&body, owners);
    if let Some(resumption) = installers::undo_our_suspension(object) {
        merge(&mut body, &resumption);
    }
    if let Some(patch) = installers::abandon_operation(&object.id, &body) {
        merge(&mut body, &patch);
    }
    if let Some(patch) = installers::forget_old_application(object) {
        merge(&mut body, &patch);
    }
    unbind(step, &mut body);

    remove(&mut body, "/status");
    if let Some(status) = &step.status {
        // The server takes it with the object if the kind has no status subresource.
        merge(&mut body, &json!({"status": status.fields, "metadata": {"annotations": status.pause}}));
    }
    if installers::recorded_in(object).is_some() {
        merge(&mut body, &json!({"metadata": {"annotations": {RESTORED: object.uid}}}));
    }
    for field in SET_BY_THE_SERVER {
        remove(&mut body, &format!("/metadata/{field}"));
    }
    let mut finalizers = object.finalizers.clone();
    finalizers.retain(|finalizer| !kinds::is_control_plane_finalizer(finalizer));
    set_list(&mut body, "finalizers", json!(finalizers));
    set_list(&mut body, "ownerReferences", json!(references));

    let mark = if writer.is_none() { json!(object.uid) } else { Value::Null };
    merge(&mut body, &json!({"metadata": {"annotations": {RESTORING: mark}}}));
    if body["metadata"]["annotations"] == json!({}) {
        remove(&mut body, "/metadata/annotations");
    }
    body
}

fn set_list(body: &mut Value, field: &str, items: Value) {
    let items = if items == json!([]) { Value::Null } else { items };
    merge(body, &json!({"metadata": {field: items}}));
}

fn remove(body: &mut Value, pointer: &str) {
    if !body.at(pointer).is_null() {
        merge(body, &removal(pointer));
    }
}

fn remove_annotation(body: &mut Value, key: &str) {
    merge(body, &json!({"metadata": {"annotations": {key: null}}}));
}

/// Removes what ties the object to a UID, a node or a disk that is gone.
fn unbind(step: &Step, body: &mut Value) {
    match step.candidate.id().kind.parts() {
        NAMESPACE => remove(body, "/spec"),
        PV => {
            remove(body, "/spec/claimRef/uid");
            remove(body, "/spec/claimRef/resourceVersion");
        }
        PVC => {
            let was_bound_by_controller = !body["metadata"]["annotations"][BINDING_ANNOTATIONS[1]].is_null();
            if step.binding == Binding::Destroyed || (step.binding == Binding::Unknown && was_bound_by_controller) {
                // A source that is gone would keep it pending, and one that exists would fill it with older data.
                for field in ["/spec/volumeName", "/spec/dataSource", "/spec/dataSourceRef"] {
                    remove(body, field);
                }
            }
            for key in BINDING_ANNOTATIONS {
                remove_annotation(body, key);
            }
        }
        JOB if !body.is_true("/spec/manualSelector") => {
            remove(body, "/spec/selector");
            let labels = json!({"labels": {"controller-uid": null, "batch.kubernetes.io/controller-uid": null}});
            merge(body, &json!({"metadata": labels, "spec": {"template": {"metadata": labels}}}));
        }
        POD => {
            if !managers::has_set(body, "/f:spec/f:nodeName") {
                remove(body, "/spec/nodeName");
            }
            remove(body, "/spec/ephemeralContainers");
        }
        // A token holds its ServiceAccount's UID. The control plane fills in a new one.
        SECRET if body["type"] == TOKEN => {
            remove(body, "/data/token");
            remove_annotation(body, "kubernetes.io/service-account.uid");
        }
        // Whoever sends this default becomes its manager, and undoing that would take a second request.
        SECRET if body["type"] == "Opaque" && !managers::has_set(body, "/f:type") => remove(body, "/type"),
        _ => {}
    }
}

/// Removes the addresses and ports that the server chose.
fn free_addresses(service: &mut Value, saved: &Value) {
    if service["spec"]["clusterIP"] != "None" && !managers::has_set(saved, "/f:spec/f:clusterIP") {
        remove(service, "/spec/clusterIP");
        remove(service, "/spec/clusterIPs");
    }
    if !managers::has_set(saved, "/f:spec/f:healthCheckNodePort") {
        remove(service, "/spec/healthCheckNodePort");
    }

    let Some(Value::Array(ports)) = service.pointer_mut("/spec/ports") else { return };
    for port in ports {
        let key = json!({"port": port["port"], "protocol": port["protocol"]});
        if !managers::has_set(saved, &format!("/f:spec/f:ports/k:{key}/f:nodePort")) {
            remove(port, "/nodePort");
        }
    }
}

pub struct Step {
    pub candidate: Arc<Candidate>,
    pub task: Task,
    /// `None` for a kind that an APIService of the backup will serve.
    pub resource: Option<Resource>,
    pub binding: Binding,
    pub status: Option<SavedStatus>,
    /// An object of the same name that is about to be deleted, even if it is not terminating yet.
    pub doomed: Option<Uid>,
    /// A controller or an installer may have made its own in this one's place, and nothing is lost if that differs.
    pub may_differ: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Task {
    /// Create it, once any terminating object of that name is gone.
    Create,
    /// An earlier restore created it, and was interrupted before it had set the owners and field managers.
    Finish,
    /// The teardown changed it and did not delete it.
    Repair,
    /// An object of this name exists, and is not changed. It is waited for like the rest.
    Exists,
}
