//! Clears the suspects that something alive still has or uses.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::crds;
use super::finding::{Cause, Suspect, Suspects};
use super::search::Search;
use crate::graph::Graph;
use crate::graph::relationships::{is_class, is_workload};
use crate::installers;
use crate::k8s::identity::{GroupKind, ObjectRef};
use crate::k8s::kinds::{
    CONFIG_MAP, CRD, DATA, ENDPOINTS, LEASE, NAMESPACE, SECRET, SERVICE, SERVICE_ACCOUNT, SYSTEM_NAMESPACES, WORKLOADS,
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
    loop {
        let mentioned = mentioned_by_others(search, suspects);
        let is_used = |suspect: &&Suspect| {
            let is_stuck = matches!(suspect.cause, Cause::NoController { .. });
            !is_stuck && (mentioned.contains(&suspect.object.id) || serves_others(search, &suspect.object, suspects))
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
            suspect.owns_data = owns_data(&search.graph, &object);
            let users = search.graph.users(&object, |_| true).found;
            suspect.users = users.into_iter().map(|found| found.user.id.clone()).collect();
        }
    }
}

fn owns_data(graph: &Graph, owner: &Object) -> bool {
    let mut unvisited = graph.children(&owner.uid);
    let mut visited = BTreeSet::new();
    while let Some(child) = unvisited.pop() {
        if DATA.contains(&child.id.kind.parts()) {
            return true;
        }
        if visited.insert(&child.uid) {
            unvisited.extend(graph.children(&child.uid));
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

/// Whether neither the object nor an ancestor of it is a suspect or is being deleted.
fn is_alive(search: &Search, object: &Object, suspects: &Suspects) -> bool {
    let mut unvisited = vec![object.id.clone()];
    let mut visited = BTreeSet::new();
    while let Some(id) = unvisited.pop() {
        let Ok(live) = search.view.get(&id, Depth::Metadata) else { continue };
        let Some(live) = live.filter(|live| !live.terminating && !suspects.contains_key(&id)) else { return false };
        if visited.insert(id) {
            unvisited.extend(live.owners.iter().map(|owner| search.view.owner_id(&live, owner)));
        }
    }
    true
}

fn serves_others(search: &Search, object: &Object, suspects: &Suspects) -> bool {
    let graph = &search.graph;
    let is_alive = |object: &LiveObject| {
        !object.workload().is_some_and(|pods| pods.finished) && is_alive(search, object, suspects)
    };
    if !graph.users(object, is_alive).found.is_empty() {
        return true;
    }
    match object.id.kind.parts() {
        CRD => crds::is_in_use(search, object, suspects),
        SERVICE => graph.controllers.behind(&object.id).iter().any(is_alive),
        NAMESPACE => {
            let is_unsearched = search.view.skipped_checks().iter().any(|skipped| skipped.check == Check::Search);
            is_unsearched
                || SYSTEM_NAMESPACES.contains(&&*object.id.name)
                || graph
                    .contents(&object.id.name)
                    .into_iter()
                    .any(|content| is_sign_of_use(search, content) && is_alive(content))
        }
        // Whatever names no class gets the default one.
        _ => object.annotations.iter().any(|(key, value)| key.ends_with("/is-default-class") && value == "true"),
    }
}

/// Whether the object shows that somebody uses its namespace.
fn is_sign_of_use(search: &Search, object: &Object) -> bool {
    !matches!(object.id.kind.parts(), LEASE | ENDPOINTS)
        && !object.is_in_every_namespace()
        && !search.rules.products().is_in_every_namespace(object, search.view.catalog())
}

/// The graph knows a reference by its field's name. Here any string of a custom resource counts as well, since a
/// coincidence only hides a leftover.
fn mentioned_by_others(search: &Search, suspects: &Suspects) -> BTreeSet<ObjectRef> {
    let mut candidates: BTreeMap<&str, Vec<&ObjectRef>> = BTreeMap::new();
    for suspect in suspects.values().filter(|suspect| is_used_by_name(&suspect.object.id.kind)) {
        // This has all that could name it read whole.
        search.graph.users(&suspect.object, |_| false);
        candidates.entry(&suspect.object.id.name).or_default().push(&suspect.object.id);
    }

    let mut mentioned = BTreeSet::new();
    for object in search.view.seen().filter(|object| !candidates.is_empty() && object.id.kind.is_custom()) {
        let words = words_in(object);
        for id in words.iter().filter_map(|word| candidates.get(word)).flatten() {
            let is_near =
                id.namespace.is_none() || object.id.namespace.is_none() || id.namespace == object.id.namespace;
            if (is_near || words.contains(id.ns())) && is_alive(search, object, suspects) {
                mentioned.insert(ObjectRef::clone(id));
            }
        }
    }
    mentioned
}

/// Each string in its fields, and both halves of one that is written as `NAMESPACE/NAME`.
fn words_in(object: &Object) -> BTreeSet<&str> {
    let mut words = BTreeSet::new();
    let Some(Value::Object(fields)) = object.body() else { return words };
    let fields = fields.iter().filter(|(key, _)| !matches!(key.as_str(), "metadata" | "status"));
    let mut unvisited: Vec<&Value> = fields.map(|(_, value)| value).collect();
    while let Some(value) = unvisited.pop() {
        match value {
            Value::String(text) => words.extend(text.splitn(2, '/')),
            Value::Array(items) => unvisited.extend(items),
            Value::Object(inner) => unvisited.extend(inner.values()),
            _ => {}
        }
    }
    words
}

fn is_used_by_name(kind: &GroupKind) -> bool {
    kind.is_custom() || is_class(kind) || matches!(kind.parts(), SECRET | CONFIG_MAP | SERVICE | SERVICE_ACCOUNT)
}

/// Marks the suspects that may have a user which could not be read. Call it after all users have been looked for.
pub(super) fn mark_unchecked(search: &Search, suspects: &mut Suspects) {
    let gaps = search.view.skipped_checks();
    let shows_what_runs = |kind: &GroupKind| {
        is_workload(kind) || (kind.is_custom() && installers::object_kinds().any(|known| known == kind.parts()))
    };
    let may_still_run = gaps.iter().flat_map(|gap| &gap.kinds).any(shows_what_runs);
    let has_unknown_kinds = gaps.iter().any(|gap| !gap.groups.is_empty());

    // Nothing can use a webhook that has no server.
    for suspect in suspects.values_mut().filter(|suspect| !matches!(suspect.cause, Cause::ServiceGone { .. })) {
        suspect.has_unchecked_users = may_still_run
            || (has_unknown_kinds && is_used_by_name(&suspect.object.id.kind))
            || search.graph.users(&suspect.object, |_| false).has_gap;
    }
}
