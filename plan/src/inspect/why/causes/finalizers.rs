//! Why no controller removes a finalizer: the object is suspended, or its controller is gone, down, forbidden or slow.

use serde_json::json;

use super::workloads;
use crate::analysis::controllers::{Controller, Permission, service_account_of};
use crate::analysis::rbac::{self, Fit, ServiceAccounts, WRITE};
use crate::inspect::why::context::Context;
use crate::inspect::why::findings::Blocker;
use crate::inspect::why::{Cause, FinalizerTrouble, Remedy, fields};
use crate::installers;
use crate::k8s::catalog::Resource;
use crate::k8s::identity::ObjectRef;
use crate::k8s::identity::Within;
use crate::k8s::kinds::{CLUSTER_ROLE, DEPLOYMENT, SERVICE_ACCOUNT, STATEFUL_SET};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::snapshot::best_effort::Check;

const CROSSPLANE_PAUSED: &str = "crossplane.io/paused";

struct Explanation {
    trouble: FinalizerTrouble,
    remedy: Remedy,
}

pub fn not_removed(context: &Context, object: &LiveObject) -> Blocker {
    let Explanation { trouble, remedy } =
        suspension(context, object).unwrap_or_else(|| controller_trouble(context, object));

    let names: Vec<_> = object.controller_finalizers().cloned().collect();
    let last_resort = Remedy::RemoveFinalizers { object: object.id.clone(), names: names.clone() };
    Blocker::new(object, Cause::Finalizers { names, trouble }, vec![remedy, last_resort])
}

fn suspension(context: &Context, object: &Object) -> Option<Explanation> {
    let (trouble, patch) = if let Some(patch) = installers::resume_patch(context.view, object) {
        (FinalizerTrouble::InstallerSuspended, patch)
    } else if fields::is_suspended(object) {
        (FinalizerTrouble::Suspended, json!({"spec": {"suspend": false}}))
    } else if object.annotations.has(CROSSPLANE_PAUSED, "true") {
        (FinalizerTrouble::Suspended, json!({"metadata": {"annotations": {CROSSPLANE_PAUSED: null}}}))
    } else {
        return None;
    };
    Some(Explanation { trouble, remedy: Remedy::Resume { object: object.id.clone(), patch } })
}

fn controller_trouble(context: &Context, object: &Object) -> Explanation {
    let controllers = context.controllers.of(&object.id);
    let best =
        controllers.iter().filter(|controller| controller.writes()).map(|controller| controller.permission).max();
    let likely: Vec<_> =
        controllers.iter().filter(|controller| controller.writes() && Some(controller.permission) == best).collect();

    if best != Some(Permission::WritesByName)
        && let Some(suspect) = suspect_without_permissions(context, object, &controllers)
        && likely.iter().all(|controller| controller.workload.id != suspect.id)
        && let Some(explanation) = forbidden(context, object, &suspect)
    {
        return explanation;
    }

    let Some(first) = likely.first() else {
        let service_accounts = permitted_service_accounts(context, object);
        let trouble = FinalizerTrouble::ControllerMissing { kind: object.id.kind.clone(), service_accounts };
        return Explanation { trouble, remedy: Remedy::ReinstallController };
    };

    // Many workloads may update a built-in kind without being the controller of its finalizer.
    let is_guess = best != Some(Permission::WritesByName) || likely.len() > 1 || !object.id.kind.is_custom();
    for candidate in &likely {
        if let Some(trouble) = workloads::trouble(context.view, &candidate.workload) {
            let controller = candidate.workload.id.clone();
            let remedy = workloads::remedy(&controller, &trouble);
            return Explanation { trouble: FinalizerTrouble::ControllerDown { controller, is_guess, trouble }, remedy };
        }
    }

    let controller = first.workload.id.clone();
    let remedy = Remedy::ReadLog { workload: controller.clone() };
    let is_wildcard_match = best == Some(Permission::WritesByWildcard);
    Explanation { trouble: FinalizerTrouble::ControllerRunning { controller, is_guess, is_wildcard_match }, remedy }
}

fn forbidden(context: &Context, object: &Object, controller: &Object) -> Option<Explanation> {
    let kind = &object.id.kind;
    let remedy = Remedy::RestorePermissions {
        service_account: service_account_of(controller)?,
        resource: context.view.catalog().get(kind)?.crd_name(),
        namespace: object.id.namespace.clone(),
    };
    let trouble = FinalizerTrouble::ControllerForbidden { controller: controller.id.clone(), kind: kind.clone() };
    Some(Explanation { trouble, remedy })
}

/// The ServiceAccounts whose rules name the object's kind and allow them to write it.
fn permitted_service_accounts(context: &Context, object: &Object) -> Vec<ObjectRef> {
    let Some(resource) = context.view.catalog().get(&object.id.kind) else { return Vec::new() };

    let mut service_accounts = Vec::new();
    for grant in context.controllers.rbac().granted_in(object.id.namespace.clone()) {
        if grant.fit(context.view, resource, &WRITE) != Some(Fit::Named) {
            continue;
        }
        for ServiceAccounts { namespace, name } in &grant.service_accounts {
            if let Some(name) = name {
                service_accounts.push(ObjectRef::new(SERVICE_ACCOUNT, namespace, name));
            }
        }
    }
    service_accounts
}

/// A workload that looks like the controller of a custom resource, although no rule lets it write that kind by name.
fn suspect_without_permissions(context: &Context, object: &Object, controllers: &[Controller]) -> Option<LiveObject> {
    if let Some(reader) = controllers.iter().find(|controller| !controller.writes()) {
        return Some(reader.workload.clone());
    }
    if !object.id.kind.is_custom() {
        return None;
    }
    let resource = context.view.catalog().get(&object.id.kind)?;
    guess_by_name(context, object, resource).or_else(|| bound_to_missing_role(context))
}

/// Once its binding is gone, only a name ties a workload to a kind: that of an unbound role, or of a field manager.
fn guess_by_name(context: &Context, object: &Object, resource: &Resource) -> Option<LiveObject> {
    let view = context.view;
    let grants = &context.controllers.rbac().grants;
    let roles = view.best_effort(Check::Hint).list(CLUSTER_ROLE, Within::Cluster, Depth::Full);

    let mut names: Vec<&str> = object.managers.iter().map(|manager| &**manager).collect();
    for role in &roles {
        if rbac::fit(role, resource, &WRITE) == Some(Fit::Named) && grants.iter().all(|grant| grant.role != role.id) {
            names.push(&role.id.name);
        }
    }

    [DEPLOYMENT, STATEFUL_SET]
        .into_iter()
        .flat_map(|kind| view.best_effort(Check::Hint).list(kind, Within::Cluster, Depth::Full))
        .find(|workload| has_any_name(workload, &names))
}

/// Whether the workload or its ServiceAccount has one of the names.
fn has_any_name(object: &Object, names: &[&str]) -> bool {
    names.contains(&&*object.id.name)
        || object.workload().is_some_and(|workload| names.contains(&&*workload.service_account))
}

/// A workload whose binding refers to a role that does not exist.
fn bound_to_missing_role(context: &Context) -> Option<LiveObject> {
    let grants = context.controllers.rbac().grants.iter();
    grants
        .filter(|grant| matches!(context.view.get(&grant.role, Depth::Metadata), Ok(None)))
        .flat_map(|grant| &grant.service_accounts)
        .flat_map(|account| context.controllers.running_as(account))
        .next()
}
