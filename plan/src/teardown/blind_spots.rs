//! The lists that failed around a deletion. Kubernetes may delete objects with it that the plan cannot show.

use foldhash::HashSet;

use crate::k8s::identity::{GroupKind, Uid};
use crate::k8s::kinds::{CRON_JOB, DEPLOYMENT, JOB, NAMESPACE, POD, PVC, REPLICA_SET};
use crate::k8s::object::Object;
use crate::snapshot::read::Failure;
use crate::teardown::scope::{Scope, ScopeEntry};

pub struct BlindSpot<'s> {
    pub kind: &'s GroupKind,
    pub failure: &'s Failure,
    /// Any object may own any other. This says that one like it usually does have objects of this kind.
    pub is_likely: bool,
}

pub fn around<'s>(scope: &'s Scope, object: &Object) -> Vec<BlindSpot<'s>> {
    let place = object.id.related_namespace().cloned();
    // No controller gives a built-in cluster-scoped object children, and a tenant can never list the whole cluster.
    if place.is_none() && !object.id.kind.is_custom() {
        return Vec::new();
    }

    let mut found = Vec::new();
    for (kind, failure) in scope.unsearched.get(&place).into_iter().flatten() {
        if !kind.is_custom() || failure.is_forbidden() || !scope.deletes_api_service_of(&kind.group) {
            found.push(BlindSpot { kind, failure, is_likely: usually_has(object, kind) });
        }
    }
    found
}

fn usually_has(object: &Object, kind: &GroupKind) -> bool {
    let Some(pods) = object.workload() else { return object.is(NAMESPACE) || object.id.kind.is_custom() };
    match kind.parts() {
        PVC => !pods.claim_templates.is_empty(),
        POD => !object.is(POD),
        REPLICA_SET => object.is(DEPLOYMENT),
        JOB => object.is(CRON_JOB),
        _ => false,
    }
}

/// The workloads whose pods cannot be found, and their owners. Only foreground deletion waits for those pods.
pub fn hiding_pods(scope: &Scope) -> HashSet<Uid> {
    let hides_pods = |spot: &BlindSpot| spot.is_likely && spot.kind.parts() != PVC;
    let workloads = scope.entries.iter().filter(|entry| entry.object.workload().is_some());
    let mut unvisited: Vec<&ScopeEntry> =
        workloads.filter(|entry| around(scope, &entry.object).iter().any(hides_pods)).collect();

    let mut found = HashSet::default();
    while let Some(entry) = unvisited.pop() {
        if found.insert(entry.object.uid.clone()) {
            unvisited.extend(scope.owners_of(&entry.object));
        }
    }
    found
}
