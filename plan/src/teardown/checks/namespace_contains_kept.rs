//! A namespace that the user named contains objects that must be kept, and deleting it would delete them.

use crate::k8s::kinds::NAMESPACE;
use crate::model::keep::{KeepReason, KeptObject};
use crate::model::refusal::{RefusalCause, Resolution};
use crate::teardown::checks::Objections;
use crate::teardown::checks::target_is_kept::way_to_delete;
use crate::teardown::scope::{KeptEntry, Scope, ScopeEntry};

pub(super) fn check(scope: &Scope, objections: &mut Objections) {
    for namespace in scope.of_kind(NAMESPACE) {
        if namespace.is_target() && !namespace.object.terminating {
            check_namespace(scope, &namespace, objections);
        }
    }
}

fn check_namespace(scope: &Scope, namespace: &ScopeEntry, objections: &mut Objections) {
    let is_inside = |kept: &&KeptEntry| kept.entry.id().ns() == &*namespace.id().name && !kept.reason.is_provisional();
    let inside: Vec<KeptObject> = scope.kept.values().filter(is_inside).map(KeptEntry::to_kept_object).collect();
    if inside.is_empty() {
        return;
    }

    // What is kept only for another kept object explains nothing, unless that one is in another namespace.
    let mut causes = inside.clone();
    causes.retain(|kept| !matches!(kept.reason, KeepReason::NeededBy(_)));
    if causes.is_empty() {
        causes.clone_from(&inside);
    }

    let mut resolutions = vec![Resolution::KeepNamespace];
    for resolution in causes.iter().filter_map(|kept| way_to_delete(&kept.reason)) {
        if !resolutions.contains(&resolution) {
            resolutions.push(resolution);
        }
    }
    if causes.iter().any(|kept| kept.reason == KeepReason::Requested) {
        resolutions.push(Resolution::RemoveKeep);
    }
    let cause = RefusalCause::NamespaceContainsKept { namespace: namespace.id().clone(), kept: causes };
    objections.refuse(cause, inside.into_iter().map(|kept| kept.id).collect(), resolutions);
}
