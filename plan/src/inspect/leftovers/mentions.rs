//! Finds the suspects whose names occur in the fields of other objects.
//!
//! Each product has its own fields for this, so any string counts. A coincidence only hides a leftover.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::Suspects;
use super::search::Search;
use crate::analysis::classes;
use crate::k8s::identity::{GroupKind, ObjectRef, Within};
use crate::k8s::kinds::{CONFIG_MAP, SECRET, SERVICE, SERVICE_ACCOUNT};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::snapshot::best_effort::Check;

pub(super) fn by_others(search: &Search, suspects: &Suspects, is_alive: impl Fn(&Object) -> bool) -> Vec<ObjectRef> {
    let mut candidates: BTreeMap<&str, Vec<&ObjectRef>> = BTreeMap::new();
    for id in suspects.keys().filter(|id| is_used_by_name(&id.kind)) {
        candidates.entry(&id.name).or_default().push(id);
    }
    if candidates.is_empty() {
        return Vec::new();
    }

    let mut mentioned = Vec::new();
    for object in possible_users(search).iter().filter(|object| is_alive(object)) {
        let words = words_in(object);
        for id in words.iter().filter_map(|word| candidates.get(word)).flatten() {
            let is_near =
                id.namespace.is_none() || object.id.namespace.is_none() || id.namespace == object.id.namespace;
            if is_near || words.contains(id.ns()) {
                mentioned.push(ObjectRef::clone(id));
            }
        }
    }
    mentioned
}

/// A user may be in another namespace than the one that is searched.
fn possible_users(search: &Search) -> Vec<LiveObject> {
    let view = search.view;
    let mut users = Vec::new();
    for kind in view.catalog().searchable().map(|resource| &resource.kind).filter(|kind| names_others(kind)) {
        let is_empty = search.within == Within::Cluster
            && view.search(kind, search.within).is_ok()
            && view.seen_of(kind).count() == 0;
        if !is_empty {
            users.extend(view.best_effort(Check::Users).list_visible(kind.clone(), &search.namespaces(), Depth::Full));
        }
    }
    users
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

pub(super) fn is_used_by_name(kind: &GroupKind) -> bool {
    kind.is_custom()
        || classes::is_class(kind)
        || matches!(kind.parts(), SECRET | CONFIG_MAP | SERVICE | SERVICE_ACCOUNT)
}

pub(super) fn names_others(kind: &GroupKind) -> bool {
    kind.is_custom() || matches!(kind.parts(), SERVICE_ACCOUNT | ("networking.k8s.io", "Ingress"))
}
