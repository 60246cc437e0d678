//! Finds out whether the API server would let a controller remove its finalizers.

use crate::inspect::why::findings::Blocker;
use crate::inspect::why::{Cause, Remedy, fields};
use crate::k8s::identity::Within;
use crate::k8s::kinds::{API_SERVICE, SECRET};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::snapshot::best_effort::Check;
use crate::snapshot::read::{DryRunOutcome, FinalizerRemoval};
use crate::snapshot::view::View;

/// The answer counts only once the view has settled.
pub fn is_safe(view: &View, object: &Object) -> bool {
    // A webhook's message could quote the Secret's values.
    if object.is(SECRET) {
        return false;
    }

    // An aggregated API server is free to ignore `dryRun`, and would then really remove the finalizers. So the kind
    // must be built in or have a CRD.
    let kind = &object.id.kind;
    let hints = view.best_effort(Check::Hint);
    let api_services = hints.list_if_served(API_SERVICE, Within::Cluster, Depth::Full);
    if api_services.iter().any(|api_service| fields::is_aggregating(api_service, &kind.group)) {
        return false;
    }
    !kind.is_custom() || view.catalog().crd_of(kind).is_some_and(|crd| hints.get(&crd, Depth::Metadata).is_some())
}

/// The caller must check [`is_safe`] first.
pub fn finalizer_removal(view: &View, object: &LiveObject) -> Option<Blocker> {
    let removed: Vec<_> = object.controller_finalizers().collect();
    let remaining = object.finalizers.iter().filter(|name| !removed.contains(name)).cloned().collect();
    let removal = FinalizerRemoval { object: object.id.clone(), version: object.version.clone(), remaining };

    let cause = match view.dry_run(removal) {
        DryRunOutcome::Inconclusive => return None,
        DryRunOutcome::Rejected { message } => Cause::FinalizerRemovalRejected { message: message.clone() },
        DryRunOutcome::Admitted { finalizers } => {
            let names: Vec<_> = finalizers.iter().filter(|name| removed.contains(name)).cloned().collect();
            if names.is_empty() {
                return None;
            }
            Cause::FinalizersRestored { names }
        }
    };
    Some(Blocker::new(object, cause, vec![Remedy::ListWebhooks]))
}
