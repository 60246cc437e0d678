//! Leases that let one run at a time work on a release or on an external resource.
//!
//! A holder renews its Leases in the background. If a renewal is overdue, the holder's writes wait, and they start
//! to wait before another run may take the Lease. If another run has taken it, or somebody has deleted it, the work
//! ends with an error.

mod acquire;
mod object;
mod renew;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::join_all;
use kube_unwind_plan::approval::Permit;
use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::k8s::propagation::Propagation;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::timeout;
use tracing::{Instrument, debug};

use self::acquire::{Acquired, Acquisition};
use self::object::Lease;
use self::renew::Renewer;
use super::StateError;
use crate::client::ApiClient;
use crate::client::objects::{Address, Found};
use crate::client::write_gate::WriteGate;
use crate::error::Result;
use crate::run::Run;
use crate::util::locked;

/// A Lease that cannot be deleted in this time is left to expire.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);

/// The locks that one piece of work holds.
pub struct Locks {
    shared: Arc<Shared>,
    renewers: Mutex<JoinSet<()>>,
}

/// What the work and its renewers have in common.
struct Shared {
    api: Arc<ApiClient>,
    /// Our `holderIdentity`.
    holder: String,
    /// Each Lease as we last wrote it, or `None` where the work goes on without one.
    held: Mutex<BTreeMap<ObjectRef, Option<Lease>>>,
    gate: Arc<WriteGate>,
    lost: watch::Sender<Option<Loss>>,
}

#[derive(Clone, Debug)]
enum Loss {
    TakenOver(ObjectRef),
    Deleted(ObjectRef),
}

impl Locks {
    pub fn new(api: &Arc<ApiClient>) -> Self {
        let shared = Shared {
            api: api.clone(),
            holder: format!("unwind-{:016x}", api.random_id()),
            held: Mutex::default(),
            gate: Arc::default(),
            lost: watch::Sender::new(None),
        };
        Self { shared: Arc::new(shared), renewers: Mutex::default() }
    }

    pub fn holds_all(&self, wanted: &BTreeSet<ObjectRef>) -> bool {
        let held = locked(&self.shared.held);
        wanted.iter().all(|id| held.contains_key(id))
    }

    /// Acquires the locks in a fixed order, so that two runs cannot wait for each other. Returns whether any of them
    /// had another holder, who may have changed the cluster.
    pub async fn take(&self, run: &Run<'_>, wanted: &BTreeSet<ObjectRef>) -> Result<bool> {
        let mut was_contended = false;
        for id in wanted {
            if locked(&self.shared.held).contains_key(id) {
                continue;
            }

            let mut acquisition = Acquisition::new(run, &self.shared.holder, id);
            let acquired = acquisition.acquire().await?;
            was_contended |= acquisition.was_contended();

            match acquired {
                Acquired::Held { lease, written_at } => {
                    debug!(lease = %id, "Lease acquired");
                    let renewer = Renewer::new(self.shared.clone(), id, lease, written_at);
                    locked(&self.renewers).spawn(renewer.run().in_current_span());
                }
                Acquired::Unavailable => {
                    debug!(lease = %id, "going on without the Lease");
                    locked(&self.shared.held).insert(id.clone(), None);
                }
            }
        }
        Ok(was_contended)
    }

    /// Runs `work`, which may write only while the locks are certain to be ours. Ends it if one of them is lost.
    pub async fn guarding<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::select! {
            biased;
            Some(error) = self.loss() => Err(error.into()),
            result = self.shared.gate.around(work) => result,
        }
    }

    async fn loss(&self) -> Option<StateError> {
        let mut lost = self.shared.lost.subscribe();
        let loss = lost.wait_for(Option::is_some).await.ok()?.clone()?;
        match loss {
            Loss::TakenOver(lease) => Some(StateError::LeaseTakenOver { lease }),
            Loss::Deleted(lease) => Some(StateError::LeaseDeleted { lease }),
        }
    }

    pub async fn release(&self) {
        // A renewer that is still running could record its Lease again, so this waits until they have all ended.
        let mut renewers = std::mem::take(&mut *locked(&self.renewers));
        renewers.shutdown().await;

        let held = std::mem::take(&mut *locked(&self.shared.held));
        let mut deletions = Vec::new();
        for (id, lease) in held {
            self.shared.gate.forget(&id);
            if let Some(lease) = lease {
                deletions.push(self.delete(id, lease));
            }
        }

        if timeout(RELEASE_TIMEOUT, join_all(deletions)).await.is_err() {
            debug!("a Lease was not released in time, and is left to expire");
        }
    }

    /// Deletes a Lease unless another run holds it by now.
    async fn delete(&self, id: ObjectRef, mut lease: Lease) -> Result<()> {
        let api = &self.shared.api;
        let address = Address::built_in(&id);

        while lease.holder() == self.shared.holder
            && let Some(permit) = Permit::for_bookkeeping(&id, &lease.uid())
        {
            let reply = api.delete(&address, &permit, Some(lease.version()), Propagation::Background).await?;
            if !reply.status.is_conflict() {
                debug!(lease = %id, class = ?reply.status, "Lease released");
                break;
            }

            // A renewal may have reached the server although we never saw its reply.
            let Found::Present(current) = api.get(&address, Depth::Full).await? else { break };
            lease = Lease::parse(current)?;
        }
        Ok(())
    }
}
