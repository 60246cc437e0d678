//! What must not be deleted, however the scope has reached it.
//!
//! [`admit`] asks each object for a reason of its own. [`closure`] then follows the graph from what is kept: to its
//! parts, to what it needs, and to whatever would take it along.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use foldhash::HashSet;

use super::state::{KeptEntry, Scope, ScopeEntry};
use super::{housekeeping, ownership};
use crate::graph::edge::Need;
use crate::installers::{self, Existence, Suspend};
use crate::k8s::identity::{ObjectRef, Uid, Within};
use crate::k8s::kinds::{
    CONTROL_PLANE_CHILDREN, CONTROLLER_REVISION, CRD, DAEMON_SET, DATA, DEPLOYMENT, IRREPLACEABLE, JOB, NAMESPACE, PV,
    PVC, REPLICA_SET, STATEFUL_SET, SYSTEM_NAMESPACES,
};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::shapes::Pv;
use crate::k8s::storage;
use crate::model::error::Result;
use crate::model::hold;
use crate::model::inventory::MemberRole;
use crate::model::keep::KeepReason;
use crate::model::marks::{Holder, Mark};
use crate::model::options::Include;
use crate::model::origin::Origin;
use crate::model::policy::KEEP;
use crate::model::release::marked_by;
use crate::model::target::Source;
use crate::snapshot::best_effort::Check;
use crate::snapshot::read::{Failure, ReadSubject, Unreadable};
use crate::teardown::context::PlanContext;

const MOST_OBJECTS_TRACED: usize = 5;

/// The one way into the scope. It adds the object, unless its fate is decided already or it has to be kept.
pub(super) fn admit(scope: &mut Scope, mut entry: ScopeEntry) {
    if scope.is_decided(entry.id()) || (entry.origin == Origin::Dependent && !scope.may_take(&entry.object)) {
        return;
    }
    if entry.unreadable.is_none() {
        entry.object = scope.context.view.best_effort(Check::Order).detailed(&entry.object);
    }
    match reason_to_keep(scope, &entry) {
        Some(reason) => scope.keep(entry, reason),
        None => scope.insert(entry),
    }
}

pub(super) fn reason_to_keep(scope: &Scope, entry: &ScopeEntry) -> Option<KeepReason> {
    // Keeping every Secret does not mean the release's record, which would then say that it is still installed.
    let is_record = entry.is_member_as(MemberRole::Record);
    let patterns = &scope.context.keep.patterns;
    if patterns.iter().any(|pattern| pattern.matches(entry.id()) && (pattern.name.is_some() || !is_record)) {
        return Some(KeepReason::Requested);
    }
    if scope.context.request.prune.as_ref().is_some_and(|prune| prune.input.contains(entry.id())) {
        return Some(KeepReason::InInput);
    }
    if is_to_be_held(scope, &entry.object) {
        return Some(KeepReason::HeldVolume);
    }
    if entry.origin == Origin::MadeFor && !entry.object.terminating && scope.context.progress.was_left(&entry.object) {
        return Some(KeepReason::LeftByOperator(entry.root.id.clone()));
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

pub(super) fn marked(scope: &Scope, entry: &ScopeEntry) -> Option<KeepReason> {
    let marker = entry.policy.keep_marker().filter(|_| !scope.context.options.includes(&Include::Kept))?;
    Some(KeepReason::Marked(marker.clone()))
}

fn reinstalled_holders(scope: &Scope, object: &Object) -> Vec<Holder> {
    let uninstalled = &scope.context.request.uninstalled;
    let mut holders = if uninstalled.is_empty() { Vec::new() } else { installers::marking(object) };
    holders.retain(|holder| {
        uninstalled.contains(holder) && installers::existence(scope.context.view, holder) != Ok(Existence::Gone)
    });
    holders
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

    let reinstalled = reinstalled_holders(scope, object);
    if !reinstalled.is_empty() {
        return Some(KeepReason::Adopted(reinstalled));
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
    if entry.is_member_as(MemberRole::LeftCrd) && !options.includes(&Include::Crds) {
        return Some(KeepReason::LeftCrd);
    }
    let is_from_hook = entry.is_member_as(MemberRole::HookLeftover);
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
    let Some(earlier) = scope.context.progress.outstanding_as(&live.id) else { return Vec::new() };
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
            |holder| !matches!(holder, Holder::Installation(other) if ownership::is_own_mark(scope, own, other)),
        );
    }
    gained
}

fn is_to_be_held(scope: &Scope, object: &Object) -> bool {
    let Some(volume) = object.as_pv() else { return false };
    let would_be_destroyed = volume.is_deleted_with_its_claim() && volume.claim().is_some();
    let options = scope.context.options;
    let can_be_held = !object.terminating && !options.rules.products().is_decided_elsewhere(object);
    options.hold_volumes && can_be_held && (would_be_destroyed || hold::is_held(object))
}

/// Whether this is a driver's volume that is meant to be destroyed, and that no driver is going to destroy.
fn would_leak_its_disk(object: &Object) -> bool {
    object.is(PV)
        && storage::is_deleted_with_its_claim(object)
        && storage::has_driver(object)
        && !object.has_disk_to_reclaim()
}

fn was_switched_to_retain(scope: &Scope, live: &Object) -> bool {
    let Some(volume) = live.as_pv() else { return false };
    let earlier = scope.context.progress.outstanding_as(&live.id).and_then(|earlier| earlier.object.as_pv());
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
            if !scope.deletes(&sharer.object) && !scope.context.view.is_absent(&sharer.object) {
                holders.push(Holder::Installation(sharer.installation));
            }
        }
    }
    holders
}

/// The entries that have to be kept because of something outside the scope, each with its best reason first.
pub(super) fn closure(scope: &Scope) -> Result<Vec<(Uid, KeepReason)>> {
    let members = members_of_kept_installations(scope)?;
    let entries = || scope.entries.iter().filter(|entry| can_be_kept(entry));
    let mut found = Vec::new();
    for entry in entries() {
        let whole = kept_namespace(scope, entry)
            .or_else(|| kept_ancestor(scope, &entry.object))
            .or_else(|| members.get(entry.id()).cloned());
        found.extend(whole.map(|whole| (entry.object.uid.clone(), KeepReason::FollowsKept(whole))));
    }
    found.extend(ownership::doubtful_crds(scope));
    found.extend(needed_by_kept(scope, members));
    found.extend(entries().filter_map(|entry| Some((entry.object.uid.clone(), serves_others(scope, entry)?))));
    found.extend(ownership::of_other_installations(scope));
    found.extend(scope.kept_by_inventories.iter().cloned());
    Ok(found)
}

fn kept_namespace(scope: &Scope, entry: &ScopeEntry) -> Option<ObjectRef> {
    let namespace = entry.id().containing_namespace()?;
    let is_listed = entry.root.role.is_some() && scope.context.platform.is_none();
    if is_listed {
        return keeps_contents(scope, &namespace, &entry.root.source).then_some(namespace);
    }

    let is_marked = |live: LiveObject| installers::policy_of(&live.labels, &live.annotations).keep_marker().is_some();
    let is_kept = match scope.kept.get(&namespace).map(|kept| &kept.reason) {
        Some(KeepReason::Requested | KeepReason::Marked(_) | KeepReason::FollowsKept(_)) => true,
        _ if scope.context.keep.matches(&namespace) => true,
        // A dependent may be anywhere, so the plan need not have come across its namespace.
        _ => {
            entry.origin == Origin::Dependent
                && !scope.context.options.includes(&Include::Kept)
                && scope.context.view.best_effort(Check::Users).get(&namespace, Depth::Metadata).is_some_and(is_marked)
        }
    };
    is_kept.then_some(namespace)
}

/// Whether a namespace is kept even with the members that a target lists in it. Another tool's marker does not ask for
/// that: the tool itself would delete its members, and leave only the namespace.
///
/// The marker of a namespace that the plan does not reach stops neither a prune nor the deletion of a named object.
pub fn keeps_contents(scope: &Scope, namespace: &ObjectRef, source: &Source) -> bool {
    let context = scope.context;
    if context.options.includes(&Include::Kept) {
        return false;
    }

    let names_objects =
        context.request.selection.is_none() && matches!(source, Source::Object(_) | Source::Manifests(_));
    let policy = match scope.kept.get(namespace) {
        Some(kept) => Some(kept.entry.policy.clone()),
        None if names_objects || context.request.prune.is_some() || scope.deletes(namespace) => None,
        None => {
            let live = context.view.best_effort(Check::Markers).get(namespace, Depth::Metadata);
            live.filter(|live| !live.terminating).map(|live| installers::policy_of(&live.labels, &live.annotations))
        }
    };
    context.keep.matches(namespace)
        || policy.is_some_and(|policy| policy.keep_marker().is_some_and(|marker| &**marker == KEEP))
}

/// The kept object from which this one descends. Deleting its descendants would destroy what it stands for.
pub(super) fn kept_ancestor(scope: &Scope, object: &LiveObject) -> Option<ObjectRef> {
    let view = scope.context.view;
    let mut visited = BTreeSet::new();
    let mut children = vec![object.clone()];
    while let Some(child) = children.pop() {
        for owner in child.owners.iter().filter(|owner| !scope.deletes_uid(&owner.uid)) {
            let id = view.owner_id(&child, owner);
            let is_anchor = id.is(NAMESPACE) || scope.context.progress.journal.is_anchor(&child, owner);
            if is_anchor || !visited.insert(id.clone()) || scope.is_owner_gone(&child, owner) {
                continue;
            }

            match scope.kept.get(&id).map(|kept| &kept.reason) {
                Some(KeepReason::Platform) => {}
                Some(KeepReason::FollowsKept(ancestor)) => return Some(ancestor.clone()),
                Some(reason) if !reason.is_provisional() => return Some(id),
                _ if scope.context.keep.matches(&id) => return Some(id),
                _ => children.extend(view.owner(&child, owner).ok().flatten()),
            }
        }
    }
    None
}

/// The members and records of kept installations, each with the kept object that it is part of.
fn members_of_kept_installations(scope: &Scope) -> Result<BTreeMap<ObjectRef, ObjectRef>> {
    let view = scope.context.view;
    let mut members = BTreeMap::new();
    let is_reached_by_place = |entry: &ScopeEntry| matches!(entry.origin, Origin::Contents | Origin::Dependent);
    let mut unread = Vec::new();
    for (id, kept) in scope.kept.iter().filter(|(_, kept)| kept.reason.keeps_its_needs()) {
        let whole = if let KeepReason::FollowsKept(whole) = &kept.reason { whole } else { id };
        if installers::of_object(&kept.entry.object).is_some() {
            unread.push((Source::InstallerObject(id.clone()), whole.clone()));
        }
        let is_asked_for = matches!(kept.reason, KeepReason::Requested | KeepReason::Marked(_));
        if id.is(NAMESPACE) && is_asked_for && scope.context.platform.is_some() {
            let installations = installers::require_all(view, Within::Namespace(&id.name))?;
            let inside = installations.into_iter().filter(|found| found.namespace.as_ref() == Some(&id.name));
            unread.extend(inside.filter_map(|found| Some((found.source?, id.clone()))));
        }
    }

    let mut visited = BTreeSet::new();
    while let Some((source, whole)) = unread.pop() {
        if !visited.insert(source.clone()) {
            continue;
        }
        let inventory = match installers::read(view, &source) {
            Ok(Some(inventory)) => inventory,
            // Without its record, nothing tells its members from the rest of a namespace or a CRD.
            Err(error) if scope.entries.iter().any(is_reached_by_place) => return Err(error),
            _ => continue,
        };
        unread.extend(inventory.includes.iter().map(|part| (part.clone(), whole.clone())));

        for member in &inventory.members {
            let id = view.catalog().normalize(&member.id, "");
            let Some(live) = view.find(&id) else { continue };
            if member.role != MemberRole::Member
                || inventory.mark.as_ref().is_none_or(|mark| installers::is_marked(mark, live))
            {
                members.insert(id, whole.clone());
            }
        }
    }
    Ok(members)
}

fn can_be_kept(entry: &ScopeEntry) -> bool {
    !entry.object.terminating && entry.unreadable.is_none()
}

fn serves_others(scope: &Scope, entry: &ScopeEntry) -> Option<KeepReason> {
    let object = &entry.object;
    match object.id.kind.parts() {
        NAMESPACE if !entry.is_target() => review_namespace(scope, object),
        CRD => review_crd(scope, object),
        // A selector does not name it.
        PVC if !entry.is_target() || scope.context.request.selection.is_some() => {
            outside_user(scope, object).map(KeepReason::InUse)
        }
        _ => outside_claim(scope, object).map(KeepReason::InUse),
    }
}

fn review_namespace(scope: &Scope, namespace: &Object) -> Option<KeepReason> {
    let mut contents = scope.context.graph.contents(&namespace.id.name);
    contents.retain(|object| !scope.deletes(&object.id) && !housekeeping::is_mirror(scope, object));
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
    match scope.context.graph.instances(crd) {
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
    let contents: Vec<&LiveObject> = contents.filter(|object| !scope.deletes(&object.id)).collect();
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
    let id = storage::claimant(object).filter(|id| !scope.deletes(id))?;
    let claim = scope.context.view.best_effort(Check::Volumes).get(&id, Depth::Metadata)?;
    let is_bound = object.as_pv().is_none_or(|volume| volume.is_reserved_for(&claim.uid));
    if is_bound && !claim.terminating { Some(id) } else { None }
}

/// Follows `Needs` from what is kept and from its parts, also through objects that the scope has not reached.
fn needed_by_kept(scope: &Scope, members: BTreeMap<ObjectRef, ObjectRef>) -> Vec<(Uid, KeepReason)> {
    let PlanContext { view, graph, keep, .. } = scope.context;
    // `--keep` counts even if the object is kept anyway, as somebody else's.
    let kept = scope.kept.iter().filter(|(id, kept)| kept.reason.keeps_its_needs() || keep.matches(id));
    let mut unvisited: VecDeque<Needed> = kept.map(|(id, _)| Needed { id: id.clone(), by: id.clone() }).collect();
    unvisited.extend(members.into_iter().map(|(id, by)| Needed { id, by }));
    unvisited.extend(needs_of_other_holders(scope));
    unvisited.extend(would_delete_kept(scope));

    let mut visited = HashSet::default();
    let mut found = Vec::new();
    while let Some(Needed { id, mut by }) = unvisited.pop_front() {
        let entry = scope.entry(&id);
        let Some(object) = view.find(&id).filter(|_| entry.is_none_or(can_be_kept) && visited.insert(id.clone()))
        else {
            continue;
        };
        if entry.is_some() {
            found.push((object.uid.clone(), KeepReason::NeededBy(by)));
            by = id;
        }
        // A check speaks for the objects of a kept CRD, if its conversion webhook is deleted.
        if object.is(CRD) {
            continue;
        }

        let object = view.best_effort(Check::Users).detailed(object);
        let mut next = graph.needs_to_be_kept(&object);
        next.extend(graph.deleted_with(&object));
        next.extend(only_controllers(scope, &object));
        // What the control plane has made for a workload may be from an older spec.
        let children = graph.children(&object.uid).into_iter().map(|child| child.id.clone());
        next.extend(children.filter(|id| !scope.deletes(id) && !CONTROL_PLANE_CHILDREN.contains(&id.kind.parts())));
        unvisited.extend(next.into_iter().map(|id| Needed { id, by: by.clone() }));
    }
    found
}

/// The objects whose controllers would delete a kept one, whatever the plan says.
fn would_delete_kept(scope: &Scope) -> Vec<Needed> {
    let mut found = Vec::new();
    for (id, KeptEntry { entry, reason }) in &scope.kept {
        if entry.origin == Origin::MadeFor && (reason.keeps_its_needs() || matches!(reason, KeepReason::InUse(_))) {
            found.push(Needed { id: entry.root.id.clone(), by: id.clone() });
        }

        // The finalizer of an installer that cannot be suspended uninstalls all that a remaining record lists.
        let installer_object = entry.root.source.installer_object().and_then(|id| scope.entry(id));
        if let Some(object) = installer_object.filter(|_| entry.root.role == Some(MemberRole::Record))
            && installers::of_object(&object.object).is_some_and(|installer| installer.suspend == Suspend::NotNeeded)
        {
            found.push(Needed { id: object.id().clone(), by: id.clone() });
        }
    }
    found
}

/// An object that a kept one cannot do without.
struct Needed {
    id: ObjectRef,
    by: ObjectRef,
}

/// The controllers of a kept custom resource with a finalizer, if the scope has all of them.
fn only_controllers(scope: &Scope, object: &Object) -> Vec<ObjectRef> {
    // Other people's objects need their controller too. Keeping it in silence would hide that, so a check refuses instead.
    let is_ours = scope.deletes(&object.id)
        || scope.kept.get(&object.id).is_some_and(|kept| !matches!(kept.reason, KeepReason::Shared(_)));
    if !object.id.kind.is_custom() || !object.needs_finalizing() || !is_ours || scope.context.options.abandon {
        return Vec::new();
    }
    let named = scope.context.graph.controllers.named(&object.id);
    let workloads: Vec<ObjectRef> = named.iter().map(|controller| controller.workload.id.clone()).collect();
    if workloads.iter().all(|id| scope.deletes(id)) { workloads } else { Vec::new() }
}

/// The state and the connection Secret that the remaining holders of an external resource use.
fn needs_of_other_holders(scope: &Scope) -> Vec<Needed> {
    let mut found = Vec::new();
    for sharing in scope.entries.iter().filter_map(|entry| scope.context.sharing(&entry.object)) {
        for other in sharing.others.iter().filter(|other| !scope.deletes(&other.id)) {
            let needs = [sharing.resource.state.clone(), sharing.resource.rule.connection_secret(other)];
            found.extend(needs.into_iter().flatten().map(|id| Needed { id, by: other.id.clone() }));
        }
    }
    found
}

/// A workload outside the scope that uses a PVC, or would once it is scaled up.
pub fn outside_user(scope: &Scope, pvc: &Object) -> Option<ObjectRef> {
    let counts =
        |user: &LiveObject| !scope.deletes(&user.id) && will_run(scope, user) && !is_replaced_by_the_apply(scope, user);
    let users = scope.context.graph.users_by(pvc, |need| need == Need::Mount, counts).found;
    // A workload says more than its pod does.
    users.into_iter().map(|found| found.user).min_by_key(|user| user.owners.len()).map(|user| user.id.clone())
}

/// A pod of a rollout can be read before its ReplicaSet is, and then looks as if it were outside the scope.
pub(super) fn will_run(scope: &Scope, workload: &Object) -> bool {
    let owners = &workload.owners;
    let has_lost_its_owners = !owners.is_empty() && owners.iter().all(|owner| scope.is_owner_gone(workload, owner));
    let is_retired = matches!(workload.id.kind.parts(), JOB | REPLICA_SET)
        && workload.workload().is_some_and(|pods| pods.settled && pods.replicas.unwrap_or(0) == 0);
    !workload.terminating
        && workload.workload().is_some_and(|pods| !pods.finished)
        && !has_lost_its_owners
        && !is_retired
        && !has_hidden_owner_in_scope(scope, workload)
}

/// An apply rolls out the workloads in its input before it prunes. What they mount then is what their own specs say.
fn is_replaced_by_the_apply(scope: &Scope, workload: &Object) -> bool {
    let Some(prune) = &scope.context.request.prune else { return false };
    let view = scope.context.view;
    let is_rolled_out = |child: &Object| {
        let mut owners = child.owners.iter().map(|owner| view.owner_id(child, owner));
        owners.any(|id| matches!(id.kind.parts(), DEPLOYMENT | STATEFUL_SET | DAEMON_SET) && prune.input.contains(&id))
    };
    let mut owners = workload.owners.iter().filter_map(|owner| view.owner(workload, owner).ok()?);
    is_rolled_out(workload) || owners.any(|owner| is_rolled_out(&owner))
}

/// Whether a pod's ReplicaSet cannot be read, and is named after a Deployment that the teardown deletes.
fn has_hidden_owner_in_scope(scope: &Scope, pod: &Object) -> bool {
    let [replica_set] = &pod.owners[..] else { return false };
    let Some(name) = pod.deployment_name() else { return false };
    let deployment = ObjectRef::new(DEPLOYMENT, pod.id.ns(), name);

    let is_deleted = scope.deletes(&deployment) || scope.earlier_owners().any(|(_, root)| root.id == deployment);
    is_deleted && scope.context.view.owner(pod, replica_set).is_err()
}
