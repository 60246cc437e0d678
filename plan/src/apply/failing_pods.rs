//! Finds the pod that keeps an applied workload from becoming ready.

use jiff::Timestamp;

use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{DAEMON_SET, DEPLOYMENT, KnownKind, POD, REPLICA_SET, STATEFUL_SET};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::readiness::Readiness;
use crate::k8s::rollout::{Evidence, FailingObject, Failure};
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;

/// The Events of each pod cost a request.
const MOST_PODS_ASKED: usize = 10;
const DEPLOYMENT_REVISION: &str = "deployment.kubernetes.io/revision";
const DAEMON_SET_GENERATION: &str = "deprecated.daemonset.template.generation";

/// The kubelet reports these only in Events. They also occur for a moment in a normal start.
const SLOW_START_REASONS: [&str; 4] = ["FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox", "Unhealthy"];

/// The pod that has crashed, and has not yet shown that it keeps running. Its workload may be ready in this moment.
pub fn find_crashing(view: &View, workload: &ObjectRef, now: Timestamp) -> Option<FailingObject> {
    let workload = view.best_effort(Check::Hint).get(workload, Depth::Full)?;
    let mut pods = if workload.is(POD) { vec![workload.clone()] } else { selected(view, &workload, POD) };
    pods.retain(|pod| {
        let is_its_own = pod.uid == workload.uid
            || pod.is_owned_by(&workload.uid)
            || pod.deployment_name() == Some(&workload.id.name);
        is_its_own && !pod.terminating && is_current(pod, &workload)
    });

    pods.iter().find_map(|pod| {
        let rollout = &pod.workload().filter(|pod| !pod.finished)?.rollout;
        let restarted =
            rollout.restart.as_ref().filter(|restart| now < restart.has_recovered_at).map(|restart| &restart.failure);
        let down = rollout.failure.as_deref().filter(|failure| failure.evidence != Evidence::Events);
        Some(FailingObject { object: pod.id.clone(), failure: down.or(restarted)?.clone() })
    })
}

/// Returns `None` if nothing is visibly wrong. Pods of older revisions do not count, as this apply replaces them.
pub fn find_failing(view: &View, workload: &ObjectRef, has_had_time: bool) -> Option<FailingObject> {
    let workload = view.best_effort(Check::Hint).get(workload, Depth::Full)?;
    let slow_start = |pod: &Object| {
        let is_ready = pod.workload().is_some_and(|pod| pod.readiness == Readiness::Ready);
        if is_ready || !has_had_time { None } else { reported_in_events(view, pod, &SLOW_START_REASONS) }
    };
    if workload.is(POD) {
        return own_failure(&workload).or_else(|| slow_start(&workload));
    }

    // Until the controller has seen the new spec, what it calls the current revision is the old one.
    let has_revisions = [DEPLOYMENT, STATEFUL_SET, DAEMON_SET].contains(&workload.id.kind.parts());
    if has_revisions && !workload.workload()?.rollout.is_observed {
        return None;
    }

    let controller = if workload.is(DEPLOYMENT) { current_replica_set(view, &workload)? } else { workload };
    if let Some(failing) = own_failure(&controller) {
        return Some(failing);
    }

    let mut pods = children(view, &controller, POD);
    pods.retain(|pod| !pod.terminating && is_current(pod, &controller));
    if pods.is_empty() {
        // Only a ReplicaSet has a condition for pods that it may not create.
        return reported_in_events(view, &controller, &["FailedCreate"]);
    }

    // The newest pod of a Job is its latest attempt.
    pods.sort_by(|a, b| b.created.cmp(&a.created).then_with(|| a.id.cmp(&b.id)));
    pods.iter()
        .find_map(|pod| own_failure(pod))
        .or_else(|| pods.iter().take(MOST_PODS_ASKED).find_map(|pod| slow_start(pod)))
}

fn own_failure(object: &Object) -> Option<FailingObject> {
    let failure = object.workload()?.rollout.failure.as_deref()?;
    Some(FailingObject { object: object.id.clone(), failure: failure.clone() })
}

fn reported_in_events(view: &View, object: &Object, reasons: &[&str]) -> Option<FailingObject> {
    let event = view.events(object).iter().find(|event| reasons.contains(&event.reason.as_str()))?;
    let failure = Failure { reason: event.reason.clone(), message: event.message.clone(), evidence: Evidence::Events };
    Some(FailingObject { object: object.id.clone(), failure })
}

fn current_replica_set(view: &View, deployment: &Object) -> Option<LiveObject> {
    let revision = deployment.annotations.get(DEPLOYMENT_REVISION)?;
    let replica_sets = children(view, deployment, REPLICA_SET);
    replica_sets.into_iter().find(|replica_set| replica_set.annotations.has(DEPLOYMENT_REVISION, revision))
}

fn children(view: &View, owner: &Object, kind: KnownKind) -> Vec<LiveObject> {
    let mut children = selected(view, owner, kind);
    children.retain(|child| child.is_owned_by(&owner.uid));
    children
}

/// The objects with the labels of a workload's pods.
fn selected(view: &View, workload: &Object, kind: KnownKind) -> Vec<LiveObject> {
    let Some(pods) = workload.workload() else { return Vec::new() };
    let labels: Vec<String> = pods.pod_labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    view.best_effort(Check::Hint).select(kind, workload.id.surroundings(), &labels.join(","), Depth::Full)
}

fn is_current(pod: &Object, controller: &Object) -> bool {
    match controller.id.kind.parts() {
        STATEFUL_SET => {
            let revision = controller.workload().and_then(|workload| workload.rollout.update_revision.as_deref());
            revision.is_some_and(|revision| pod.labels.has("controller-revision-hash", revision))
        }
        DAEMON_SET => {
            let generation = controller.annotations.get(DAEMON_SET_GENERATION);
            generation.is_some_and(|generation| pod.labels.has("pod-template-generation", generation))
        }
        _ => true,
    }
}
