//! Controllers that have no finalizer, and notice a deletion only at their next poll.

use std::time::Duration;

use crate::k8s::kinds::{POD, REPLICA_SET};
use crate::k8s::object::Object;
use crate::model::habits::Habits;
use crate::model::policy::LINGER;
use crate::util::duration;

/// How long a workload has to keep running after what it watches is gone. For most, that is zero.
pub fn linger(object: &Object, habits: &Habits) -> Duration {
    let Some(pods) = object.workload() else { return Duration::ZERO };
    let copies_its_owner = matches!(object.id.kind.parts(), POD | REPLICA_SET) && !object.owners.is_empty();
    if copies_its_owner || object.terminating || pods.finished || pods.replicas == Some(0) {
        return Duration::ZERO;
    }
    if let Some(declared) = object.annotations.get(LINGER)
        && let Ok(linger) = duration::parse(declared)
    {
        return linger;
    }

    let mut interval = Duration::ZERO;
    for container in &pods.containers {
        for poller in habits.pollers() {
            interval = interval.max(poller.interval_in(container).unwrap_or_default());
        }
    }
    // The poll itself takes time too.
    interval.saturating_add(interval / 4)
}
