//! Whether an object that the scope has reached must be kept after all.

use crate::installers;
use crate::k8s::kinds::{CONTROLLER_REVISION, DATA, IRREPLACEABLE, NAMESPACE, REPLICA_SET, SYSTEM_NAMESPACES};
use crate::k8s::object::Object;
use crate::k8s::shapes::Pv;
use crate::model::hold;
use crate::model::inventory::MemberRole;
use crate::model::keep::KeepReason;
use crate::model::marks::{Holder, Mark};
use crate::model::options::Include;
use crate::model::origin::Origin;
use crate::model::release::marked_by;
use crate::teardown::scope::{Scope, ScopeEntry, membership};

pub(super) fn reason_to_keep(scope: &Scope, entry: &ScopeEntry) -> Option<KeepReason> {
    // Keeping every Secret does not mean the release's record, which would then say that it is still installed.
    let is_record = entry.origin == Origin::Member && entry.root.role == Some(MemberRole::Record);
    if scope
        .context
        .keep
        .patterns
        .iter()
        .any(|pattern| pattern.matches(entry.id()) && (pattern.name.is_some() || !is_record))
    {
        return Some(KeepReason::Requested);
    }
    if scope.context.request.prune.as_ref().is_some_and(|prune| prune.input.contains(entry.id())) {
        return Some(KeepReason::InInput);
    }
    if is_to_be_held(scope, &entry.object) {
        return Some(KeepReason::HeldVolume);
    }
    let reason = match scope.must_keep.get(&entry.object.uid) {
        // A namespace that is kept for something in it may gain a marker, which keeps the rest of its contents too.
        Some(reason) if reason.fails_the_request(entry.id()) => marked(scope, entry).unwrap_or_else(|| reason.clone()),
        Some(reason) => reason.clone(),
        None => own_reason(scope, entry)?,
    };
    // Nothing can keep what the control plane is deleting already.
    if scope.context.view.is_being_deleted(&entry.object) { None } else { Some(reason) }
}

fn marked(scope: &Scope, entry: &ScopeEntry) -> Option<KeepReason> {
    let marker = entry.policy.keep_marker().filter(|_| !scope.context.options.includes(&Include::Kept))?;
    Some(KeepReason::Marked(marker.clone()))
}

fn own_reason(scope: &Scope, entry: &ScopeEntry) -> Option<KeepReason> {
    let options = scope.context.options;
    let object = &entry.object;

    if scope.context.platform.as_ref().is_some_and(|platform| platform.protects(object)) {
        return Some(KeepReason::Platform);
    }
    if !has_copied_annotations(entry) {
        if let Some(reason) = marked(scope, entry) {
            return Some(reason);
        }
        let holders = other_holders(scope, entry);
        if !holders.is_empty() {
            return Some(KeepReason::Shared(holders));
        }
        let adopters = adopters(scope, entry);
        if !adopters.is_empty() {
            return Some(KeepReason::Adopted(adopters));
        }
    }

    if let Some(selection) = &scope.context.request.selection
        && entry.is_target()
        && !selection.selector.matches(&object.labels)
    {
        return Some(KeepReason::NoLongerPart(entry.root.source.clone()));
    }
    if was_switched_to_retain(scope, object) {
        return Some(KeepReason::RetainedVolume);
    }
    // One that a PVC of the plan releases is waited for, since its driver may try again.
    if would_leak_its_disk(object) && entry.origin != Origin::Reclaimed && !options.includes(&Include::Kept) {
        return Some(KeepReason::UnreclaimedVolume);
    }
    if options.is_replacement && IRREPLACEABLE.contains(&object.id.kind.parts()) {
        return Some(KeepReason::Irreplaceable);
    }
    if object.is(NAMESPACE) && SYSTEM_NAMESPACES.contains(&&*object.id.name) {
        return Some(KeepReason::SystemNamespace);
    }
    let is_left_crd = entry.origin == Origin::Member && entry.root.role == Some(MemberRole::LeftCrd);
    if is_left_crd && !options.includes(&Include::Crds) {
        return Some(KeepReason::LeftCrd);
    }
    let is_from_hook = entry.origin == Origin::Member && entry.root.role == Some(MemberRole::HookLeftover);
    if is_from_hook && DATA.contains(&object.id.kind.parts()) && !options.includes(&Include::Volumes) {
        return Some(KeepReason::HookData);
    }
    None
}

/// An object that is in the plan by name or by place may have any marks, and a member keeps its own mark when another
/// installer takes it over. Either is adopted if it has gained a mark.
fn adopters(scope: &Scope, entry: &ScopeEntry) -> Vec<Holder> {
    let live = &entry.object;
    let is_by_name_or_place = entry.origin == Origin::Dependent
        || (entry.origin != Origin::Descendant && entry.root.role == Some(MemberRole::Pinned));
    let own_mark = entry.mark.as_deref().filter(|mark| matches!(mark, Mark::Installation(_)) && !is_by_name_or_place);
    let Some(earlier) = scope.context.progress.outstanding.get(&live.id) else { return Vec::new() };
    // Whatever installation has adopted it is deleted too when the cluster is emptied.
    if (!is_by_name_or_place && own_mark.is_none())
        || scope.context.platform.is_some()
        || earlier.object.uid != live.uid
    {
        return Vec::new();
    }

    let before = installers::marking(&earlier.object);
    let mut gained = installers::marking(live);
    gained.retain(|holder| !before.contains(holder));
    if let Some(own) = own_mark {
        gained.retain(
            |holder| !matches!(holder, Holder::Installation(other) if membership::is_own_mark(scope, own, other)),
        );
    }
    gained
}

fn is_to_be_held(scope: &Scope, object: &Object) -> bool {
    let Some(volume) = object.as_pv() else { return false };
    let would_be_destroyed = volume.is_deleted_with_its_claim() && volume.claim().is_some();
    scope.context.options.hold_volumes && !object.terminating && (would_be_destroyed || hold::is_held(object))
}

/// Whether this is a driver's volume that is meant to be destroyed, and that no driver is going to destroy.
fn would_leak_its_disk(object: &Object) -> bool {
    let Some(volume) = object.as_pv().filter(|volume| volume.is_deleted_with_its_claim()) else { return false };
    let has_driver = volume.spec.csi.is_some() || object.annotations.get("pv.kubernetes.io/provisioned-by").is_some();

    has_driver && !object.has_disk_to_reclaim()
}

fn was_switched_to_retain(scope: &Scope, live: &Object) -> bool {
    let Some(volume) = live.as_pv() else { return false };
    let earlier = scope.context.progress.outstanding.get(&live.id).and_then(|earlier| earlier.object.as_pv());
    earlier.is_some_and(Pv::is_deleted_with_its_claim) && !volume.is_deleted_with_its_claim()
}

/// A Deployment copies its annotations to its ReplicaSets, where they mean nothing.
fn has_copied_annotations(entry: &ScopeEntry) -> bool {
    entry.origin == Origin::Descendant && matches!(entry.id().kind.parts(), REPLICA_SET | CONTROLLER_REVISION)
}

fn other_holders(scope: &Scope, entry: &ScopeEntry) -> Vec<Holder> {
    let object = &entry.object;
    let mut holders = Vec::new();

    // If the user names an object or its namespace, being a member of one release does not keep it. Being shared does.
    let is_indirect = matches!(entry.origin, Origin::Descendant | Origin::TemplatePvc | Origin::Companion);
    if is_indirect || entry.policy.is_shared() || marked_by(object).count() > 1 {
        holders.extend(scope.remaining_releases(object).into_iter().map(Holder::Release));
    }

    if entry.origin != Origin::Descendant {
        for sharer in installers::sharers(&object.annotations) {
            if !scope.has(&sharer.object) && !scope.context.view.is_absent(&sharer.object) {
                holders.push(Holder::Installation(sharer.installation));
            }
        }
    }
    holders
}
