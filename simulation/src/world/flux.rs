//! Does what Flux does for one Kustomization: it puts back missing members, and prunes them when it is deleted. While
//! the Kustomization is suspended, it does neither.

use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::objects::{APP, FLUX_GROUP, is_terminating};
use crate::scenario::{Scenario, manifests};
use crate::server::{Actor, Key, Server};

const NAME_LABEL: &str = "kustomize.toolkit.fluxcd.io/name";
const NAMESPACE_LABEL: &str = "kustomize.toolkit.fluxcd.io/namespace";

pub fn install(server: &Server, scenario: &Scenario, mut members: Vec<Value>) {
    let mut entries = Vec::new();
    for member in &mut members {
        member["metadata"]["labels"] = json!({NAME_LABEL: APP, NAMESPACE_LABEL: scenario.home()});
        let Key { group, kind, namespace, name } = Key::of(member);
        entries.push(json!({"id": format!("{namespace}_{name}_{group}_{kind}"), "v": "v1"}));
        server.create(Actor::Installer, member.clone()).expect("a new cluster accepts the members");
    }

    let mut kustomization = manifests::object(&format!("{FLUX_GROUP}/v1"), "Kustomization", scenario.home(), APP);
    kustomization["metadata"]["finalizers"] = json!(["finalizers.fluxcd.io"]);
    kustomization["spec"] = json!({"prune": true});
    kustomization["status"] = json!({"inventory": {"entries": entries}});
    let key = Key::of(&kustomization);

    server.create(Actor::Person, manifests::crd(FLUX_GROUP, "Kustomization")).expect("a new cluster accepts a CRD");
    server.create(Actor::Installer, kustomization).expect("a new cluster accepts the Kustomization");
    tokio::spawn(reconcile(server.clone(), key, members, Rng::with_seed(scenario.seed)));
}

/// A write that is rejected is tried again in the next pass.
async fn reconcile(server: Server, key: Key, members: Vec<Value>, mut random: Rng) {
    loop {
        sleep(Duration::from_millis(random.u64(50..1_500))).await;
        let Some(kustomization) = server.get(&key) else { continue };
        let is_suspended = kustomization["spec"]["suspend"] == true;

        if is_terminating(&kustomization) {
            if !is_suspended {
                prune(&server, &members);
            }
            server.merge(Actor::Installer, &key, &json!({"metadata": {"finalizers": null}})).ok();
        } else if !is_suspended {
            // A pass that has begun does not notice a suspension.
            sleep(Duration::from_millis(random.u64(..500))).await;
            for member in members.iter().filter(|member| server.get(&Key::of(member)).is_none()) {
                server.create(Actor::Installer, member.clone()).ok();
            }
        }
    }
}

fn prune(server: &Server, members: &[Value]) {
    for key in members.iter().map(Key::of) {
        if server.get(&key).is_some_and(|live| live["metadata"]["labels"][NAME_LABEL] == APP) {
            server.delete(Actor::Installer, &key).ok();
        }
    }
}
