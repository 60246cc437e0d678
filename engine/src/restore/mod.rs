//! A restore from backup to report: plan, confirm, lock, create in order, wait, and check.

mod error;
mod moment;
mod object;
mod records;
pub mod request;
mod requests;
mod restoration;
pub mod undelete;
mod volumes;

use std::sync::Arc;

use kube_unwind_plan::model::refusal::{RefusalCause, Resolution};
use kube_unwind_plan::render::restore::RestoreOutline;
use kube_unwind_plan::restore::{self, RestorePlan};

use self::request::{Opened, Restore};
use self::restoration::Restoration;
use crate::error::{Result, RunError};
use crate::event::{Event, Report};
use crate::run::Run;
use crate::state::lease::Locks;

/// Reads the backup again, if that is possible.
type Reopen<'r> = &'r (dyn Fn() -> Result<Option<Opened>> + Sync);

async fn run(run: &Run<'_>, request: &Restore, opened: Opened, reopen: Reopen<'_>) -> Result<Report> {
    let locks = Locks::new(run.api);
    let result = run.bounded(locks.guarding(Box::pin(restore(run, request, &locks, opened, reopen)))).await;
    locks.release().await;
    result
}

async fn restore(
    run: &Run<'_>,
    request: &Restore,
    locks: &Locks,
    mut opened: Opened,
    reopen: Reopen<'_>,
) -> Result<Report> {
    if !request.other_cluster && !run.cluster.read_identity().await?.is_same_as(&opened.header.cluster) {
        let cause = RefusalCause::BackupOfOtherCluster(opened.header.cluster);
        return Err(RunError::refused(cause, vec![Resolution::RestoreHereAnyway]));
    }

    loop {
        let planning = run.api.observe(|view| {
            let mut plan = restore::plan(view, &request.rules, &opened.candidates, &request.only)?;
            if request.only.is_empty() {
                plan.skipped.extend(restore::lacking(view, &opened.header, &opened.candidates));
            }
            Ok(plan)
        });
        let plan = planning.await?;
        let shown = show(run, request, &plan, &opened)?;
        if request.dry_run {
            return Ok(Report::default());
        }
        if !run.ask(|observer| observer.confirm_restore(&shown)) {
            return Err(RunError::NotConfirmed);
        }

        // The run that had a lock may have deleted more, and added that to the backup.
        if locks.take(run, &plan.locks).await? {
            opened = reopen()?.unwrap_or(opened);
            continue;
        }
        return Restoration::new(run, request, &plan).carry_out(&plan, locks, &opened.candidates).await;
    }
}

fn show(run: &Run<'_>, request: &Restore, plan: &RestorePlan, opened: &Opened) -> Result<Arc<RestoreOutline>> {
    if !plan.refusals.is_empty() {
        let mut refusals = plan.refusals.clone();
        for refusal in &mut refusals {
            refusal.resolutions.push(Resolution::DeleteReplacement { backup: request.backup.display().to_string() });
        }
        return Err(RunError::Refused(refusals));
    }
    let shown = Arc::new(RestoreOutline::new(plan, &opened.header, &run.plan_header()));
    run.emit(Event::RestorePlan { plan: shown.clone() });
    for warning in &plan.warnings {
        run.warn(warning.clone());
    }
    Ok(shown)
}
