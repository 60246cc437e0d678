//! Clears the suspects that something alive still has or uses.

use std::collections::BTreeSet;

use super::search::Search;
use super::{Cause, Suspect, Suspects, crds, mentions};
use crate::analysis::owners::OwnerIndex;
use crate::analysis::{classes, webhooks};
use crate::installers;
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{
    CONFIG_MAP, CRD, DATA, ENDPOINTS, EVENT, EVENT_V1, LEASE, NAMESPACE, PVC, SERVICE, SERVICE_ACCOUNT, STATEFUL_SET,
    SYSTEM_NAMESPACES, WORKLOADS,
};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::marks::Holder;
use crate::snapshot::best_effort::Check;

pub(super) fn clear_what_is_in_use(search: &Search, suspects: &mut Suspects) {
    if suspects.is_empty() {
        return;
    }
    clear_managed(search, suspects);

    // What is cleared is alive, and may use more.
    let index = OwnerIndex::new(search.view);
    loop {
        let used = used_by_others(search, suspects);
        let is_used = |suspect: &&Suspect| {
            let is_stuck = matches!(suspect.cause, Cause::NoController { .. });
            !is_stuck && (used.contains(&suspect.object.id) || serves_others(search, &index, &suspect.object, suspects))
        };
        let cleared: Vec<ObjectRef> = suspects.values().filter(is_used).map(|found| found.object.id.clone()).collect();
        if cleared.is_empty() {
            break;
        }
        for id in cleared {
            suspects.remove(&id);
        }
    }

    for object in suspects.values().map(|suspect| suspect.object.clone()).collect::<Vec<_>>() {
        let instances = if object.is(CRD) { crds::other_instances(search, &object, suspects).len() } else { 0 };
        if let Some(suspect) = suspects.get_mut(&object.id) {
            suspect.instances = instances;
            suspect.owns_data = owns_data(&index, &object);
        }
    }
}

fn owns_data(index: &OwnerIndex, owner: &Object) -> bool {
    let mut unvisited = index.children(&owner.uid).to_vec();
    let mut visited = BTreeSet::new();
    while let Some(child) = unvisited.pop() {
        if DATA.contains(&child.id.kind.parts()) {
            return true;
        }
        if visited.insert(&child.uid) {
            unvisited.extend(index.children(&child.uid));
        }
    }
    false
}

/// An installer that took over an object may leave the old marks on it. A platform may keep its records elsewhere.
fn clear_managed(search: &Search, suspects: &mut Suspects) {
    let objects = suspects.values().map(|suspect| &*suspect.object);
    for manager in installers::managers::of(search.view, objects, |_| false) {
        for id in manager.members {
            suspects.remove(&id);
        }
    }

    let of_platform = workloads(search).filter(|workload| search.is_platforms(workload));
    let holders = of_platform.flat_map(|workload| installers::marking(workload));
    let charts: BTreeSet<Holder> = holders.filter(installers::is_chart).collect();
    suspects.retain(|_, suspect| suspect.installation.as_ref().is_none_or(|holder| !charts.contains(holder)));
}

fn workloads<'v>(search: &Search<'v>) -> impl Iterator<Item = &'v LiveObject> + use<'v> {
    let view = search.view;
    WORKLOADS.into_iter().flat_map(move |kind| view.seen_of(&kind.into()))
}

/// Whether the object is a suspect, is being deleted, or descends from such an object.
fn is_doomed(search: &Search, object: &Object, suspects: &Suspects) -> bool {
    let mut unvisited = vec![object.id.clone()];
    let mut visited = BTreeSet::new();
    while let Some(id) = unvisited.pop() {
        let Ok(live) = search.view.get(&id, Depth::Metadata) else { continue };
        let Some(live) = live.filter(|live| !live.terminating && !suspects.contains_key(&id)) else { return true };
        if visited.insert(id) {
            unvisited.extend(live.owners.iter().map(|owner| search.view.owner_id(&live, owner)));
        }
    }
    false
}

fn used_by_others(search: &Search, suspects: &Suspects) -> BTreeSet<ObjectRef> {
    let view = search.view;
    let is_alive = |object: &Object| !is_doomed(search, object, suspects);
    let is_in_view = |object: &Object| search.within.namespace().is_none_or(|namespace| object.id.ns() == namespace);

    let mut used = BTreeSet::new();
    for workload in workloads(search).filter(|workload| is_in_view(workload) && is_alive(workload)) {
        if workload.workload().is_some_and(|pods| !pods.finished) {
            used.extend(search.controllers.needs(workload));
        }
    }
    for grant in &search.controllers.rbac().grants {
        let mut holders = grant.service_accounts.iter().flat_map(|accounts| search.controllers.running_as(accounts));
        if is_alive(&grant.binding) {
            used.insert(grant.role.clone());
        } else if holders.any(|workload| is_alive(&workload)) {
            used.insert(grant.binding.id.clone());
        }
    }
    if suspects.keys().any(|id| id.is(SERVICE)) {
        let crds = view.seen_of(&CRD.into()).filter(|crd| crd.may_convert);
        let crds = crds.map(|crd| view.best_effort(Check::Webhooks).detailed(crd));
        for caller in webhooks::callers(view).into_iter().chain(crds).filter(|caller| is_alive(caller)) {
            used.extend(webhooks::calls(&caller).into_iter().map(|call| call.service));
        }
    }
    for pvc in view.seen_of(&PVC.into()).filter(|pvc| is_alive(pvc)) {
        used.extend(classes::named_by(view, pvc));
        used.extend(pvc.as_pvc().and_then(|pvc| pvc.volume()));
    }
    used.extend(mentions::by_others(search, suspects, is_alive));
    used
}

fn serves_others(search: &Search, index: &OwnerIndex, object: &Object, suspects: &Suspects) -> bool {
    let is_alive = |object: &Object| !is_doomed(search, object, suspects);
    match object.id.kind.parts() {
        CRD => crds::is_in_use(search, object, suspects),
        SERVICE => webhooks::workloads_behind(&search.controllers, &object.id).iter().any(|found| is_alive(found)),
        NAMESPACE => {
            let mut contents = index.contents(&object.id.name).iter();
            let is_unsearched = search.view.skipped_checks().iter().any(|skipped| skipped.check == Check::Search);
            is_unsearched
                || SYSTEM_NAMESPACES.contains(&&*object.id.name)
                || contents.any(|content| is_sign_of_use(search, content) && is_alive(content))
        }
        PVC => {
            let mut stateful_sets = search.view.seen_of(&STATEFUL_SET.into());
            stateful_sets
                .any(|set| set.id.namespace == object.id.namespace && object.ordinal_in(set).is_some() && is_alive(set))
        }
        // Whatever names no class gets the default one.
        _ => object.annotations.iter().any(|(key, value)| key.ends_with("/is-default-class") && value == "true"),
    }
}

/// Whether the object shows that somebody uses its namespace.
fn is_sign_of_use(search: &Search, object: &Object) -> bool {
    match object.id.kind.parts() {
        EVENT | EVENT_V1 | LEASE | ENDPOINTS => false,
        SERVICE_ACCOUNT if &*object.id.name == "default" => false,
        CONFIG_MAP if &*object.id.name == "kube-root-ca.crt" => false,
        _ => !search.rules.habits().is_in_every_namespace(object, search.view.catalog()),
    }
}
