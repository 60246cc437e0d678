//! A teardown from request to report: plan, confirm, lock, and then observe and act until nothing is left.

mod absence;
mod converge;
mod error;
mod external;
mod hooks;
mod outcome;
mod requests;
mod round;
mod run_state;
mod suspension;

use std::collections::BTreeSet;

use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::model::release::ReleaseId;
use kube_unwind_plan::model::request::Request;
use kube_unwind_plan::store::journal;
use kube_unwind_plan::store::record::{self, RecordVersion};
use kube_unwind_plan::teardown;
use kube_unwind_plan::teardown::plan::{Plan, QUIET_PERIOD};
use tokio::time::Instant;

pub use self::error::DeleteError;
pub(crate) use self::requests::amend;
use crate::error::{Result, RunError};
use crate::public::event::Report;
use crate::run::Run;
use crate::state::journal::JournalStore;
use crate::state::lease::Locks;

/// Shows the plan, and changes nothing.
pub(crate) async fn preview(run: &Run<'_>, request: &Request) -> Result<()> {
    let plan = run.bounded(InitialPlan::observe(run, request)).await?.plan;
    run.show(&plan, None);
    if plan.refusals.is_empty() { Ok(()) } else { Err(RunError::Refused(plan.refusals)) }
}

pub(crate) async fn run(run: &Run<'_>, request: Request) -> Result<Report> {
    let locks = Locks::new(run.api);
    let result = run.bounded(locks.guarding(Box::pin(tear_down(run, &locks, request, None)))).await;
    locks.release().await;
    result
}

/// A first plan, with what it was made from.
struct InitialPlan {
    plan: Plan,
    progress: Progress,
    record_versions: Vec<RecordVersion>,
    observed_at: Instant,
}

impl InitialPlan {
    async fn observe(run: &Run<'_>, request: &Request) -> Result<Self> {
        let observed_at = Instant::now();
        let planning = run.api.observe(|view| {
            let progress = journal::resume(view, run.cluster.namespace(), request)?;
            let plan = teardown::plan(view, request, &progress)?;
            let record_versions = record::versions(view, &locked_releases(&plan))?;
            Ok(Self { plan, progress, record_versions, observed_at })
        });
        planning.await
    }
}

fn locked_releases(plan: &Plan) -> BTreeSet<ReleaseId> {
    plan.releases.locked.iter().cloned().collect()
}

/// Whether a plan still describes the cluster.
#[derive(PartialEq)]
enum Validity {
    Current,
    Stale,
}

/// Planning comes before locking, so that a refusal or a "no" leaves no trace in the cluster.
pub(crate) async fn tear_down(
    run: &Run<'_>,
    locks: &Locks,
    mut request: Request,
    title: Option<String>,
) -> Result<Report> {
    loop {
        let initial = InitialPlan::observe(run, &request).await?;
        if !initial.plan.refusals.is_empty() {
            return Err(RunError::Refused(initial.plan.refusals));
        }

        let asked_at = Instant::now();
        run.confirm(&initial.plan, title.clone())?;
        let was_answered_at_once = asked_at.elapsed() <= QUIET_PERIOD;

        let journal = JournalStore::new(run, &request, &initial.plan, &initial.progress);
        let validity = lock(run, locks, &request, &initial, &journal).await?;
        if validity == Validity::Current && was_answered_at_once {
            let carrying_out = Box::pin(converge::carry_out(run, &request, initial, journal));
            return carrying_out.await.map_err(RunError::after_changes);
        }
        // The run that we waited for may have done the whole job.
        request.options.ignore_not_found = true;
    }
}

async fn lock(
    run: &Run<'_>,
    locks: &Locks,
    request: &Request,
    initial: &InitialPlan,
    journal: &JournalStore,
) -> Result<Validity> {
    let releases = locked_releases(&initial.plan);
    let is_part_of_apply = request.prune.is_some();
    let mut wanted: BTreeSet<ObjectRef> = releases.iter().map(record::lock_of).collect();
    if wanted.is_empty() && !is_part_of_apply && (initial.plan.needs_journal || initial.progress.is_locked) {
        wanted.extend(journal.lock());
    }
    if locks.holds_all(&wanted) {
        return Ok(Validity::Current);
    }

    // Locks are taken in one fixed order, so those held already are given back first. An apply keeps its own.
    if !is_part_of_apply {
        locks.release().await;
    }
    let had_to_wait = locks.take(run, &wanted).await?;
    if had_to_wait {
        return Ok(Validity::Stale);
    }
    let versions = run.api.observe(|view| record::versions(view, &releases)).await?;
    Ok(if versions == initial.record_versions { Validity::Current } else { Validity::Stale })
}
