//! Finds the pod that keeps an applied workload from becoming ready.

use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{DAEMON_SET, DEPLOYMENT, KnownKind, POD, REPLICA_SET, STATEFUL_SET};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::rollout::{Evidence, FailingObject, Failure};
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;

const DEPLOYMENT_REVISION: &str = "deployment.kubernetes.io/revision";
const DAEMON_SET_GENERATION: &str = "deprecated.daemonset.template.generation";

/// Returns `None` if nothing is visibly wrong. Pods of older revisions do not count, as this apply replaces them.
pub fn find_failing(view: &View, workload: &ObjectRef) -> Option<FailingObject> {
    let workload = view.best_effort(Check::Hint).get(workload, Depth::Full)?;
    if workload.is(POD) {
        return own_failure(&workload);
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
        return failure_to_create(view, &controller);
    }

    // The newest pod of a Job is its latest attempt.
    pods.sort_by(|a, b| b.created.cmp(&a.created).then_with(|| a.id.cmp(&b.id)));
    pods.iter().find_map(|pod| own_failure(pod))
}

fn own_failure(object: &Object) -> Option<FailingObject> {
    let failure = object.workload()?.rollout.failure.as_deref()?;
    Some(FailingObject { object: object.id.clone(), failure: failure.clone() })
}

/// Only a ReplicaSet has a condition for pods that it may not create. The other controllers report them in Events.
fn failure_to_create(view: &View, controller: &Object) -> Option<FailingObject> {
    let event = view.events(controller).iter().find(|event| event.contains("FailedCreate"))?;
    let message = event.trim_start_matches("FailedCreate").trim_start_matches([':', ' ']).to_owned();
    let failure = Failure { reason: "FailedCreate".into(), message, evidence: Evidence::Events };
    Some(FailingObject { object: controller.id.clone(), failure })
}

fn current_replica_set(view: &View, deployment: &Object) -> Option<LiveObject> {
    let revision = deployment.annotations.get(DEPLOYMENT_REVISION)?;
    let replica_sets = children(view, deployment, REPLICA_SET);
    replica_sets.into_iter().find(|replica_set| replica_set.annotations.has(DEPLOYMENT_REVISION, revision))
}

fn children(view: &View, owner: &Object, kind: KnownKind) -> Vec<LiveObject> {
    let Some(workload) = owner.workload() else { return Vec::new() };
    let labels: Vec<String> = workload.pod_labels.iter().map(|(key, value)| format!("{key}={value}")).collect();

    let reads = view.best_effort(Check::Hint);
    let mut children = reads.select(kind, owner.id.surroundings(), &labels.join(","), Depth::Full);
    children.retain(|child| child.is_owned_by(&owner.uid));
    children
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
