//! Checks a plan against the snapshot, with none of the planner's logic.
//!
//! 1. All that would disappear is in the plan, and nothing that has to be kept would disappear.
//! 2. Each deletion has a reason that holds in the snapshot.
//! 3. Each live member of a target is deleted, kept with a reason, or blocked.
//! 4. What would be destroyed outside the cluster is exactly what the plan lists as its risks.
//! 5. Holds and detachments come before the deletions that need them.
//!
//! What this folder knows of Kubernetes and of other tools is written a second time on purpose. A layer test keeps it
//! from calling the planner, whose mistakes it would then share.

mod cascades;
mod case;
mod reasons;
mod risks;

use std::ops::Deref;

use self::case::{Case, Verdict};
use crate::model::error::Result;
use crate::model::progress::Progress;
use crate::model::request::Request;
use crate::snapshot::view::View;
use crate::teardown::plan::Plan;

/// A plan that has passed, or that is refused and so changes nothing. Only [`verify`] makes one.
#[derive(Debug)]
pub struct Verified(Plan);

impl Verified {
    pub fn into_plan(self) -> Plan {
        self.0
    }
}

impl Deref for Verified {
    type Target = Plan;

    fn deref(&self) -> &Plan {
        &self.0
    }
}

pub fn verify(view: &View, request: &Request, progress: &Progress, mut plan: Plan) -> Result<Verified> {
    if plan.refusals.is_empty() {
        let verdict = check(&Case::new(view, request, progress, &plan));
        view.settle()?;
        verdict?;
    }
    // Nothing else reads them, and a run holds on to its plan.
    plan.inventories = Vec::new();
    Ok(Verified(plan))
}

fn check(case: &Case) -> Verdict {
    cascades::check(case)?;
    reasons::check(case)?;
    case.check_members()?;
    risks::check(case)
}
