//! Controllers that do not remove a finalizer, because they are gone, down, forbidden or slow, or that create an object again.

use serde_json::json;

use super::cause::{Cause, FinalizerTrouble, Remedy, WorkloadTrouble};
use super::fields;
use super::findings::Blocker;
use crate::graph::Graph;
use crate::graph::controllers::{Controller, service_account_of};
use crate::graph::finalizers::{Attribution, Evidence};
use crate::graph::rbac::{self, Fit, ServiceAccounts, WRITE};
use crate::installers::{self, Suspend, managers};
use crate::k8s::catalog::Resource;
use crate::k8s::identity::{ObjectRef, Within};
use crate::k8s::kinds::{CLUSTER_ROLE, DEPLOYMENT, POD, SERVICE_ACCOUNT, STATEFUL_SET};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::readiness::Readiness;
use crate::k8s::workload::Workload;
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;

struct Explanation {
    trouble: FinalizerTrouble,
    remedy: Remedy,
}

pub fn not_removed(graph: &Graph, object: &LiveObject) -> Blocker {
    let Explanation { trouble, remedy } =
        suspension(graph, object).unwrap_or_else(|| controller_trouble(graph, object));

    let names: Vec<_> = object.controller_finalizers().cloned().collect();
    let last_resort = Remedy::RemoveFinalizers { object: object.id.clone(), names: names.clone() };
    Blocker::new(object, Cause::Finalizers { names, trouble }, vec![remedy, last_resort])
}

fn suspension(graph: &Graph, object: &Object) -> Option<Explanation> {
    let (trouble, patch) = if let Some(patch) = installers::resume_patch(graph.view, object) {
        (FinalizerTrouble::InstallerSuspended, patch)
    } else if fields::is_suspended(object) {
        (FinalizerTrouble::Suspended, json!({"spec": {"suspend": false}}))
    } else {
        (FinalizerTrouble::Suspended, graph.rules.products().resuming(object)?)
    };
    Some(Explanation { trouble, remedy: Remedy::Resume { object: object.id.clone(), patch } })
}

fn controller_trouble(graph: &Graph, object: &LiveObject) -> Explanation {
    let attribution = object
        .controller_finalizers()
        .filter_map(|finalizer| graph.finalizer_of(object, finalizer))
        .max_by_key(|found| found.evidence);
    let Some(Attribution { controllers: likely, evidence }) = attribution else {
        let controllers = graph.controllers.of(&object.id);
        let is_writer =
            |suspect: &LiveObject| controllers.iter().any(|found| found.writes() && found.workload.id == suspect.id);
        let suspect = suspect_without_permissions(graph, object, &controllers).filter(|suspect| !is_writer(suspect));
        return suspect.and_then(|suspect| forbidden(graph, object, &suspect)).unwrap_or_else(|| {
            let service_accounts = permitted_service_accounts(graph, object);
            let trouble = FinalizerTrouble::ControllerMissing { kind: object.id.kind.clone(), service_accounts };
            Explanation { trouble, remedy: Remedy::ReinstallController }
        });
    };

    let is_guess = evidence == Evidence::Weak || likely.len() > 1;
    for candidate in &likely {
        if let Some(trouble) = workload_trouble(graph.view, &candidate.workload) {
            let controller = candidate.workload.id.clone();
            let remedy = workload_remedy(&controller, &trouble);
            return Explanation { trouble: FinalizerTrouble::ControllerDown { controller, is_guess, trouble }, remedy };
        }
    }
    let controller = likely[0].workload.id.clone();
    Explanation {
        remedy: Remedy::ReadLog { workload: controller.clone() },
        trouble: FinalizerTrouble::ControllerRunning { controller, is_guess },
    }
}

fn forbidden(graph: &Graph, object: &Object, controller: &Object) -> Option<Explanation> {
    let kind = &object.id.kind;
    let remedy = Remedy::RestorePermissions {
        service_account: service_account_of(controller)?,
        resource: graph.view.catalog().get(kind)?.crd_name(),
        namespace: object.id.namespace.clone(),
    };
    let trouble = FinalizerTrouble::ControllerForbidden { controller: controller.id.clone(), kind: kind.clone() };
    Some(Explanation { trouble, remedy })
}

/// The ServiceAccounts whose rules name the object's kind and allow them to write it.
fn permitted_service_accounts(graph: &Graph, object: &Object) -> Vec<ObjectRef> {
    let Some(resource) = graph.view.catalog().get(&object.id.kind) else { return Vec::new() };

    let mut service_accounts = Vec::new();
    for grant in graph.controllers.rbac().granted_in(object.id.namespace.clone()) {
        if grant.fit(graph.view, resource, &WRITE) != Some(Fit::Named) {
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
fn suspect_without_permissions(graph: &Graph, object: &Object, controllers: &[Controller]) -> Option<LiveObject> {
    if let Some(reader) = controllers.iter().find(|controller| !controller.writes()) {
        return Some(reader.workload.clone());
    }
    if !object.id.kind.is_custom() {
        return None;
    }
    let resource = graph.view.catalog().get(&object.id.kind)?;
    guess_by_name(graph, object, resource).or_else(|| bound_to_missing_role(graph))
}

/// Once its binding is gone, only a name ties a workload to a kind: that of an unbound role, or of a field manager.
fn guess_by_name(graph: &Graph, object: &Object, resource: &Resource) -> Option<LiveObject> {
    let view = graph.view;
    let grants = &graph.controllers.rbac().grants;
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
fn bound_to_missing_role(graph: &Graph) -> Option<LiveObject> {
    let grants = graph.controllers.rbac().grants.iter();
    grants
        .filter(|grant| matches!(graph.view.get(&grant.role, Depth::Metadata), Ok(None)))
        .flat_map(|grant| &grant.service_accounts)
        .flat_map(|account| graph.controllers.running_as(account))
        .next()
}

/// Returns `None` if nothing is visibly wrong.
pub fn workload_trouble(view: &View, object: &Object) -> Option<WorkloadTrouble> {
    let workload = object.workload()?;
    if workload.replicas == Some(0) {
        return Some(WorkloadTrouble::ScaledToZero);
    }

    let service_account = service_account_of(object)?;
    if matches!(view.get(&service_account, Depth::Metadata), Ok(None)) {
        return Some(WorkloadTrouble::ServiceAccountMissing { service_account });
    }

    let pods = view.best_effort(Check::Hint).list(POD, object.id.surroundings(), Depth::Full);
    if let Some(trouble) = pods.iter().filter(|pod| is_pod_of(pod, workload)).find_map(|pod| pod_trouble(pod)) {
        return Some(trouble);
    }

    match &workload.readiness {
        Readiness::Ready => None,
        Readiness::Waiting(status) | Readiness::Failed(status) => {
            Some(WorkloadTrouble::NotReady { status: status.clone() })
        }
    }
}

fn is_pod_of(pod: &Object, workload: &Workload) -> bool {
    let Some(pod) = pod.workload() else { return false };
    pod.service_account == workload.service_account
        && workload.pod_labels.iter().all(|(key, value)| pod.pod_labels.has(key, value))
}

fn pod_trouble(pod: &Object) -> Option<WorkloadTrouble> {
    let trouble = pod.workload()?.trouble.as_ref()?;
    let status = format!("{} {}", trouble.reason, trouble.message).trim_end().to_owned();
    if &*trouble.reason == "CrashLoopBackOff" {
        Some(WorkloadTrouble::PodCrashing { pod: pod.id.clone(), status })
    } else {
        Some(WorkloadTrouble::PodNotRunning { pod: pod.id.clone(), status })
    }
}

pub fn workload_remedy(workload: &ObjectRef, trouble: &WorkloadTrouble) -> Remedy {
    match trouble {
        WorkloadTrouble::ScaledToZero => Remedy::ScaleUp { workload: workload.clone() },
        WorkloadTrouble::ServiceAccountMissing { service_account } => {
            Remedy::CreateServiceAccount { service_account: service_account.clone() }
        }
        WorkloadTrouble::PodCrashing { pod, .. } => Remedy::ReadCrashLog { pod: pod.clone() },
        WorkloadTrouble::PodNotRunning { pod, .. } => Remedy::DescribeWorkload { workload: pod.clone() },
        WorkloadTrouble::NotReady { .. } => Remedy::DescribeWorkload { workload: workload.clone() },
    }
}

/// Finds the objects that an installer would restore. An installer that `is_deleted` with them does not count.
pub fn recreated_by_installers(
    view: &View,
    objects: &[LiveObject],
    is_deleted: impl Fn(&ObjectRef) -> bool,
) -> Vec<Blocker> {
    let mut blockers = Vec::new();
    for manager in managers::of(view, objects.iter().map(|object| &**object), is_deleted) {
        if !manager.installer.restores(&manager.object) {
            continue;
        }
        let installer = &manager.object.id;
        let mut remedies = Vec::new();
        if let Suspend::Patch(suspend) = manager.installer.suspend {
            remedies.push(Remedy::SuspendInstaller { installer: installer.clone(), patch: suspend.patch() });
        }
        remedies.push(Remedy::DeleteInstaller { installer: installer.clone() });

        for member in manager.members.iter().filter_map(|id| view.best_effort(Check::Hint).get(id, Depth::Metadata)) {
            let cause = Cause::RecreatedByInstaller { installer: installer.clone() };
            blockers.push(Blocker::new(&member, cause, remedies.clone()));
        }
    }
    blockers
}

/// For an object that a run has seen come back. Its field managers are the best hint at who creates it.
pub fn recreated_by_field_managers(object: &LiveObject, times: usize) -> Blocker {
    let cause = Cause::Recreated { times, field_managers: object.managers.iter().cloned().collect() };
    Blocker::new(object, cause, vec![Remedy::FindWriter { object: object.id.clone() }])
}
