//! Writes what Helm would write.

use std::time::Duration;

use kube_unwind_plan::util::encoding::{base64, unbase64};
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::objects::{APP, CRD, ELSEWHERE, ENV, HELM_RELEASE, OTHER, PREVIEW, is_terminating};
use crate::scenario::manifests::{self, Hook};
use crate::scenario::{Scenario, Subject};
use crate::server::{Actor, Key, Rejection, Server};

pub struct HelmRelease {
    name: &'static str,
    namespace: &'static str,
    /// The value of the label that selectors ask about.
    environment: &'static str,
    hooks: Vec<Hook>,
}

impl HelmRelease {
    pub fn app(scenario: &Scenario) -> Self {
        Self { name: APP, namespace: scenario.home(), environment: PREVIEW, hooks: manifests::hooks(scenario) }
    }

    pub fn other() -> Self {
        Self { name: OTHER, namespace: ELSEWHERE, environment: "production", hooks: Vec::new() }
    }

    pub async fn install(&self, server: &Server, members: &[Value]) {
        let record = self.record(1, &manifests::to_yaml(members));
        server.create(Actor::Installer, record).expect("a new cluster accepts the record");

        for member in members {
            self.create_member(server, member.clone()).expect("a new cluster accepts the members");
            if member["kind"] == CRD {
                sleep(Duration::from_secs(1)).await;
            }
        }
        for hook in self.hooks.iter().filter(|hook| hook.events.contains(&"pre-install")) {
            server.create(Actor::Installer, hook.object.clone()).expect("a new cluster accepts the hooks");
        }
    }

    /// Another installation takes the name. It has a new `anchor`, and takes over the other members.
    pub fn reinstall(&self, server: &Server) -> Result<(), Rejection> {
        let Some(latest) = self.latest_revision(server) else { return Ok(()) };
        for record in server.objects().iter().filter(|object| self.is_record(object)) {
            server.delete(Actor::Person, &Key::of(record))?;
        }
        server.create(Actor::Installer, self.record(1, &latest.manifest))?;

        let anchor = Subject::Anchor.key();
        server.delete(Actor::Person, &anchor)?;
        self.create_member(server, manifests::config_map(&anchor.namespace, &anchor.name))
    }

    /// Adds a revision with one more member. It does nothing if the release has no record left.
    pub fn upgrade(&self, server: &Server, member: Value) -> Result<(), Rejection> {
        let Some(latest) = self.latest_revision(server) else { return Ok(()) };

        let manifest = format!("{}\n---\n{member}", latest.manifest);
        server.create(Actor::Installer, self.record(latest.number + 1, &manifest))?;
        server.merge(Actor::Installer, &latest.record, &json!({"metadata": {"labels": {"status": "superseded"}}}))?;
        self.create_member(server, member)
    }

    /// Marks an object as a member, and lists it in a new revision.
    pub fn adopt(&self, server: &Server, object: &Value) -> Result<(), Rejection> {
        let key = Key::of(object);
        server.merge(Actor::Installer, &key, &self.marks())?;

        let api_version = object["apiVersion"].as_str().unwrap_or_default();
        let member = manifests::object(api_version, &key.kind, &key.namespace, &key.name);
        let record = match self.latest_revision(server) {
            Some(latest) => self.record(latest.number + 1, &format!("{}\n---\n{member}", latest.manifest)),
            None => self.record(1, &member.to_string()),
        };
        server.create(Actor::Installer, record)?;
        Ok(())
    }

    fn create_member(&self, server: &Server, member: Value) -> Result<(), Rejection> {
        let created = server.create(Actor::Installer, member)?;
        server.merge(Actor::Installer, &Key::of(&created), &self.marks())?;
        Ok(())
    }

    fn marks(&self) -> Value {
        json!({"metadata": {
            "labels": {"app.kubernetes.io/managed-by": "Helm"},
            "annotations": {HELM_RELEASE: self.name, "meta.helm.sh/release-namespace": self.namespace},
        }})
    }

    fn record(&self, revision: u64, manifest: &str) -> Value {
        let mut hooks = Vec::new();
        for hook in &self.hooks {
            let phase = if hook.events.contains(&"pre-install") { "Succeeded" } else { "" };
            hooks.push(json!({
                "manifest": hook.object.to_string(),
                "events": hook.events,
                "delete_policies": hook.delete_policies,
                "last_run": {"phase": phase},
            }));
        }
        let release = json!({
            "name": self.name,
            "namespace": self.namespace,
            "version": revision,
            "info": {"status": "deployed"},
            "manifest": manifest,
            "hooks": hooks,
        });

        let name = format!("sh.helm.release.v1.{}.v{revision}", self.name);
        let mut record = manifests::object("v1", "Secret", self.namespace, &name);
        record["type"] = json!("helm.sh/release.v1");
        record["metadata"]["labels"] =
            json!({"owner": "helm", "name": self.name, "status": "deployed", "version": revision.to_string()});
        record["metadata"]["labels"][ENV] = json!(self.environment);
        record["data"] = json!({"release": base64(base64(release.to_string().as_bytes()).as_bytes())});
        record
    }

    fn latest_revision(&self, server: &Server) -> Option<Revision> {
        let objects = server.objects();
        let records = objects.iter().filter(|object| self.is_record(object) && !is_terminating(object));
        records.filter_map(|record| Revision::decode(record)).max_by_key(|revision| revision.number)
    }

    fn is_record(&self, object: &Value) -> bool {
        let labels = &object["metadata"]["labels"];
        labels["owner"] == "helm" && labels["name"] == self.name
    }
}

struct Revision {
    record: Key,
    number: u64,
    manifest: String,
}

impl Revision {
    fn decode(record: &Value) -> Option<Self> {
        let encoded = unbase64(record["data"]["release"].as_str()?).ok()?;
        let release: Value = serde_json::from_slice(&unbase64(encoded).ok()?).ok()?;
        let manifest = release["manifest"].as_str()?.to_owned();
        Some(Self { record: Key::of(record), number: release["version"].as_u64()?, manifest })
    }
}
