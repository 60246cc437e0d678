//! Looks over a finished scope for what must be kept because of things outside it.

use std::cell::LazyCell;
use std::collections::BTreeSet;

use crate::analysis::names::NameIndex;
use crate::analysis::webhooks;
use crate::installers;
use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::kinds::{CRD, ENDPOINTS, NAMESPACE, PVC, SECRET, SERVICE, SERVICE_ACCOUNT};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::storage;
use crate::model::keep::KeepReason;
use crate::model::marks::Holder;
use crate::snapshot::best_effort::Check;
use crate::snapshot::read::{Failure, ReadSubject, Unreadable};
use crate::teardown::scope::{KeptEntry, Scope, ScopeEntry, contents, injected, volumes};

const MOST_OBJECTS_TRACED: usize = 5;

/// An object that another one cannot do without.
struct Need {
    needed: ObjectRef,
    by: ObjectRef,
}

pub(super) fn needed_by_others(scope: &Scope) -> Vec<(Uid, KeepReason)> {
    let mut found = Vec::new();
    for need in needs_of_kept(scope).into_iter().chain(needs_of_other_holders(scope)) {
        if let Some(entry) = scope.entry(&need.needed).filter(|entry| can_be_kept(entry)) {
            found.push((entry.object.uid.clone(), KeepReason::NeededBy(need.by)));
        }
    }
    for entry in scope.entries.iter().filter(|entry| can_be_kept(entry)) {
        if let Some(reason) = serves_others(scope, entry) {
            found.push((entry.object.uid.clone(), reason));
        }
    }
    found
}

fn can_be_kept(entry: &ScopeEntry) -> bool {
    !entry.object.terminating && entry.unreadable.is_none()
}

fn serves_others(scope: &Scope, entry: &ScopeEntry) -> Option<KeepReason> {
    let object = &entry.object;
    match object.id.kind.parts() {
        NAMESPACE if !entry.is_target() => review_namespace(scope, object),
        CRD => review_crd(scope, object),
        PVC if !entry.is_target() => volumes::outside_user(scope, object).map(KeepReason::InUse),
        _ => outside_claim(scope, object).map(KeepReason::InUse),
    }
}

fn review_namespace(scope: &Scope, namespace: &Object) -> Option<KeepReason> {
    let mut contents: Vec<&LiveObject> = scope.context.index.contents(&namespace.id.name).to_vec();
    contents.retain(|object| !injected::is_mirror(scope, object));
    // Owners are named first, since they say more than their children do.
    contents.sort_by_key(|object| !object.owners.is_empty());
    if let Some(reason) = contains_others(scope, contents.into_iter()) {
        return Some(reason);
    }

    if let Some(unsearched) = scope.unsearched.get(&Some(namespace.id.name.clone()))
        && let Some((kind, failure)) = unsearched.iter().find(|(kind, _)| !scope.deletes_api_service_of(&kind.group))
    {
        return Some(KeepReason::Unsearchable(Unreadable::kind(kind.clone(), failure.clone())));
    }

    let mut groups = scope.context.view.catalog().unavailable.iter();
    let group = groups.find(|group| !scope.deletes_api_service_of(group))?;
    let failure = Failure::of_unavailable_group(group);
    Some(KeepReason::Unsearchable(Unreadable { subject: ReadSubject::Group(group.clone()), failure }))
}

fn review_crd(scope: &Scope, crd: &Object) -> Option<KeepReason> {
    match contents::instances(scope.context.view, crd) {
        Ok(instances) => contains_others(scope, instances.iter()),
        // Recorded instances that cannot be read hold the CRD back until they can.
        Err(_) if has_unreadable_instances(scope, crd) => None,
        Err(unreadable) => Some(KeepReason::Unsearchable(unreadable)),
    }
}

fn has_unreadable_instances(scope: &Scope, crd: &Object) -> bool {
    let Some(resource) = scope.context.view.catalog().by_plural(&crd.id.name) else { return false };
    scope.entries.iter().any(|entry| entry.unreadable.is_some() && entry.id().kind == resource.kind)
}

fn contains_others<'o>(scope: &Scope, contents: impl Iterator<Item = &'o LiveObject>) -> Option<KeepReason> {
    let contents: Vec<&LiveObject> = contents.filter(|object| !scope.has(&object.id)).collect();
    let outside: Vec<ObjectRef> = contents.iter().map(|object| object.id.clone()).collect();

    // Including the dependents would not help if one of them is kept for a reason of its own.
    let is_kept_anyway = |kept: &KeptEntry| kept.reason.keeps_its_needs() || kept.reason.overridden_by().is_some();
    if let Some(kept) = outside.iter().find(|id| scope.kept.get(id).is_some_and(is_kept_anyway)) {
        return Some(KeepReason::NeededBy(kept.clone()));
    }
    if outside.is_empty() {
        return None;
    }
    Some(KeepReason::Contains { objects: outside, holders: holders_of(scope, &contents) })
}

/// The installations of the first few objects. This is only for the message, and each one costs reads.
fn holders_of(scope: &Scope, objects: &[&LiveObject]) -> Vec<Holder> {
    let mut holders = BTreeSet::new();
    for object in objects.iter().take(MOST_OBJECTS_TRACED) {
        holders.extend(scope.remaining_releases(object).into_iter().map(Holder::Release));
        holders.extend(installers::marks_on(object).into_iter().map(Holder::Installation));
    }
    holders.retain(|holder| !installers::is_uninstalled(scope.context.view, holder));
    holders.into_iter().collect()
}

/// The claim outside the scope that a PersistentVolume or a snapshot's content is bound to.
fn outside_claim(scope: &Scope, object: &Object) -> Option<ObjectRef> {
    let id = storage::claimant(object).filter(|id| !scope.has(id))?;
    let claim = scope.context.view.best_effort(Check::Volumes).get(&id, Depth::Metadata)?;
    let is_bound = object.as_pv().is_none_or(|volume| volume.is_reserved_for(&claim.uid));
    if is_bound && !claim.terminating { Some(id) } else { None }
}

fn needs_of_kept(scope: &Scope) -> Vec<Need> {
    let controllers = &scope.context.controllers;
    let names = LazyCell::new(|| NameIndex::new(scope.entries.iter().map(ScopeEntry::id)));
    let mut found = Vec::new();
    for kept in scope.kept.values() {
        let object = &kept.entry.object;
        // `--keep` counts even if the object is kept anyway, as somebody else's.
        let keeps_its_needs = kept.reason.keeps_its_needs() || scope.context.keep.matches(&object.id);
        if !keeps_its_needs || object.is(CRD) {
            continue;
        }

        let mut needs = controllers.needs(object);
        needs.extend(deleted_together_with(object));
        needs.extend(names.named_by(object).into_iter().cloned());
        for call in webhooks::calls(object) {
            needs.extend(webhooks::workloads_behind(controllers, &call.service).iter().map(|found| found.id.clone()));
            needs.push(call.service);
        }
        needs.extend(only_controllers(scope, kept));
        found.extend(needs.into_iter().map(|needed| Need { needed, by: object.id.clone() }));
    }
    found
}

/// The controllers of a kept custom resource with a finalizer, if the scope has all of them.
fn only_controllers(scope: &Scope, kept: &KeptEntry) -> Vec<ObjectRef> {
    let object = &kept.entry.object;
    // The other holders of a shared object need its controller too. Keeping it in silence would hide that, so a check
    // refuses instead.
    let is_shared = matches!(kept.reason, KeepReason::Shared(_));
    if !object.id.kind.is_custom() || !object.needs_finalizing() || is_shared || scope.context.options.abandon {
        return Vec::new();
    }

    let named = scope.context.controllers.named(&object.id);
    let workloads: Vec<ObjectRef> = named.iter().map(|controller| controller.workload.id.clone()).collect();
    if workloads.iter().all(|id| scope.has(id)) { workloads } else { Vec::new() }
}

/// The state and the connection Secret that the remaining holders of an external resource use.
fn needs_of_other_holders(scope: &Scope) -> Vec<Need> {
    let mut found = Vec::new();
    for entry in &scope.entries {
        let Some(sharing) = scope.context.sharing(&entry.object) else { continue };
        for other in sharing.others.iter().filter(|other| !scope.has(&other.id)) {
            let needs = [sharing.resource.state.clone(), sharing.resource.rule.connection_secret(other)];
            found.extend(needs.into_iter().flatten().map(|needed| Need { needed, by: other.id.clone() }));
        }
    }
    found
}

/// The object, other than an owner, whose deletion makes the control plane or a storage driver delete this one.
pub(super) fn deleted_together_with(object: &Object) -> Option<ObjectRef> {
    match object.id.kind.parts() {
        _ if storage::is_deleted_with_its_claim(object) => storage::claimant(object),
        ENDPOINTS => Some(object.id.with_kind(SERVICE)),
        SECRET => {
            let service_account = object.annotations.get("kubernetes.io/service-account.name")?;
            Some(ObjectRef::new(SERVICE_ACCOUNT, object.id.ns(), service_account))
        }
        _ => None,
    }
}
