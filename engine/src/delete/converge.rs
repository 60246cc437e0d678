//! The loop of a teardown. Late children, returning members and a change of last holder all show up in the next plan.

use futures::future::{try_join, try_join_all};
use kube_unwind_plan::identity::ReleaseId;
use kube_unwind_plan::plan::{Action, Origin, Plan};
use kube_unwind_plan::progress::Progress;
use kube_unwind_plan::record::{self, Head, Record, State};
use kube_unwind_plan::teardown::{self, QUIET, Request};
use kube_unwind_plan::text::{count, some};
use kube_unwind_plan::{diagnosis, duration};
use tokio::time::{Instant, sleep, sleep_until};

use super::Outset;
use super::journal::Journal;
use super::memory::Memory;
use super::round::{Ending, GRACE, Round};
use super::suspended::Suspended;
use crate::api::objects::Address;
use crate::error::{Error, Result, paragraphs};
use crate::event::Report;
use crate::run::Run;
use crate::store;

pub async fn carry_out(run: &Run<'_>, request: &Request, outset: Outset, mut journal: Journal) -> Result<Report> {
    let Outset { mut plan, mut progress, mut at, .. } = outset;
    // What an earlier run deleted a moment ago may not have settled.
    let resumed = journal.exists() || plan.resumes;
    let mut memory = Memory::new(if resumed && !plan.nodes.is_empty() { Instant::now() + QUIET } else { at });
    let mut suspended = Suspended::new(run);
    let (mut releases, mut is_unsaved, mut was_saved) = (Vec::<ReleaseId>::new(), false, false);
    loop {
        let planning = at.elapsed();
        plan.warnings.iter().filter(|_| !plan.nodes.is_empty()).for_each(|warning| run.warn(warning));
        memory.reconcile(run, &plan, &mut progress);
        is_unsaved |= progress.learn(std::mem::take(&mut plan.learned));
        let newly: Vec<_> = plan.releases.iter().filter(|release| !releases.contains(release)).cloned().collect();
        let save = async {
            if (plan.needs_journal || was_saved) && is_unsaved {
                (is_unsaved, was_saved) = (false, true);
                journal.save(run, &progress).await?;
            }
            Ok(())
        };
        try_join(save, try_join_all(newly.iter().map(|release| mark_deleting(run, release)))).await?;
        releases.splice(..0, newly);
        let ending = if suspended.stop_installers(&plan, &memory).await? {
            memory.stir(QUIET);
            if Instant::now() < run.deadline() + GRACE {
                Ending::Again(memory.calm_at)
            } else {
                Ending::Stuck(Vec::new())
            }
        } else {
            let hooks_run = progress.hooks_run.len();
            let ending =
                Round::new(run, &plan, &request.options, &mut memory, &mut progress, at).play(planning).await?;
            if progress.hooks_run.len() > hooks_run {
                journal.save(run, &progress).await?;
            }
            ending
        };
        suspended.retain(|uid| memory.is_outstanding(uid));
        match ending {
            Ending::Settled if memory.extra_sweeps == 0 => break,
            Ending::Settled => {
                memory.extra_sweeps -= 1;
                sleep(QUIET).await;
            }
            Ending::Again(when) => sleep_until(when).await,
            Ending::Stuck(active) => return Err(stuck(run, &plan, &progress, &memory, &active).await),
            Ending::Denied(denials) => {
                let left = count(memory.remaining(), "object");
                return Err(Error::Failed(format!(
                    "{}\n{left} of the plan remain; the same command resumes",
                    denials.join("\n")
                )));
            }
        }
        at = Instant::now();
        plan = run.api.observe(|view| teardown::plan(view, request, &progress)).await?;
        if !plan.refusals.is_empty() {
            return Err(Error::Failed(format!(
                "stopped halfway, since the cluster has changed:\n{}",
                paragraphs(&plan.refusals)
            )));
        }
    }
    suspended.retain(|_| false);
    let going =
        plan.nodes.iter().filter(|node| node.origin != Origin::Staying && memory.is_outstanding(&node.object.uid));
    let pending: Vec<_> = going.map(|node| node.object.id.clone()).collect();
    // Records go only once absence is proven, so that the same command can finish the job later.
    if pending.is_empty() {
        let removal = async { try_join(journal.remove(run), remove_records(run, &releases)).await };
        match removal.await {
            Err(Error::Failed(_)) if !plan.unverified.is_empty() => {}
            result => _ = result?,
        }
    }
    Ok(Report { applied: 0, deleted: memory.deleted, pending, unverified: plan.unverified })
}

async fn mark_deleting(run: &Run<'_>, release: &ReleaseId) -> Result<()> {
    let reply = run.api.merge(&Address::built_in(&record::head_of(release)), &State::Deleting.patch()).await?;
    if reply.is_success() || reply.code == 404 {
        return Ok(());
    }
    Err(Error::Failed(format!("cannot update the record of release {release}: {}", reply.message())))
}

async fn remove_records(run: &Run<'_>, releases: &[ReleaseId]) -> Result<()> {
    for release in releases {
        let head = Head { release: release.clone(), state: State::Deleting, uses: Default::default(), component: true };
        store::remove(run.api, &record::head_of(release), &Record { head, entries: Vec::new(), digest: None }.encode())
            .await?;
    }
    Ok(())
}

async fn stuck(
    run: &Run<'_>,
    plan: &Plan,
    progress: &Progress,
    memory: &Memory,
    active: &[(usize, Option<String>)],
) -> Error {
    let findings = run.api.observe(|view| diagnosis::stalled(view, plan, progress, active)).await.unwrap_or_default();
    let waited_for = active.iter().filter(|(index, _)| !matches!(plan.nodes[*index].action, Action::WithNamespace));
    let names = some(waited_for.map(|(index, _)| &plan.nodes[*index].object.id), 3);
    let summary = format!(
        "{} after {}{}: {} gone, {} left; the same command resumes",
        if findings.is_empty() { "out of time, with no blocker in sight," } else { "stuck" },
        duration::show(memory.started.elapsed()),
        if names.is_empty() { String::new() } else { format!(" on {names}") },
        count(memory.deleted, "object"),
        memory.remaining(),
    );
    Error::Stuck { summary, findings }
}
