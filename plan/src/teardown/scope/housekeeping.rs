//! Objects in a namespace that are nobody's data, such as those that a platform or a surviving owner puts there. They
//! do not keep the namespace. Deleting them would only bring them back, so they are left to its own deletion.

use super::state::Scope;
use crate::graph::edge::Need;
use crate::installers;
use crate::k8s::identity::{ObjectRef, Within};
use crate::k8s::kinds::{
    CONFIG_MAP, DATA, ENDPOINT_SLICE, ENDPOINTS, LEASE, ROLE, ROLE_BINDING, SECRET, SERVICE, WORKLOADS,
};
use crate::k8s::object::{Depth, LiveObject, Object, Owner};
use crate::model::release::ReleaseId;
use crate::snapshot::best_effort::Check;
use crate::store::{record, secrets};

/// Something that comes back this often is being written by a controller that we cannot stop.
const RETURNS_TOLERATED: usize = 2;

pub(super) fn is_housekeeping(scope: &Scope, object: &Object) -> bool {
    let keeps_coming_back = scope.context.progress.times_back(object) >= RETURNS_TOLERATED;
    if object.needs_finalizing() {
        // Its controller has to outlive it, and what is left to the namespace has no place in the order.
        return keeps_coming_back && !deletes_a_writer_of(scope, object);
    }
    is_bookkeeping(scope, object)
        || is_injected(scope, object)
        || (scope.is_generated(&object.id) && !was_made_by_somebody(scope, object))
        || keeps_coming_back
}

/// Whether something that the plan does not stop keeps creating the object, and no namespace's deletion will end that.
pub(super) fn is_put_back_from_outside(scope: &Scope, object: &Object) -> bool {
    scope.context.progress.times_back(object) >= RETURNS_TOLERATED
        && !object.terminating
        && !scope.deletes_namespace_of(&object.id)
        && !deletes_a_writer_of(scope, object)
}

fn deletes_a_writer_of(scope: &Scope, object: &Object) -> bool {
    let controllers = scope.context.graph.controllers.of(&object.id);
    controllers.iter().any(|controller| controller.writes() && scope.deletes(&controller.workload.id))
}

/// What the control plane puts into a namespace, the records of the releases that are deleted, and this
/// teardown's journal.
pub(super) fn is_bookkeeping(scope: &Scope, object: &Object) -> bool {
    match object.id.kind.parts() {
        _ if object.is_in_every_namespace() => true,
        LEASE => true,
        SECRET => is_deleted_record(scope, object) || is_token_of_deleted_account(scope, object),
        ENDPOINTS | ENDPOINT_SLICE => object.is_managed_by("kube-controller-manager"),
        _ => false,
    }
}

fn is_deleted_record(scope: &Scope, secret: &Object) -> bool {
    let neighbours = scope.releases.range(ReleaseId::new(secret.id.ns(), "")..);
    let mut neighbours = neighbours.take_while(|release| *release.namespace == *secret.id.ns());
    let is_part_of = |head: &ObjectRef| secrets::is_part_of(secret, head);
    secret.labels.get(secrets::KIND_LABEL).is_some()
        && (neighbours.any(|release| is_part_of(&record::head_of(release)))
            || scope.context.progress.stored_in.iter().any(is_part_of))
}

fn is_token_of_deleted_account(scope: &Scope, secret: &Object) -> bool {
    let account = scope.context.graph.deleted_with(secret);
    account.is_some_and(|account| &*account.name == "default" || scope.deletes(&account))
}

/// Whether this is a Secret or ConfigMap that a workload in the scope mounts, and that only such workloads have written.
pub(super) fn is_generated(scope: &Scope, object: &Object) -> bool {
    if !matches!(object.id.kind.parts(), SECRET | CONFIG_MAP) || object.managers.is_empty() {
        return false;
    }
    let mounting = scope.context.graph.users_by(object, |need| need == Need::Pod, |user| scope.deletes(&user.id));
    if mounting.found.is_empty() {
        return false;
    }
    // Permission to write is no evidence of having written. The field managers are.
    let writers = possible_writers(scope, &object.id);
    object.managers.iter().all(|manager| writers.iter().any(|writer| writer.runs_program(manager)))
}

/// The workloads in the scope that may create such an object.
fn possible_writers(scope: &Scope, id: &ObjectRef) -> Vec<LiveObject> {
    let view = scope.context.view;
    let controllers = &scope.context.graph.controllers;
    let Some(resource) = view.catalog().get(&id.kind) else { return Vec::new() };

    let mut writers = Vec::new();
    for grant in controllers.rbac().granted_in(id.namespace.clone()) {
        for accounts in &grant.service_accounts {
            // This avoids reading the workloads of namespaces that the scope does not reach.
            if !scope.reach.namespaces.contains(&accounts.namespace) {
                continue;
            }
            let mut workloads = controllers.running_as(accounts);
            workloads.retain(|workload| scope.deletes(&workload.id));
            if !workloads.is_empty() && grant.fit(view, resource, &["create"]).is_some() {
                writers.extend(workloads);
            }
        }
    }
    writers
}

/// Nobody installs anything here, so only what writes to every namespace does.
const UNUSED_NAMESPACES: [&str; 2] = ["kube-public", "kube-node-lease"];

/// Whether a platform puts the object into every namespace, so that it is no reason to keep this one.
pub(super) fn is_injected(scope: &Scope, object: &Object) -> bool {
    if may_be_data(scope, object) {
        return false;
    }
    scope.context.options.rules.products().is_in_every_namespace(object, scope.context.view.catalog())
        || is_in_system_namespaces(scope, object)
        || (is_passive(object) && is_replicated_by_owner(scope, object))
}

/// Whether an owner outside the plan would make the object again for as long as its namespace is active.
pub(super) fn is_put_back(scope: &Scope, object: &Object) -> bool {
    if surviving_owners(scope, object).next().is_none() {
        return false;
    }
    if DATA.contains(&object.id.kind.parts()) || was_made_by_somebody(scope, object) {
        return false;
    }
    // Anything else is deleted once, while all that its clean-up may need still exists.
    let has_nothing_to_clean_up = is_passive(object) && !object.needs_finalizing();
    has_nothing_to_clean_up || scope.context.progress.times_back(object) > 0
}

/// Whether the object is a Role or RoleBinding that a platform serves a second time, in an API group of its own. The
/// original decides for both.
pub(super) fn is_mirror(scope: &Scope, object: &Object) -> bool {
    if !object.id.kind.is_custom() {
        return false;
    }
    let reads = scope.context.view.best_effort(Check::Hint);
    [ROLE, ROLE_BINDING].into_iter().any(|kind| {
        let id = object.id.with_kind(kind);
        id.kind.kind == object.id.kind.kind
            && reads.get(&id, Depth::Metadata).is_some_and(|original| original.uid == object.uid)
    })
}

/// Whether a child is left for the namespace's deletion if its owner is.
pub(super) fn follows_its_owner(scope: &Scope, child: &Object) -> bool {
    !may_be_data(scope, child) && (is_passive(child) || !child.needs_finalizing())
}

/// Whether an installer or a person, and not a controller, made the object.
pub fn was_made_by_somebody(scope: &Scope, object: &Object) -> bool {
    let products = scope.context.options.rules.products();
    installers::is_part_of_an_installation(object)
        || object.managers.iter().any(|manager| products.is_author_or_release(manager))
}

fn may_be_data(scope: &Scope, object: &Object) -> bool {
    DATA.contains(&object.id.kind.parts())
        || was_made_by_somebody(scope, object)
        || installers::of_object(object).is_some()
        || scope.context.options.rules.find(object).is_some()
}

/// Whether the object is only configuration: it runs nothing, and stands for nothing outside the cluster.
fn is_passive(object: &Object) -> bool {
    let kind = &object.id.kind;
    !kind.is_custom() && !WORKLOADS.contains(&kind.parts()) && !object.is(SERVICE)
}

fn is_in_system_namespaces(scope: &Scope, object: &Object) -> bool {
    !object.managers.is_empty()
        && has_copy_in(scope, object, "default")
        && UNUSED_NAMESPACES.iter().any(|namespace| has_copy_in(scope, object, namespace))
}

/// Whether the same programs wrote an object of the same kind and name there.
fn has_copy_in(scope: &Scope, object: &Object, namespace: &str) -> bool {
    let id = ObjectRef::new(object.id.kind.clone(), namespace, &object.id.name);
    let Some(copy) = scope.context.view.best_effort(Check::Hint).get(&id, Depth::Metadata) else { return false };
    copy.uid != object.uid && object.managers.iter().all(|manager| copy.is_managed_by(manager))
}

/// Whether a surviving owner has a child of the same kind and name in another namespace.
fn is_replicated_by_owner(scope: &Scope, object: &Object) -> bool {
    // One owner may keep a different key or state under the same name in each namespace.
    if matches!(object.id.kind.parts(), SECRET | CONFIG_MAP) {
        return false;
    }
    let view = scope.context.view;
    surviving_owners(scope, object).any(|owner| {
        view.best_effort(Check::Hint).search(&object.id.kind, Within::Cluster);
        view.seen_of(&object.id.kind)
            .any(|copy| copy.id.name == object.id.name && copy.uid != object.uid && copy.is_owned_by(&owner.uid))
    })
}

/// The cluster-scoped owners that exist and are not deleted.
fn surviving_owners<'o>(scope: &'o Scope, object: &'o Object) -> impl Iterator<Item = &'o Owner> {
    object.owners.iter().filter(|owner| {
        is_cluster_scoped(scope, object, owner)
            && !scope.deletes_uid(&owner.uid)
            && !scope.context.progress.journal.is_anchor(object, owner)
            && matches!(scope.context.view.owner(object, owner), Ok(Some(live)) if !live.terminating)
    })
}

pub(super) fn is_cluster_scoped(scope: &Scope, child: &Object, owner: &Owner) -> bool {
    scope.context.view.owner_id(child, owner).namespace.is_none()
}
