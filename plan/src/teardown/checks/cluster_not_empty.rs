//! Emptying a cluster would leave an external resource behind, or cannot show that it leaves none.

use super::Objections;
use crate::model::keep::KeepReason;
use crate::model::options::Include;
use crate::model::refusal::{RefusalCause, Resolution};
use crate::teardown::scope::Scope;
use crate::teardown::stakes;

pub(super) fn check(scope: &Scope, objections: &mut Objections) {
    if scope.context.platform.is_none() {
        return;
    }

    let mut undecided = Vec::new();
    for kept in stakes::kept_with_external_resource(scope) {
        if !is_kept_on_request(scope, &kept.reason) {
            undecided.push(kept.entry.id().clone());
        }
    }
    if !undecided.is_empty() {
        let mut resolutions = vec![Resolution::Keep(undecided.clone())];
        if !scope.context.options.includes(&Include::Kept) {
            resolutions.push(Resolution::Include(Include::Kept));
        }
        objections.refuse(RefusalCause::KeepsExternalResources, undecided, resolutions);
    }

    // Once the run has begun, a read that fails holds back what it concerns, and the end of the run.
    if scope.context.progress.has_begun {
        return;
    }
    for check in scope.context.view.skipped_checks() {
        let mut groups = check.kinds.iter().map(|kind| &kind.group).chain(&check.groups);
        if !groups.all(|group| scope.deletes_api_service_of(group)) {
            objections.refuse(RefusalCause::ClusterUnreadable(Box::new(check)), Vec::new(), Vec::new());
            return;
        }
    }
}

fn is_kept_on_request(scope: &Scope, reason: &KeepReason) -> bool {
    match reason {
        KeepReason::FollowsKept(ancestor) => scope.context.keep.matches(ancestor),
        reason => *reason == KeepReason::Requested,
    }
}
