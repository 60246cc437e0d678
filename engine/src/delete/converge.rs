//! The loop of a teardown. Late children, returning members and a change of last holder all show up in the next plan.

use futures::future::{try_join, try_join_all};
use kube_unwind_plan::inspect::why;
use kube_unwind_plan::inspect::why::StalledNode;
use kube_unwind_plan::model::origin::Origin;
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::model::release::ReleaseId;
use kube_unwind_plan::model::request::Request;
use kube_unwind_plan::store::record::{self, Head, Record, ReleaseState};
use kube_unwind_plan::teardown;
use kube_unwind_plan::teardown::plan::{Action, Plan, QUIET_PERIOD};
use kube_unwind_plan::util::duration;
use kube_unwind_plan::util::text::{count, join_truncated};
use tokio::time::{Instant, sleep, sleep_until};
use tracing::{Instrument, info, info_span};

use super::round::{Ending, GRACE, Round};
use super::run_state::RunState;
use super::suspension::{self, Suspended};
use super::{DeleteError, InitialPlan};
use crate::client::objects::Address;
use crate::error::{Result, RunError};
use crate::public::event::Report;
use crate::run::Run;
use crate::state::journal::JournalStore;
use crate::state::{StateError, records};

pub async fn carry_out(
    run: &Run<'_>,
    request: &Request,
    initial: InitialPlan,
    mut journal: JournalStore,
) -> Result<Report> {
    let InitialPlan { mut plan, mut progress, observed_at: mut at, .. } = initial;
    // What an earlier run deleted a moment ago may not have settled.
    let resumed = journal.exists() || plan.releases.is_resumed;
    let mut state = RunState::new(if resumed && !plan.nodes.is_empty() { Instant::now() + QUIET_PERIOD } else { at });
    let mut suspended = Suspended::new(run);
    let (mut releases, mut is_unsaved, mut was_saved) = (Vec::<ReleaseId>::new(), false, false);
    loop {
        let planning = at.elapsed();
        if !plan.nodes.is_empty() {
            for warning in &plan.warnings {
                run.warn(warning.clone());
            }
        }
        for skipped in &plan.skipped_checks {
            info!(check = ?skipped.check, "a check could not be made in full");
        }
        state.reconcile(run, &plan, &mut progress);
        let size = progress.journal.size();
        progress.learn(std::mem::take(&mut plan.learned));
        is_unsaved |= progress.journal.size() != size;
        let newly: Vec<_> =
            plan.releases.deleted.iter().filter(|release| !releases.contains(release)).cloned().collect();
        let save = async {
            if (plan.needs_journal || was_saved) && is_unsaved {
                (is_unsaved, was_saved) = (false, true);
                journal.save(run, &progress.journal).await?;
            }
            Ok(())
        };
        try_join(save, try_join_all(newly.iter().map(|release| mark_deleting(run, release)))).await?;
        releases.splice(..0, newly);
        suspended.follow(&plan);
        let due: Vec<_> =
            plan.suspensions.iter().filter(|due| !due.is_done && !state.was_sent(&due.object.uid)).collect();
        let ending = if !due.is_empty() {
            suspension::suspend_all(run, &due).await?;
            state.extend_quiet_period(QUIET_PERIOD);
            if Instant::now() < run.deadline() + GRACE {
                Ending::Again(state.quiet_until)
            } else {
                Ending::Stuck(Vec::new())
            }
        } else {
            let hooks_run = progress.journal.hooks_run.len();
            let ending = Round::new(run, &plan, &request.options, &mut state, &mut progress, at)
                .play(planning)
                .instrument(info_span!("round", nodes = plan.nodes.len()))
                .await?;
            if progress.journal.hooks_run.len() > hooks_run {
                journal.save(run, &progress.journal).await?;
            }
            ending
        };
        suspended.retain(|uid| state.is_outstanding(uid));
        match ending {
            Ending::Settled if state.extra_sweeps == 0 => break,
            Ending::Settled => {
                state.extra_sweeps -= 1;
                sleep(QUIET_PERIOD).await;
            }
            Ending::Again(when) => sleep_until(when).await,
            Ending::Stuck(active) => return Err(stuck(run, &plan, &progress, &state, &active).await),
            Ending::Denied(denials) => {
                return Err(DeleteError::Denied { denials, remaining: state.remaining() }.into());
            }
        }
        at = Instant::now();
        plan = run.api.observe(|view| teardown::plan(view, request, &progress)).await?;
        if !plan.refusals.is_empty() {
            return Err(RunError::Refused(plan.refusals));
        }
    }
    suspended.retain(|_| false);
    let going = plan.nodes.iter().filter(|node| node.origin != Origin::Kept && state.is_outstanding(&node.object.uid));
    let pending: Vec<_> = going.map(|node| (&node.object.id).into()).collect();
    // Records go only once absence is proven, so that the same command can finish the job later.
    if pending.is_empty() {
        let removal = async { try_join(journal.remove(run), remove_records(run, &releases)).await };
        match removal.await {
            // The run has deleted its own permissions or ServiceAccount, so it cannot remove its records.
            Err(error) if error.is_loss_of_access() && !plan.unverified.is_empty() => {}
            result => _ = result?,
        }
    }
    Ok(Report {
        applied: 0,
        deleted: state.deleted,
        pending,
        unverified: plan.unverified.iter().map(Into::into).collect(),
    })
}

async fn mark_deleting(run: &Run<'_>, release: &ReleaseId) -> Result<()> {
    let reply = run.api.merge(&Address::built_in(&record::head_of(release)), &ReleaseState::Deleting.patch()).await?;
    if reply.is_success() || reply.status.is_not_found() {
        return Ok(());
    }
    Err(StateError::UpdateRecord { release: release.clone(), rejection: reply.rejection() }.into())
}

async fn remove_records(run: &Run<'_>, releases: &[ReleaseId]) -> Result<()> {
    for release in releases {
        let head = Head {
            release: release.clone(),
            state: ReleaseState::Deleting,
            uses: Default::default(),
            is_component: true,
        };
        records::remove(
            run.api,
            &record::head_of(release),
            &Record { head, entries: Vec::new(), digest: None }.encode(),
        )
        .await?;
    }
    Ok(())
}

async fn stuck(run: &Run<'_>, plan: &Plan, progress: &Progress, state: &RunState, active: &[StalledNode]) -> RunError {
    let findings = run.api.observe(|view| why::stalled(view, plan, progress, active)).await.unwrap_or_default();
    let waited_for = active.iter().filter(|stalled| !matches!(plan.nodes[stalled.index].action, Action::WithNamespace));
    let names = join_truncated(waited_for.map(|stalled| &plan.nodes[stalled.index].object.id), 3);
    let summary = format!(
        "{} after {}{}: {} gone, {} left; the same command resumes",
        if findings.is_empty() { "out of time, with no blocker in sight," } else { "stuck" },
        duration::show(state.started.elapsed()),
        if names.is_empty() { String::new() } else { format!(" on {names}") },
        count(state.deleted, "object"),
        state.remaining(),
    );
    RunError::Stuck { summary, findings }
}
