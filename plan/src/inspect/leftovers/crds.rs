//! Whether anything still serves or uses a custom kind.

use std::collections::BTreeSet;

use super::finding::{Cause, Suspects};
use super::search::Search;
use crate::graph::rbac::{Fit, Grant, READ, WRITE};
use crate::installers;
use crate::k8s::identity::{GroupKind, Within};
use crate::k8s::kinds::CRD;
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::snapshot::best_effort::Check;

/// Whether an installation that is gone brought the object's CRD.
pub(super) fn is_of_nobodys_kind(search: &Search, object: &Object) -> bool {
    let is_nobodys = || {
        let crd = search.view.catalog().crd_of(&object.id.kind);
        let crd = crd.and_then(|id| search.view.best_effort(Check::Controllers).get(&id, Depth::Metadata));
        IsNobodys(
            crd.is_some_and(|crd| crd.owners.is_empty() && search.is_as_installed(&crd) && search.is_nobodys(&crd)),
        )
    };
    object.id.kind.is_custom() && search.view.once_per_kind(&object.id.kind, is_nobodys).0
}

/// The view keeps one value of each type for a kind, so this needs a type of its own.
struct IsNobodys(bool);

/// Whether a role that names the kind is bound to a workload that is no suspect, or to somebody outside the cluster.
pub(super) fn has_controller(search: &Search, kind: &GroupKind, suspects: &Suspects) -> bool {
    grants_that_fit(search, kind, Fit::Named).into_iter().any(|grant| {
        let is_for_outsider = grant.service_accounts.is_empty() && !suspects.contains_key(&grant.binding.id);
        is_for_outsider || !workloads_with(search, grant, suspects).is_empty()
    })
}

fn grants_that_fit<'s>(search: &'s Search, kind: &GroupKind, fit: Fit) -> Vec<&'s Grant> {
    let Some(resource) = search.view.catalog().get(kind) else { return Vec::new() };
    let verbs = [READ, WRITE].concat();
    let grants = search.graph.controllers.rbac().grants.iter();
    grants.filter(|grant| !grant.is_for_people() && grant.fit(search.view, resource, &verbs) == Some(fit)).collect()
}

fn workloads_with(search: &Search, grant: &Grant, suspects: &Suspects) -> Vec<LiveObject> {
    let workloads = grant.service_accounts.iter().flat_map(|accounts| search.graph.controllers.running_as(accounts));
    workloads.filter(|workload| !workload.terminating && !suspects.contains_key(&workload.id)).collect()
}

pub(super) fn is_in_use(search: &Search, crd: &Object, suspects: &Suspects) -> bool {
    // The objects of a kind that is not served cannot be counted.
    let Some(resource) = search.view.catalog().by_plural(&crd.id.name) else { return true };
    let kind = &resource.kind;
    if search.view.search(kind, Within::Cluster).is_err() || has_controller(search, kind, suspects) {
        return true;
    }

    let grants = grants_that_fit(search, kind, Fit::Wildcard);
    let all_powerful: Vec<LiveObject> =
        grants.into_iter().flat_map(|grant| workloads_with(search, grant, suspects)).collect();
    let instances = other_instances(search, crd, suspects);
    let writers = instances.iter().flat_map(|instance| &instance.managers).chain(&crd.managers);
    let programs: BTreeSet<&str> = writers.map(|manager| &**manager).collect();
    if all_powerful.iter().any(|workload| programs.iter().any(|program| workload.runs_program(program))) {
        return true;
    }

    let is_used = if search.is_as_installed(crd) {
        instances.iter().any(|instance| !instance.owners.is_empty() || !search.is_nobodys(instance))
    } else {
        // Nothing shows that its installation is gone, so any sign of life is enough.
        !instances.is_empty()
            || has_live_sibling(search, kind, suspects)
            || all_powerful.iter().any(|workload| !installers::is_part_of_an_installation(workload))
    };
    is_used || !search.sees_all_controllers()
}

fn has_live_sibling(search: &Search, kind: &GroupKind, suspects: &Suspects) -> bool {
    let is_in_group = |crd: &Object| crd.id.name.split_once('.').is_some_and(|(_, group)| *group == *kind.group);
    search.view.seen_of(&CRD.into()).any(|crd| is_in_group(crd) && !suspects.contains_key(&crd.id))
}

/// The objects of a CRD that were not left by the same installation.
pub(super) fn other_instances<'v>(search: &Search<'v>, crd: &Object, suspects: &Suspects) -> Vec<&'v LiveObject> {
    let Some(resource) = search.view.catalog().by_plural(&crd.id.name) else { return Vec::new() };
    let installation = suspects.get(&crd.id).map(|suspect| &suspect.installation);
    let is_left_with_it = |instance: &Object| {
        let suspect = suspects.get(&instance.id);
        suspect.is_some_and(|found| found.cause == Cause::InstallationGone && Some(&found.installation) == installation)
    };
    search.view.seen_of(&resource.kind).filter(|instance| !is_left_with_it(instance)).collect()
}
