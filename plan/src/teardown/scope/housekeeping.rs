//! Objects in a namespace that are nobody's data. They do not keep it, and are deleted with it.

use foldhash::HashSet;

use crate::analysis::rbac::ServiceAccounts;
use crate::installers;
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{CONFIG_MAP, ENDPOINT_SLICE, ENDPOINTS, KnownKind, LEASE, SECRET, SERVICE_ACCOUNT};
use crate::k8s::object::Object;
use crate::model::release::MANAGER_PREFIX;
use crate::store::{record, secrets};
use crate::teardown::scope::Scope;

/// Something that comes back this often is being written by a controller that we cannot stop.
const RETURNS_TOLERATED: usize = 2;

pub(super) fn is_housekeeping(scope: &Scope, object: &Object) -> bool {
    if object.needs_finalizing() {
        return false;
    }
    is_bookkeeping(scope, object)
        || (scope.is_generated(&object.id) && !was_made_by_somebody(object))
        || scope.context.progress.times_back(&object.id) >= RETURNS_TOLERATED
}

/// What the control plane puts into a namespace, and the records of the releases that are deleted.
fn is_bookkeeping(scope: &Scope, object: &Object) -> bool {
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

/// Whether an installer or a person, and not a program in the scope, made the object.
fn was_made_by_somebody(object: &Object) -> bool {
    !installers::marks_on(object).is_empty()
        || object.managers.iter().any(|manager| manager.starts_with("kubectl") || manager.starts_with(MANAGER_PREFIX))
}

/// The Secrets and ConfigMaps that a workload in the scope mounts, and a ServiceAccount in the scope could have made.
pub(super) fn generated_in(scope: &Scope, namespace: &str) -> HashSet<ObjectRef> {
    let mut generated = HashSet::default();
    for kind in [SECRET, CONFIG_MAP] {
        let mounted = mounted_by_scope(scope, namespace, kind);
        if !mounted.is_empty() && scope_may_create(scope, namespace, kind) {
            generated.extend(mounted);
        }
    }
    generated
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

fn scope_may_create(scope: &Scope, namespace: &str, kind: KnownKind) -> bool {
    let view = scope.context.view;
    let Some(resource) = view.catalog().get(&kind.into()) else { return false };
    scope.context.controllers.rbac().granted_in(Some(namespace.into())).any(|grant| {
        grant.service_accounts.iter().any(|accounts| is_in_scope(scope, accounts))
            && grant.fit(view, resource, &["create"]).is_some()
    })
}

/// Whether the ServiceAccount, or a workload that runs as it, is deleted.
fn is_in_scope(scope: &Scope, accounts: &ServiceAccounts) -> bool {
    if let Some(name) = &accounts.name
        && scope.has(&ObjectRef::new(SERVICE_ACCOUNT, &accounts.namespace, name))
    {
        return true;
    }
    scope.context.controllers.running_as(accounts).iter().any(|workload| scope.has(&workload.id))
}
