//! Nodes that a controller drains before it removes its finalizer.

use crate::inspect::why::findings::Blocker;
use crate::inspect::why::{Cause, Remedy, fields};
use crate::k8s::identity::Within;
use crate::k8s::kinds::{DAEMON_SET, KnownKind, NODE, POD};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;

const DISRUPTION_BUDGET: KnownKind = ("policy", "PodDisruptionBudget");

/// The Nodes that a custom resource stands for, and that are terminating or cordoned.
pub fn draining_nodes(view: &View, machine: &Object) -> Vec<LiveObject> {
    if !machine.id.kind.is_custom() {
        return Vec::new();
    }

    let hints = view.best_effort(Check::Hint);
    let mut draining = Vec::new();
    for node in hints.list_if_served(NODE, Within::Cluster, Depth::Metadata) {
        if !node.is_owned_by(&machine.uid) && fields::node_name(machine) != Some(&*node.id.name) {
            continue;
        }
        let node = hints.detailed(&node);
        if node.terminating || fields::is_cordoned(&node) {
            draining.push(node);
        }
    }
    draining
}

pub fn pods_to_evict(view: &View, node: &Object) -> Vec<LiveObject> {
    let mut pods = view.best_effort(Check::Hint).list_if_served(POD, Within::Cluster, Depth::Full);
    pods.retain(|pod| runs_on(pod, node) && !is_skipped_by_drain(pod));
    pods
}

fn runs_on(pod: &Object, node: &Object) -> bool {
    pod.workload().is_some_and(|workload| !workload.finished && workload.node.as_deref() == Some(&*node.id.name))
}

/// A drain skips the pods of DaemonSets, and static pods, which their Node owns.
fn is_skipped_by_drain(pod: &Object) -> bool {
    pod.owners.iter().any(|owner| matches!(owner.kind().parts(), DAEMON_SET | NODE))
}

pub fn blocked_eviction(view: &View, pod: &LiveObject) -> Option<Blocker> {
    let budgets = view.best_effort(Check::Hint).list_if_served(DISRUPTION_BUDGET, pod.id.surroundings(), Depth::Full);
    let budget = budgets.iter().find(|budget| fields::forbids_eviction(budget, pod))?;

    let remedies = vec![
        Remedy::DescribeBudget { budget: budget.id.clone() },
        Remedy::DeletePodWithoutEviction { pod: pod.id.clone() },
    ];
    Some(Blocker::new(pod, Cause::EvictionBlocked { budget: budget.id.clone() }, remedies))
}
