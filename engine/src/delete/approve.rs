//! The one way from a plan to a plan that may be carried out. Delete, prune and replace all pass here, with every plan.

use std::collections::BTreeMap;

use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::model::refusal::{Refusal, RefusalCause, Resolution};
use kube_unwind_plan::model::request::Request;
use kube_unwind_plan::model::target::TargetKey;
use kube_unwind_plan::teardown::approval::{Approval, ApprovedPlan, NotCovered, Unapproved};
use kube_unwind_plan::teardown::plan::{Plan, QUIET_PERIOD};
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

pub fn approve(run: &Run<'_>, subject: &Subject, mut plan: Plan, progress: &Progress) -> Result<ApprovedPlan> {
    if !plan.refusals.is_empty() {
        return Err(RunError::Refused(plan.refusals));
    }

    let key = RequestKey { targets: subject.request.keys(), is_replacement: subject.request.options.is_replacement };
    // The lock is not held while the user is asked.
    let earlier = locked(&run.approvals).remove(&key);
    let mut approval = match earlier {
        Some(approval) => approval,
        None => ask_first(run, subject, &plan)?,
    };

    let approved = loop {
        match approval.check(plan, progress) {
            Ok(approved) => break approved,
            Err(unapproved) => plan = ask_again(run, subject, *unapproved)?,
        }
        approval.grant(&plan);
    };
    locked(&run.approvals).insert(key, approval);
    Ok(approved)
}

fn ask_first(run: &Run<'_>, subject: &Subject, plan: &Plan) -> Result<Approval> {
    if !plan.nodes.is_empty() || !plan.releases.deleted.is_empty() {
        let shown = run.show(plan, subject.title.clone());
        if !run.ask(|observer| observer.confirm(&shown)) {
            return Err(RunError::NotConfirmed);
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
fn ask_again(run: &Run<'_>, subject: &Subject, unapproved: Unapproved) -> Result<Plan> {
    let NotCovered::Newcomers(newcomers) = unapproved.cause else {
        let refusal = Refusal { cause: RefusalCause::ClusterChanged, objects: Vec::new(), resolutions: Vec::new() };
        return Err(RunError::Refused(vec![refusal]));
    };

    // It is not an event yet, since a program that reads events takes a plan for what will be done.
    let larger = run.outline(&unapproved.plan, subject.title.clone());
    let public_newcomers: Vec<_> = newcomers.iter().map(Into::into).collect();
    if run.ask(|observer| observer.confirm_growth(&larger, &public_newcomers)) {
        run.show(&unapproved.plan, subject.title.clone());
        return Ok(unapproved.plan);
    }

    let resolutions = vec![Resolution::ReviewAgain, Resolution::KeepThem];
    Err(RunError::Refused(vec![Refusal { cause: RefusalCause::PlanGrew, objects: newcomers, resolutions }]))
}
