//! What is kept stands in the way of the request, or the request to keep something has no effect.

use std::collections::BTreeMap;

use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::NAMESPACE;
use crate::model::inventory::MemberRole;
use crate::model::keep::{KeepReason, KeptObject};
use crate::model::options::Include;
use crate::model::origin::Origin;
use crate::model::refusal::{RefusalCause, Resolution};
use crate::model::target::{Source, Target};
use crate::model::warning::Warning;
use crate::teardown::matcher::ResolvedPattern;
use crate::teardown::plan::Objections;
use crate::teardown::scope::{self, KeptEntry, Scope, ScopeEntry};
use crate::teardown::stakes;

/// Something that the user named would be kept. Reporting success for that would be a false "done".
pub(super) fn target_is_kept(scope: &Scope, objections: &mut Objections) {
    for kept in scope.kept.values().filter(|kept| has_to_be_deleted(scope, kept)) {
        // What is kept only since the run began is reported as that.
        if scope.context.progress.was_planned(&kept.entry.object) {
            continue;
        }
        let objects = match &kept.reason {
            KeepReason::Requested | KeepReason::NotOurs(_) if kept.entry.is_target() => continue,
            KeepReason::Contains { objects, .. } => objects.clone(),
            _ => Vec::new(),
        };
        let resolutions = Vec::from_iter(way_to_delete(&kept.reason));
        objections.refuse(RefusalCause::TargetIsKept(kept.to_kept_object()), objects, resolutions);
    }

    if scope.context.progress.has_begun || scope.context.platform.is_some() {
        return;
    }
    for inventory in &scope.context.targets {
        let target = &inventory.source;
        if let (Source::Release(_) | Source::Named(_), Some(name)) = (target, target.namespace()) {
            let namespace = ObjectRef::cluster_scoped(NAMESPACE, name);
            if scope::keeps_contents(scope, &namespace, target) {
                let resolutions = vec![Resolution::KeepOnlyNamespace(namespace.clone())];
                objections.refuse(
                    RefusalCause::InKeptNamespace { target: target.clone(), namespace },
                    Vec::new(),
                    resolutions,
                );
            }
        }
    }
}

/// Whether the request cannot be met while the object exists.
fn has_to_be_deleted(scope: &Scope, kept: &KeptEntry) -> bool {
    let entry = &kept.entry;
    let is_marked_record = entry.root.role == Some(MemberRole::Record) && matches!(kept.reason, KeepReason::Marked(_));
    let is_to_be_replaced = scope.context.options.is_replacement && kept.reason == KeepReason::Requested;
    entry.is_target() || (entry.origin == Origin::Member && (is_marked_record || is_to_be_replaced))
}

pub(super) fn way_to_delete(reason: &KeepReason) -> Option<Resolution> {
    match reason {
        KeepReason::Shared(_) => Some(Resolution::DeleteHoldersFirst),
        _ => reason.overridden_by().map(Resolution::Include),
    }
}

fn ways_to_delete(kept: &[KeptObject]) -> Vec<Resolution> {
    let mut resolutions = Vec::new();
    for resolution in kept.iter().filter_map(|kept| way_to_delete(&kept.reason)) {
        if !resolutions.contains(&resolution) {
            resolutions.push(resolution);
        }
    }
    resolutions
}

/// Every object that some manifests name would be kept. Reporting success for that would be a false "done".
pub(super) fn manifests_are_kept(scope: &Scope, objections: &mut Objections) {
    let context = scope.context;
    // Once the rest is deleted, only what is kept remains.
    if context.progress.is_under_way() {
        return;
    }

    let files = context
        .request
        .targets
        .iter()
        .filter(|target| matches!(target, Target::Manifests { .. } | Target::State { .. }));
    let sources: Vec<&Source> = files.filter_map(|target| context.target_sources.get(&target.key())).collect();
    for inventory in context.targets.iter().filter(|inventory| sources.contains(&&inventory.source)) {
        if !inventory.includes.is_empty() || inventory.members.iter().any(|member| scope.deletes(&member.id)) {
            continue;
        }
        let entries = inventory.members.iter().filter_map(|member| scope.kept.get(&member.id));
        let kept: Vec<KeptObject> = entries.map(KeptEntry::to_kept_object).collect();
        // A state goes on listing what it retains, and a second run has nothing more to do about that.
        let is_retained =
            matches!(inventory.source, Source::Named(_)) && kept.iter().all(|kept| kept.reason.keeps_its_needs());
        if kept.is_empty() || is_retained {
            continue;
        }

        let resolutions = ways_to_delete(&kept);
        let objects = kept.iter().map(|kept| kept.id.clone()).collect();
        objections.refuse(RefusalCause::ManifestsAreKept(kept), objects, resolutions);
    }
}

/// A namespace that the user named contains objects that must be kept, and deleting it would delete them.
pub(super) fn namespace_contains_kept(scope: &Scope, objections: &mut Objections) {
    let mut by_namespace: BTreeMap<&str, Vec<KeptObject>> = BTreeMap::new();
    for (id, kept) in scope.kept.iter().filter(|(_, kept)| !kept.reason.is_provisional()) {
        by_namespace.entry(id.ns()).or_default().push(kept.to_kept_object());
    }
    for namespace in scope.of_kind(NAMESPACE).filter(|entry| entry.is_target() && !entry.object.terminating) {
        if let Some(inside) = by_namespace.remove(&*namespace.id().name) {
            check_namespace(namespace, inside, objections);
        }
    }
}

fn check_namespace(namespace: &ScopeEntry, inside: Vec<KeptObject>, objections: &mut Objections) {
    // What is kept only for another kept object explains nothing, unless that one is in another namespace.
    let mut causes = inside.clone();
    causes.retain(|kept| !matches!(kept.reason, KeepReason::NeededBy(_)));
    if causes.is_empty() {
        causes.clone_from(&inside);
    }

    let mut resolutions = vec![Resolution::KeepNamespace];
    resolutions.extend(ways_to_delete(&causes));
    if causes.iter().any(|kept| kept.reason == KeepReason::Requested) {
        resolutions.push(Resolution::RemoveKeep);
    }
    let cause = RefusalCause::NamespaceContainsKept { namespace: namespace.id().clone(), kept: causes };
    objections.refuse(cause, inside.into_iter().map(|kept| kept.id).collect(), resolutions);
}

/// A pattern of what to keep matches nothing. A misspelt name leaves unprotected the very object that it means.
pub(super) fn unused_keep(scope: &Scope, objections: &mut Objections) {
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

/// Emptying a cluster would leave an external resource behind, or cannot show that it leaves none.
pub(super) fn cluster_not_empty(scope: &Scope, objections: &mut Objections) {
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
