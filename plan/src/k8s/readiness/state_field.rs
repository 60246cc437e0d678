//! The readiness of a custom resource that reports a word in its status instead of conditions.

use serde::Deserialize;
use serde_json::{Value, json};

use super::Readiness::{self, Failed, Ready, Waiting};
use crate::k8s::identity::GroupKind;
use crate::util::json::Lookup;
use crate::util::text::excerpt;

/// One entry under `readiness` in a rules file. Fields of an object are written as JSON pointers.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StateField {
    group: String,
    kind: String,
    pub(crate) field: String,
    /// The values that mean ready.
    ready: Vec<String>,
    /// The values after which waiting longer will not help.
    #[serde(default)]
    failed: Vec<String>,
    /// The field that explains the state.
    message: Option<String>,
}

impl StateField {
    pub(crate) fn validate(&self) -> Result<(), &'static str> {
        if !is_in_status(&self.field) || !self.message.as_deref().is_none_or(is_in_status) {
            return Err("a field is written as a JSON pointer into the status, such as /status/phase");
        }
        if self.ready.is_empty() {
            return Err("ready must list at least one value");
        }
        Ok(())
    }

    pub(crate) fn covers(&self, kind: &GroupKind) -> bool {
        self.group == *kind.group && self.kind == *kind.kind
    }

    pub fn is_reported_by(&self, object: &Value) -> bool {
        object.text(&self.field).is_some()
    }

    /// Whether the schema of one version of a CRD has the field. If not, its controller may never report it.
    pub fn is_declared_by(&self, crd: &Value, version: &str) -> bool {
        let in_schema = format!("/schema/openAPIV3Schema{}", self.field.replace('/', "/properties/"));
        crd.items("/spec/versions").iter().any(|each| each["name"] == version && !each.at(&in_schema).is_null())
    }

    /// `standard` is the readiness by the usual conventions. It comes first, since it notices an outdated status.
    pub fn refine(&self, standard: Readiness, object: &Value) -> Readiness {
        if standard != Ready {
            return standard;
        }
        let Some(state) = object.text(&self.field) else {
            return Waiting("its controller has not reported on it yet".into());
        };
        if self.ready.iter().any(|value| value == state) {
            return Ready;
        }

        let reason = match self.message.as_ref().and_then(|field| object.text(field)) {
            Some(message) => excerpt(&format!("{state}: {message}")),
            None => excerpt(state),
        };
        if self.failed.iter().any(|value| value == state) { Failed(reason) } else { Waiting(reason) }
    }
}

fn is_in_status(pointer: &str) -> bool {
    pointer.starts_with("/status/")
}

/// An object without the parts that a [`StateField`] cannot read.
pub fn only_status(kind: &GroupKind, object: &Value) -> Value {
    if kind.is_custom() { json!({"status": object["status"]}) } else { Value::Null }
}
