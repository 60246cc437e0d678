//! Whether an applied object is ready, by the kstatus conventions.

use serde_json::Value;

use crate::k8s::identity::GroupKind;
use crate::k8s::kinds::*;
use crate::util::json::Lookup;
use crate::util::text::excerpt;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Readiness {
    Ready,
    Waiting(String),
    Failed(String),
}

use Readiness::{Failed, Ready, Waiting};

pub fn of(kind: &GroupKind, object: &Value) -> Readiness {
    let observed = object.number("/status/observedGeneration");
    let always_observed = matches!(kind.parts(), DEPLOYMENT | STATEFUL_SET | DAEMON_SET | REPLICA_SET);
    if (observed.is_some() || always_observed) && observed < object.number("/metadata/generation") {
        return Waiting("its controller has not seen this change yet".into());
    }
    let number = |pointer| object.number(pointer).unwrap_or(0);
    let replicas = object.number("/spec/replicas").unwrap_or(1);
    let counted = |wanted: i64, counts: &[(&str, &str)]| {
        let short = counts.iter().map(|(field, what)| (object["status"][field].as_i64().unwrap_or(0), what));
        let mut short = short.filter(|(have, _)| *have < wanted);
        short.next().map(|(have, what)| Waiting(format!("{have} of {wanted} pods are {what}")))
    };
    let surplus = || (number("/status/replicas") > replicas).then(|| Waiting("old pods are still stopping".into()));
    let (ready, updated) = (("readyReplicas", "ready"), ("updatedReplicas", "updated"));
    let unready = match kind.parts() {
        DEPLOYMENT => match object.condition("Progressing") {
            Some(stalled) if stalled["reason"] == "ProgressDeadlineExceeded" => Some(Failed(quote(stalled))),
            _ => counted(replicas, &[updated, ready, ("availableReplicas", "available")])
                .or_else(surplus)
                .map(|waiting| object.condition("ReplicaFailure").map_or(waiting, |cause| Waiting(quote(cause)))),
        },
        STATEFUL_SET | DAEMON_SET if object.str("/spec/updateStrategy/type") == "OnDelete" => None,
        STATEFUL_SET => counted(replicas, &[ready])
            .or_else(|| counted(replicas - number("/spec/updateStrategy/rollingUpdate/partition"), &[updated]))
            .or_else(surplus),
        DAEMON_SET => counted(
            number("/status/desiredNumberScheduled"),
            &[("updatedNumberScheduled", "updated"), ("numberAvailable", "available")],
        ),
        REPLICA_SET | REPLICATION_CONTROLLER => counted(replicas, &[ready]).or_else(surplus),
        JOB if object.has_condition("Failed") => object.condition("Failed").map(|cause| Failed(quote(cause))),
        JOB if object.is_true("/spec/suspend") => None,
        JOB => unless(object, "Complete", "it has not completed"),
        POD => match object.str("/status/phase") {
            "Succeeded" => None,
            "Failed" => Some(Failed("the pod failed".into())),
            _ => unless(object, "Ready", "the pod is not ready"),
        },
        PVC => (object.str("/status/phase") != "Bound").then(|| Waiting("it is not bound to a volume".into())),
        SERVICE => None,
        CRD => match name_clash(object) {
            Some(clash) => Some(Failed(quote(clash))),
            None => unless(object, "Established", "it is not established"),
        },
        API_SERVICE => unless(object, "Available", "it is not available"),
        _ => by_conditions(object),
    };
    unready.unwrap_or(Ready)
}

/// The condition of a CRD that will not be served, because another has its names.
pub(crate) fn name_clash(crd: &Value) -> Option<&Value> {
    crd.condition("NamesAccepted").filter(|accepted| accepted["status"] == "False")
}

fn by_conditions(object: &Value) -> Option<Readiness> {
    let holding = |name| object.condition(name).filter(|condition| condition["status"] == "True");
    let unready = object.condition("Ready").filter(|ready| {
        ready["status"] != "True"
            || ready
                .number("/observedGeneration")
                .is_some_and(|seen| Some(seen) < object.number("/metadata/generation"))
    });
    let waiting = || holding("Reconciling").or(unready).map(|cause| Waiting(quote(cause)));
    holding("Stalled").map(|cause| Failed(quote(cause))).or_else(waiting)
}

fn unless(object: &Value, condition: &str, otherwise: &str) -> Option<Readiness> {
    (!object.has_condition(condition)).then(|| Waiting(object.condition(condition).map_or(otherwise.into(), quote)))
}

/// A condition as one line.
pub fn quote(condition: &Value) -> String {
    let detail: Vec<_> = ["/reason", "/message"].iter().filter_map(|field| condition.text(field)).collect();
    excerpt(&format!("{}={} {}", condition.str("/type"), condition.str("/status"), detail.join(": ")))
}
