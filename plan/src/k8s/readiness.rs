//! Whether an applied object is ready, by the kstatus conventions.

#[cfg(test)]
mod tests;

use serde::Deserialize;
use serde_json::{Value, json};

use self::Readiness::{Failed, Ready, Waiting};
use crate::k8s::identity::GroupKind;
use crate::k8s::kinds::{
    API_SERVICE, CRD, DAEMON_SET, DEPLOYMENT, JOB, POD, PVC, REPLICA_SET, REPLICATION_CONTROLLER, SERVICE, STATEFUL_SET,
};
use crate::util::json::Lookup;
use crate::util::text::excerpt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    /// The object may still become ready. The text says what is missing.
    Waiting(String),
    /// Waiting longer will not help. The text says why.
    Failed(String),
}

pub fn of(kind: &GroupKind, object: &Value) -> Readiness {
    if is_status_outdated(kind, object) {
        return Waiting("its controller has not seen this change yet".into());
    }

    match kind.parts() {
        DEPLOYMENT => deployment(object),
        STATEFUL_SET => stateful_set(object),
        DAEMON_SET => daemon_set(object),
        REPLICA_SET | REPLICATION_CONTROLLER => replica_set(object),
        JOB => job(object),
        POD => pod(object),
        PVC => pvc(object),
        SERVICE => Ready,
        CRD => crd(object),
        API_SERVICE => api_service(object),
        _ => any_other_kind(object),
    }
}

/// Whether the status describes an earlier version of the spec.
fn is_status_outdated(kind: &GroupKind, object: &Value) -> bool {
    let Some(generation) = object.number("/metadata/generation") else {
        return false;
    };

    match object.number("/status/observedGeneration") {
        Some(observed) => observed < generation,
        // The controllers of these kinds always set the field. Other controllers may never set it.
        None => matches!(kind.parts(), DEPLOYMENT | STATEFUL_SET | DAEMON_SET | REPLICA_SET),
    }
}

fn deployment(object: &Value) -> Readiness {
    if let Some(progressing) = object.condition("Progressing")
        && progressing["reason"] == "ProgressDeadlineExceeded"
    {
        return Failed(quote(progressing));
    }

    let replicas = desired_replicas(object);
    let delay = too_few_pods(object, "/status/updatedReplicas", replicas, "updated")
        .or_else(|| too_few_pods(object, "/status/readyReplicas", replicas, "ready"))
        .or_else(|| too_few_pods(object, "/status/availableReplicas", replicas, "available"))
        .or_else(|| too_many_pods(object, replicas));
    let Some(delay) = delay else {
        return Ready;
    };

    // This condition says why pods cannot be created, which helps more than a count.
    match object.condition("ReplicaFailure") {
        Some(failure) => Waiting(quote(failure)),
        None => delay,
    }
}

fn stateful_set(object: &Value) -> Readiness {
    if updates_on_delete(object) {
        return Ready;
    }

    // Pods with an ordinal below the partition keep their old version.
    let replicas = desired_replicas(object);
    let partition = object.number("/spec/updateStrategy/rollingUpdate/partition").unwrap_or(0);

    too_few_pods(object, "/status/readyReplicas", replicas, "ready")
        .or_else(|| too_few_pods(object, "/status/updatedReplicas", replicas - partition, "updated"))
        .or_else(|| too_many_pods(object, replicas))
        .unwrap_or(Ready)
}

fn daemon_set(object: &Value) -> Readiness {
    if updates_on_delete(object) {
        return Ready;
    }

    let desired = object.number("/status/desiredNumberScheduled").unwrap_or(0);
    too_few_pods(object, "/status/updatedNumberScheduled", desired, "updated")
        .or_else(|| too_few_pods(object, "/status/numberAvailable", desired, "available"))
        .unwrap_or(Ready)
}

/// A ReplicationController has the same fields as a ReplicaSet.
fn replica_set(object: &Value) -> Readiness {
    let replicas = desired_replicas(object);
    too_few_pods(object, "/status/readyReplicas", replicas, "ready")
        .or_else(|| too_many_pods(object, replicas))
        .unwrap_or(Ready)
}

fn job(object: &Value) -> Readiness {
    if let Some(failure) = true_condition(object, "Failed") {
        return Failed(quote(failure));
    }

    // A suspended Job does not run, so a wait for it would never end.
    if object.is_true("/spec/suspend") {
        return Ready;
    }
    require_condition(object, "Complete", "it has not completed")
}

fn pod(object: &Value) -> Readiness {
    match object.str("/status/phase") {
        "Succeeded" => Ready,
        "Failed" => Failed("the pod failed".into()),
        _ => require_condition(object, "Ready", "the pod is not ready"),
    }
}

fn pvc(object: &Value) -> Readiness {
    match object.str("/status/phase") {
        "Bound" => Ready,
        _ => Waiting("it is not bound to a volume".into()),
    }
}

fn crd(object: &Value) -> Readiness {
    if let Some(clash) = name_clash(object) {
        return Failed(quote(clash));
    }
    require_condition(object, "Established", "it is not established")
}

/// The condition which says that a CRD will not be served, because another CRD already uses one of its names.
pub(crate) fn name_clash(crd: &Value) -> Option<&Value> {
    crd.condition("NamesAccepted").filter(|accepted| accepted["status"] == "False")
}

fn api_service(object: &Value) -> Readiness {
    require_condition(object, "Available", "it is not available")
}

/// Uses the standard conditions. An object that has none of them is ready.
fn any_other_kind(object: &Value) -> Readiness {
    if let Some(stalled) = true_condition(object, "Stalled") {
        return Failed(quote(stalled));
    }
    if let Some(reconciling) = true_condition(object, "Reconciling") {
        return Waiting(quote(reconciling));
    }

    match object.condition("Ready") {
        Some(ready) if ready["status"] != "True" || is_condition_outdated(object, ready) => Waiting(quote(ready)),
        _ => Ready,
    }
}

fn is_condition_outdated(object: &Value, condition: &Value) -> bool {
    match (condition.number("/observedGeneration"), object.number("/metadata/generation")) {
        (Some(observed), Some(generation)) => observed < generation,
        _ => false,
    }
}

fn desired_replicas(object: &Value) -> i64 {
    object.number("/spec/replicas").unwrap_or(1)
}

/// With this strategy, a pod is updated only when somebody deletes it, so there is no rollout to wait for.
fn updates_on_delete(object: &Value) -> bool {
    object.str("/spec/updateStrategy/type") == "OnDelete"
}

/// Returns `Waiting` if the count at `pointer` is below `desired`. The API server omits a count of zero.
fn too_few_pods(object: &Value, pointer: &str, desired: i64, state: &str) -> Option<Readiness> {
    let count = object.number(pointer).unwrap_or(0);
    if count >= desired {
        return None;
    }
    Some(Waiting(format!("{count} of {desired} pods are {state}")))
}

/// Returns `Waiting` if more pods exist than are desired.
fn too_many_pods(object: &Value, desired: i64) -> Option<Readiness> {
    let count = object.number("/status/replicas").unwrap_or(0);
    if count <= desired {
        return None;
    }
    Some(Waiting("old pods are still stopping".into()))
}

fn true_condition<'o>(object: &'o Value, name: &str) -> Option<&'o Value> {
    object.condition(name).filter(|condition| condition["status"] == "True")
}

/// The object is ready once the condition is true.
fn require_condition(object: &Value, name: &str, message_if_missing: &str) -> Readiness {
    match object.condition(name) {
        Some(condition) if condition["status"] == "True" => Ready,
        Some(condition) => Waiting(quote(condition)),
        None => Waiting(message_if_missing.into()),
    }
}

/// A condition as one line that is safe to print: `Type=Status Reason: message`.
pub fn quote(condition: &Value) -> String {
    let details: Vec<_> = ["/reason", "/message"].iter().filter_map(|field| condition.text(field)).collect();
    excerpt(&format!("{}={} {}", condition.str("/type"), condition.str("/status"), details.join(": ")))
}

/// One entry under `readiness` in a rules file, for a custom resource that reports a word instead of conditions.
/// Fields of an object are written as JSON pointers.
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
        declares(crd, version, &self.field)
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

/// Whether the schema of one version of a CRD has the field at a JSON pointer.
pub fn declares(crd: &Value, version: &str, field: &str) -> bool {
    let in_schema = format!("/schema/openAPIV3Schema{}", field.replace('/', "/properties/"));
    crd.items("/spec/versions").iter().any(|each| each["name"] == version && !each.at(&in_schema).is_null())
}

fn is_in_status(pointer: &str) -> bool {
    pointer.starts_with("/status/")
}

/// An object without the parts that a [`StateField`] cannot read.
pub fn only_status(kind: &GroupKind, object: &Value) -> Value {
    if kind.is_custom() { json!({"status": object["status"]}) } else { Value::Null }
}
