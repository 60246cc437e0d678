//! The DELETE verb. What follows from a deletion is the work of the controllers.

use kube_unwind_plan::k8s::kinds::{CRD, NAMESPACE, POD};
use kube_unwind_plan::util::json::Lookup;
use serde::Deserialize;
use serde_json::{Value, json};

use super::admission::PERMANENT_NAMESPACES;
use super::kinds::Kind;
use super::object::{
    CRD_CLEANUP, FOREGROUND, ORPHAN, add_finalizer, finalizers, has_finished, is_terminating, remove_finalizer, uid,
};
use super::store::Store;
use super::writes::{Writer, Written, advance_generation};
use super::{ChangeKind, Key, Rejection};

const POD_GRACE_SECONDS: i64 = 30;

#[derive(Clone, Copy, Deserialize)]
pub enum Propagation {
    Background,
    Foreground,
    Orphan,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DeleteOptions {
    /// With `None`, the finalizers that the object already has decide.
    pub propagation_policy: Option<Propagation>,
    pub preconditions: Preconditions,
    pub grace_period_seconds: Option<i64>,
    pub dry_run: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Preconditions {
    uid: Option<String>,
    resource_version: Option<String>,
}

impl DeleteOptions {
    pub fn background() -> Self {
        Self { propagation_policy: Some(Propagation::Background), ..Self::default() }
    }
}

impl Store {
    pub fn delete(&mut self, writer: Writer, key: &Key, options: &DeleteOptions) -> Written {
        let kind = self.reach(key.group_kind())?;
        let old = self.require(&kind, key)?;
        if key.group_kind() == NAMESPACE && PERMANENT_NAMESPACES.contains(&key.name.as_str()) {
            return Err(Rejection::forbidden(&kind, &key.name, "this namespace is permanent"));
        }
        check_preconditions(&kind, key, &old, &options.preconditions)?;

        let mut object = Value::clone(&old);
        if !is_terminating(&old) {
            self.mark_terminating(key, &mut object, options);
            let object = self.commit(writer, ChangeKind::DeletionBegan, key, object);
            if is_held(key, &object) {
                return Ok(object);
            }
            return Ok(self.commit(writer, ChangeKind::Removed, key, Value::clone(&object)));
        }

        // A further request can end a grace period. After that, it can change the propagation.
        if options.grace_period_seconds == Some(0) {
            object["metadata"]["deletionGracePeriodSeconds"] = 0.into();
        }
        if !is_in_grace_period(key, &object) {
            set_propagation(&mut object, options.propagation_policy);
        }
        if object == *old {
            return Ok(old);
        }
        Ok(self.update_or_remove(writer, key, object))
    }

    fn mark_terminating(&self, key: &Key, object: &mut Value, options: &DeleteOptions) {
        object["metadata"]["deletionTimestamp"] = self.now();
        object["metadata"]["deletionGracePeriodSeconds"] = 0.into();
        advance_generation(object);

        match key.group_kind() {
            CRD => {
                add_finalizer(object, CRD_CLEANUP);
                let mut conditions = object.items("/status/conditions").to_vec();
                conditions.push(json!({"type": "Terminating", "status": "True", "reason": "InstanceDeletionPending"}));
                object["status"]["conditions"] = conditions.into();
                // Kubernetes ignores the propagation policy for a CRD.
                return;
            }
            NAMESPACE => object["status"]["phase"] = "Terminating".into(),
            POD if !has_finished(object) => {
                let seconds = options.grace_period_seconds.unwrap_or(POD_GRACE_SECONDS);
                object["metadata"]["deletionGracePeriodSeconds"] = seconds.into();
            }
            _ => {}
        }
        set_propagation(object, options.propagation_policy);
    }
}

/// Whether anything stops a terminating object from being removed.
pub fn is_held(key: &Key, object: &Value) -> bool {
    !finalizers(object).is_empty() || is_in_grace_period(key, object)
}

/// A pod waits for its kubelet, and a namespace waits for the namespace controller.
pub fn is_in_grace_period(key: &Key, object: &Value) -> bool {
    match key.group_kind() {
        POD => object.number("/metadata/deletionGracePeriodSeconds").is_some_and(|seconds| seconds > 0),
        NAMESPACE => !object.items("/spec/finalizers").is_empty(),
        _ => false,
    }
}

fn check_preconditions(kind: &Kind, key: &Key, object: &Value, expected: &Preconditions) -> Result<(), Rejection> {
    if expected.uid.as_ref().is_some_and(|expected| expected != uid(object)) {
        return Err(Rejection::conflict(kind, &key.name, "UID"));
    }
    if expected.resource_version.as_ref().is_some_and(|expected| expected != object.str("/metadata/resourceVersion")) {
        return Err(Rejection::conflict(kind, &key.name, "version"));
    }
    Ok(())
}

fn set_propagation(object: &mut Value, propagation: Option<Propagation>) {
    match propagation {
        Some(Propagation::Background) => {
            remove_finalizer(object, FOREGROUND);
            remove_finalizer(object, ORPHAN);
        }
        Some(Propagation::Foreground) => {
            remove_finalizer(object, ORPHAN);
            add_finalizer(object, FOREGROUND);
        }
        Some(Propagation::Orphan) => {
            remove_finalizer(object, FOREGROUND);
            add_finalizer(object, ORPHAN);
        }
        None => {}
    }
}
