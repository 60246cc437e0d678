//! Sends a script's requests and writes down what they show, without what differs between any two servers.

use bytes::Bytes;
use http::Request;
use kube_unwind_plan::util::json::Lookup;
use serde_json::{Value, json};
use unwind_testkit::objects::{namespace, plural};
use unwind_testkit::{is_terminating, label, name_of};

use crate::scripts::Script;
use crate::servers::ApiServer;

const JSON: &str = "application/json";

pub struct Session<'s> {
    /// The script's own namespace.
    pub namespace: &'static str,
    server: &'s dyn ApiServer,
    transcript: Vec<String>,
}

impl<'s> Session<'s> {
    pub fn record(server: &'s dyn ApiServer, script: &Script) -> Vec<String> {
        let mut session = Self { namespace: script.name, server, transcript: Vec::new() };
        session.create(&namespace(script.name));
        (script.run)(&mut session);
        session.transcript
    }

    pub fn create(&mut self, object: &Value) -> Value {
        self.send(request("POST", &collection(object), JSON, object))
    }

    pub fn create_dry_run(&mut self, object: &Value) {
        self.send(request("POST", &format!("{}?dryRun=All", collection(object)), JSON, object));
    }

    pub fn update(&mut self, object: &Value) {
        self.send(request("PUT", &path(object), JSON, object));
    }

    pub fn merge(&mut self, object: &Value, patch: Value) {
        self.send(request("PATCH", &path(object), "application/merge-patch+json", &patch));
    }

    pub fn apply(&mut self, manager: &str, object: &Value) {
        let path = format!("{}?fieldManager={manager}&force=true", path(object));
        self.send(request("PATCH", &path, "application/apply-patch+yaml", object));
    }

    pub fn delete(&mut self, object: &Value, propagation: &str) {
        self.delete_with(object, json!({"propagationPolicy": propagation}));
    }

    pub fn delete_with(&mut self, object: &Value, options: Value) {
        self.send(request("DELETE", &path(object), JSON, &options));
    }

    pub fn clear_finalizers(&mut self, object: &Value) {
        self.merge(object, json!({"metadata": {"finalizers": null}}));
    }

    /// Lists the collection that `member` would be in, and writes down the names.
    pub fn list(&mut self, member: &Value, query: &str) -> Value {
        let list = self.read(&format!("{}?{query}", collection(member)));
        let names: Vec<_> = list.items("/items").iter().map(name_of).collect();
        self.transcript.push(format!("list {names:?}, more: {}", list.text("/metadata/continue").is_some()));
        list
    }

    /// Watches from the version at which `live` was read, up to the first deletion.
    pub fn watch(&mut self, live: &Value) {
        let version = live.str("/metadata/resourceVersion");
        let path = format!("{}?watch=true&resourceVersion={version}&timeoutSeconds=60", collection(live));
        for event in self.server.watch(get(&path)) {
            self.transcript.push(format!("{} {}", event["type"], label(&event["object"])));
        }
    }

    /// Writes down the state of each object.
    pub fn observe(&mut self, objects: &[&Value]) {
        for object in objects {
            let live = self.send(get(&path(object)));
            let owners: Vec<_> = live.items("/metadata/ownerReferences").iter().map(|owner| &owner["name"]).collect();
            let state = json!({
                "terminating": is_terminating(&live),
                "finalizers": live.at("/metadata/finalizers"),
                "labels": live.at("/metadata/labels"),
                "owners": owners,
                "data": live["data"],
            });
            self.transcript.push(format!("{} {state}", label(object)));
        }
    }

    pub fn observe_managers(&mut self, object: &Value) {
        let live = self.read(&path(object));
        let mut managers: Vec<_> = live.items("/metadata/managedFields").iter().map(|by| by.str("/manager")).collect();
        managers.sort();
        self.transcript.push(format!("managers {managers:?}"));
    }

    pub fn wait_for(&self, object: &Value, state: &str, has_state: impl Fn(&Value) -> bool) {
        self.server.wait_until(&format!("{} is {state}", label(object)), &|| has_state(&self.read(&path(object))));
    }

    pub fn wait_gone(&self, object: &Value) {
        self.wait_for(object, "gone", |reply| reply["code"] == 404);
    }

    pub fn wait_terminating(&self, object: &Value) {
        self.wait_for(object, "terminating", is_terminating);
    }

    fn read(&self, path: &str) -> Value {
        serde_json::from_slice(self.server.send(get(path)).body()).unwrap_or_default()
    }

    /// Writes down the status code, and those parts of a failure by which the engine tells it from others.
    fn send(&mut self, request: Request<Bytes>) -> Value {
        let mut line = format!("{} {}", request.method(), request.uri());
        let response = self.server.send(request);
        let body: Value = serde_json::from_slice(response.body()).unwrap_or_default();

        let code = response.status().as_u16();
        line.push_str(&format!(" {code}"));
        match code {
            403 => line.push_str(&format!(" terminating: {}", body.str("/message").contains("being terminated"))),
            404 => line.push_str(&format!(" {}/{}", body.str("/details/kind"), body.str("/details/name"))),
            409 => line.push_str(&format!(" {}", body.str("/reason"))),
            _ => {}
        }
        self.transcript.push(line);
        body
    }
}

fn get(path: &str) -> Request<Bytes> {
    Request::get(path).body(Bytes::new()).unwrap()
}

fn request(method: &str, path: &str, content_type: &str, body: &Value) -> Request<Bytes> {
    // A real server names the field manager after the user agent.
    let builder = Request::builder().method(method).uri(path).header("user-agent", "unwind");
    builder.header("content-type", content_type).body(body.to_string().into()).unwrap()
}

fn collection(object: &Value) -> String {
    let api_version = object.str("/apiVersion");
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let resource = plural(object.str("/kind"));
    match object.text("/metadata/namespace") {
        Some(namespace) => format!("/{root}/{api_version}/namespaces/{namespace}/{resource}"),
        None => format!("/{root}/{api_version}/{resource}"),
    }
}

fn path(object: &Value) -> String {
    format!("{}/{}", collection(object), name_of(object))
}
