//! A teardown from request to report: plan, approve, lock, and then observe and act until nothing is left.

mod absence;
mod audit;
mod converge;
mod deleter;
mod error;
pub mod external;
mod hooks;
mod outcome;
pub mod request;
pub mod requests;
mod selection;
mod suspension;
mod tracker;

use std::collections::BTreeSet;

use kube_unwind_plan::approval::propose;
use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::model::error::Result as Planned;
use kube_unwind_plan::model::progress::{Progress, Shown};
use kube_unwind_plan::model::release::ReleaseId;
use kube_unwind_plan::model::request::Request;
use kube_unwind_plan::snapshot::view::View;
use kube_unwind_plan::store::journal;
use kube_unwind_plan::store::record::{self, RecordVersion};
use kube_unwind_plan::teardown::plan::Plan;
use kube_unwind_plan::verify::Verified;
use tokio::time::Instant;

use self::converge::Observed;
pub use self::deleter::Deleter;
use self::error::DeleteError;
pub(crate) use self::requests::amend;
use self::tracker::FRESH_FOR;
use crate::error::{Result, RunError};
use crate::event::Report;
use crate::run::Subject;
use crate::state::journal::JournalStore;

/// Shows the plan, and changes nothing.
pub(crate) async fn preview(deleter: &Deleter<'_>, request: &Request, title: Option<String>) -> Result<Plan> {
    let run = deleter.run;
    let shown = shown_earlier(deleter);
    let planning = run.api.observe(|view| InitialPlan::new(view, deleter.namespace(), request, shown.as_ref()));
    let InitialPlan { plan, progress, .. } = run.bounded(planning).await?;
    if deleter.saved_plan.is_some() {
        return Ok(deleter.approve(&Subject { request, title }, plan, &progress)?.into_plan());
    }

    deleter.show(&plan, title);
    if plan.refusals.is_empty() { Ok(plan.into_plan()) } else { Err(RunError::Refused(plan.refusals.clone())) }
}

/// The targets of a saved plan were found when it was saved, so it is no mistake if they are gone by now.
fn shown_earlier(deleter: &Deleter<'_>) -> Option<Shown> {
    deleter.saved_plan.as_ref().map(|_| Shown::default())
}

/// A plan from before the run has changed anything, with what it was made from.
pub(crate) struct InitialPlan {
    pub plan: Verified,
    pub progress: Progress,
    record_versions: Vec<RecordVersion>,
}

impl InitialPlan {
    /// `shown` is what earlier plans for the same request have shown.
    pub fn new(view: &View, namespace: &str, request: &Request, shown: Option<&Shown>) -> Planned<Self> {
        kube_unwind_plan::teardown::read_ahead(view, request);
        let mut progress = journal::resume(view, namespace, request)?;
        if let Some(shown) = shown {
            progress.recall(shown);
        }
        let plan = propose(view, request, &progress)?;
        let record_versions = record::versions(view, &locked_releases(&plan))?;
        Ok(Self { plan, progress, record_versions })
    }
}

fn locked_releases(plan: &Plan) -> BTreeSet<ReleaseId> {
    plan.releases.locked.iter().cloned().collect()
}

/// Planning comes before locking, so that a refusal or a "no" leaves no trace in the cluster.
pub(crate) async fn tear_down(
    deleter: &Deleter<'_>,
    subject: &Subject<'_>,
    mut shown: Option<Shown>,
) -> Result<Report> {
    let (run, request) = (deleter.run, subject.request);
    let mut earlier = None;
    loop {
        let question = |view: &View| InitialPlan::new(view, deleter.namespace(), request, shown.as_ref());
        let (InitialPlan { plan, progress, record_versions }, reads, age) = deleter.search(earlier, question).await?;
        deleter.probe_backup(&plan, &progress).await?;
        let approved = deleter.approve(subject, plan, &progress)?;
        // Whoever takes time to answer may have changed something meanwhile, however slow the search was.
        let was_answered_at_once = age.ended.elapsed() <= FRESH_FOR;

        let plan = approved.plan();
        let journal = JournalStore::new(deleter.namespace(), request, plan, &progress);
        let wanted = wanted_locks(request, plan, &progress, &journal);
        let is_unchanged = lock(deleter, request, &wanted, plan, &record_versions).await?;
        // The first save is the long one. It comes here, so that the plan is made again if that has taken a while.
        if is_unchanged
            && let Some(mut backup) = deleter.backup().await
            && !backup.has_begun()
        {
            backup.save(run, subject, plan, &progress).await?;
        }
        if is_unchanged && was_answered_at_once && !age.is_stale(Instant::now()) {
            // It has an older copy of every object.
            drop(shown);
            let first = Observed { approved, reads, age };
            let carrying_out = Box::pin(converge::carry_out(deleter, subject, first, progress, journal));
            return carrying_out.await.map_err(RunError::after_changes);
        }

        plan.add_to(shown.get_or_insert_default());
        earlier = Some(age);
    }
}

fn wanted_locks(request: &Request, plan: &Plan, progress: &Progress, journal: &JournalStore) -> BTreeSet<ObjectRef> {
    let mut wanted: BTreeSet<ObjectRef> = plan.releases.locked.iter().map(record::lock_of).collect();
    if wanted.is_empty() && request.prune.is_none() && (plan.needs_journal || progress.is_locked) {
        wanted.extend(journal.lock());
    }
    wanted
}

/// Returns whether the plan still holds, because no other run has had the locks or has changed the records.
async fn lock(
    deleter: &Deleter<'_>,
    request: &Request,
    wanted: &BTreeSet<ObjectRef>,
    plan: &Plan,
    planned_versions: &[RecordVersion],
) -> Result<bool> {
    let Deleter { run, locks, .. } = deleter;
    if locks.holds_all(wanted) {
        return Ok(true);
    }

    // Locks are taken in one fixed order, so those held already are given back first. An apply keeps its own.
    if request.prune.is_none() {
        locks.release().await;
    }
    let had_to_wait = locks.take(run, wanted).await?;
    if had_to_wait {
        return Ok(false);
    }
    let releases = locked_releases(plan);
    let versions = run.api.observe(|view| record::versions(view, &releases)).await?;
    Ok(versions == planned_versions)
}

async fn carry_out(deleter: &Deleter<'_>, request: &Request, is_dry_run: bool) -> Result<Report> {
    if is_dry_run {
        return preview(deleter, request, None).await.map(|_| Report::default());
    }
    let subject = Subject { request, title: None };
    deleter.with_locks(Box::pin(tear_down(deleter, &subject, shown_earlier(deleter)))).await
}
