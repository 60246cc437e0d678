//! A connection Secret that several holders write.

use serde_json::{Value, json};

use super::holders::sharing;
use crate::k8s::identity::ObjectRef;
use crate::k8s::object::Object;
use crate::model::rules::{OwnerLabels, Rules};
use crate::snapshot::view::View;

/// The controller labels such a Secret with the holder that wrote it first, and then refuses it to every other holder,
/// even after the first is gone. Without the labels, it lets all of them write.
pub struct SharedSecret {
    pub id: ObjectRef,
    labels: OwnerLabels,
    writers: Vec<ObjectRef>,
}

impl SharedSecret {
    /// Whether the object names a Secret that its controller reserves. This needs no read.
    pub fn is_possible(rules: &Rules, object: &Object) -> bool {
        let Some(rule) = rules.find(object) else {
            return false;
        };
        rule.connection_secret_owner.is_some() && rule.connection_secret(object).is_some()
    }

    /// Returns `None` unless another holder of the object's external resource names the same Secret.
    pub fn of(view: &View, rules: &Rules, object: &Object) -> Option<Self> {
        let rule = rules.find(object)?;
        let labels = rule.connection_secret_owner.clone()?;
        let id = rule.connection_secret(object)?;

        let mut writers = Vec::new();
        for other in sharing(view, rules, object)?.others {
            if rule.connection_secret(&other).as_ref() == Some(&id) {
                writers.push(other.id.clone());
            }
        }
        if writers.is_empty() {
            return None;
        }

        writers.push(object.id.clone());
        Some(Self { id, labels, writers })
    }

    /// The merge patch that removes the labels. Returns `None` unless they name one of the holders that write it.
    pub fn opening_patch(&self, secret: &Value) -> Option<Value> {
        let OwnerLabels { name, namespace } = &self.labels;
        let labels = &secret["metadata"]["labels"];

        let is_owner = |writer: &ObjectRef| labels[name] == *writer.name && labels[namespace] == writer.ns();
        if !self.writers.iter().any(is_owner) {
            return None;
        }
        Some(json!({"metadata": {"labels": {name: null, namespace: null}}}))
    }
}
