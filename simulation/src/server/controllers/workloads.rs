//! What the workload controllers share.

use std::sync::Arc;

use kube_unwind_plan::util::json::Lookup;
use serde_json::{Value, json};

use super::{CONTROL_PLANE, Reconciled};
use crate::server::object::{add_controller, is_terminating, owner_references, reference_to, remove_owner, uid};
use crate::server::selector::is_selected_by;
use crate::server::store::Store;
use crate::server::{Key, Rejection};

/// A kind of workload, and the kind of the objects that it controls.
pub struct Family {
    pub parent: (&'static str, &'static str),
    pub child: (&'static str, &'static str),
}

impl Family {
    /// A changed workload itself, or the workloads that own or select a changed child.
    pub fn affected(&self, store: &Store, key: &Key, object: &Value) -> Vec<Key> {
        if key.group_kind() == self.parent {
            return vec![key.clone()];
        }

        let mut keys = Vec::new();
        if key.group_kind() == self.child {
            for (parent_key, parent) in store.list(self.parent, &key.namespace) {
                if reference_to(object, parent).is_some() || is_selected_by(parent, object) {
                    keys.push(parent_key.clone());
                }
            }
        }
        keys
    }

    /// Adopts the matching objects that have no controller, and releases the children that no longer match. Returns
    /// the children. A terminating workload neither adopts nor releases.
    pub fn claim(&self, store: &mut Store, key: &Key, parent: &Value) -> Result<Vec<Arc<Value>>, Rejection> {
        let candidates: Vec<_> = store.list(self.child, &key.namespace).map(|(_, object)| object.clone()).collect();

        let mut children = Vec::new();
        for object in candidates {
            let controller = owner_references(&object).iter().find(|reference| reference.is_true("/controller"));
            let is_child = controller.is_some_and(|controller| controller["uid"] == uid(parent));
            let is_selected = is_selected_by(parent, &object);

            if is_child && (is_selected || is_terminating(parent)) {
                children.push(object);
            } else if is_child {
                store.edit(CONTROL_PLANE, &Key::of(&object), |child| remove_owner(child, uid(parent)))?;
            } else if is_selected && controller.is_none() && !is_terminating(parent) && !is_terminating(&object) {
                children.push(store.edit(CONTROL_PLANE, &Key::of(&object), |child| add_controller(child, parent))?);
            }
        }
        Ok(children)
    }
}

pub fn desired_replicas(workload: &Value) -> usize {
    count(workload, "/spec/replicas")
}

pub fn count(object: &Value, pointer: &str) -> usize {
    object.at(pointer).as_u64().unwrap_or(0) as usize
}

/// A pod from a workload's template. Its name is generated unless the caller sets one.
pub fn new_pod(key: &Key, workload: &Value) -> Value {
    let template = &workload["spec"]["template"];
    let mut pod =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": template["metadata"], "spec": template["spec"]});
    pod["metadata"]["namespace"] = key.namespace.as_str().into();
    pod["metadata"]["generateName"] = format!("{}-", key.name).into();
    add_controller(&mut pod, workload);
    pod
}

/// A short name for one state of a workload's template. It is the 32-bit FNV-1a hash.
pub fn template_hash(workload: &Value) -> String {
    let mut hash: u32 = 0x811c_9dc5;
    for byte in workload["spec"]["template"].to_string().bytes() {
        hash = (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    }
    format!("{hash:08x}")
}

#[derive(Default)]
pub struct Replicas {
    pub total: usize,
    pub updated: usize,
    pub ready: usize,
}

pub fn report(store: &mut Store, key: &Key, workload: &Value, replicas: &Replicas) -> Reconciled {
    let status = json!({
        "observedGeneration": workload["metadata"]["generation"],
        "replicas": replicas.total,
        "updatedReplicas": replicas.updated,
        "readyReplicas": replicas.ready,
        "availableReplicas": replicas.ready,
    });
    if workload["status"] != status {
        store.edit(CONTROL_PLANE, key, |workload| workload["status"] = status)?;
    }
    Ok(())
}
