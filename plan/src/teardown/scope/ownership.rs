//! Whose an object is. A record alone proves nothing: the object may have been replaced or taken over, and another
//! installation may have it too.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::successors;

use super::state::{Scope, ScopeEntry};
use crate::external;
use crate::graph::controllers::Permission;
use crate::installers::{self, Existence, managers};
use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::kinds::NAMESPACE;
use crate::k8s::object::Object;
use crate::model::inventory::{Member, MemberRole};
use crate::model::keep::{KeepReason, NotOurs};
use crate::model::marks::{Holder, InstallationRef, Mark};
use crate::model::options::Include;
use crate::model::origin::Origin;
use crate::model::release::{ReleaseId, marked_by};
use crate::model::target::Source;
use crate::snapshot::read::Unreadable;
use crate::store::record;

/// `None` means that the object is the member.
pub(super) fn why_not_ours(scope: &Scope, mark: Option<&Mark>, member: &Member, live: &Object) -> Option<NotOurs> {
    if is_aggregated_role_back(scope, live) {
        return None;
    }
    match (member.role, mark) {
        (MemberRole::Member, Some(Mark::Release(release))) => of_release_member(scope, release, member, live),
        (MemberRole::Member, Some(mark)) if installers::is_marked(mark, live) => {
            // A release that adopts an object notes the marks that it had. If ours is not among those, we marked it last.
            let was_marked_since = !installers::later_marks_on(live).is_empty();
            if was_marked_since { None } else { held_by_release(scope, live) }
        }
        (MemberRole::Member, _) => Some(belongs_to(installers::marks_on(live)).unwrap_or(NotOurs::Unmarked)),
        (MemberRole::HookLeftover, _) if !installers::is_hook(live) => Some(NotOurs::Replaced),
        (MemberRole::LeftCrd, _) if member.is_inferred_crd() && !is_same_object(scope, member, live) => {
            Some(NotOurs::Replaced)
        }
        (MemberRole::LeftCrd | MemberRole::HookLeftover, _) => of_unmarked_member(scope, mark, live),
        _ if is_same_object(scope, member, live) => None,
        (MemberRole::Pinned, _) if member.uid.is_none() => {
            held_by_release(scope, live).or(belongs_to(installers::marks_on(live))).or(Some(NotOurs::Unproven))
        }
        _ => Some(NotOurs::Replaced),
    }
}

fn of_release_member(scope: &Scope, release: &ReleaseId, member: &Member, live: &Object) -> Option<NotOurs> {
    if !is_same_object(scope, member, live) && !release.has_applied(live) {
        return Some(NotOurs::Replaced);
    }
    if let Some(adopted) = belongs_to(installers::later_marks_on(live)) {
        return Some(adopted);
    }
    if marked_by(live).any(|marked| marked == *release) { None } else { held_by_release(scope, live) }
}

/// A member that its installer does not mark is ours unless somebody else has marked it.
fn of_unmarked_member(scope: &Scope, mark: Option<&Mark>, live: &Object) -> Option<NotOurs> {
    if let Some(adopted) = held_by_release(scope, live) {
        return Some(adopted);
    }
    let mut others = installers::marks_on(live);
    if let Some(mark) = mark {
        others.retain(|other| !is_own_mark(scope, mark, other));
    }
    belongs_to(others)
}

/// An installer that works through ours, as a HelmRelease does through Helm, counts if it is deleted too.
pub(super) fn is_own_mark(scope: &Scope, ours: &Mark, other: &InstallationRef) -> bool {
    installers::is_same_installer(ours, other)
        || installers::delegating_object(ours, other)
            .is_some_and(|id| scope.deletes(&id) || scope.context.view.is_absent(&id))
}

fn held_by_release(scope: &Scope, live: &Object) -> Option<NotOurs> {
    let holders: Vec<Holder> = record::holders(scope.context.view, live).into_iter().map(Holder::Release).collect();
    if holders.is_empty() { None } else { Some(NotOurs::BelongsTo(holders)) }
}

fn belongs_to(installations: Vec<InstallationRef>) -> Option<NotOurs> {
    let holders: Vec<Holder> = installations.into_iter().map(Holder::Installation).collect();
    if holders.is_empty() { None } else { Some(NotOurs::BelongsTo(holders)) }
}

fn is_same_object(scope: &Scope, member: &Member, live: &Object) -> bool {
    member.uid.as_ref() == Some(&live.uid) || is_back_for_same_external_resource(scope, live)
}

/// A reconcile in flight may create a deleted holder again, which would build its external resource again.
fn is_back_for_same_external_resource(scope: &Scope, live: &Object) -> bool {
    let context = scope.context;
    let known = &context.progress.journal.external_resources;
    if known.is_empty() || !context.progress.saw_deletion_of(&live.id) {
        return false;
    }
    let resource = external::of(context.view, &context.options.rules, live);
    resource.is_some_and(|resource| known.contains(&(live.id.clone(), resource.key)))
}

/// The control plane applies an aggregated ClusterRole's rules, which creates the role again if it was just deleted.
fn is_aggregated_role_back(scope: &Scope, live: &Object) -> bool {
    let is_from_control_plane = matches!(&live.managers[..], [only] if &**only == "clusterrole-aggregation-controller");
    is_from_control_plane && scope.context.progress.has_deleted(&live.id)
}

/// The members that belong to an installation which the user has not asked to delete.
pub(super) fn of_other_installations(scope: &Scope) -> Vec<(Uid, KeepReason)> {
    let mut found = listed_by_other_releases(scope);
    found.extend(taken_over(scope));
    for entry in
        live_members(scope, &[MemberRole::Pinned]).filter(|entry| entry.root.source.installer_object().is_some())
    {
        let other = installers::subscribers(scope.context.view, &entry.object)
            .into_iter()
            .find(|other| !scope.deletes(&other.id));
        found.extend(other.map(|other| (entry.object.uid.clone(), KeepReason::NeededBy(other.id.clone()))));
    }
    found.extend(reached_through_a_namespace(scope));
    found
}

fn live_members<'s>(scope: &'s Scope, roles: &'s [MemberRole]) -> impl Iterator<Item = &'s ScopeEntry> {
    scope.entries.iter().filter(|entry| {
        entry.origin == Origin::Member
            && entry.root.role.is_some_and(|role| roles.contains(&role))
            && !entry.object.terminating
            && entry.unreadable.is_none()
    })
}

/// Helm marks neither a hook's object nor a chart's CRD, so only the records of the other releases can tell.
fn listed_by_other_releases(scope: &Scope) -> Vec<(Uid, KeepReason)> {
    let leftovers: Vec<&ScopeEntry> = live_members(scope, &[MemberRole::HookLeftover, MemberRole::LeftCrd]).collect();
    if leftovers.is_empty() {
        return Vec::new();
    }

    let listers = installers::Listers::read(scope.context.view, &scope.reach.namespaces);
    let outside = |releases: Vec<InstallationRef>| -> Vec<Holder> {
        releases.into_iter().filter(|release| !scope.deletes_installation(release)).map(Holder::Installation).collect()
    };
    let mut found = Vec::new();
    for entry in leftovers {
        let holders = outside(listers.of(entry.id()));
        let reason = match listers.unknown_for(entry.id()).map(outside) {
            _ if !holders.is_empty() => KeepReason::Shared(holders),
            Err(unreadable) => KeepReason::HoldersUnknown(unreadable),
            Ok(unknown) if !unknown.is_empty() => KeepReason::MayBelongTo(unknown),
            Ok(_) => continue,
        };
        found.push((entry.object.uid.clone(), reason));
    }
    found
}

/// An installer that takes over an object does not remove the earlier mark, so the object has two.
fn taken_over(scope: &Scope) -> Vec<(Uid, KeepReason)> {
    if scope.context.platform.is_some() {
        return Vec::new();
    }

    let mut marked: BTreeMap<InstallationRef, Vec<&ScopeEntry>> = BTreeMap::new();
    for entry in live_members(scope, &[MemberRole::Member]) {
        // A release of our own notes the marks that it found, so its members have been checked already.
        let Some(own) = entry.mark.as_deref().filter(|mark| !matches!(mark, Mark::Release(_))) else { continue };
        for other in installers::marks_on(&entry.object) {
            if !installers::is_same_installer(own, &other) && installers::delegating_object(own, &other).is_none() {
                marked.entry(other).or_default().push(entry);
            }
        }
    }

    let mut found = Vec::new();
    for (other, entries) in marked {
        let held = held_outside(scope, &other, &entries);
        for entry in entries.into_iter().filter(|entry| held.contains(entry.id())) {
            found.push((entry.object.uid.clone(), KeepReason::Adopted(vec![Holder::Installation(other.clone())])));
        }
    }
    found
}

/// Those of the objects with its mark that an installation really has, unless the plan deletes it too.
fn held_outside(scope: &Scope, other: &InstallationRef, entries: &[&ScopeEntry]) -> BTreeSet<ObjectRef> {
    let view = scope.context.view;
    let all = || entries.iter().map(|entry| entry.id().clone()).collect();
    let is_deleted_too = scope
        .inventories
        .values()
        .any(|inventory| inventory.mark.as_ref().is_some_and(|mark| installers::is_same_installer(mark, other)));
    if is_deleted_too {
        return BTreeSet::new();
    }

    if installers::is_target(other) {
        return match installers::read(view, &Source::Named(other.clone())) {
            Ok(inventory) => inventory.into_iter().flat_map(|found| found.members).map(|member| member.id).collect(),
            Err(_) => all(),
        };
    }
    let existence = installers::existence(view, &Holder::Installation(other.clone()));
    if !installers::has_installer_objects(other) {
        // For these installers, the label is what makes a member.
        return if existence == Ok(Existence::Gone) { BTreeSet::new() } else { all() };
    }

    let objects = entries.iter().map(|entry| &*entry.object);
    if matches!(existence, Err(_) | Ok(Existence::MayBeElsewhere)) {
        // With no record to go by, the mark counts if its own installer wrote the object.
        let written = objects.filter(|object| installers::has_written(other, object));
        return written.map(|object| object.id.clone()).collect();
    }
    let found = managers::of(view, objects, |id| scope.deletes(id)).into_iter();
    found.filter(|manager| manager.installer.id() == other.installer).flat_map(|manager| manager.members).collect()
}

/// An installer's object in a target namespace does not bring its members elsewhere, unless the user asks for that.
fn reached_through_a_namespace(scope: &Scope) -> Vec<(Uid, KeepReason)> {
    if scope.context.options.includes(&Include::Releases) {
        return Vec::new();
    }

    let is_target = |id: &ObjectRef| {
        id.is(NAMESPACE) && scope.entry(id).is_some_and(|entry| entry.is_target() && !entry.object.terminating)
    };
    let is_from_namespace = |source: &Source| {
        let parents = successors(Some(source), |source| scope.inventories.get(source)?.parent.as_ref());
        matches!(parents.take(scope.inventories.len() + 1).last(), Some(Source::Object(id)) if is_target(id))
    };
    let sources: BTreeSet<&Source> = scope.inventories.keys().filter(|source| is_from_namespace(source)).collect();
    let mut found = Vec::new();
    for entry in live_members(scope, &[MemberRole::Member]).filter(|entry| sources.contains(&entry.root.source)) {
        if !entry.id().containing_namespace().is_some_and(|namespace| is_target(&namespace)) {
            found.push((entry.object.uid.clone(), KeepReason::OutsideTargetNamespace));
        }
    }
    found
}

/// A CRD that no record lists is deleted only if nothing outside the plan has it or uses it.
pub(super) fn doubtful_crds(scope: &Scope) -> Vec<(Uid, KeepReason)> {
    let mut found = Vec::new();
    for inventory in scope.inventories.values() {
        let Source::Named(release) = &inventory.source else { continue };
        for member in inventory.members.iter().filter(|member| member.is_inferred_crd()) {
            let Some(entry) = scope.entry(&member.id) else { continue };
            if entry.root.role != Some(member.role) || entry.object.terminating || entry.unreadable.is_some() {
                continue;
            }
            match doubt_about(scope, release, &entry.object) {
                Ok(None) => {}
                Ok(Some(reason)) => found.push((entry.object.uid.clone(), reason)),
                Err(unreadable) => found.push((entry.object.uid.clone(), KeepReason::HoldersUnknown(unreadable))),
            }
        }
    }
    found
}

fn doubt_about(scope: &Scope, release: &InstallationRef, crd: &Object) -> Result<Option<KeepReason>, Unreadable> {
    let mut others = installers::releases_that_may_have(scope.context.view, release, crd)?;
    others.retain(|other| !scope.deletes_installation(other));
    if !others.is_empty() {
        return Ok(Some(KeepReason::MayBelongTo(others.into_iter().map(Holder::Installation).collect())));
    }

    let user = outside_instance(scope, crd).or_else(|| outside_controller(scope, crd));
    Ok(user.map(KeepReason::InUse))
}

/// Including the dependents does not count: a CRD that is only inferred must not lead to somebody's objects.
fn outside_instance(scope: &Scope, crd: &Object) -> Option<ObjectRef> {
    // If the instances cannot be listed, the review keeps the CRD.
    let instances = scope.context.graph.instances(crd).unwrap_or_default();
    let is_outside = |id: &ObjectRef| scope.entry(id).is_none_or(|entry| entry.origin == Origin::Dependent);
    instances.iter().map(|instance| &instance.id).find(|id| is_outside(id)).cloned()
}

/// A workload whose permissions name the kind, in the whole cluster or in one namespace.
fn outside_controller(scope: &Scope, crd: &Object) -> Option<ObjectRef> {
    let controllers = &scope.context.graph.controllers;
    let resource = scope.context.view.catalog().by_plural(&crd.id.name)?;

    let mut namespaces = BTreeSet::from([""]);
    namespaces.extend(controllers.rbac().namespaces().map(|namespace| &**namespace));
    for namespace in namespaces {
        for controller in controllers.of(&resource.identify(namespace, "")).iter() {
            let workload = &controller.workload;
            if controller.permission != Permission::WritesByWildcard
                && !workload.terminating
                && !scope.deletes(&workload.id)
            {
                return Some(workload.id.clone());
            }
        }
    }
    None
}
