//! The loop of a teardown. Late children, returning members and a change of last holder all show up in the next plan.

use std::collections::HashSet;

use futures::FutureExt;
use futures::future::{try_join, try_join_all};
use futures::stream::{FuturesUnordered, StreamExt};
use jiff::Timestamp;
use kube_unwind_plan::approval::{ApprovedPlan, propose};
use kube_unwind_plan::inspect::why::{self, StalledNode};
use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::k8s::kinds::NAMESPACE;
use kube_unwind_plan::k8s::object::Object;
use kube_unwind_plan::model::progress::{Progress, State};
use kube_unwind_plan::model::release::ReleaseId;
use kube_unwind_plan::model::request::Request;
use kube_unwind_plan::model::warning::Warning;
use kube_unwind_plan::render::skipped;
use kube_unwind_plan::snapshot::best_effort::SkippedCheck;
use kube_unwind_plan::snapshot::view::View;
use kube_unwind_plan::teardown::plan::Stake;
use kube_unwind_plan::teardown::plan::{Plan, QUIET_PERIOD, Suspension};
use kube_unwind_plan::util::duration;
use kube_unwind_plan::util::text::{count, join_truncated};
use tokio::time::{Instant, sleep_until};
use tracing::{Instrument, info_span};

use super::audit::Audit;
use super::deleter::Deleter;
use super::suspension::{self, Suspended};
use super::tracker::{Age, Conclusion, Ending, FRESH_FOR, GRACE, Round, Step, Tracker};
use super::{DeleteError, absence, requests};
use crate::client::observe::Reads;
use crate::client::watch::ListWatcher;
use crate::error::{Result, RunError};
use crate::event::{ExternalResource, Report};
use crate::run::{Run, Subject};
use crate::state::journal::JournalStore;
use crate::state::records;

/// An approved plan, and the reads that it was made from.
pub struct Observed {
    pub approved: ApprovedPlan,
    pub reads: Reads,
    pub age: Age,
}

struct Teardown<'t> {
    run: &'t Run<'t>,
    deleter: &'t Deleter<'t>,
    subject: &'t Subject<'t>,
    request: &'t Request,
    tracker: Tracker,
    suspended: Suspended<'t>,
    /// The external resources that are left behind. A later plan no longer has the objects that stood for them.
    outliving: Vec<Stake>,
    journal: JournalStore,
    /// This run has stored the journal. From then on it keeps that up to date.
    has_saved_journal: bool,
    watcher: ListWatcher,
    /// The releases whose records are marked as being deleted, in the order in which they are removed.
    releases: Vec<ReleaseId>,
}

pub async fn carry_out(
    deleter: &Deleter<'_>,
    subject: &Subject<'_>,
    first: Observed,
    progress: Progress,
    journal: JournalStore,
) -> Result<Report> {
    let run = deleter.run;
    let now = Instant::now();
    let plan = first.approved.plan();
    // What an earlier run deleted a moment ago may not have settled.
    let is_resumed = (journal.exists() || plan.releases.is_resumed) && !plan.nodes.is_empty();
    let quiet_until = if is_resumed { now + QUIET_PERIOD } else { first.age.began };

    let audit = Audit::new(run, plan);
    let mut teardown = Teardown {
        run,
        deleter,
        subject,
        request: subject.request,
        has_saved_journal: false,
        tracker: Tracker::new(progress, now, quiet_until),
        suspended: Suspended::new(run),
        outliving: Vec::new(),
        journal,
        watcher: ListWatcher::new(run.api),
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
            let ending = self.act_on(&mut current).await?;
            self.suspended.retain(|uid| !self.tracker.progress.is_gone(uid));

            let Observed { approved, reads, age } = current;
            let now = Instant::now();
            let next_look = match ending {
                Ending::LastLook => match self.last_look(approved.plan(), &reads, age).await? {
                    Some(observed) => {
                        current = observed;
                        continue;
                    }
                    None => now,
                },
                Ending::Again(when) => when,
                Ending::Settled => match self.tracker.conclude(&approved, age, now, self.run.deadline()) {
                    Conclusion::LookAgain(when) => when,
                    Conclusion::Unchecked(check) => self.wait_for_last_look(check)?,
                    Conclusion::Unnoticed(workload, when) => self.wait_for_poll(&workload, when)?,
                    Conclusion::Met => return Ok(approved),
                    Conclusion::NotMet(kept) => return Err(DeleteError::NotMet(kept).into()),
                },
                Ending::Stuck(stalled) => return Err(self.stuck(&approved, &stalled).await),
                Ending::Denied(denials) => {
                    let remaining = self.tracker.progress.outstanding().count();
                    return Err(DeleteError::Denied { denials, remaining }.into());
                }
            };
            // They may hold many objects, which the new search reads again.
            drop(reads);
            sleep_until(next_look).await;
            current = self.observe(&approved, age).await?;
        }
    }

    fn wait_for_poll(&self, workload: &ObjectRef, when: Instant) -> Result<Instant> {
        if Instant::now() >= self.run.deadline() {
            let advice = "run the same command again, with a --timeout that is longer than its interval";
            return Err(self.run.stuck(format!(
                "everything is deleted, but {workload} may not have removed its DNS records yet; {advice}"
            )));
        }
        self.run.waiting(workload, "it removes the DNS records at its next poll");
        Ok(when.min(self.run.deadline()))
    }

    /// Returns when to try again. Without a last look at its own kinds, a run cannot tell that nothing has come back.
    fn wait_for_last_look(&self, check: SkippedCheck) -> Result<Instant> {
        if Instant::now() >= self.run.deadline() {
            return Err(self.run.stuck(format!("cannot check {}", skipped::describe(&check))));
        }
        self.run.warn(Warning::NotChecked(check));
        Ok(Instant::now() + QUIET_PERIOD)
    }

    async fn observe(&self, previous: &ApprovedPlan, mut earlier: Age) -> Result<Observed> {
        // A namespace may contain objects of a kind that is new, and a group that was down may be back.
        let is_namespace_due =
            previous.plan().nodes.iter().any(|node| node.object.is(NAMESPACE) && !node.object.terminating);
        if is_namespace_due || !previous.new_gaps().is_empty() {
            self.run.api.expire_catalog();
        }

        let progress = &self.tracker.progress;
        loop {
            let (plan, reads, age) =
                self.deleter.search(Some(earlier), |view| propose(view, self.request, progress)).await?;
            let approved = self.deleter.approve(self.subject, plan, progress)?;
            // Otherwise the user has been asked again.
            if age.ended.elapsed() <= FRESH_FOR {
                return Ok(Observed { approved, reads, age });
            }
            earlier = age;
        }
    }

    /// Plans without repeating the fresh lists that the run cannot have changed. Such a plan counts only if it is empty.
    async fn last_look(&self, previous: &Plan, reads: &Reads, age: Age) -> Result<Option<Observed>> {
        let progress = &self.tracker.progress;
        let kept: HashSet<_> = previous.kept.iter().map(|kept| &kept.uid).collect();
        let is_ours = |object: &Object| progress.state(&object.uid).is_some() || kept.contains(&object.uid);
        let mut reads = Reads::new(reads.snapshot.for_last_look(self.run.api.catalog().await?, is_ours));

        let began = Instant::now();
        let plan = self.run.api.answer(&mut reads, |view| Ok(propose(view, self.request, progress))).await?;
        let Some(plan) = plan.ok().filter(|plan| plan.nodes.is_empty() && plan.only_continues(previous)) else {
            return Ok(None);
        };
        let approved = self.deleter.approve(self.subject, plan, progress)?;
        Ok(Some(Observed { approved, reads, age: Age { began, ended: Instant::now(), ..age } }))
    }

    async fn act_on(&mut self, current: &mut Observed) -> Result<Ending> {
        let plan = current.approved.plan();
        if !plan.nodes.is_empty() {
            for warning in &plan.warnings {
                self.run.warn(warning.clone());
            }
        }
        if let Some(mut backup) = self.deleter.backup().await {
            backup.save(self.run, self.subject, plan, &self.tracker.progress).await?;
        }
        self.note_outliving(plan);
        self.tracker.take_in(&current.approved, Instant::now());
        self.emit_events();
        self.record_intent(plan).await?;

        self.suspended.follow(plan);
        let is_due = |due: &&Suspension| !due.is_done && !self.tracker.is_terminating(&due.object.uid);
        let due: Vec<&Suspension> = plan.suspensions.iter().filter(is_due).collect();
        if !due.is_empty() {
            return self.suspend(&current.approved, &due).await;
        }

        let span = info_span!("round", nodes = plan.nodes.len());
        let ending = self.play(current).instrument(span).await;
        // Hooks have run, and must not run again, even if the round has failed.
        if std::mem::take(&mut self.tracker.progress.is_journal_dirty) {
            self.has_saved_journal = true;
            self.journal.save(self.run, &self.tracker.progress.journal).await?;
        }
        ending
    }

    /// Does what the tracker asks for in one round, and brings it the outcomes and the time. Waits that are still
    /// under way at the end are dropped. The next plan shows what became of their objects.
    async fn play(&mut self, Observed { approved, reads, age }: &mut Observed) -> Result<Ending> {
        let (run, request, approved) = (self.run, self.request, &*approved);
        let nodes = &approved.plan().nodes;
        let mut round = Round::new(&mut self.tracker, approved, *age, Instant::now());
        let mut requests = FuturesUnordered::new();
        let mut waits = FuturesUnordered::new();
        self.watcher.postpone();
        loop {
            let (until, is_watching) = match round.next(Instant::now(), run.deadline()) {
                Step::Sleep(until) => (until, false),
                Step::Watch(until) => (until, true),
                Step::End(ending) => return Ok(ending),
                Step::Report(event) => {
                    run.emit(event);
                    continue;
                }
                Step::Allow { began, timeout } => {
                    run.limit(began, Some(timeout));
                    continue;
                }
                Step::Perform { node, fresh_until } => {
                    self.watcher.postpone();
                    let work = requests::perform(run, approved, &request.options, &nodes[node], fresh_until);
                    requests.push(work.map(move |outcome| (node, outcome)).boxed());
                    continue;
                }
                Step::AwaitAbsence { node, since, began } => {
                    let wait = absence::wait(run, &request.options, &nodes[node], since, began);
                    waits.push(wait.map(move |outcome| (node, outcome)).boxed());
                    continue;
                }
            };

            let progress = round.progress();
            let question = |view: &View| propose(view, request, progress);
            tokio::select! {
                biased;
                Some((node, outcome)) = requests.next() => round.performed(node, outcome?, Instant::now()),
                Some((node, outcome)) = waits.next() => round.take_outcome(node, outcome?, Instant::now()),
                () = sleep_until(until) => {}
                plan = self.watcher.next_answer(reads, question), if is_watching => {
                    round.watched(plan.as_deref().ok(), Instant::now());
                }
            }
        }
    }

    fn note_outliving(&mut self, plan: &Plan) {
        // A policy may have changed since an earlier plan.
        self.outliving.retain(|known| !plan.risks().any(|risk| risk.is_same_resource(known)));
        for stake in plan.outliving() {
            if !self.outliving.iter().any(|known| known.is_same_resource(stake)) {
                self.outliving.push(stake.clone());
            }
        }
    }

    fn emit_events(&mut self) {
        self.tracker.events.drain(..).for_each(|event| self.run.emit(event));
    }

    /// What a later run would need is stored before anything is deleted.
    async fn record_intent(&mut self, plan: &Plan) -> Result<()> {
        let is_dirty = std::mem::take(&mut self.tracker.progress.is_journal_dirty);
        let must_save = if self.has_saved_journal { is_dirty } else { plan.needs_journal };
        self.has_saved_journal |= must_save;
        let contents = &self.tracker.progress.journal;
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
        if now >= self.run.deadline() + GRACE {
            let installers = join_truncated(due.iter().map(|due| &due.object.id), 3);
            return Err(self
                .run
                .stuck(format!("timed out while suspending {installers}, which something may keep resuming")));
        }
        Ok(Ending::Again(quiet_until))
    }

    async fn finish(&mut self, last: &ApprovedPlan) -> Result<Report> {
        let plan = last.plan();
        // An installer that is kept after all is still suspended. The rest are being deleted.
        self.suspended.retain(|uid| matches!(self.tracker.progress.state(uid), Some(State::Kept)));

        // Without its records, no later run could finish what an outage has put off.
        let put_off: Vec<_> = plan.kept.iter().filter(|kept| kept.reason.is_from_outage()).cloned().collect();
        if !put_off.is_empty() {
            self.journal.save(self.run, &self.tracker.progress.journal).await?;
            return Err(DeleteError::NotMet(put_off).into());
        }
        for check in last.new_gaps() {
            self.run.warn(Warning::NotChecked(check.clone()));
        }

        let deletions =
            plan.nodes.iter().filter(|node| node.is_deletion() && !self.tracker.progress.is_gone(&node.object.uid));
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
            deleted: self.tracker.count_gone,
            pending,
            unverified: plan.unverified.clone(),
            kept: self.tracker.kept(),
            outlives: self
                .outliving
                .iter()
                .map(|stake| ExternalResource::new(stake, &self.run.cluster.wording))
                .collect(),
            backup: self.deleter.backup_path().await,
            ..Report::default()
        })
    }

    async fn stuck(&self, approved: &ApprovedPlan, stalled: &[StalledNode]) -> RunError {
        let plan = approved.plan();
        let diagnosis = self.run.api.observe(|view| why::stalled(view, plan, &self.tracker.progress, stalled));
        let findings: Vec<_> =
            diagnosis.await.unwrap_or_default().into_iter().map(|finding| finding.at(Timestamp::now())).collect();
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
        let gone = count(self.tracker.count_gone, "object");
        summary += &format!(
            ": {gone} deleted, {} not deleted yet; run the same command again to continue",
            self.tracker.progress.outstanding().count()
        );
        RunError::Stuck { summary, findings }
    }
}
