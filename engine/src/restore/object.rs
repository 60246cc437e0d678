//! Brings one object back.

use kube_unwind_plan::k8s::catalog::Resource;
use kube_unwind_plan::k8s::object::{Depth, Object};
use kube_unwind_plan::k8s::readiness;
use kube_unwind_plan::model::warning::Warning;
use kube_unwind_plan::restore::content::{self, RESTORING};
use kube_unwind_plan::restore::volumes::Binding;
use kube_unwind_plan::restore::{NewOwners, Step, Task, repair, status};
use serde_json::Value;
use tokio::time::Instant;

use super::error::{NotRestored, RestoreError};
use super::{requests, volumes};
use crate::apply::patience::Patience;
use crate::apply::wait::{self, Stored};
use crate::client::objects::{Address, is_terminating, uid_of};
use crate::client::watch::Since;
use crate::client::{Status, redacted};
use crate::error::Result;
use crate::run::Run;

/// An object that exists now.
pub struct Present<'p> {
    pub step: &'p Step,
    pub origin: Provenance,
    resource: Resource,
    pub live: Value,
    seen_at: Instant,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Provenance {
    /// This restore or an interrupted one created it.
    Restored,
    /// The teardown did not delete it.
    Original,
    SomebodyElses,
}

/// The server does not accept an object as things stand.
pub struct Rejected {
    /// Safe to print.
    pub message: String,
    /// A webhook could not be called, so waiting may help.
    pub may_pass: bool,
}

/// Creates the object unless it exists. `owners` gives the owners' UIDs as they are at that moment.
pub async fn ensure<'p>(
    run: &Run<'_>,
    step: &'p Step,
    owners: impl Fn() -> NewOwners,
) -> Result<Result<Present<'p>, Rejected>> {
    let candidate = &step.candidate;
    let resource = requests::resource_of(run, step).await?;
    let address = requests::address_of(&resource, candidate);
    let mut patience = Patience::new(run, &address.id, candidate.policy.timeout);

    // A volume must not be reserved while a PVC of that name exists.
    let mut must_look = step.task != Task::Create || matches!(step.binding, Binding::Retained { .. });
    let mut is_exact = true;
    loop {
        let seen_at = Instant::now();
        if must_look && let Some(live) = requests::read(run, &address).await? {
            if !is_terminating(&live) && step.doomed != Some(uid_of(&live)) {
                return Ok(Ok(Present { step, origin: provenance(step, &live), resource, live, seen_at }));
            }
            wait::until_gone(run, &address.id, &address, &uid_of(&live), patience.limit()).await?;
            continue;
        }
        if step.task != Task::Create {
            return Err(RestoreError::of(&address.id, "somebody else deleted it during this run").into());
        }

        volumes::reserve(run, step).await?;
        let creation = if is_exact { content::exact(step, &owners()) } else { content::lenient(step, &owners()) };
        let reply = requests::create(run, &address, creation).await?;
        if reply.is_success() {
            return Ok(Ok(Present { step, origin: Provenance::Restored, resource, live: reply.json(), seen_at }));
        }

        // A rejection of any sort may be because the name is taken, as when a Service's address is its own.
        let rejected = |may_pass| Ok(Err(Rejected { message: redacted(&reply, &candidate.saved.body()), may_pass }));
        if matches!(reply.status, Status::WebhookFailed | Status::ConversionFailed) {
            // The webhook's own workload may still be to come.
            return rejected(true);
        } else if !must_look && !reply.status.is_unavailable() {
            must_look = true;
        } else if patience.may_pass(reply.status) {
            patience.wait(redacted(&reply, &candidate.saved.body())).await?;
        } else if is_exact && is_about_the_form(reply.status) {
            is_exact = false;
        } else {
            return rejected(false);
        }
    }
}

fn is_about_the_form(status: Status) -> bool {
    // A caller who may create objects need not be allowed to patch them, which an apply is.
    status.is_invalid() || matches!(status, Status::VersionNotAllowed | Status::PatchViolatesSchema | Status::Forbidden)
}

fn provenance(step: &Step, live: &Value) -> Provenance {
    let old = &step.candidate.object.uid;
    if Object::from_value(live, Depth::Metadata).is_ok_and(|live| step.candidate.is_still(&live)) {
        Provenance::Original
    } else if live["metadata"]["annotations"][RESTORING] == *old.0 {
        Provenance::Restored
    } else {
        Provenance::SomebodyElses
    }
}

impl Present<'_> {
    fn address(&self) -> Address {
        requests::address_of(&self.resource, &self.step.candidate)
    }

    async fn patch(&mut self, run: &Run<'_>, next: impl Fn(&Value) -> Option<Value>) -> Result<()> {
        self.live = requests::patch(run, &self.address(), self.live.take(), next).await?;
        Ok(())
    }

    /// It comes right after the creation, since a controller that is not paused may act at any moment.
    pub async fn restore_status(&mut self, run: &Run<'_>) -> Result<()> {
        let Some(saved) = self.step.status.as_ref().filter(|_| self.origin == Provenance::Restored) else {
            return Ok(());
        };
        let Some(patch) = saved.patch(&self.live) else { return Ok(()) };
        let address = self.address();
        let mut patience = Patience::new(run, &address.id, None);
        let mut reply = run.api.merge_status(&address, &patch).await?;
        while reply.status.is_unavailable() {
            patience.wait(redacted(&reply, &patch)).await?;
            reply = run.api.merge_status(&address, &patch).await?;
        }

        let cause = if reply.is_success() {
            self.live = reply.json();
            if !status::has_other_writer(&self.live) || !saved.pause.is_empty() {
                return Ok(());
            }
            "it was the first to write one".into()
        } else if reply.status.is_not_found() {
            // The kind has no such subresource, so the status came with the object.
            return Ok(());
        } else if saved.pause.is_empty() {
            redacted(&reply, &patch)
        } else {
            let cause = format!("its status was not accepted, so it stays paused: {}", redacted(&reply, &patch));
            return Err(RestoreError::of(&address.id, cause).into());
        };
        run.warn(Warning::StatusNotRestored { object: address.id, cause });
        Ok(())
    }

    /// How it falls short of the saved object, if it does.
    pub fn difference(&self) -> Option<NotRestored> {
        let cause = match self.origin {
            Provenance::Restored if self.step.task == Task::Create => "it is back, but admission has changed",
            Provenance::SomebodyElses if !self.step.may_differ => "another object has its name, and differs in",
            _ => return None,
        };
        let paths = content::differences(self.step, &self.live);
        (!paths.is_empty()).then(|| NotRestored::differing(self.step.candidate.id(), cause, &paths))
    }

    /// Takes over the blank ServiceAccount that the control plane has made in its place.
    pub async fn fill_in(&mut self, run: &Run<'_>) -> Result<()> {
        if self.origin == Provenance::SomebodyElses {
            let step = self.step;
            self.patch(run, |live| repair::filling_in(&step.candidate, live)).await?;
            self.origin = provenance(step, &self.live);
        }
        Ok(())
    }

    /// Sets the owners, marks and field managers. Call it once the owners exist.
    pub async fn complete(&mut self, run: &Run<'_>, owners: &NewOwners) -> Result<()> {
        let (step, candidate) = (self.step, &self.step.candidate);
        match self.origin {
            Provenance::Restored => self.patch(run, |live| repair::finishing(step, live, owners)).await,
            Provenance::Original => self.patch(run, |live| repair::undoing(candidate, live, owners)).await,
            Provenance::SomebodyElses => Ok(()),
        }
    }

    pub fn to_stored(&self) -> Stored {
        let kind = &self.step.candidate.id().kind;
        Stored {
            address: self.address(),
            crd_name: self.resource.crd_name(),
            uid: uid_of(&self.live),
            readiness: readiness::of(kind, &self.live),
            status: readiness::only_status(kind, &self.live),
            since: Since::written(&self.live, self.seen_at),
            timeout: self.step.candidate.policy.timeout,
            is_deleted_when_finished: false,
            is_replaceable: false,
            holder: None,
        }
    }
}
