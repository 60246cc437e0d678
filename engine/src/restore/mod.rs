//! A restore from backup to report: plan, confirm, create in order, and wait.

mod error;
mod object;
mod records;
pub mod request;
mod requests;
mod volumes;

use std::sync::{Arc, Mutex};

use futures::future::try_join_all;
use futures::stream::{self, StreamExt, TryStreamExt};
use kube_unwind_plan::k8s::kinds::CRD;
use kube_unwind_plan::model::backup::BackupHeader;
use kube_unwind_plan::model::refusal::{RefusalCause, Resolution};
use kube_unwind_plan::render::restore::{RestoreOutline, skip_reason};
use kube_unwind_plan::restore::{
    self, Candidate, NewOwner, NewOwners, Phase, RestorePlan, SkipReason, Stage, Step, Task, content,
};

use self::error::{NotRestored, RestoreError};
use self::object::{Present, Provenance};
use self::request::Restore;
use crate::apply::wait::{self, Stored};
use crate::client::IN_FLIGHT;
use crate::client::objects::uid_of;
use crate::error::{Result, RunError};
use crate::event::{Change, Event, Report};
use crate::run::Run;
use crate::util::locked;

async fn run(run: &Run<'_>, request: &Restore, header: &BackupHeader, candidates: &[Arc<Candidate>]) -> Result<Report> {
    if !request.other_cluster && !run.cluster.read_identity().await?.is_same_as(&header.cluster) {
        let cause = RefusalCause::BackupOfOtherCluster(header.cluster.clone());
        return Err(RunError::refused(cause, vec![Resolution::RestoreHereAnyway]));
    }

    let rules = &request.rules;
    let plan = run.api.observe(|view| restore::plan(view, rules, candidates)).await?;
    let shown = Arc::new(RestoreOutline::new(&plan, header, &run.plan_header()));
    run.emit(Event::RestorePlan { plan: shown.clone() });
    for warning in &plan.warnings {
        run.warn(warning.clone());
    }
    if request.dry_run {
        return Ok(Report::default());
    }
    if !run.ask(|observer| observer.confirm_restore(&shown)) {
        return Err(RunError::NotConfirmed);
    }

    let restoration = Restoration::new(run, request, &plan);
    restoration.carry_out(&plan, candidates).await?;
    restoration.check_failures()?;
    Ok(std::mem::take(&mut *locked(&restoration.report)))
}

struct Restoration<'r> {
    run: &'r Run<'r>,
    request: &'r Restore,
    owners: Mutex<NewOwners>,
    /// The objects whose owners do not exist yet.
    orphans: Mutex<Vec<Present<'r>>>,
    failures: Mutex<Vec<NotRestored>>,
    report: Mutex<Report>,
}

impl<'r> Restoration<'r> {
    fn new(run: &'r Run<'r>, request: &'r Restore, plan: &RestorePlan) -> Self {
        let mut report = Report::default();
        let mut failures = Vec::new();
        for skipped in &plan.skipped {
            report.skipped.push(skipped.id.clone());
            if skipped.reason == SkipReason::KindNotServed {
                failures.push(NotRestored { object: skipped.id.clone(), cause: skip_reason(skipped.reason).into() });
            }
        }
        Self {
            run,
            request,
            owners: Mutex::new(plan.owners.clone()),
            orphans: Mutex::default(),
            failures: Mutex::new(failures),
            report: Mutex::new(report),
        }
    }

    async fn carry_out(&self, plan: &'r RestorePlan, candidates: &[Arc<Candidate>]) -> Result<()> {
        let schedule = &plan.schedule;
        // A PVC may not be bound before a pod uses it, so what comes first is waited for last.
        let mut awaited = self.create_stage(&schedule.first).await?;

        let mut lanes = Vec::new();
        for lane in &schedule.lanes {
            lanes.push(self.create_lane(lane));
        }
        awaited.extend(try_join_all(lanes).await?.into_iter().flatten());
        awaited.extend(self.create_stage(&schedule.last).await?);

        records::update(self.run, candidates).await?;
        self.check_failures()?;
        self.until_ready(awaited).await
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

    async fn until_ready(&self, objects: Vec<Stored>) -> Result<()> {
        wait::until_ready(self.run, &self.request.rules, objects).await
    }

    /// Returns the objects to wait for.
    async fn create_stage(&self, stage: &'r Stage) -> Result<Vec<Stored>> {
        let mut awaited = Vec::new();
        for batch in stage {
            let mut restorations = Vec::new();
            for step in batch {
                restorations.push(self.restore_or_note_failure(step));
            }
            let failed_before = locked(&self.failures).len();
            let stored: Vec<_> = stream::iter(restorations).buffer_unordered(IN_FLIGHT).try_collect().await?;
            self.complete_orphans().await?;

            // A controller would put an empty PVC or a new password in the place of one that is missing.
            let is_needed_by_the_rest = batch.iter().any(|step| Phase::of(&step.candidate) <= Phase::State);
            if is_needed_by_the_rest && locked(&self.failures).len() > failed_before {
                self.check_failures()?;
            }

            let (crds, others): (Vec<_>, Vec<_>) = stored.into_iter().flatten().partition(|each| each.id().is(CRD));
            self.until_ready(crds).await?;
            awaited.extend(others);
        }
        Ok(awaited)
    }

    async fn restore_or_note_failure(&self, step: &'r Step) -> Result<Option<Stored>> {
        // The box keeps the futures that wait for their turn small.
        let restored = Box::pin(self.restore(step)).await;
        Ok(self.note_failure(restored)?.flatten())
    }

    /// One object that the server rejects does not keep the others from coming back.
    fn note_failure<T>(&self, result: Result<T>) -> Result<Option<T>> {
        match result {
            Err(error) => {
                let RestoreError(failures) = error.into_cause()?;
                locked(&self.failures).extend(failures);
                Ok(None)
            }
            result => result.map(Some),
        }
    }

    fn check_failures(&self) -> Result<()> {
        let failures = std::mem::take(&mut *locked(&self.failures));
        if failures.is_empty() { Ok(()) } else { Err(RestoreError(failures).into()) }
    }

    /// Returns the object if it is to be waited for.
    async fn restore(&self, step: &'r Step) -> Result<Option<Stored>> {
        let mut present = object::ensure(self.run, step, || self.owners_of(step)).await?;
        present.fill_in(self.run).await?;
        locked(&self.owners).insert(step.candidate.object.uid.clone(), NewOwner::Live(uid_of(&present.live)));
        volumes::end_hold(self.run, step, &present.live).await?;

        let owners = self.owners_of(step);
        let is_orphan = content::has_pending_owner(step, &owners);
        if !is_orphan {
            present.complete(self.run, &owners).await?;
        }
        self.report(&present);

        let stored = self.is_awaited(step).then(|| present.to_stored());
        if is_orphan {
            locked(&self.orphans).push(present);
        }
        Ok(stored)
    }

    fn owners_of(&self, step: &Step) -> NewOwners {
        let all = locked(&self.owners);
        let known = step.candidate.object.owners.iter().filter_map(|owner| all.get_key_value(&owner.uid));
        known.map(|(old, new)| (old.clone(), new.clone())).collect()
    }

    fn is_awaited(&self, step: &Step) -> bool {
        let candidate = &step.candidate;
        let is_wanted = candidate.was_ready && candidate.policy.wait_ready != Some(false) && !self.request.no_wait;
        is_wanted || candidate.id().is(CRD)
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

    async fn complete_orphans(&self) -> Result<()> {
        let mut completions = Vec::new();
        for mut child in std::mem::take(&mut *locked(&self.orphans)) {
            completions.push(async move {
                let owners = self.owners_of(child.step);
                if content::has_pending_owner(child.step, &owners) {
                    locked(&self.orphans).push(child);
                    return Ok(None);
                }
                self.note_failure(child.complete(self.run, &owners).await)
            });
        }
        stream::iter(completions).buffer_unordered(IN_FLIGHT).try_collect::<Vec<_>>().await?;
        Ok(())
    }
}
