//! Which installations still run. One that does is in use, wherever its record is.

use std::collections::BTreeSet;

use super::search::Search;
use crate::installers;
use crate::k8s::kinds::{JOB, WORKLOADS};
use crate::k8s::object::{Depth, Object};
use crate::model::marks::Holder;
use crate::snapshot::best_effort::Check;

/// The installations that have marked a running workload, or an owner of one. An installation may span namespaces.
pub(super) fn installations(search: &Search) -> BTreeSet<Holder> {
    let mut unvisited = Vec::new();
    for kind in WORKLOADS {
        unvisited.extend(search.view.best_effort(Check::Users).list_visible(kind, &search.namespaces(), Depth::Full));
    }
    unvisited.retain(|workload| runs(search, workload));

    let mut holders = BTreeSet::new();
    let mut visited = BTreeSet::new();
    while let Some(object) = unvisited.pop() {
        if object.terminating || !visited.insert(object.uid.clone()) {
            continue;
        }
        holders.extend(installers::marking(&object));
        for owner in &object.owners {
            let id = search.view.owner_id(&object, owner);
            unvisited.extend(search.view.best_effort(Check::Users).get(&id, Depth::Metadata));
        }
    }
    holders
}

pub(super) fn runs(search: &Search, object: &Object) -> bool {
    let Some(pods) = object.workload() else { return false };
    // Whoever has scaled it to zero may wake it again.
    let is_stopped = pods.replicas == Some(0) && !search.is_managed_by_others(object);
    // A Job runs only while a pod of it does.
    !(object.terminating || pods.finished || is_stopped || object.is(JOB))
}
