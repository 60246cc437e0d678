//! Holds back the writes of a piece of work while one of its Leases is overdue for renewal, and gives up a deletion
//! that was held back until its plan is old.
//!
//! Several runs can share one client, so a gate belongs to the work and not to the client. It does not cover tasks
//! that the work spawns. That is why the renewals themselves can pass.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use http::Method;
use kube_unwind_plan::k8s::identity::ObjectRef;
use tokio::sync::Notify;
use tokio::time::Instant;

use super::Call;
use crate::util::locked;

tokio::task_local! {
    /// The gates around the work that is being polled, outermost first.
    static GATES: Vec<Arc<WriteGate>>;
    static PLAN_FRESH_UNTIL: Instant;
}

#[derive(Default)]
pub struct WriteGate {
    /// Until when each Lease allows writes.
    deadlines: Mutex<BTreeMap<ObjectRef, Instant>>,
    changed: Notify,
}

/// A Lease that holds writes back.
pub(super) struct Overdue {
    pub lease: ObjectRef,
    pub gate: Arc<WriteGate>,
}

impl WriteGate {
    /// Makes every write of `work` pass this gate, and also the gates that are already around the caller.
    pub fn around<T>(self: &Arc<Self>, work: impl Future<Output = T>) -> impl Future<Output = T> {
        let mut gates = current_gates();
        gates.push(self.clone());
        GATES.scope(gates, work)
    }

    pub fn allow_until(&self, lease: &ObjectRef, deadline: Instant) {
        locked(&self.deadlines).insert(lease.clone(), deadline);
        self.changed.notify_waiters();
    }

    /// Writes no longer depend on this Lease.
    pub fn forget(&self, lease: &ObjectRef) {
        locked(&self.deadlines).remove(lease);
        self.changed.notify_waiters();
    }

    /// Waits until no Lease is overdue.
    pub(super) async fn opened(&self) {
        loop {
            let changed = self.changed.notified();
            if self.overdue_lease().is_none() {
                return;
            }
            changed.await;
        }
    }

    fn overdue_lease(&self) -> Option<ObjectRef> {
        let now = Instant::now();
        let deadlines = locked(&self.deadlines);
        let (lease, _) = deadlines.iter().find(|(_, deadline)| **deadline <= now)?;
        Some(lease.clone())
    }
}

/// What forbids the current work to write now, if anything does.
pub(super) fn overdue() -> Option<Overdue> {
    for gate in current_gates() {
        if let Some(lease) = gate.overdue_lease() {
            return Some(Overdue { lease, gate });
        }
    }
    None
}

fn current_gates() -> Vec<Arc<WriteGate>> {
    GATES.try_with(Vec::clone).unwrap_or_default()
}

/// After `fresh_until`, a DELETE of `work` that has failed or has waited for a Lease is not sent again.
pub fn while_fresh<T>(fresh_until: Instant, work: impl Future<Output = T>) -> impl Future<Output = T> {
    PLAN_FRESH_UNTIL.scope(fresh_until, work)
}

pub(super) fn is_too_late_for(call: &Call) -> bool {
    let is_old = PLAN_FRESH_UNTIL.try_with(|until| Instant::now() > *until).unwrap_or(false);
    is_old && call.method == Method::DELETE && !call.is_for_lease()
}
