//! How one object is deleted: by whom, with which propagation, and how long its controller may still act on it.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::json;

use super::detach::Orphaning;
use super::suspensions;
use crate::external::Sharing;
use crate::graph::rbac::{self, caller_may};
use crate::installers::{self, Suspend};
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{DATA, NAMESPACE, POD, ROLE_BINDING, SERVICE_ACCOUNT};
use crate::k8s::object::Object;
use crate::k8s::propagation::Propagation;
use crate::k8s::shapes::PvPhase;
use crate::model::hold;
use crate::model::inventory::MemberRole;
use crate::model::origin::Origin;
use crate::snapshot::read::{Access, Verb};
use crate::teardown::plan::{Action, Node, Note, QUIET_PERIOD};
use crate::teardown::scope::{self, Scope, ScopeEntry};
use crate::teardown::{blind_spots, pollers};

/// A workload's controller with nothing left to make only has to notice the deletion.
const BRIEF_QUIET_PERIOD: Duration = Duration::from_millis(25);
/// A PersistentVolume that nothing provisioned may have nothing to reclaim it either.
const STATIC_RECLAIM: Duration = Duration::from_secs(10);

pub(super) fn node(
    scope: &Scope,
    entry: &ScopeEntry,
    own_permissions: &BTreeSet<ObjectRef>,
    orphaning: &Orphaning,
) -> Node {
    let context = scope.context;
    let object = &entry.object;
    let mut node = Node::new(object, action(scope, entry, own_permissions), entry.origin, &entry.root);
    node.propagation = scope.propagation(entry);
    node.wait = entry.policy.wait_deleted.unwrap_or(true) && !context.options.no_wait;
    node.timeout = entry.policy.timeout;
    node.is_late = is_late(scope, entry);
    node.quiet_period = if node.is_late { QUIET_PERIOD } else { quiet_period(object) };
    node.linger = pollers::linger(object, context.options.rules.products());
    node.notes = notes(object);
    let unseen = blind_spots::around(scope, object).into_iter().filter(|spot| spot.is_likely);
    node.unseen = unseen.map(|spot| spot.kind.clone()).collect();
    // Deleting a volume with the policy `Retain` would leave its disk behind, with nothing in the cluster to show for it.
    if hold::is_held(object) && !object.terminating && entry.root.role == Some(MemberRole::Pinned) {
        node.notes.push(Note::EndsHold);
    }
    node.is_doomed = (entry.origin == Origin::Contents || entry.policy.keep_marker().is_some())
        && context.view.is_being_deleted(object);
    node.ends_own_permissions = ends_own_permissions(scope, own_permissions, &object.id);

    match installers::of_object(object).map(|installer| installer.suspend) {
        Some(Suspend::DeleteAndOrphan) => node.propagation = Propagation::Orphan,
        Some(Suspend::Patch(suspend)) if suspend.blocks_finalizer => {
            node.resume = Some(suspend.undo());
            node.skipped_finalizers = suspensions::skipped_finalizers(scope, object);
        }
        _ => {}
    }
    if let Some(finalizer) = suspensions::leftover_finalizer(scope, entry) {
        node.resume.get_or_insert(json!({}));
        node.skipped_finalizers.push(finalizer);
    }
    if let Some(children) = orphaning.get(&object.id) {
        node.propagation = Propagation::Orphan;
        node.orphans.clone_from(children);
    }

    if let Some(sharing) = context.sharing(object) {
        add_external_resource(scope, &mut node, object, &sharing);
    }

    // Its namespace may have been replaced between the two reads, so the namespace controller has the last word.
    let needs_only_deleting = matches!(node.action, Action::Delete) && node.resume.is_none() && node.external.is_none();
    if node.is_doomed && !object.terminating && needs_only_deleting {
        node.action = Action::Await(None);
    }

    if context.options.remove_finalizers.iter().any(|name| object.has_finalizer(name)) {
        let controllers = context.graph.controllers.of(&object.id);
        node.has_live_controller = controllers.iter().any(|controller| controller.writes() && controller.is_running());
    }
    node
}

fn action(scope: &Scope, entry: &ScopeEntry, own_permissions: &BTreeSet<ObjectRef>) -> Action {
    let id = entry.id();
    if let Some(failure) = &entry.unreadable {
        return Action::Blocked(failure.clone());
    }
    if entry.origin == Origin::Housekeeping || (own_permissions.contains(id) && scope.deletes_namespace_of(id)) {
        return Action::WithNamespace;
    }
    // Admission may let an inherited object be deleted only with its namespace. What a person wrote may be protected on purpose.
    let is_inherited = entry.origin == Origin::Contents
        && !id.kind.is_custom()
        && entry.object.workload().is_none()
        && notes(&entry.object).is_empty();
    if is_inherited
        && scope.context.progress.was_denied(&entry.object)
        && scope.deletes_namespace_of(id)
        && !scope::was_made_by_somebody(scope, &entry.object)
    {
        return Action::WithNamespace;
    }
    if let Some(reclaim) = await_reclaim(entry) {
        return reclaim;
    }
    if matches!(entry.origin, Origin::AlreadyTerminating | Origin::MadeFor) {
        return Action::Await(None);
    }

    // The garbage collector and the namespace controller have permissions that the caller may lack.
    let view = scope.context.view;
    let is_indirect =
        matches!(entry.origin, Origin::Descendant | Origin::Companion | Origin::Contents | Origin::Reclaimed);
    if !is_indirect || view.allows(Access::Everything) || caller_may(view, Verb::Delete, id) {
        Action::Delete
    } else if entry.origin == Origin::Contents && scope.deletes_namespace_of(id) {
        Action::WithNamespace
    } else {
        Action::Await(None)
    }
}

/// Deleting a PersistentVolume before its driver has reclaimed it can leak the disk.
fn await_reclaim(entry: &ScopeEntry) -> Option<Action> {
    let volume = entry.object.as_pv()?;
    if !volume.is_deleted_with_its_claim() || entry.object.terminating {
        return None;
    }
    if entry.origin == Origin::Reclaimed {
        return Some(Action::Await(None));
    }
    if volume.claim().is_none() || volume.status.phase == PvPhase::Failed {
        return None;
    }

    let is_provisioned = entry.object.annotations.get("pv.kubernetes.io/provisioned-by").is_some();
    Some(Action::Await(if is_provisioned { None } else { Some(STATIC_RECLAIM) }))
}

fn is_late(scope: &Scope, entry: &ScopeEntry) -> bool {
    let progress = scope.context.progress;
    // An object that orphans its children is never in the lineage, so that says nothing about it.
    progress.has_begun
        && scope.propagation(entry) != Propagation::Orphan
        && !progress.journal.lineage.contains_key(&entry.object.uid)
}

fn quiet_period(object: &Object) -> Duration {
    if object.id.kind.is_custom() || rbac::is_aggregated(object) {
        return QUIET_PERIOD;
    }
    match object.workload() {
        Some(pods) if !pods.settled => QUIET_PERIOD,
        Some(_) if !object.is(POD) => BRIEF_QUIET_PERIOD,
        _ => Duration::ZERO,
    }
}

fn notes(object: &Object) -> Vec<Note> {
    let mut notes = Vec::new();
    if DATA.contains(&object.id.kind.parts()) {
        notes.push(Note::HoldsData);
    }
    let is_load_balancer = object.as_service().is_some_and(|service| service.is_load_balancer());
    if is_load_balancer || (object.needs_finalizing() && installers::of_object(object).is_none()) {
        notes.push(Note::MayBeExternal);
    }
    notes
}

fn add_external_resource(scope: &Scope, node: &mut Node, object: &Object, sharing: &Sharing) {
    // A suspended object destroys nothing until the run resumes it, even if it is terminating.
    let resume = sharing.resume_patch(object);
    if (!object.terminating || resume.is_some())
        && let Some(note) = external_note(scope, object, sharing)
    {
        node.notes = vec![note];
    }
    if !object.terminating && sharing.needs_a_second_look(scope.context.view, object) {
        node.external = Some(sharing.resource.key.clone());
    }

    if let Some(patch) = resume {
        node.resume = Some(patch);
        node.notes.push(Note::IsResumed);
    }
}

fn external_note(scope: &Scope, object: &Object, sharing: &Sharing) -> Option<Note> {
    if let Some(other) = sharing.others.iter().find(|other| !scope.deletes(&other.id)) {
        return Some(Note::KeepsExternalResource(other.id.clone()));
    }
    if !sharing.resource.destroys_when_last(object) {
        return None;
    }

    // Where the patch is unsafe, no holder gets it, and each of them destroys.
    if sharing.others.is_empty() || sharing.resource.hazard.is_some() {
        return Some(Note::DestroysExternalResource);
    }
    Some(Note::LastHolderDestroys)
}

/// The objects that give the caller its permissions. They are deleted last.
pub(super) fn own_permissions(scope: &Scope) -> BTreeSet<ObjectRef> {
    let view = scope.context.view;
    let mut objects = BTreeSet::new();
    if !scope.entries.iter().any(|entry| rbac::is_rbac(&entry.id().kind) || entry.object.is(SERVICE_ACCOUNT)) {
        return objects;
    }
    let Some(caller) = view.caller() else { return objects };
    // This group needs no binding.
    if caller.groups.iter().any(|group| group == "system:masters") {
        return objects;
    }

    for grant in scope.context.graph.controllers.rbac().grants.iter().filter(|grant| grant.applies_to(caller)) {
        objects.extend(grant.objects(view).iter().cloned());
    }
    if let Some((namespace, name)) = caller.service_account() {
        objects.insert(ObjectRef::new(SERVICE_ACCOUNT, namespace, name));
    }
    objects.retain(|id| scope.deletes(id));
    objects
}

/// Whether deleting an object may end the caller's permissions. `known` is what [`own_permissions`] returned.
fn ends_own_permissions(scope: &Scope, known: &BTreeSet<ObjectRef>, id: &ObjectRef) -> bool {
    if !id.is(NAMESPACE) {
        return known.contains(id);
    }
    let unsearched = scope.unsearched.get(&Some(id.name.clone()));
    let may_hide_a_binding = unsearched.is_some_and(|kinds| kinds.contains_key(&ROLE_BINDING.into()))
        || scope.context.view.caller().is_none_or(|caller| caller.user.is_empty());
    may_hide_a_binding || known.iter().any(|own| own.ns() == &*id.name)
}
