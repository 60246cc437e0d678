//! What other people do to the cluster.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::helm::HelmRelease;
use crate::objects::{
    ELSEWHERE, ENV, KEEP, PEER, PV, SHOP, UPGRADE, is_bookkeeping, is_terminating, key, mark_of_peer, uid,
};
use crate::scenario::{Act, Scenario, Subject, manifests};
use crate::server::{Actor, Key, Rejection, Server};

pub fn act(server: &Server, scenario: &Scenario, act: Act) {
    // The server may reject an act, for example in a namespace that is terminating. The person then gives up.
    attempt(server, scenario, act).ok();
}

fn attempt(server: &Server, scenario: &Scenario, act: Act) -> Result<(), Rejection> {
    let new_name = format!("new-{}", server.history_len());
    match act {
        Act::Create(addition) => create(server, manifests::addition(addition, &new_name)),
        Act::CreateInstance(namespace) => create(server, manifests::widget(namespace, &new_name)),
        Act::Upgrade(addition) => {
            HelmRelease::app(scenario).upgrade(server, manifests::addition(addition, &format!("{UPGRADE}-{new_name}")))
        }
        Act::Adopt(subject) => match server.get(&subject.key()) {
            Some(object) if !is_terminating(&object) => HelmRelease::other().adopt(server, &object),
            _ => Ok(()),
        },
        Act::ReleaseChild => edit(server, &Subject::Child.key(), &json!({"metadata": {"ownerReferences": null}})),
        Act::Replace(Subject::Namespace) => replace_namespace(server),
        Act::Replace(subject) => {
            let key = subject.key();
            server.delete(Actor::Person, &key)?;
            create(server, manifests::config_map(&key.namespace, &key.name))
        }
        Act::MarkKeep(subject) => edit(server, &subject.key(), &json!({"metadata": {"annotations": {KEEP: "true"}}})),
        Act::RetainVolumes => {
            for volume in keys_of_kind(server, PV) {
                edit(server, &volume, &json!({"spec": {"persistentVolumeReclaimPolicy": "Retain"}}))?;
            }
            Ok(())
        }
        Act::RollOut(subject) => {
            let template = json!({"metadata": {"annotations": {"restarted": new_name}}});
            edit(server, &subject.key(), &json!({"spec": {"template": template}}))
        }
        Act::ScaleUp => edit(server, &Subject::Database.key(), &json!({"spec": {"replicas": 2}})),
        Act::RemovePeer => remove_peer(server),
        Act::Unlabel => match scenario.named() {
            Some(subject) => edit(server, &subject.key(), &json!({"metadata": {"labels": {ENV: null}}})),
            None => Ok(()),
        },
        Act::Reinstall => HelmRelease::app(scenario).reinstall(server),
    }
}

/// Does what unwind would: the last holder deletes an object, and any other only removes its mark.
fn remove_peer(server: &Server) -> Result<(), Rejection> {
    for object in server.objects() {
        let Some(mark) = mark_of_peer(&object) else { continue };
        let annotations = object["metadata"]["annotations"].as_object().into_iter().flatten();
        if annotations.filter(|(name, _)| name.starts_with("holders.unwind.dev/")).count() > 1 {
            edit(server, &Key::of(&object), &json!({"metadata": {"annotations": {mark: null}}}))?;
        } else {
            server.delete(Actor::Person, &Key::of(&object))?;
        }
    }
    server.delete(Actor::Person, &key("", "Secret", ELSEWHERE, &format!("unwind.release.{PEER}")))?;
    Ok(())
}

fn create(server: &Server, object: Value) -> Result<(), Rejection> {
    server.create(Actor::Person, object)?;
    Ok(())
}

/// Nothing can save an object that is already terminating, so nobody tries.
fn edit(server: &Server, key: &Key, patch: &Value) -> Result<(), Rejection> {
    if server.get(key).is_some_and(|object| !is_terminating(&object)) {
        server.merge(Actor::Person, key, patch)?;
    }
    Ok(())
}

fn keys_of_kind(server: &Server, kind: &str) -> Vec<Key> {
    server.objects().iter().filter(|object| object["kind"] == kind).map(|object| Key::of(object)).collect()
}

/// Deletes the namespace, and makes a new one with a ConfigMap in it as soon as the old one is gone.
fn replace_namespace(server: &Server) -> Result<(), Rejection> {
    let key = Subject::Namespace.key();
    let Some(old) = server.get(&key) else { return Ok(()) };
    server.delete(Actor::Person, &key)?;

    let server = server.clone();
    tokio::spawn(async move {
        while server.get(&key).is_some_and(|namespace| uid(&namespace) == uid(&old)) {
            clear_stranded_finalizers(&server);
            sleep(Duration::from_millis(50)).await;
        }
        create(&server, manifests::namespace(SHOP))?;
        create(&server, manifests::config_map(SHOP, "tenant"))
    });
    Ok(())
}

/// If the operator is gone, removes its finalizers as an administrator would. No run could finish otherwise.
pub fn clear_stranded_finalizers(server: &Server) {
    if server.get(&Subject::OperatorDeployment.key()).is_some() {
        return;
    }
    for widget in keys_of_kind(server, "Widget") {
        server.merge(Actor::Person, &widget, &json!({"metadata": {"finalizers": null}})).ok();
    }
}

/// Another run takes every Lease of unwind's, and never renews it.
pub fn take_leases(server: &Server) {
    for lease in keys_of_kind(server, "Lease") {
        if is_bookkeeping(&lease) {
            server.merge(Actor::Person, &lease, &json!({"spec": {"holderIdentity": "another-run"}})).ok();
        }
    }
}
