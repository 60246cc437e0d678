//! The one way from a plan to a plan that may be carried out. Delete, prune and replace all pass here, with every plan.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use futures::future::BoxFuture;
use kube_unwind_plan::approval::{Approval, ApprovedPlan, NotCovered, Unapproved};
use kube_unwind_plan::model::error::Result as Planned;
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::model::refusal::{Refusal, RefusalCause, Resolution};
use kube_unwind_plan::model::saved_plan::SavedPlan;
use kube_unwind_plan::model::target::{Target, TargetKey};
use kube_unwind_plan::model::warning::Warning;
use kube_unwind_plan::render::{Outline, PlanHeader};
use kube_unwind_plan::snapshot::view::View;
use kube_unwind_plan::teardown::plan::Plan;
use kube_unwind_plan::verify::Verified;
use tokio::sync::MutexGuard;
use tokio::time::Instant;

use super::tracker::Age;
use crate::client::observe::Reads;
use crate::error::{Result, RunError};
use crate::event::Event;
use crate::run::{Run, Subject};
use crate::state::backup::settings::Backup;
use crate::state::backup::{self, Saver};
use crate::state::lease::Locks;
use crate::util::locked;

/// What the teardowns of one run share. An apply has one for each prune and each replacement.
pub struct Deleter<'a> {
    pub run: &'a Run<'a>,
    pub locks: Locks,
    /// With a saved plan, nobody is asked.
    pub(super) saved_plan: Option<Arc<SavedPlan>>,
    approvals: Mutex<BTreeMap<RequestKey, Approval>>,
    backup: Option<tokio::sync::Mutex<Saver>>,
    backup_warning: Option<Warning>,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct RequestKey {
    targets: Vec<TargetKey>,
    is_replacement: bool,
}

impl<'a> Deleter<'a> {
    pub fn new(run: &'a Run<'a>, backup: Option<&Backup>) -> Self {
        Self {
            run,
            locks: Locks::new(run.api),
            saved_plan: None,
            approvals: Mutex::default(),
            backup: backup.cloned().map(Saver::new).map(Into::into),
            backup_warning: backup.and_then(backup::warning_about),
        }
    }

    /// Does work that may take locks, within the run's time, and releases them however it ends.
    pub async fn with_locks<T>(&self, work: BoxFuture<'_, Result<T>>) -> Result<T> {
        let result = self.run.bounded(self.locks.guarding(work)).await;
        self.locks.release().await;
        result
    }

    /// Where the journal is kept. A saved plan is run without a namespace, and its caller may have only the target's.
    pub(super) fn namespace(&self) -> &str {
        let target = self.saved_plan.as_ref().and_then(|saved| saved.request.targets.first());
        target.and_then(Target::namespace).unwrap_or(self.run.cluster.namespace())
    }

    /// Whether the user has approved a plan, so that the run may have changed something.
    pub(super) fn has_begun(&self) -> bool {
        !locked(&self.approvals).is_empty()
    }

    pub(super) async fn backup(&self) -> Option<MutexGuard<'_, Saver>> {
        Some(self.backup.as_ref()?.lock().await)
    }

    pub async fn backup_path(&self) -> Option<String> {
        Some(self.backup().await?.path()?.display().to_string())
    }

    /// Finds out, before anybody is asked and anything is written, that the plan's backup could not be saved.
    pub async fn probe_backup(&self, plan: &Plan, progress: &Progress) -> Result<()> {
        self.backup().await.map_or(Ok(()), |mut saver| saver.check(self.run, plan, progress))
    }

    fn outline(&self, plan: &Plan, title: Option<String>) -> Outline {
        let header = PlanHeader {
            title,
            has_backup: self.backup.is_some(),
            backup_warning: self.backup_warning.clone(),
            ..self.run.plan_header()
        };
        Outline::new(plan, header, &self.run.cluster.wording)
    }

    pub fn show(&self, plan: &Plan, title: Option<String>) -> Arc<Outline> {
        for warning in &plan.warnings {
            self.run.mark_shown(warning);
        }
        let shown = Arc::new(self.outline(plan, title));
        self.run.emit(Event::Plan { plan: shown.clone() });
        shown
    }

    /// Answers a question from new reads, and says how old those are. `earlier` is the age of the search before.
    pub(super) async fn search<T: Send>(
        &self,
        earlier: Option<Age>,
        question: impl Fn(&View) -> Planned<T> + Sync,
    ) -> Result<(T, Reads, Age)> {
        let api = self.run.api;
        let began = Instant::now();
        let mut reads = api.no_reads().await?;
        let answer = api.answer(&mut reads, question).await?;

        let outages = if api.has_recovered_since(began) { earlier.map_or(0, |age| age.outages) + 1 } else { 0 };
        let age = Age { began, ended: Instant::now(), lists: reads.count_lists(), outages };
        Ok((answer, reads, age))
    }

    pub fn approve(&self, subject: &Subject, mut plan: Verified, progress: &Progress) -> Result<ApprovedPlan> {
        if !plan.refusals.is_empty() {
            return Err(RunError::Refused(plan.into_plan().refusals));
        }

        let key =
            RequestKey { targets: subject.request.keys(), is_replacement: subject.request.options.is_replacement };
        // The lock is not held while the user is asked.
        let earlier = locked(&self.approvals).remove(&key);
        let is_first = earlier.is_none();
        let mut approval = match (earlier, &self.saved_plan) {
            (Some(approval), _) => approval,
            (None, Some(saved)) => Approval::of_saved(saved, &plan).map_err(|cause| self.refusal(cause))?,
            (None, None) => self.ask_first(subject, &plan)?,
        };

        let approved = loop {
            match approval.check(plan, progress) {
                Ok(approved) => break approved,
                Err(unapproved) => plan = self.ask_again(subject, *unapproved)?,
            }
            approval.grant(&plan);
        };
        if is_first && self.saved_plan.is_some() {
            self.show(approved.plan(), subject.title.clone());
        }
        locked(&self.approvals).insert(key, approval);
        Ok(approved)
    }

    fn ask_first(&self, subject: &Subject, plan: &Plan) -> Result<Approval> {
        if !plan.nodes.is_empty() || !plan.releases.deleted.is_empty() {
            let shown = self.show(plan, subject.title.clone());
            match &plan.data_loss {
                Some(refusal) if !self.run.ask(|observer| observer.confirm_data_loss(&shown)) => {
                    return Err(RunError::Refused(vec![refusal.clone()]));
                }
                None if !self.run.ask(|observer| observer.confirm(&shown)) => return Err(RunError::NotConfirmed),
                _ => {}
            }
        } else if !plan.kept.is_empty() {
            // There is nothing to ask, but the user should see why everything is kept.
            self.show(plan, subject.title.clone());
        }

        let mut approval = Approval::default();
        approval.grant(plan);
        Ok(approval)
    }

    /// Returns the plan if the user agrees to it.
    fn ask_again(&self, subject: &Subject, unapproved: Unapproved) -> Result<Verified> {
        let NotCovered::Newcomers(newcomers) = &unapproved.cause else { return Err(self.refusal(unapproved.cause)) };

        // It is not an event yet, since a program that reads events takes a plan for what will be done.
        let larger = self.outline(&unapproved.plan, subject.title.clone());
        if self.saved_plan.is_none() && self.run.ask(|observer| observer.confirm_growth(&larger, newcomers)) {
            self.show(&unapproved.plan, subject.title.clone());
            return Ok(unapproved.plan);
        }
        Err(self.refusal(unapproved.cause))
    }

    fn refusal(&self, cause: NotCovered) -> RunError {
        let resolutions = match self.saved_plan {
            Some(_) => vec![Resolution::SavePlanAgain],
            None => vec![Resolution::ReviewAgain, Resolution::KeepThem],
        };
        let (cause, objects) = match cause {
            NotCovered::Refused(refusals) => return RunError::Refused(refusals),
            NotCovered::OtherCluster => return RunError::refused(RefusalCause::ClusterChanged, Vec::new()),
            NotCovered::Newcomers(newcomers) => (RefusalCause::PlanGrew, newcomers),
            NotCovered::NotChecked(check) => (RefusalCause::NoLongerChecked(check), Vec::new()),
        };
        RunError::Refused(vec![Refusal { cause, objects, resolutions }])
    }
}
