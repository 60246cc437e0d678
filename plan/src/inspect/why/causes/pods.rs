//! Pods that wait for their kubelet to confirm that they have stopped.

use crate::inspect::why::findings::Blocker;
use crate::inspect::why::{Cause, Remedy, fields};
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::NODE;
use crate::k8s::object::{Depth, LiveObject};
use crate::snapshot::view::View;

/// Returns `None` for a pod that is on no Node, or that waits for a controller's finalizer.
pub fn waiting_for_kubelet(view: &View, pod: &LiveObject) -> Option<Blocker> {
    if pod.needs_finalizing() {
        return None;
    }
    let node = ObjectRef::cluster_scoped(NODE, pod.workload()?.node.as_deref()?);

    let describe = Remedy::DescribeNode { node: node.clone() };
    let force = Remedy::ForceDeletePod { pod: pod.id.clone() };
    let blocker = match view.get(&node, Depth::Full) {
        Ok(None) => Blocker::new(pod, Cause::NodeMissing { node }, vec![force]),
        Ok(Some(live)) if !fields::is_node_ready(&live) => {
            let ready_condition = fields::quote_ready_condition(&live);
            Blocker::new(pod, Cause::NodeNotReady { node, ready_condition }, vec![describe, force])
        }
        Ok(Some(_)) | Err(_) => Blocker::new(pod, Cause::PodStopping { node }, vec![describe]),
    };
    Some(blocker)
}
