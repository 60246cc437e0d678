//! Aggregated discovery.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::{Value, json};

use super::kinds::{Kind, Scope};
use super::store::Store;

const VERBS: [&str; 7] = ["create", "delete", "get", "list", "patch", "update", "watch"];

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Resource<'a> {
    resource: &'a str,
    response_kind: ResponseKind<'a>,
    scope: &'a str,
    singular_resource: String,
    verbs: [&'a str; 7],
}

#[derive(Serialize)]
struct ResponseKind<'a> {
    kind: &'a str,
}

/// The reply for `/api`.
pub fn core_group(store: &Store) -> Value {
    index(store, |group| group.is_empty())
}

/// The reply for `/apis`.
pub fn named_groups(store: &Store) -> Value {
    index(store, |group| !group.is_empty())
}

fn index(store: &Store, includes: fn(&str) -> bool) -> Value {
    let mut groups: BTreeMap<&str, BTreeMap<&str, Vec<Resource>>> = BTreeMap::new();
    for kind in store.kinds() {
        if includes(&kind.group) && !store.is_down(&kind.group) {
            for version in &kind.versions {
                groups.entry(&kind.group).or_default().entry(version).or_default().push(resource(kind));
            }
        }
    }

    let mut items = Vec::new();
    for (group, served) in groups {
        let mut versions = Vec::new();
        for (version, resources) in served {
            versions.push(json!({"version": version, "freshness": "Current", "resources": resources}));
        }
        items.push(group_entry(group, versions));
    }
    for group in store.down_groups() {
        if includes(group) {
            items.push(group_entry(group, vec![json!({"version": "v1", "freshness": "Stale"})]));
        }
    }

    let mut index = json!({"apiVersion": "apidiscovery.k8s.io/v2", "kind": "APIGroupDiscoveryList"});
    index["items"] = items.into();
    index
}

fn group_entry(group: &str, versions: Vec<Value>) -> Value {
    let mut entry = json!({"metadata": {"name": group}});
    entry["versions"] = versions.into();
    entry
}

fn resource(kind: &Kind) -> Resource<'_> {
    Resource {
        resource: &kind.plural,
        response_kind: ResponseKind { kind: &kind.kind },
        scope: if kind.scope == Scope::Namespaced { "Namespaced" } else { "Cluster" },
        singular_resource: kind.kind.to_lowercase(),
        verbs: VERBS,
    }
}
