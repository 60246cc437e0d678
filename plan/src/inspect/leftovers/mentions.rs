//! Finds the suspects whose names occur in the fields of other objects.
//!
//! Each product has its own fields for this, so any string counts. A coincidence only hides a leftover.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Suspects;
use super::search::Search;
use crate::analysis::classes;
use crate::k8s::identity::{GroupKind, ObjectRef};
use crate::k8s::kinds::{CONFIG_MAP, SECRET, SERVICE, SERVICE_ACCOUNT};
use crate::k8s::object::{Depth, Object};
use crate::snapshot::best_effort::Check;

pub(super) fn by_others(search: &Search, suspects: &Suspects, is_alive: impl Fn(&Object) -> bool) -> Vec<ObjectRef> {
    let candidates: Vec<&ObjectRef> = suspects.keys().filter(|id| is_used_by_name(&id.kind)).collect();
    if candidates.is_empty() {
        return Vec::new();
    }
    let namespaces: BTreeSet<&str> = candidates.iter().map(|id| id.ns()).collect();
    let is_near = |object: &Object| {
        object.id.namespace.is_none() || namespaces.contains("") || namespaces.contains(object.id.ns())
    };

    let mut mentions = BTreeSet::new();
    for object in
        search.view.seen().filter(|object| names_others(&object.id.kind) && is_near(object) && is_alive(object))
    {
        let Some(whole) = search.view.best_effort(Check::Users).get(&object.id, Depth::Full) else { continue };
        let Some(Value::Object(fields)) = whole.body() else { continue };
        let mut unvisited: Vec<&Value> = fields
            .iter()
            .filter(|(key, _)| !matches!(key.as_str(), "metadata" | "status"))
            .map(|(_, value)| value)
            .collect();
        while let Some(value) = unvisited.pop() {
            match value {
                Value::String(name) => {
                    mentions.extend([Mention::new(name, object.id.ns()), Mention::new(name, ANYWHERE)])
                }
                Value::Array(items) => unvisited.extend(items),
                Value::Object(inner) => unvisited.extend(inner.values()),
                _ => {}
            }
        }
    }

    let is_mentioned = |id: &&ObjectRef| {
        let places = [id.namespace.as_deref().unwrap_or(ANYWHERE), ""];
        places.iter().any(|place| mentions.contains(&Mention::new(&id.name, place)))
    };
    candidates.into_iter().filter(is_mentioned).cloned().collect()
}

/// No namespace has this name.
const ANYWHERE: &str = "*";

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Mention {
    name: String,
    /// That of the object which has the field. It is empty for a cluster-scoped one.
    namespace: String,
}

impl Mention {
    fn new(name: &str, namespace: &str) -> Self {
        Self { name: name.into(), namespace: namespace.into() }
    }
}

fn is_used_by_name(kind: &GroupKind) -> bool {
    kind.is_custom()
        || classes::is_class(kind)
        || matches!(kind.parts(), SECRET | CONFIG_MAP | SERVICE | SERVICE_ACCOUNT)
}

fn names_others(kind: &GroupKind) -> bool {
    kind.is_custom() || matches!(kind.parts(), SERVICE_ACCOUNT | ("networking.k8s.io", "Ingress"))
}
