//! Objects outside the plan use something in it. They continue to exist, but may stop working.

use std::collections::BTreeMap;

use crate::analysis::classes;
use crate::analysis::controllers::service_account_of;
use crate::k8s::identity::{ObjectRef, Within};
use crate::k8s::kinds::{
    CONFIG_MAP, DAEMON_SET, NODE, POD, PRIORITY_CLASS, PVC, RUNTIME_CLASS, SECRET, SERVICE_ACCOUNT, WORKLOADS,
};
use crate::k8s::object::{Depth, Object};
use crate::model::warning::Warning;
use crate::snapshot::best_effort::Check;
use crate::teardown::checks::Objections;
use crate::teardown::scope::Scope;

/// The users outside the plan, by what they use.
type Users = BTreeMap<ObjectRef, Vec<ObjectRef>>;

pub(super) fn check(scope: &Scope, objections: &mut Objections) {
    // A replaced object is back a moment later.
    if scope.context.progress.has_begun || scope.context.options.is_replacement {
        return;
    }

    let mut users = Users::new();
    add_workloads(scope, &mut users);
    add_users_of_classes(scope, &mut users);
    add_pods_on_nodes(scope, &mut users);
    for (used, users) in users {
        objections.warn(Warning::UsedByOthers { used, users });
    }
}

fn add_workloads(scope: &Scope, users: &mut Users) {
    let view = scope.context.view;
    let is_usable = |id: &ObjectRef| {
        matches!(id.kind.parts(), SECRET | CONFIG_MAP | SERVICE_ACCOUNT | PRIORITY_CLASS | RUNTIME_CLASS)
    };
    if !scope.entries.iter().any(|entry| is_usable(entry.id())) {
        return;
    }

    let deletes_a_class = !scope.of_kind(PRIORITY_CLASS).is_empty() || !scope.of_kind(RUNTIME_CLASS).is_empty();
    for kind in WORKLOADS {
        for workload in view.seen_of(&kind.into()) {
            let is_nearby = deletes_a_class || scope.reach.namespaces.contains(workload.id.ns());
            if !is_nearby || !is_outside(scope, workload) || is_run_by_a_workload(workload) {
                continue;
            }
            let workload = view.best_effort(Check::Users).detailed(workload);
            for used in uses(scope, &workload).into_iter().filter(|id| scope.has(id)) {
                users.entry(used).or_default().push(workload.id.clone());
            }
        }
    }
}

fn add_users_of_classes(scope: &Scope, users: &mut Users) {
    for class in scope.entries.iter().filter(|entry| classes::is_class(&entry.id().kind)) {
        for user in classes::usual_users(scope.context.view, &class.object) {
            if is_outside(scope, &user) {
                users.entry(class.id().clone()).or_default().push(user.id.clone());
            }
        }
    }
}

fn add_pods_on_nodes(scope: &Scope, users: &mut Users) {
    if scope.of_kind(NODE).is_empty() {
        return;
    }
    for pod in scope.context.view.best_effort(Check::Users).list(POD, Within::Cluster, Depth::Full) {
        let Some(name) = pod.workload().filter(|pod| !pod.finished).and_then(|pod| pod.node.as_deref()) else {
            continue;
        };
        let node = ObjectRef::cluster_scoped(NODE, name);
        // A DaemonSet's pod is there for the node, and not the other way round.
        let is_agent = pod.owners.iter().any(|owner| owner.kind().parts() == DAEMON_SET);
        if scope.has(&node) && is_outside(scope, &pod) && !is_agent {
            users.entry(node).or_default().push(pod.id.clone());
        }
    }
}

fn is_outside(scope: &Scope, object: &Object) -> bool {
    !scope.has(&object.id) && !object.terminating
}

fn is_run_by_a_workload(object: &Object) -> bool {
    object.owners.iter().any(|owner| WORKLOADS.contains(&owner.kind().parts()))
}

/// A PVC has a check of its own.
fn uses(scope: &Scope, workload: &Object) -> Vec<ObjectRef> {
    let Some(pods) = workload.workload().filter(|pods| !pods.finished) else { return Vec::new() };
    let mut ids = Vec::from_iter(service_account_of(workload));
    for used in pods.uses.iter().filter(|used| used.kind != PVC) {
        ids.push(
            scope.context.view.catalog().normalize(&ObjectRef::cluster_scoped(used.kind, &used.name), workload.id.ns()),
        );
    }
    ids
}
