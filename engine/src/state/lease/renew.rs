//! Renews one Lease in the background, and notices when it is lost.

use std::sync::Arc;
use std::time::Duration;

use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::k8s::object::Depth;
use tokio::time::{Instant, sleep_until, timeout};
use tracing::{debug, info};

use super::object::{Lease, new_lease};
use super::{Loss, Shared};
use crate::client::Status;
use crate::client::objects::{Address, Found};
use crate::error::Result;
use crate::util::locked;

const RENEW_INTERVAL: Duration = Duration::from_secs(2);
/// A renewal that stalls is given up early enough for the next one to meet the deadline.
const RENEW_TIMEOUT: Duration = Duration::from_secs(4);
/// How long after a renewal we may start a write. It is shorter than the Lease's duration, so that the write has
/// time to arrive before another run may take the Lease.
const RENEW_DEADLINE: Duration = Duration::from_secs(8);

pub struct Renewer {
    shared: Arc<Shared>,
    address: Address,
    lease: Lease,
    next_attempt: Instant,
}

#[derive(Debug)]
enum Renewal {
    Renewed,
    /// It may succeed later.
    Failed,
    /// We have lost the permission to write the Lease, or an admission webhook for it is down.
    NotPermitted,
    /// The Lease was deleted with its namespace, so no other run can create it either.
    NamespaceDeleted,
    Lost(Loss),
}

impl Renewer {
    /// Records a Lease that has just been acquired.
    pub fn new(shared: Arc<Shared>, id: &ObjectRef, lease: Lease, written_at: Instant) -> Self {
        locked(&shared.held).insert(id.clone(), Some(lease.clone()));
        shared.gate.allow_until(id, written_at + RENEW_DEADLINE);
        Self { shared, address: Address::built_in(id), lease, next_attempt: written_at + RENEW_INTERVAL }
    }

    pub async fn run(mut self) {
        let id = self.address.id.clone();
        loop {
            sleep_until(self.next_attempt).await;
            let began = Instant::now();
            self.next_attempt = began + RENEW_INTERVAL;

            let renewal = match timeout(RENEW_TIMEOUT, self.renew()).await {
                Ok(Ok(renewal)) => renewal,
                Ok(Err(error)) if error.is_loss_of_access() => Renewal::NotPermitted,
                Ok(Err(_)) | Err(_) => Renewal::Failed,
            };
            debug!(lease = %id, ?renewal, "Lease renewal");

            match renewal {
                // A teardown may delete its own permissions or a webhook's Service, and it must still finish. It then
                // goes on without a lock, like a run that was never allowed to create one.
                Renewal::Renewed | Renewal::NotPermitted => self.shared.gate.allow_until(&id, began + RENEW_DEADLINE),
                Renewal::Failed => {}
                Renewal::NamespaceDeleted => {
                    locked(&self.shared.held).insert(id.clone(), None);
                    self.shared.gate.forget(&id);
                    return;
                }
                Renewal::Lost(loss) => {
                    info!(lease = %id, "Lease lost");
                    self.shared.gate.allow_until(&id, began);
                    self.shared.lost.send_replace(Some(loss));
                    return;
                }
            }
        }
    }

    async fn renew(&mut self) -> Result<Renewal> {
        let api = &self.shared.api;
        let reply = api.merge(&self.address, &self.lease.patch_for(&self.shared.holder, api.timestamp())).await?;

        match reply.status {
            Status::Success => {
                self.remember(Lease::parse(reply.json())?);
                Ok(Renewal::Renewed)
            }
            // The server calls a patch invalid if the Lease has another UID by now.
            status if status.is_conflict() || status.is_invalid() => self.explain_conflict().await,
            status if status.proves_absence() => self.explain_absence().await,
            Status::Forbidden | Status::WebhookFailed => Ok(Renewal::NotPermitted),
            _ => Ok(Renewal::Failed),
        }
    }

    async fn explain_conflict(&mut self) -> Result<Renewal> {
        let current = match self.shared.api.get(&self.address, Depth::Full).await? {
            Found::Present(object) => Lease::parse(object)?,
            Found::Absent => return self.explain_absence().await,
            Found::Unknown(_) => return Ok(Renewal::Failed),
        };
        if current.holder() != self.shared.holder {
            return Ok(Renewal::Lost(Loss::TakenOver(self.address.id.clone())));
        }

        // An earlier renewal arrived without its reply. We do not know when, so it does not move the deadline.
        if current.version() != self.lease.version() {
            self.remember(current);
            self.next_attempt = Instant::now();
        }
        Ok(Renewal::Failed)
    }

    /// A dry run of a create shows whether another run could now acquire the Lease. Unlike a read of the namespace,
    /// it needs no further permission.
    async fn explain_absence(&self) -> Result<Renewal> {
        let api = &self.shared.api;
        let id = &self.address.id;
        let reply = api.create(&self.address, &new_lease(id, &self.shared.holder, api.timestamp()), true).await?;

        Ok(match reply.status {
            Status::NamespaceTerminating | Status::NamespaceAbsent => Renewal::NamespaceDeleted,
            Status::Success | Status::Created => Renewal::Lost(Loss::Deleted(id.clone())),
            Status::AlreadyExists => Renewal::Lost(Loss::TakenOver(id.clone())),
            Status::Forbidden | Status::WebhookFailed => Renewal::NotPermitted,
            _ => Renewal::Failed,
        })
    }

    fn remember(&mut self, lease: Lease) {
        locked(&self.shared.held).insert(self.address.id.clone(), Some(lease.clone()));
        self.lease = lease;
    }
}
