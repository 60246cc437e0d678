//! A pattern of what to keep matches nothing. A misspelt name leaves unprotected the very object that it means.

use crate::k8s::identity::ObjectRef;
use crate::model::keep::KeepReason;
use crate::model::refusal::{RefusalCause, Resolution};
use crate::model::warning::Warning;
use crate::teardown::checks::Objections;
use crate::teardown::matcher::ResolvedPattern;
use crate::teardown::scope::{KeptEntry, Scope};

pub(super) fn check(scope: &Scope, objections: &mut Objections) {
    let context = scope.context;
    if context.progress.has_begun {
        return;
    }

    for pattern in &context.keep.patterns {
        let follows =
            |kept: &KeptEntry| matches!(&kept.reason, KeepReason::FollowsKept(whole) if pattern.matches(whole));
        if scope.kept.iter().any(|(id, kept)| pattern.matches(id) || follows(kept)) {
            continue;
        }
        let endangered = deleted_of_kind(scope, pattern);
        if endangered.is_empty() || names_something(scope, pattern) {
            objections.warn(Warning::UnusedKeep(pattern.to_pattern()));
        } else {
            let cause = RefusalCause::KeepNamesNothing(pattern.to_pattern());
            objections.refuse(cause, endangered, vec![Resolution::CorrectKeep]);
        }
    }
}

fn deleted_of_kind(scope: &Scope, pattern: &ResolvedPattern) -> Vec<ObjectRef> {
    let of_kind = scope.entries.iter().filter(|entry| entry.id().kind == pattern.kind);
    of_kind.filter(|entry| !entry.object.terminating).map(|entry| entry.id().clone()).collect()
}

/// Whether the object exists beside those of the plan. One in an unrelated namespace is not what the user meant.
fn names_something(scope: &Scope, pattern: &ResolvedPattern) -> bool {
    let is_nearby = |id: &ObjectRef| id.namespace.as_ref().is_none_or(|name| scope.reach.namespaces.contains(name));
    scope.context.view.seen_of(&pattern.kind).any(|object| pattern.matches(&object.id) && is_nearby(&object.id))
}
