//! Empties terminating namespaces, and gives the others their default objects.

use std::collections::BTreeSet;

use fastrand::Rng;
use kube_unwind_plan::k8s::kinds::{CONFIG_MAP, NAMESPACE, SERVICE_ACCOUNT};
use serde_json::{Value, json};

use super::{CONTROL_PLANE, Controller, Reconciled, USUAL_DELAY_MS};
use crate::server::deletion::DeleteOptions;
use crate::server::object::{finalizers, is_terminating};
use crate::server::store::Store;
use crate::server::writes::Writer;
use crate::server::{Actor, Key};

pub(super) const DELETION: Controller =
    Controller { affected: terminating_namespace, reconcile: delete_contents, delay_ms: USUAL_DELAY_MS };
pub(super) const DEFAULT_OBJECTS: Controller =
    Controller { affected: namespace_with_defaults, reconcile: create_defaults, delay_ms: USUAL_DELAY_MS };

const WRITER: Writer = Writer::of(Actor::NamespaceController);
const DEFAULTS: [((&str, &str), &str); 2] = [(SERVICE_ACCOUNT, "default"), (CONFIG_MAP, "kube-root-ca.crt")];

fn terminating_namespace(store: &Store, key: &Key, _: &Value) -> Vec<Key> {
    let name = if key.group_kind() == NAMESPACE { &key.name } else { &key.namespace };
    let namespace = Key::named(NAMESPACE, "", name);
    if store.get(&namespace).is_some_and(|namespace| is_terminating(&namespace)) { vec![namespace] } else { Vec::new() }
}

/// Deletes one kind in each step, in any order. Newer versions of Kubernetes begin with the pods, which is one of these
/// orders.
fn delete_contents(store: &mut Store, key: &Key, namespace: &Value, random: &mut Rng) -> Reconciled {
    if !is_terminating(namespace) {
        return Ok(());
    }

    let mut untouched = Vec::new();
    for (content, object) in store.all() {
        if content.namespace == key.name && !is_terminating(object) && !store.is_down(&content.group) {
            untouched.push(content.clone());
        }
    }
    if let Some(chosen) = random.choice(&untouched) {
        for content in untouched.iter().filter(|content| content.group_kind() == chosen.group_kind()) {
            store.delete(WRITER, content, &DeleteOptions::background())?;
        }
        return Ok(());
    }

    let obstacles = obstacles(store, &key.name);
    let mut patch = json!({"status": {"conditions": obstacles}});
    if obstacles.is_empty() {
        patch["spec"] = json!({"finalizers": null});
    }
    store.merge(WRITER, key, &patch)?;
    Ok(())
}

/// The conditions that say why a namespace cannot be removed yet. Any group that is down might have objects in it.
fn obstacles(store: &Store, namespace: &str) -> Vec<Value> {
    let mut kinds = BTreeSet::new();
    let mut holding = BTreeSet::new();
    for (key, object) in store.all().filter(|(key, _)| key.namespace == namespace) {
        kinds.insert(key.kind.as_str());
        holding.extend(finalizers(object).iter().filter_map(Value::as_str));
    }
    let down_groups = store.down_groups().iter().map(String::as_str).collect();

    let causes = [
        ("NamespaceDeletionDiscoveryFailure", "DiscoveryFailed", down_groups),
        ("NamespaceContentRemaining", "SomeResourcesRemain", kinds),
        ("NamespaceFinalizersRemaining", "SomeFinalizersRemain", holding),
    ];
    let mut conditions = Vec::new();
    for (condition, reason, names) in causes {
        if !names.is_empty() {
            let message = Vec::from_iter(names).join(", ");
            conditions.push(json!({"type": condition, "status": "True", "reason": reason, "message": message}));
        }
    }
    conditions
}

fn namespace_with_defaults(_: &Store, key: &Key, _: &Value) -> Vec<Key> {
    if key.group_kind() == NAMESPACE {
        return vec![key.clone()];
    }
    if DEFAULTS.contains(&(key.group_kind(), &key.name)) {
        return vec![Key::named(NAMESPACE, "", &key.namespace)];
    }
    Vec::new()
}

fn create_defaults(store: &mut Store, key: &Key, namespace: &Value, _: &mut Rng) -> Reconciled {
    if is_terminating(namespace) {
        return Ok(());
    }

    for (kind, name) in DEFAULTS {
        if store.get(&Key::named(kind, &key.name, name)).is_none() {
            let metadata = json!({"namespace": key.name, "name": name});
            store.create(CONTROL_PLANE, json!({"apiVersion": "v1", "kind": kind.1, "metadata": metadata}))?;
        }
    }
    Ok(())
}
