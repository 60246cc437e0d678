//! The loop of a teardown. Late children, returning members and a change of last holder all show up in the next plan.

use std::time::Duration;

use futures::future::{try_join, try_join_all};
use kube_unwind_plan::approval::{ApprovedPlan, propose};
use kube_unwind_plan::inspect::why::{self, StalledNode};
use kube_unwind_plan::k8s::kinds::NAMESPACE;
use kube_unwind_plan::model::progress::{JournalSize, Progress};
use kube_unwind_plan::model::release::ReleaseId;
use kube_unwind_plan::model::request::Request;
use kube_unwind_plan::model::warning::Warning;
use kube_unwind_plan::render::skipped;
use kube_unwind_plan::snapshot::Snapshot;
use kube_unwind_plan::snapshot::best_effort::SkippedCheck;
use kube_unwind_plan::snapshot::earlier_search::{EarlierSearch, Glance};
use kube_unwind_plan::teardown;
use kube_unwind_plan::teardown::plan::{Plan, QUIET_PERIOD, Suspension};
use kube_unwind_plan::util::duration;
use kube_unwind_plan::util::text::{count, join_truncated};
use tokio::time::{Instant, sleep_until};
use tracing::{Instrument, info_span};

use super::audit::Audit;
use super::deleter::{Deleter, is_fresh};
use super::outliving::Outliving;
use super::suspension::{self, Suspended};
use super::tracker::{Conclusion, Ending, GRACE, Observation, Tracker};
use super::{DeleteError, driver};
use crate::error::{Result, RunError};
use crate::event::Report;
use crate::run::{Run, Subject};
use crate::state::journal::JournalStore;
use crate::state::records;

/// With these, the complete searches of a run that waits cost five requests a second at most, up to 600 kinds.
const PAUSE_PER_LIST: Duration = Duration::from_millis(200);
const SEARCH_AT_LEAST_EVERY: Duration = Duration::from_secs(120);

/// An approved plan, and the reads that it was made from.
pub struct Observed {
    pub approved: ApprovedPlan,
    pub look: Observation,
}

struct Teardown<'t> {
    run: &'t Run<'t>,
    deleter: &'t Deleter<'t>,
    subject: &'t Subject<'t>,
    request: &'t Request,
    tracker: Tracker,
    suspended: Suspended<'t>,
    outliving: Outliving,
    journal: JournalStore,
    /// The lists that a glance may skip. They are from the last complete search.
    skippable: EarlierSearch,
    /// The size of the journal that this run has stored. From then on it keeps that up to date.
    saved_size: Option<JournalSize>,
    /// The releases whose records are marked as being deleted, in the order in which they are removed.
    releases: Vec<ReleaseId>,
}

pub async fn carry_out(
    deleter: &Deleter<'_>,
    subject: &Subject<'_>,
    first: Observed,
    search: EarlierSearch,
    progress: Progress,
    journal: JournalStore,
) -> Result<Report> {
    let run = deleter.run;
    let now = Instant::now();
    let plan = first.approved.plan();
    // What an earlier run deleted a moment ago may not have settled.
    let is_resumed = (journal.exists() || plan.releases.is_resumed) && !plan.nodes.is_empty();
    let quiet_until = if is_resumed { now + QUIET_PERIOD } else { first.look.at };

    let audit = Audit::new(run, plan);
    let mut teardown = Teardown {
        run,
        deleter,
        subject,
        request: subject.request,
        saved_size: None,
        tracker: Tracker::new(progress, now, quiet_until),
        suspended: Suspended::new(run),
        outliving: Outliving::default(),
        journal,
        skippable: search,
        releases: Vec::new(),
    };
    let last = teardown.converge(first).await;
    teardown.tracker.finish();
    teardown.emit_events();
    let report = teardown.finish(&last?).await?;

    let is_finished_delete = subject.request.prune.is_none() && report.pending.is_empty();
    if is_finished_delete && report.deleted > 0 {
        audit.record(run, report.deleted).await;
    }
    Ok(report)
}

impl Teardown<'_> {
    /// Returns the plan that showed the request to be met.
    async fn converge(&mut self, mut current: Observed) -> Result<ApprovedPlan> {
        loop {
            let ending = self.act_on(&current).await?;
            self.suspended.retain(|uid| !self.tracker.is_gone(uid));

            let approved = &current.approved;
            let next_look = match ending {
                Ending::Glance(glance) => match self.glance(glance, approved).await? {
                    Some(observed) => {
                        current = observed;
                        continue;
                    }
                    None => Instant::now(),
                },
                Ending::Again(when) => when,
                Ending::Settled => match self.tracker.conclude(approved, Instant::now(), self.run.deadline()) {
                    Conclusion::LookAgain(when) => when,
                    Conclusion::Unchecked(check) => self.wait_for_last_look(check)?,
                    Conclusion::Met => return Ok(current.approved),
                    Conclusion::NotMet(kept) => return Err(DeleteError::NotMet(kept).into()),
                },
                Ending::Stuck(stalled) => return Err(self.stuck(approved, &stalled).await),
                Ending::Denied(denials) => {
                    return Err(DeleteError::Denied { denials, remaining: self.tracker.count_outstanding() }.into());
                }
            };
            sleep_until(next_look).await;
            current = self.observe(approved).await?;
        }
    }

    /// Returns when to try again. Without a last look at its own kinds, a run cannot tell that nothing has come back.
    fn wait_for_last_look(&self, check: SkippedCheck) -> Result<Instant> {
        if Instant::now() >= self.run.deadline() {
            return Err(self.run.stuck(format!("cannot check {}", skipped::describe(&check))));
        }
        self.run.warn(Warning::NotChecked(check));
        Ok(Instant::now() + QUIET_PERIOD)
    }

    async fn observe(&mut self, previous: &ApprovedPlan) -> Result<Observed> {
        // A namespace may contain objects of a kind that is new, and a group that was down may be back.
        let is_namespace_due =
            previous.plan().nodes.iter().any(|node| node.object.is(NAMESPACE) && !node.object.terminating);
        if is_namespace_due || !previous.new_gaps().is_empty() {
            self.run.api.expire_catalog();
        }

        // It may hold many objects, which the new search reads again.
        self.skippable = EarlierSearch::default();
        let progress = &self.tracker.progress;
        loop {
            let at = Instant::now();
            let planning = self.run.api.observe(|view| {
                let plan = propose(view, self.request, progress)?;
                Ok((teardown::searched_in_vain(view, &plan)?, plan))
            });
            let (search, plan) = planning.await?;
            let planned_at = Instant::now();
            let approved = self.deleter.approve(self.subject, plan, progress)?;
            if is_fresh(planned_at) {
                self.skippable = search;
                return Ok(Observed { approved, look: Observation { at, planned_at, glance: None } });
            }
        }
    }

    /// A run that only waits still searches everything now and then, because something new may be in its way.
    fn is_search_due(&self) -> bool {
        let lists = u32::try_from(self.skippable.count_lists()).unwrap_or(u32::MAX);
        let interval = PAUSE_PER_LIST.saturating_mul(lists).min(SEARCH_AT_LEAST_EVERY);
        self.tracker.search.is_stale(Instant::now()) && self.tracker.search.began.elapsed() > interval
    }

    /// Plans again without a complete search. `None` means that one is needed after all.
    async fn glance(&self, glance: Glance, previous: &ApprovedPlan) -> Result<Option<Observed>> {
        if self.is_search_due() {
            return Ok(None);
        }
        let at = Instant::now();
        let progress = &self.tracker.progress;
        let reuse = |snapshot: &mut Snapshot| snapshot.reuse(&self.skippable, glance);
        let planning = self.run.api.observe_with(&reuse, |view| Ok(propose(view, self.request, progress)));
        let Some(plan) = planning.await?.ok().filter(|plan| plan.only_continues(previous.plan())) else {
            return Ok(None);
        };
        let approved = self.deleter.approve(self.subject, plan, progress)?;
        Ok(Some(Observed { approved, look: Observation { at, planned_at: Instant::now(), glance: Some(glance) } }))
    }

    async fn act_on(&mut self, current: &Observed) -> Result<Ending> {
        let plan = current.approved.plan();
        if !plan.nodes.is_empty() {
            for warning in &plan.warnings {
                self.run.warn(warning.clone());
            }
        }
        if let Some(mut backup) = self.deleter.backup().await {
            backup.save(self.run, self.subject, plan, &self.tracker.progress).await?;
        }
        self.outliving.follow(plan);
        self.tracker.take_in(&current.approved, Instant::now());
        self.emit_events();
        self.record_intent(plan).await?;

        self.suspended.follow(plan);
        let is_due = |due: &&Suspension| !due.is_done && !self.tracker.is_terminating(&due.object.uid);
        let due: Vec<&Suspension> = plan.suspensions.iter().filter(is_due).collect();
        if !due.is_empty() {
            return self.suspend(&current.approved, &due).await;
        }

        let hooks_run = self.tracker.progress.journal.hooks_run.len();
        let round = driver::play(self.run, &self.request.options, &mut self.tracker, &current.approved, current.look);
        let ending = round.instrument(info_span!("round", nodes = plan.nodes.len())).await?;
        if self.tracker.progress.journal.hooks_run.len() > hooks_run {
            self.journal.save(self.run, &self.tracker.progress.journal).await?;
        }
        Ok(ending)
    }

    fn emit_events(&mut self) {
        while let Some(event) = self.tracker.next_event() {
            self.run.emit(event);
        }
    }

    /// What a later run would need is stored before anything is deleted.
    async fn record_intent(&mut self, plan: &Plan) -> Result<()> {
        let contents = &self.tracker.progress.journal;
        let must_save = match &self.saved_size {
            Some(saved) => *saved != contents.size(),
            None => plan.needs_journal,
        };
        if must_save {
            self.saved_size = Some(contents.size());
        }
        let saving = async { if must_save { self.journal.save(self.run, contents).await } else { Ok(()) } };

        let mut newly_deleted = plan.releases.deleted.clone();
        newly_deleted.retain(|release| !self.releases.contains(release));
        let marking = newly_deleted.iter().map(|release| records::mark_deleting(self.run.api, release));
        try_join(saving, try_join_all(marking)).await?;

        // One that joins later is a component, and a resumed run reaches that only through its users.
        self.releases.splice(..0, newly_deleted);
        Ok(())
    }

    async fn suspend(&mut self, approved: &ApprovedPlan, due: &[&Suspension]) -> Result<Ending> {
        suspension::suspend_all(self.run, approved, due).await?;

        let now = Instant::now();
        let quiet_until = self.tracker.extend_quiet_period(QUIET_PERIOD, now);
        Ok(if now < self.run.deadline() + GRACE { Ending::Again(quiet_until) } else { Ending::Stuck(Vec::new()) })
    }

    async fn finish(&mut self, last: &ApprovedPlan) -> Result<Report> {
        let plan = last.plan();
        // An installer that is kept after all is still suspended. The rest are being deleted.
        self.suspended.retain(|uid| self.tracker.progress.reported_kept.contains(uid));

        // Without its records, no later run could finish what an outage has put off.
        let put_off: Vec<_> = plan.kept.iter().filter(|kept| kept.reason.is_from_outage()).cloned().collect();
        if !put_off.is_empty() {
            self.journal.save(self.run, &self.tracker.progress.journal).await?;
            return Err(DeleteError::NotMet(put_off).into());
        }
        for check in last.new_gaps() {
            self.run.warn(Warning::NotChecked(check.clone()));
        }

        let deletions = plan.nodes.iter().filter(|node| node.is_deletion() && !self.tracker.is_gone(&node.object.uid));
        let pending: Vec<_> = deletions.map(|node| node.object.id.clone()).collect();
        self.releases.retain(|release| !plan.releases.kept_namespaces.contains(&release.namespace));
        // Records are removed only once absence is proven, so that the same command can finish the job later.
        if pending.is_empty() {
            match try_join(self.journal.remove(self.run), records::remove_releases(self.run.api, &self.releases)).await
            {
                Ok(_) => {}
                // The run has deleted its own permissions or ServiceAccount, so it cannot remove its records.
                Err(error) if error.is_loss_of_access() && !plan.unverified.is_empty() => {}
                Err(error) => return Err(error),
            }
        }

        Ok(Report {
            deleted: self.tracker.count_gone(),
            pending,
            unverified: plan.unverified.clone(),
            kept: self.tracker.kept(),
            outlives: self.outliving.worded(&self.run.cluster.wording),
            backup: self.deleter.backup_path().await,
            ..Report::default()
        })
    }

    async fn stuck(&self, approved: &ApprovedPlan, stalled: &[StalledNode]) -> RunError {
        let plan = approved.plan();
        let diagnosis = self.run.api.observe(|view| why::stalled(view, plan, &self.tracker.progress, stalled));
        let findings = diagnosis.await.unwrap_or_default();
        let nodes = stalled.iter().map(|stalled| &plan.nodes[stalled.index]);
        let hold = nodes.clone().find_map(|node| approved.hold_on(node));

        let is_explained = !findings.is_empty() || hold.is_some();
        let mut summary = String::from(if is_explained { "stuck" } else { "timed out, with no blocker found," });
        summary += &format!(" after {}", duration::show(self.tracker.started.elapsed()));
        if !stalled.is_empty() {
            summary += &format!(" on {}", join_truncated(nodes.map(|node| &node.object.id), 3));
        }
        if let Some(check) = hold {
            summary += &format!(", because the run can no longer check {}", skipped::describe(check));
        }
        let gone = count(self.tracker.count_gone(), "object");
        summary += &format!(
            ": {gone} deleted, {} not deleted yet; run the same command again to continue",
            self.tracker.count_outstanding()
        );
        RunError::Stuck { summary, findings }
    }
}
