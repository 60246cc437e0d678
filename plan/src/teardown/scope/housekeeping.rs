//! Objects in a namespace that are nobody's data. They do not keep it, and are deleted with it.

use foldhash::HashSet;

use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{CONFIG_MAP, ENDPOINT_SLICE, ENDPOINTS, KnownKind, LEASE, SECRET, SERVICE_ACCOUNT};
use crate::k8s::object::{LiveObject, Object};
use crate::store::{record, secrets};
use crate::teardown::scope::{Scope, injected};

/// Something that comes back this often is being written by a controller that we cannot stop.
const RETURNS_TOLERATED: usize = 2;

pub(super) fn is_housekeeping(scope: &Scope, object: &Object) -> bool {
    let keeps_coming_back = scope.context.progress.times_back(object) >= RETURNS_TOLERATED;
    if object.needs_finalizing() {
        // Its controller has to outlive it, and what is left to the namespace has no place in the order.
        return keeps_coming_back && !deletes_a_writer_of(scope, object);
    }
    is_bookkeeping(scope, object)
        || injected::is_injected(scope, object)
        || (scope.is_generated(&object.id) && !injected::was_made_by_somebody(scope, object))
        || keeps_coming_back
}

fn deletes_a_writer_of(scope: &Scope, object: &Object) -> bool {
    let controllers = scope.context.controllers.of(&object.id);
    controllers.iter().any(|controller| controller.writes() && scope.has(&controller.workload.id))
}

/// What the control plane puts into a namespace, and the records of the releases that are deleted.
pub(super) fn is_bookkeeping(scope: &Scope, object: &Object) -> bool {
    match object.id.kind.parts() {
        LEASE => true,
        SERVICE_ACCOUNT => &*object.id.name == "default",
        CONFIG_MAP => &*object.id.name == "kube-root-ca.crt",
        SECRET => is_deleted_record(scope, object) || is_token_of_deleted_account(scope, object),
        ENDPOINTS | ENDPOINT_SLICE => object.is_managed_by("kube-controller-manager"),
        _ => false,
    }
}

fn is_deleted_record(scope: &Scope, secret: &Object) -> bool {
    scope.releases.iter().any(|release| secrets::is_part_of(secret, &record::head_of(release)))
}

fn is_token_of_deleted_account(scope: &Scope, secret: &Object) -> bool {
    let Some(name) = secret.annotations.get("kubernetes.io/service-account.name") else { return false };
    name == "default" || scope.has(&ObjectRef::new(SERVICE_ACCOUNT, secret.id.ns(), name))
}

/// The Secrets and ConfigMaps that a workload in the scope mounts, and that only workloads in the scope have written.
pub(super) fn generated_in(scope: &Scope, namespace: &str) -> HashSet<ObjectRef> {
    let mut generated = HashSet::default();
    for kind in [SECRET, CONFIG_MAP] {
        let mounted = mounted_by_scope(scope, namespace, kind);
        if mounted.is_empty() {
            continue;
        }
        let writers = possible_writers(scope, namespace, kind);
        for object in scope.context.index.contents(namespace) {
            if mounted.contains(&object.id) && was_written_by(object, &writers) {
                generated.insert(object.id.clone());
            }
        }
    }
    generated
}

/// Permission to write is no evidence of having written. The field managers are.
fn was_written_by(object: &Object, writers: &[LiveObject]) -> bool {
    !object.managers.is_empty()
        && object.managers.iter().all(|manager| writers.iter().any(|writer| writer.runs_program(manager)))
}

fn mounted_by_scope(scope: &Scope, namespace: &str, kind: KnownKind) -> Vec<ObjectRef> {
    let mut mounted = Vec::new();
    for object in scope.context.index.contents(namespace) {
        let Some(pods) = scope.entry(&object.id).and_then(|entry| entry.object.workload()) else { continue };
        for used in pods.uses.iter().filter(|used| used.kind == kind) {
            mounted.push(ObjectRef::new(kind, namespace, &used.name));
        }
    }
    mounted.retain(|id| !scope.is_decided(id));
    mounted
}

/// The workloads in the scope that may create objects of the kind.
fn possible_writers(scope: &Scope, namespace: &str, kind: KnownKind) -> Vec<LiveObject> {
    let view = scope.context.view;
    let controllers = &scope.context.controllers;
    let Some(resource) = view.catalog().get(&kind.into()) else { return Vec::new() };

    let mut writers = Vec::new();
    for grant in controllers.rbac().granted_in(Some(namespace.into())) {
        for accounts in &grant.service_accounts {
            // This avoids reading the workloads of namespaces that the scope does not reach.
            if !scope.reach.namespaces.contains(&accounts.namespace) {
                continue;
            }
            let mut workloads = controllers.running_as(accounts);
            workloads.retain(|workload| scope.has(&workload.id));
            if !workloads.is_empty() && grant.fit(view, resource, &["create"]).is_some() {
                writers.extend(workloads);
            }
        }
    }
    writers
}
