//! Builds a scenario's cluster. No fault is active yet, so nothing here may fail.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::time::sleep;

use super::helm::HelmRelease;
use super::observer::Silent;
use super::stage::Stage;
use super::{SETTLING_TIME, flux, network, request, stand_ins};
use crate::objects::{APP, ELSEWHERE, ENV, PEER, PREVIEW, SHOP};
use crate::scenario::{Flag, Installer, Part, Scenario, manifests};
use crate::server::{Actor, Server};

pub async fn set_up(scenario: &Scenario) -> Arc<Stage> {
    let server = Server::new();
    server.start_controllers(scenario.seed);
    tokio::spawn(stand_ins::run(server.clone(), scenario.seed));
    let stage = Stage::new(scenario, &server);

    create(&server, manifests::namespace(ELSEWHERE));
    if !scenario.has(Part::MemberNamespace) {
        create(&server, manifests::namespace(SHOP));
    }

    let members = manifests::members(scenario);
    match scenario.installer {
        Installer::Helm => HelmRelease::app(scenario).install(&server, &members).await,
        Installer::Flux => flux::install(&server, scenario, members),
        Installer::Unwind => apply(&stage, scenario.home(), APP, &members).await,
    }
    let shared = manifests::shared_members(scenario);
    if !shared.is_empty() {
        apply(&stage, ELSEWHERE, PEER, &shared).await;
    }

    add_bystanders(&server, scenario).await;
    if scenario.asks(Flag::ByLabel) {
        label(&server, scenario);
    }
    sleep(SETTLING_TIME).await;
    stage
}

fn create(server: &Server, object: Value) {
    server.create(Actor::Person, object).expect("a new cluster accepts the scenario's objects");
}

async fn apply(stage: &Arc<Stage>, namespace: &str, name: &str, members: &[Value]) {
    let client = network::connect(stage, namespace);
    if let Err(error) = client.cluster.apply(&request::apply(name, members), &Silent).await {
        panic!("seed {}: the release {name} could not be installed: {error}", stage.scenario.seed);
    }
}

async fn add_bystanders(server: &Server, scenario: &Scenario) {
    if scenario.has(Part::BystanderObject) {
        create(server, manifests::config_map(SHOP, "bystander"));
    }
    if scenario.has(Part::BystanderPvc) {
        create(server, manifests::pvc("data-db-7"));
    }
    if scenario.has(Part::BystanderInstance) {
        create(server, manifests::widget(ELSEWHERE, "bystander"));
    }
    if scenario.has(Part::BystanderRelease) {
        HelmRelease::other().install(server, &[manifests::config_map(ELSEWHERE, "theirs")]).await;
    }
}

/// The selector must pass over another value of the label, and over the same value in another namespace.
fn label(server: &Server, scenario: &Scenario) {
    let mut decoy = manifests::config_map(ELSEWHERE, "decoy");
    decoy["metadata"]["labels"] = json!({ENV: PREVIEW});
    create(server, decoy);

    let mut production = manifests::namespace("production");
    production["metadata"]["labels"] = json!({ENV: "production"});
    create(server, production);

    if let Some(subject) = scenario.named() {
        let patch = json!({"metadata": {"labels": {ENV: PREVIEW}}});
        server.merge(Actor::Person, &subject.key(), &patch).expect("the target is installed");
    }
}
