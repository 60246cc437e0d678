//! PVCs that a pod uses, and PersistentVolumes that are bound to a PVC.

use crate::inspect::why::findings::Blocker;
use crate::inspect::why::{Cause, Remedy};
use crate::k8s::kinds::POD;
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;

/// Owner references can form a cycle, so the search for the top owner has a limit.
const MOST_OWNER_LEVELS: usize = 32;

/// The PVC that a volume is bound to, if that still exists.
pub fn live_pvc(view: &View, volume: &Object) -> Option<LiveObject> {
    view.best_effort(Check::Hint).get(&volume.as_pv()?.claim()?, Depth::Metadata)
}

pub fn still_bound(volume: &LiveObject, pvc: &Object) -> Blocker {
    Blocker::new(volume, Cause::VolumeBound { pvc: pvc.id.clone() }, vec![Remedy::DeletePvc { pvc: pvc.id.clone() }])
}

pub fn pods_using(view: &View, pvc: &Object) -> Vec<LiveObject> {
    let mut pods = view.best_effort(Check::Hint).list(POD, pvc.id.surroundings(), Depth::Full);
    pods.retain(|pod| mounts(pod, pvc));
    pods
}

fn mounts(pod: &Object, pvc: &Object) -> bool {
    let Some(pod) = pod.workload() else { return false };
    pod.mounts_pvc(&pvc.id.name)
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
