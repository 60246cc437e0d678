//! What a later plan could not check, although the approved one could.
//!
//! Such a plan may lack an ordering, a refusal or a kept object, and the user was never told of that risk.

use super::Approval;
use crate::k8s::kinds::NAMESPACE;
use crate::model::progress::Progress;
use crate::snapshot::best_effort::{Check, SkippedCheck};
use crate::teardown::plan::{Action, Node, Plan};

#[derive(Debug)]
pub(super) struct Gaps {
    pub checks: Vec<SkippedCheck>,
    /// The one that holds back every node. The others hold back only namespaces.
    serious: Option<usize>,
}

impl Gaps {
    pub fn of(approval: &Approval, plan: &Plan, progress: &Progress) -> Self {
        let lost_kinds = plan.coverage.lost_since(&approval.coverage);
        let mut checks = Vec::new();
        for skipped in &plan.skipped_checks {
            let is_own_doing = skipped.failure.is_forbidden() && progress.has_deleted_own_permissions;
            let mut lost = skipped.clone();
            lost.kinds.retain(|kind| lost_kinds.contains(kind));
            lost.groups.retain(|group| lost_kinds.iter().any(|kind| kind.group == *group));
            if !is_own_doing && (!lost.kinds.is_empty() || !lost.groups.is_empty()) {
                checks.push(lost);
            }
        }
        let serious = checks.iter().position(|skipped| is_serious(approval, progress, skipped));
        Self { checks, serious }
    }

    pub fn hold_on(&self, node: &Node) -> Option<&SkippedCheck> {
        let writes =
            matches!(node.action, Action::Delete | Action::Edit(_) | Action::Hooks(_) | Action::Await(Some(_)));
        if !writes || node.object.terminating {
            return None;
        }
        match self.serious {
            Some(index) => self.checks.get(index),
            None if node.object.is(NAMESPACE) => self.checks.first(),
            None => None,
        }
    }
}

/// The search covers every kind, and an unrelated API that is down must not stop a whole teardown. It matters if it
/// hides an object of the plan, whose controller is then unknown, or a kept one, which is then not detached.
fn is_serious(approval: &Approval, progress: &Progress, skipped: &SkippedCheck) -> bool {
    let mut known = progress.outstanding().map(|planned| &planned.object.id).chain(&approval.kept);
    skipped.check != Check::Search || known.any(|id| skipped.concerns(&id.kind))
}
