//! The one way from a plan to a plan that may be carried out. Delete, prune and replace all pass here, with every plan.

use std::collections::BTreeMap;

use kube_unwind_plan::approval::{Approval, ApprovedPlan, NotCovered, Unapproved};
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::model::refusal::{Refusal, RefusalCause, Resolution};
use kube_unwind_plan::model::request::Request;
use kube_unwind_plan::model::target::TargetKey;
use kube_unwind_plan::render;
use kube_unwind_plan::teardown::plan::{Plan, QUIET_PERIOD};
use kube_unwind_plan::verify::Verified;
use tokio::time::Instant;

use crate::error::{Result, RunError};
use crate::run::Run;
use crate::sync::locked;

/// A request, and what its plans are called.
pub struct Subject<'r> {
    pub request: &'r Request,
    /// With `None`, a plan's title names what it deletes.
    pub title: Option<String>,
}

impl Subject<'_> {
    pub fn title_of(&self, plan: &Plan) -> String {
        self.title.clone().unwrap_or_else(|| render::source::title(plan))
    }
}

/// What the user has approved in one run. An apply has a request for each prune and each replacement.
pub type Approvals = BTreeMap<RequestKey, Approval>;

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct RequestKey {
    targets: Vec<TargetKey>,
    is_replacement: bool,
}

/// If the user or a lock has taken a while, the plan must be made again before anything is done.
pub fn is_fresh(planned_at: Instant) -> bool {
    planned_at.elapsed() <= QUIET_PERIOD
}

pub fn approve(run: &Run<'_>, subject: &Subject, mut plan: Verified, progress: &Progress) -> Result<ApprovedPlan> {
    if !plan.refusals.is_empty() {
        return Err(RunError::Refused(plan.into_plan().refusals));
    }

    let key = RequestKey { targets: subject.request.keys(), is_replacement: subject.request.options.is_replacement };
    // The lock is not held while the user is asked.
    let earlier = locked(&run.approvals).remove(&key);
    let is_first = earlier.is_none();
    let mut approval = match (earlier, &run.saved_plan) {
        (Some(approval), _) => approval,
        (None, Some(saved)) => Approval::of_saved(saved, &plan).map_err(|cause| refusal(run, cause))?,
        (None, None) => ask_first(run, subject, &plan)?,
    };

    let approved = loop {
        match approval.check(plan, progress) {
            Ok(approved) => break approved,
            Err(unapproved) => plan = ask_again(run, subject, *unapproved)?,
        }
        approval.grant(&plan);
    };
    if is_first && run.saved_plan.is_some() {
        run.show(approved.plan(), subject.title.clone());
    }
    locked(&run.approvals).insert(key, approval);
    Ok(approved)
}

fn ask_first(run: &Run<'_>, subject: &Subject, plan: &Plan) -> Result<Approval> {
    if !plan.nodes.is_empty() || !plan.releases.deleted.is_empty() {
        let shown = run.show(plan, subject.title.clone());
        match &plan.data_loss {
            Some(refusal) if !run.ask(|observer| observer.confirm_data_loss(&shown)) => {
                return Err(RunError::Refused(vec![refusal.clone()]));
            }
            None if !run.ask(|observer| observer.confirm(&shown)) => return Err(RunError::NotConfirmed),
            _ => {}
        }
    } else if !plan.kept.is_empty() {
        // There is nothing to ask, but the user should see why everything is kept.
        run.show(plan, subject.title.clone());
    }

    let mut approval = Approval::default();
    approval.grant(plan);
    Ok(approval)
}

/// Returns the plan if the user agrees to it.
fn ask_again(run: &Run<'_>, subject: &Subject, unapproved: Unapproved) -> Result<Verified> {
    let NotCovered::Newcomers(newcomers) = &unapproved.cause else { return Err(refusal(run, unapproved.cause)) };

    // It is not an event yet, since a program that reads events takes a plan for what will be done.
    let larger = run.outline(&unapproved.plan, subject.title.clone());
    let newcomers: Vec<_> = newcomers.iter().map(Into::into).collect();
    if run.saved_plan.is_none() && run.ask(|observer| observer.confirm_growth(&larger, &newcomers)) {
        run.show(&unapproved.plan, subject.title.clone());
        return Ok(unapproved.plan);
    }
    Err(refusal(run, unapproved.cause))
}

fn refusal(run: &Run<'_>, cause: NotCovered) -> RunError {
    let resolutions = match run.saved_plan {
        Some(_) => vec![Resolution::SavePlanAgain],
        None => vec![Resolution::ReviewAgain, Resolution::KeepThem],
    };
    let (cause, objects) = match cause {
        NotCovered::Refused(refusals) => return RunError::Refused(refusals),
        NotCovered::OtherCluster => return RunError::refused(RefusalCause::ClusterChanged),
        NotCovered::Newcomers(newcomers) => (RefusalCause::PlanGrew, newcomers),
        NotCovered::NotChecked(check) => (RefusalCause::NoLongerChecked(check), Vec::new()),
    };
    RunError::Refused(vec![Refusal { cause, objects, resolutions }])
}
