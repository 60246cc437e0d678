//! Workloads outside the plan use something in it. They continue to run, but their next pod may not start.

use std::collections::BTreeMap;

use crate::analysis::controllers::service_account_of;
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{CONFIG_MAP, PRIORITY_CLASS, PVC, RUNTIME_CLASS, SECRET, SERVICE_ACCOUNT, WORKLOADS};
use crate::k8s::object::Object;
use crate::model::warning::Warning;
use crate::snapshot::best_effort::Check;
use crate::teardown::checks::Objections;
use crate::teardown::scope::Scope;

pub(super) fn check(scope: &Scope, objections: &mut Objections) {
    let context = scope.context;
    let is_usable = |id: &ObjectRef| {
        matches!(id.kind.parts(), SECRET | CONFIG_MAP | SERVICE_ACCOUNT | PRIORITY_CLASS | RUNTIME_CLASS)
    };
    // A replaced object is back a moment later.
    if context.progress.has_begun
        || context.options.is_replacement
        || !scope.entries.iter().any(|entry| is_usable(entry.id()))
    {
        return;
    }

    let deletes_a_class = !scope.of_kind(PRIORITY_CLASS).is_empty() || !scope.of_kind(RUNTIME_CLASS).is_empty();
    let mut users: BTreeMap<ObjectRef, Vec<ObjectRef>> = BTreeMap::new();
    for kind in WORKLOADS {
        for workload in context.view.seen_of(&kind.into()) {
            let is_nearby = deletes_a_class || scope.reach.namespaces.contains(workload.id.ns());
            if !is_nearby || scope.has(&workload.id) || workload.terminating || is_run_by_a_workload(workload) {
                continue;
            }
            let workload = context.view.best_effort(Check::Users).detailed(workload);
            for used in uses(scope, &workload).into_iter().filter(|id| scope.has(id)) {
                users.entry(used).or_default().push(workload.id.clone());
            }
        }
    }

    for (used, users) in users {
        objections.warn(Warning::UsedByOthers { used, users });
    }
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
