//! Carries out the plan of a restore.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures::future::try_join_all;
use futures::stream::{self, StreamExt, TryStreamExt};
use kube_unwind_plan::k8s::identity::Uid;
use kube_unwind_plan::k8s::kinds::{CRD, PVC};
use kube_unwind_plan::render::restore::skip_reason;
use kube_unwind_plan::restore::checks::{self, Shortfall};
use kube_unwind_plan::restore::{
    Batch, Candidate, NewOwner, NewOwners, Phase, RestorePlan, SkipReason, Stage, Step, Task, content,
};
use tokio::time::{Instant, sleep};

use super::error::{NotRestored, RestoreError, Unfinished};
use super::object::{self, Present, Provenance, Rejected};
use super::request::Restore;
use super::{records, requests, volumes};
use crate::apply::wait::{self, Stored};
use crate::client::IN_FLIGHT;
use crate::client::objects::uid_of;
use crate::error::{Result, RunError};
use crate::event::{Change, Event, Report};
use crate::run::Run;
use crate::state::lease::Locks;
use crate::util::locked;

const RETRY_EVERY: Duration = Duration::from_secs(1);
/// Some programs are not ready until their webhook configuration exists, so it does not wait longer for them.
const HEAD_START: Duration = Duration::from_secs(20);
/// The API server learns of a webhook configuration through a watch.
const UNTIL_IN_FORCE: Duration = Duration::from_secs(1);

pub struct Restoration<'r> {
    run: &'r Run<'r>,
    request: &'r Restore,
    owners: Mutex<NewOwners>,
    /// The objects that are paused, or whose owners do not exist yet.
    unfinished: Mutex<Vec<Present<'r>>>,
    /// It is locked while these are tried again, so that no other lane takes the list for empty.
    put_off: tokio::sync::Mutex<Vec<PutOff<'r>>>,
    present: Mutex<Vec<(&'r Step, Uid)>>,
    failures: Mutex<Vec<NotRestored>>,
    report: Mutex<Report>,
}

/// An object that the server has rejected, and may accept once others are back.
struct PutOff<'r> {
    step: &'r Step,
    phase: Phase,
    rejected: Rejected,
}

/// What came of creating some objects.
#[derive(Default)]
struct Created<'r> {
    awaited: Vec<Stored>,
    put_off: Vec<PutOff<'r>>,
}

impl<'r> Restoration<'r> {
    pub fn new(run: &'r Run<'r>, request: &'r Restore, plan: &RestorePlan) -> Self {
        let mut report = Report::default();
        let mut failures = Vec::new();
        for skipped in &plan.skipped {
            report.skipped.push(skipped.id.clone());
            if matches!(skipped.reason, SkipReason::KindNotServed | SkipReason::InOtherBackup) {
                failures.push(NotRestored { object: skipped.id.clone(), cause: skip_reason(skipped.reason).into() });
            }
        }
        Self {
            run,
            request,
            owners: Mutex::new(plan.owners.clone()),
            unfinished: Mutex::default(),
            put_off: Default::default(),
            present: Mutex::default(),
            failures: Mutex::new(failures),
            report: Mutex::new(report),
        }
    }

    pub async fn carry_out(self, plan: &'r RestorePlan, locks: &Locks, saved: &[Arc<Candidate>]) -> Result<Report> {
        let outcome = Box::pin(self.create_all(plan, locks, saved)).await;

        let mut failures = std::mem::take(&mut *locked(&self.failures));
        for PutOff { step, rejected, .. } in self.put_off.lock().await.drain(..) {
            failures.push(NotRestored { object: step.candidate.id().clone(), cause: rejected.message });
        }
        match outcome {
            Ok(()) => failures.extend(self.check().await?),
            // What is missing is the likely reason why the rest is not ready.
            Err(RunError::Stuck { .. }) if !failures.is_empty() => {}
            Err(error) => failures.extend(error.into_cause::<RestoreError>()?.0),
        }
        if failures.is_empty() {
            return Ok(std::mem::take(&mut *locked(&self.report)));
        }
        Err(Unfinished { failures: RestoreError(failures), backup: self.request.backup.display().to_string() }.into())
    }

    async fn create_all(&self, plan: &'r RestorePlan, locks: &Locks, saved: &[Arc<Candidate>]) -> Result<()> {
        let schedule = &plan.schedule;
        for step in schedule.steps() {
            volumes::hold(self.run, step).await?;
        }

        // A PVC may not be bound before a pod uses it, so what comes first is waited for last.
        let mut awaited = self.create_stage(&schedule.first).await?;
        let mut lanes = Vec::new();
        for lane in &schedule.lanes {
            lanes.push(self.create_lane(lane));
        }
        awaited.extend(try_join_all(lanes).await?.into_iter().flatten());
        awaited.extend(self.create_stage(&schedule.last).await?);

        let update_records = || records::update(self.run, locks, saved, self.request.only.is_empty());
        update_records().await?;
        let has_put_off = !self.put_off.lock().await.is_empty();
        self.until_ready(awaited).await?;
        self.until_ready(self.insist(|_| true).await?).await?;
        if has_put_off {
            update_records().await?;
        }
        Ok(())
    }

    /// Returns the objects of the last stage. An installer that is still to come may be what makes them ready.
    async fn create_lane(&self, lane: &'r [Stage]) -> Result<Vec<Stored>> {
        let mut awaited = Vec::new();
        for stage in lane {
            self.until_ready(awaited).await?;
            awaited = self.create_stage(stage).await?;
        }
        Ok(awaited)
    }

    /// What was put off may be what they are waiting for, so it is tried again meanwhile.
    async fn until_ready(&self, mut awaited: Vec<Stored>) -> Result<()> {
        while !awaited.is_empty() {
            let mut waiting = Box::pin(wait::until_ready(self.run, &self.request.rules, std::mem::take(&mut awaited)));
            loop {
                tokio::select! {
                    biased;
                    result = &mut waiting => break result?,
                    () = sleep(RETRY_EVERY) => awaited.extend(self.retry().await?),
                }
            }
        }
        Ok(())
    }

    /// Returns the objects to wait for.
    async fn create_stage(&self, stage: &'r Stage) -> Result<Vec<Stored>> {
        let mut awaited = Vec::new();
        for batch in stage {
            if batch.phase > Phase::Configuration {
                awaited.extend(self.require_state().await?);
            }
            self.wait_for_backends(batch, Instant::now() + HEAD_START).await?;

            let created = self.create(batch.steps.iter().map(|step| (step, batch.phase)).collect()).await?;
            let (crds, others): (Vec<_>, Vec<_>) = created.awaited.into_iter().partition(|each| each.id().is(CRD));
            wait::until_ready(self.run, &self.request.rules, crds).await?;
            awaited.extend(others);
            awaited.extend(self.retry().await?);
            self.put_off.lock().await.extend(created.put_off);

            if batch.phase == Phase::Injectors {
                if !self.wait_for_backends(batch, self.run.deadline()).await? {
                    return Err(self.run.stuck("an injector is not ready, and pods must not start without it"));
                }
                sleep(UNTIL_IN_FORCE).await;
            }
        }
        Ok(awaited)
    }

    /// Returns whether the workloads that a batch's webhooks call are ready.
    async fn wait_for_backends(&self, batch: &Batch, limit: Instant) -> Result<bool> {
        let is_needed = !self.request.no_wait && batch.steps.iter().any(|step| step.task == Task::Create);
        for backend in batch.backends.iter().filter(|_| is_needed) {
            if !requests::is_ready_by(self.run, backend, limit).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// A controller would put an empty PVC or a new password in the place of one that is missing. One that needs its
    /// owner cannot be had any sooner.
    async fn require_state(&self) -> Result<Vec<Stored>> {
        let is_state = |put_off: &PutOff| {
            put_off.phase <= Phase::State && !content::has_pending_owner(put_off.step, &self.owners_of(put_off.step))
        };
        let awaited = self.insist(is_state).await?;
        if self.put_off.lock().await.iter().any(is_state) {
            return Err(RestoreError(Vec::new()).into());
        }
        Ok(awaited)
    }

    /// Tries again while objects that matter are put off, and either some make progress or a webhook may still come up.
    async fn insist(&self, matters: impl Fn(&PutOff) -> bool) -> Result<Vec<Stored>> {
        let mut awaited = Vec::new();
        while self.put_off.lock().await.iter().any(&matters) {
            let before = locked(&self.present).len();
            awaited.extend(self.retry().await?);
            if locked(&self.present).len() > before {
                continue;
            }

            let put_off = self.put_off.lock().await;
            let mut hopeful = put_off.iter().filter(|each| matters(each) && each.rejected.may_pass);
            let Some(next) = hopeful.next().filter(|_| Instant::now() < self.run.deadline()) else { break };
            self.run.waiting(next.step.candidate.id(), &next.rejected.message);
            drop(put_off);
            sleep(RETRY_EVERY).await;
        }
        Ok(awaited)
    }

    async fn retry(&self) -> Result<Vec<Stored>> {
        let mut put_off = self.put_off.lock().await;
        if put_off.is_empty() {
            return Ok(Vec::new());
        }
        let created = self.create(put_off.iter().map(|each| (each.step, each.phase)).collect()).await?;
        *put_off = created.put_off;
        Ok(created.awaited)
    }

    async fn create(&self, steps: Vec<(&'r Step, Phase)>) -> Result<Created<'r>> {
        let mut restorations = Vec::new();
        for (step, phase) in steps {
            // The box keeps the futures that wait for their turn small.
            restorations.push(async move { (step, phase, Box::pin(self.restore(step)).await) });
        }

        let mut created = Created::default();
        let mut restorations = stream::iter(restorations).buffer_unordered(IN_FLIGHT);
        while let Some((step, phase, result)) = restorations.next().await {
            match result {
                Ok(Ok(stored)) => created.awaited.extend(stored),
                Ok(Err(rejected)) => created.put_off.push(PutOff { step, phase, rejected }),
                Err(error) if phase <= Phase::State => return Err(error),
                Err(error) => self.note_failure(error)?,
            }
        }
        // An operator must find its children with their owner references, so a paused object is finished after those.
        self.finish_where(|step| step.status.is_none()).await?;
        self.finish_where(|_| true).await?;
        Ok(created)
    }

    /// One object that fails does not keep the others from coming back.
    fn note_failure(&self, error: RunError) -> Result<()> {
        locked(&self.failures).extend(error.into_cause::<RestoreError>()?.0);
        Ok(())
    }

    /// Returns the object if it is to be waited for.
    async fn restore(&self, step: &'r Step) -> Result<Result<Option<Stored>, Rejected>> {
        let mut present = match object::ensure(self.run, step, || self.owners_of(step)).await? {
            Ok(present) => present,
            Err(rejected) => return Ok(Err(rejected)),
        };
        present.restore_status(self.run).await?;
        present.fill_in(self.run).await?;
        let uid = uid_of(&present.live);
        locked(&self.owners).insert(step.candidate.object.uid.clone(), NewOwner::Live(uid.clone()));
        locked(&self.present).push((step, uid));
        locked(&self.failures).extend(present.difference());
        volumes::end_hold(self.run, step, &present.live).await?;

        let owners = self.owners_of(step);
        let must_wait = content::has_pending_owner(step, &owners) || step.status.is_some();
        if !must_wait {
            present.complete(self.run, &owners).await?;
        }
        self.report(&present);

        let stored = self.is_awaited(step).then(|| present.to_stored());
        if must_wait {
            locked(&self.unfinished).push(present);
        }
        Ok(Ok(stored))
    }

    fn owners_of(&self, step: &Step) -> NewOwners {
        let all = locked(&self.owners);
        let known = step.candidate.object.owners.iter().filter_map(|owner| all.get_key_value(&owner.uid));
        known.map(|(old, new)| (old.clone(), new.clone())).collect()
    }

    fn is_awaited(&self, step: &Step) -> bool {
        let candidate = &step.candidate;
        // A new disk may be made only for a pod that uses it, and then that pod is waited for.
        let gets_new_disk = candidate.id().is(PVC) && !step.binding.has_its_disk();
        let is_wanted = candidate.was_ready && candidate.policy.wait_ready != Some(false) && !self.request.no_wait;
        (is_wanted && !gets_new_disk) || candidate.id().is(CRD)
    }

    fn report(&self, present: &Present) {
        let object = present.step.candidate.id().clone();
        let uid = uid_of(&present.live).to_string();
        let change = match present.origin {
            Provenance::Restored => Change::Created,
            Provenance::Original if present.step.task == Task::Repair => Change::Updated,
            Provenance::Original | Provenance::SomebodyElses => {
                let reason = SkipReason::AlreadyExists;
                locked(&self.report).skipped.push(present.step.candidate.id().clone());
                self.run.emit(Event::Skipped { object, uid, code: reason.code(), reason: skip_reason(reason).into() });
                return;
            }
        };
        locked(&self.report).applied += 1;
        self.run.emit(Event::Applied { object, uid: Some(uid), change });
    }

    /// Completes those of the chosen objects whose owners exist by now.
    async fn finish_where(&self, is_chosen: fn(&Step) -> bool) -> Result<()> {
        let is_due = |each: &mut Present| {
            is_chosen(each.step) && !content::has_pending_owner(each.step, &self.owners_of(each.step))
        };
        let due: Vec<Present> = locked(&self.unfinished).extract_if(.., is_due).collect();
        let mut completions = Vec::new();
        for mut present in due {
            completions.push(async move {
                let owners = self.owners_of(present.step);
                present.complete(self.run, &owners).await.or_else(|error| self.note_failure(error))
            });
        }
        stream::iter(completions).buffer_unordered(IN_FLIGHT).try_collect().await
    }

    async fn check(&self) -> Result<Vec<NotRestored>> {
        let present = std::mem::take(&mut *locked(&self.present));
        let shortfalls = self.run.api.observe(|view| checks::shortfalls(view, &present)).await?;
        let cause = |shortfall| match shortfall {
            Shortfall::DeletedAgain => "somebody else has deleted it during this run",
            Shortfall::NotOnItsDisk => "it is not bound to the disk that it had, and that disk is left as it is",
        };
        Ok(shortfalls
            .into_iter()
            .map(|(object, shortfall)| NotRestored { object, cause: cause(shortfall).into() })
            .collect())
    }
}
