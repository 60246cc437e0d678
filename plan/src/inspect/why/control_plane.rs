//! What Kubernetes itself waits for: children, contents, kubelets, evictions, and the users of volumes and classes.

use super::cause::{Cause, Grace, Remedy};
use super::fields;
use super::findings::Blocker;
use crate::graph::Graph;
use crate::k8s::identity::{ObjectRef, Within};
use crate::k8s::kinds::{CSI_NODE, DAEMON_SET, KnownKind, NODE, POD};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;
use crate::util::json::Lookup;

pub const FOREGROUND_DELETION: &str = "foregroundDeletion";
pub const ORPHAN: &str = "orphan";

/// Whether a foreground deletion of the owner waits for this child.
pub fn blocks_deletion(child: &Object, owner: &Object) -> bool {
    child.owners.iter().any(|reference| reference.uid == owner.uid && reference.block_owner_deletion == Some(true))
}

/// Names the newest child that is not terminating. Its controller has probably just created it.
pub fn undeleted_child(owner: &LiveObject, children: &[LiveObject]) -> Option<Blocker> {
    let newest = children.iter().filter(|child| !child.terminating).max_by_key(|child| &child.created)?;
    Some(foreground_blocker(owner, Cause::ChildNotDeleted { child: newest.id.clone() }))
}

pub fn foreground_pending(owner: &LiveObject) -> Blocker {
    foreground_blocker(owner, Cause::ForegroundDeletionPending)
}

fn foreground_blocker(owner: &LiveObject, cause: Cause) -> Blocker {
    Blocker::new(owner, cause, vec![Remedy::DeleteInBackground { owner: owner.id.clone() }])
}

/// The namespace controller removes this finalizer by itself once the Namespace is empty.
const BUILT_IN_FINALIZER: &str = "kubernetes";

pub fn spec_finalizers(namespace: &LiveObject) -> Option<Blocker> {
    let mut names = fields::namespace_finalizers(namespace);
    names.retain(|name| &**name != BUILT_IN_FINALIZER);
    if names.is_empty() {
        return None;
    }
    Some(Blocker::to_describe(namespace, Cause::NamespaceFinalizers { names }))
}

/// For a Namespace that nothing else explains, and in which the caller may not list every kind.
pub fn hidden_contents(namespace: &LiveObject) -> Option<Blocker> {
    if !fields::reports_problem(namespace) {
        return None;
    }
    Some(Blocker::to_describe(namespace, Cause::NamespaceContentsHidden))
}

/// Returns `None` for a pod that is on no Node, or that waits for a controller's finalizer.
pub fn waiting_for_kubelet(graph: &Graph, pod: &LiveObject) -> Option<Blocker> {
    let (view, spec) = (graph.view, pod.workload()?);
    if pod.needs_finalizing() {
        return None;
    }
    let node = ObjectRef::cluster_scoped(NODE, spec.node.as_deref()?);

    let describe = Remedy::DescribeNode { node: node.clone() };
    let force = Remedy::ForceDeletePod { pod: pod.id.clone() };
    let blocker = match view.get(&node, Depth::Full) {
        Ok(None) => Blocker::new(pod, Cause::NodeMissing { node }, vec![force]),
        Ok(Some(live)) if !fields::is_node_ready(&live) => {
            let ready_condition = fields::quote_ready_condition(&live);
            Blocker::new(pod, Cause::NodeNotReady { node, ready_condition }, vec![describe, force])
        }
        Ok(Some(_)) | Err(_) => {
            match graph.drivers_of(pod).into_iter().find(|driver| lacks_plugin(graph, &node, driver)) {
                Some(driver) => Blocker::new(
                    pod,
                    Cause::NodePluginMissing { node, driver: driver.name },
                    vec![Remedy::ReinstallDriver, force],
                ),
                None => {
                    let grace = Grace { ends: spec.grace_ends?, has_pre_stop_hook: spec.has_pre_stop_hook };
                    Blocker::new(pod, Cause::PodStopping { node, grace }, vec![describe])
                }
            }
        }
    };
    Some(blocker)
}

/// A kubelet lists the drivers that are registered with it. A cloud may run those where we cannot see them.
fn lacks_plugin(graph: &Graph, node: &ObjectRef, driver: &ObjectRef) -> bool {
    match graph.view.get(&node.with_kind(CSI_NODE), Depth::Full) {
        Ok(Some(registry)) => {
            registry.body_or_null().items("/spec/drivers").iter().all(|listed| listed["name"] != *driver.name)
        }
        Ok(None) => graph.node_plugins(driver).is_empty(),
        Err(_) => false,
    }
}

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

/// Owner references can form a cycle, so the search for the top owner has a limit.
const MOST_OWNER_LEVELS: usize = 32;

/// The PVC that a volume is bound to, if that still exists.
pub fn live_pvc(view: &View, volume: &Object) -> Option<LiveObject> {
    view.best_effort(Check::Hint).get(&volume.as_pv()?.claim()?, Depth::Metadata)
}

pub fn still_bound(volume: &LiveObject, pvc: &Object) -> Blocker {
    Blocker::new(volume, Cause::VolumeBound { pvc: pvc.id.clone() }, vec![Remedy::DeletePvc { pvc: pvc.id.clone() }])
}

pub fn pvc_in_use(view: &View, pvc: &LiveObject, pod: &LiveObject) -> Blocker {
    // If only the pod were deleted, its owner would replace it.
    let delete = Remedy::DeletePvcUser { workload: top_owner(view, pod).id.clone() };
    Blocker::new(pvc, Cause::PvcInUse { pod: pod.id.clone() }, vec![delete])
}

fn top_owner(view: &View, object: &LiveObject) -> LiveObject {
    let mut top = object.clone();
    for _ in 1..MOST_OWNER_LEVELS {
        let Some(owner) = top.owners.iter().find_map(|owner| view.owner(&top, owner).ok().flatten()) else { break };
        top = owner;
    }
    top
}

/// Returns `None` if every user is terminating.
pub fn class_in_use(class: &LiveObject, users: &[LiveObject]) -> Option<Blocker> {
    let users: Vec<_> = users.iter().filter(|user| !user.terminating).map(|user| user.id.clone()).collect();
    let first = users.first()?;
    let remedies = vec![Remedy::Describe { object: first.clone() }, Remedy::DeleteClassUser { user: first.clone() }];
    Some(Blocker::new(class, Cause::ClassInUse { users }, remedies))
}
