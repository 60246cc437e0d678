//! Controllers that are not part of Kubernetes. A write that is rejected is tried again in the next pass.

use std::collections::BTreeMap;
use std::time::Duration;

use fastrand::Rng;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use crate::objects::{SLOW_FINALIZER, WIDGET_FINALIZER, finalizers, is_operator_pod, is_terminating, uid};
use crate::scenario::{Subject, manifests};
use crate::server::{Actor, Key, Server};

pub async fn run(server: Server, seed: u64) {
    let mut stand_ins = StandIns { server, random: Rng::with_seed(seed), cleanups: BTreeMap::new() };
    loop {
        sleep(Duration::from_millis(stand_ins.random.u64(20..400))).await;
        stand_ins.reconcile();
    }
}

struct StandIns {
    server: Server,
    random: Rng,
    /// When the cleanup of each terminating object ends, by UID.
    cleanups: BTreeMap<String, Instant>,
}

impl StandIns {
    fn reconcile(&mut self) {
        let objects = self.server.objects();
        let is_operator_running = objects.iter().any(|object| is_operator_pod(object) && !is_terminating(object));

        for object in &objects {
            if object["kind"] == "Widget" && is_operator_running {
                self.add_finalizer(object);
                self.finalize(object, WIDGET_FINALIZER, 3_000);
            }
            self.finalize(object, SLOW_FINALIZER, 20_000);
        }
        self.make_child();
    }

    fn add_finalizer(&self, widget: &Value) {
        let mut names = finalizers(widget);
        if !is_terminating(widget) && !names.contains(&WIDGET_FINALIZER) {
            names.push(WIDGET_FINALIZER);
            self.set_finalizers(widget, &names);
        }
    }

    fn finalize(&mut self, object: &Value, finalizer: &str, max_milliseconds: u64) {
        let mut names = finalizers(object);
        if !is_terminating(object) || !names.contains(&finalizer) {
            return;
        }

        let cleanup = self.cleanups.entry(uid(object).to_owned());
        let end =
            cleanup.or_insert_with(|| Instant::now() + Duration::from_millis(self.random.u64(..max_milliseconds)));
        if Instant::now() >= *end {
            names.retain(|name| *name != finalizer);
            self.set_finalizers(object, &names);
        }
    }

    fn set_finalizers(&self, object: &Value, names: &[&str]) {
        self.server.merge(Actor::Operator, &Key::of(object), &json!({"metadata": {"finalizers": names}})).ok();
    }

    /// Only a parent that an installer has marked gets a child. One that a person has put in its place does not.
    fn make_child(&self) {
        let Some(parent) = self.server.get(&Subject::Parent.key()) else { return };
        let key = Subject::Child.key();
        let metadata = &parent["metadata"];
        let is_marked = !metadata["annotations"].is_null() || !metadata["labels"].is_null();
        if is_terminating(&parent) || !is_marked || self.server.get(&key).is_some() {
            return;
        }

        let mut child = manifests::config_map(&key.namespace, &key.name);
        child["metadata"]["ownerReferences"] = json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "parent", "uid": uid(&parent), "controller": true}]);
        self.server.create(Actor::Operator, child).ok();
    }
}
