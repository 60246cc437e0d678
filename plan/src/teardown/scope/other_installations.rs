//! Members that belong to an installation which the user has not asked to delete.

use std::collections::{BTreeMap, BTreeSet};
use std::iter::successors;

use crate::installers::{self, Existence, managers};
use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::kinds::NAMESPACE;
use crate::model::inventory::MemberRole;
use crate::model::keep::KeepReason;
use crate::model::marks::{Holder, InstallationRef, Mark};
use crate::model::options::Include;
use crate::model::origin::Origin;
use crate::model::target::Source;
use crate::teardown::scope::{Scope, ScopeEntry};

pub(super) fn find(scope: &Scope) -> Vec<(Uid, KeepReason)> {
    let mut found = listed_by_other_releases(scope);
    found.extend(taken_over(scope));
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
    let found = managers::of(view, objects, |id| scope.has(id)).into_iter();
    found.filter(|manager| manager.installer.id() == other.installer).flat_map(|manager| manager.members).collect()
}

/// An installer's object in a target namespace does not bring its members elsewhere, unless the user asks for that.
fn reached_through_a_namespace(scope: &Scope) -> Vec<(Uid, KeepReason)> {
    let is_target = |id: &ObjectRef| {
        id.is(NAMESPACE) && scope.entry(id).is_some_and(|entry| entry.is_target() && !entry.object.terminating)
    };
    let is_from_namespace = |source: &Source| {
        let parents = successors(Some(source), |source| scope.inventories.get(source)?.parent.as_ref());
        matches!(parents.take(scope.inventories.len() + 1).last(), Some(Source::Object(id)) if is_target(id))
    };
    if scope.context.options.includes(&Include::Releases) {
        return Vec::new();
    }

    let sources: BTreeSet<&Source> = scope.inventories.keys().filter(|source| is_from_namespace(source)).collect();
    let mut found = Vec::new();
    for entry in live_members(scope, &[MemberRole::Member]).filter(|entry| sources.contains(&entry.root.source)) {
        if !entry.id().containing_namespace().is_some_and(|namespace| is_target(&namespace)) {
            found.push((entry.object.uid.clone(), KeepReason::OutsideTargetNamespace));
        }
    }
    found
}
