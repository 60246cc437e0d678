//! An apply from request to report: check everything, confirm any deletion, record, write, and prune.

pub mod diff;
mod error;
pub mod patience;
mod precheck;
pub mod put;
mod release;
pub mod request;
pub mod wait;

use std::collections::BTreeSet;

use kube_unwind_plan::model::release::ReleaseId;
use kube_unwind_plan::store::record::{self, RecordVersion};

use self::error::ApplyError;
use self::release::ReleaseApply;
use self::request::{Apply, Input};
use crate::cluster::{Cluster, Operation};
use crate::delete::Deleter;
use crate::error::{Result, RunError};
use crate::event::{Observer, Report};
use crate::run::Run;

impl Cluster {
    /// Applies a release step by step, waits for it to be ready, and prunes what it no longer has.
    pub fn apply<'a>(&'a self, request: &'a Apply, observer: &'a dyn Observer) -> Operation<'a, Report> {
        self.operation("apply", async move {
            let input = Input::of(request, self.namespace())?;
            let run = Run::new(self, observer, request.timeout).dry_if(request.dry_run);
            for warning in &input.warnings {
                run.warn(warning.clone());
            }
            let deleter = Deleter::new(&run, request.backup.as_ref());
            deleter.with_locks(Box::pin(carry_out(&deleter, request, &input))).await
        })
    }
}

async fn carry_out(deleter: &Deleter<'_>, request: &Apply, input: &Input) -> Result<Report> {
    if request.dry_run {
        let checked = plan_and_check(deleter, request, input, &input.releases(), Vec::new()).await?;
        let applied = checked.applies.iter().map(|apply| apply.plan.writes.len()).sum();
        return Ok(Report { applied, ..Report::default() });
    }

    let applies = plan_and_lock(deleter, request, input).await?;

    // Users are recorded first, because a component with no recorded user would never be found again.
    for apply in applies.iter().rev() {
        apply.record_intent(deleter.run).await?;
    }

    let mut report = Report::default();
    for apply in &applies {
        apply.carry_out(deleter, request, &mut report).await.map_err(RunError::after_changes)?;
    }
    report.backup = deleter.backup_path().await;
    Ok(report)
}

/// Plans that have passed every check, and the versions of the records that they were made from.
struct Checked {
    applies: Vec<ReleaseApply>,
    versions: Vec<RecordVersion>,
}

async fn plan_and_check(
    deleter: &Deleter<'_>,
    request: &Apply,
    input: &Input,
    releases: &BTreeSet<ReleaseId>,
    mut earlier: Vec<ReleaseApply>,
) -> Result<Checked> {
    let run = deleter.run;
    let observed = run.api.observe(|view| Ok((record::versions(view, releases)?, input.plan(view)?)));
    let (versions, mut planned) = observed.await?;
    if !planned.refusals.is_empty() {
        return Err(RunError::Refused(planned.refusals));
    }

    for warning in planned.applies.iter().flat_map(|apply| &apply.plan.warnings) {
        run.warn(warning.clone());
    }
    for apply in &mut planned.applies {
        if let Some(stale) = earlier.iter_mut().find(|stale| stale.plan.release == apply.plan.release) {
            apply.shown_prune = std::mem::take(&mut stale.shown_prune);
        }
        precheck::check(deleter, request, apply).await?;
    }
    Ok(Checked { applies: planned.applies, versions })
}

/// Returns plans that still hold now that their releases are locked.
///
/// Planning comes before locking, so that a refusal or a "no" leaves no trace in the cluster.
async fn plan_and_lock(deleter: &Deleter<'_>, request: &Apply, input: &Input) -> Result<Vec<ReleaseApply>> {
    let Deleter { run, locks, .. } = deleter;
    let mut releases = input.releases();
    let mut earlier = Vec::new();
    loop {
        let checked = plan_and_check(deleter, request, input, &releases, earlier).await?;

        // A component that is no longer used may be deleted, so it has to be locked too.
        let mut is_stale = false;
        for name in checked.applies.iter().flat_map(|apply| &apply.plan.prune.dropped) {
            is_stale |= releases.insert(input.release.sibling(name));
        }

        let wanted = releases.iter().map(record::lock_of).collect();
        if locks.holds_all(&wanted) {
            return Ok(checked.applies);
        }

        locks.release().await;
        for apply in &checked.applies {
            is_stale |= apply.has_terminating_namespace();
            apply.create_namespace(run, request).await?;
        }
        let had_to_wait = locks.take(run, &wanted).await?;
        if !is_stale && !had_to_wait {
            let versions = run.api.observe(|view| record::versions(view, &releases)).await?;
            if versions == checked.versions {
                return Ok(checked.applies);
            }
        }
        earlier = checked.applies;
    }
}
