//! Acquires one Lease, and waits for its holder if it has one.

use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::model::warning::Warning;
use kube_unwind_plan::util::text::excerpt;
use tokio::time::{Instant, sleep};
use tracing::debug;

use super::object::{Lease, new_lease};
use crate::client::objects::{Address, Found};
use crate::client::{Reply, Status};
use crate::error::Result;
use crate::event::Event;
use crate::run::Run;
use crate::state::StateError;

/// A shorter wait is not worth a message to the user.
const WAITS_BEFORE_REPORT: u32 = 3;
const MAX_BACKOFF_STEP: u32 = 3;

pub enum Acquired {
    /// `written_at` is a moment before the server stored the Lease.
    Held { lease: Lease, written_at: Instant },
    /// The Lease cannot be created, and the work goes on without it.
    Unavailable,
}

pub struct Acquisition<'a> {
    run: &'a Run<'a>,
    holder: &'a str,
    address: Address,
    was_contended: bool,
    waits: u32,
    last_renewal: Option<SeenRenewal>,
}

/// The latest version that the other holder wrote, and when we first saw it.
struct SeenRenewal {
    version: String,
    at: Instant,
}

impl<'a> Acquisition<'a> {
    pub fn new(run: &'a Run<'a>, holder: &'a str, id: &ObjectRef) -> Self {
        Self { run, holder, address: Address::built_in(id), was_contended: false, waits: 0, last_renewal: None }
    }

    pub fn was_contended(&self) -> bool {
        self.was_contended
    }

    pub async fn acquire(&mut self) -> Result<Acquired> {
        loop {
            let Some(acquired) = self.attempt().await? else { continue };

            if self.waits >= WAITS_BEFORE_REPORT {
                self.run.emit(Event::Proceeding { object: self.address.id.clone() });
            }
            return Ok(acquired);
        }
    }

    /// Returns `None` if another attempt is needed.
    async fn attempt(&mut self) -> Result<Option<Acquired>> {
        let api = self.run.api;
        // The Lease is usually absent, so the first attempt saves the read.
        let found = if self.was_contended { api.get(&self.address, Depth::Full).await? } else { Found::Absent };

        let sent = Instant::now();
        let reply = match found {
            Found::Absent => {
                let lease = new_lease(&self.address.id, self.holder, api.timestamp());
                api.create(&self.address, &lease, false).await?
            }
            Found::Present(object) => {
                let lease = Lease::parse(object)?;
                if !self.is_free(&lease) {
                    self.wait_for(&lease).await?;
                    return Ok(None);
                }
                api.merge(&self.address, &lease.patch_for(self.holder, api.timestamp())).await?
            }
            Found::Unknown(reply) => reply,
        };
        self.interpret(&reply, sent).await
    }

    fn is_free(&mut self, lease: &Lease) -> bool {
        // The Lease is already ours if the reply to our own write was lost.
        let holder = lease.holder();
        if holder.is_empty() || holder == self.holder {
            return true;
        }

        // Clocks differ, so a Lease has expired only when we ourselves have seen it unchanged for its whole duration.
        match &self.last_renewal {
            Some(renewal) if renewal.version == lease.version() => renewal.at.elapsed() >= lease.duration(),
            _ => {
                self.last_renewal = Some(SeenRenewal { version: lease.version().to_owned(), at: Instant::now() });
                false
            }
        }
    }

    async fn wait_for(&mut self, lease: &Lease) -> Result<()> {
        let id = &self.address.id;
        let holder = excerpt(lease.holder());
        if Instant::now() >= self.run.deadline() {
            return Err(self.run.stuck(format!("another run ({holder}) holds {id}")));
        }

        self.waits += 1;
        if self.waits == WAITS_BEFORE_REPORT {
            debug!(lease = %id, holder, "waiting for the Lease");
            self.run.waiting(id, "another run holds this lock");
        }
        sleep(self.run.api.backoff((self.waits + 1).min(MAX_BACKOFF_STEP))).await;
        Ok(())
    }

    async fn interpret(&mut self, reply: &Reply, sent: Instant) -> Result<Option<Acquired>> {
        match reply.status {
            Status::Success | Status::Created => {
                Ok(Some(Acquired::Held { lease: Lease::parse(reply.json())?, written_at: sent }))
            }
            status if status.is_conflict() => {
                self.was_contended = true;
                Ok(None)
            }
            // The holder deleted the Lease between our read and our write.
            Status::ObjectAbsent if self.was_contended => Ok(None),
            // The kind was served a moment ago, so the server is probably restarting.
            Status::KindNotServed if self.was_contended => {
                sleep(self.run.api.backoff(MAX_BACKOFF_STEP)).await;
                Ok(None)
            }
            // A namespace that is terminating or absent accepts no Lease, and no other run can write there either.
            status if status.proves_absence() || status == Status::NamespaceTerminating => {
                Ok(Some(Acquired::Unavailable))
            }
            Status::Forbidden => {
                self.run.warn(Warning::NoLock { server_message: reply.message() });
                Ok(Some(Acquired::Unavailable))
            }
            _ => Err(StateError::AcquireLease { lease: self.address.id.clone(), rejection: reply.rejection() }.into()),
        }
    }
}
