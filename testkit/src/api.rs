//! A small client that shares no code with the product, so that it can check it.

use std::time::Duration;

use serde_json::{Value, json};
use ureq::Agent;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

const JSON: &str = "application/json";
const MERGE_PATCH: &str = "application/merge-patch+json";
const APPLY_PATCH: &str = "application/apply-patch+yaml";
pub(crate) const MAX_BODY_BYTES: u64 = 1 << 30;

pub(crate) fn install_crypto() {
    // It fails only if a provider is already installed.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
}

/// The resource name of a kind, for the regular kinds that tests use.
pub fn plural(kind: &str) -> String {
    let name = kind.to_lowercase();
    if name == "endpoints" {
        name
    } else if name.ends_with('s') {
        format!("{name}es")
    } else if let Some(stem) = name.strip_suffix('y') {
        format!("{stem}ies")
    } else {
        format!("{name}s")
    }
}

/// The string at a JSON pointer, or the empty string.
pub(crate) fn text<'v>(object: &'v Value, pointer: &str) -> &'v str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or("")
}

/// The array in a field, or an empty one.
pub(crate) fn items<'v>(object: &'v Value, field: &str) -> &'v [Value] {
    match &object[field] {
        Value::Array(items) => items,
        _ => &[],
    }
}

pub fn name_of(object: &Value) -> &str {
    text(object, "/metadata/name")
}

/// It is empty for a manifest that has not come from the server.
pub fn uid_of(object: &Value) -> &str {
    text(object, "/metadata/uid")
}

/// `Kind/name`
pub fn label(object: &Value) -> String {
    format!("{}/{}", text(object, "/kind"), name_of(object))
}

pub fn is_terminating(object: &Value) -> bool {
    !text(object, "/metadata/deletionTimestamp").is_empty()
}

fn collection_path(api_version: &str, kind: &str, namespace: &str) -> String {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let resource = plural(kind);
    if namespace.is_empty() {
        format!("/{root}/{api_version}/{resource}")
    } else {
        format!("/{root}/{api_version}/namespaces/{namespace}/{resource}")
    }
}

fn collection_path_of(object: &Value) -> String {
    collection_path(text(object, "/apiVersion"), text(object, "/kind"), text(object, "/metadata/namespace"))
}

pub(crate) fn path_of(object: &Value) -> String {
    format!("{}/{}", collection_path_of(object), name_of(object))
}

/// What the server answered.
pub struct Reply {
    /// The HTTP status, or 0 if the server did not answer.
    pub status: u16,
    pub body: Value,
}

impl Reply {
    pub fn is_success(&self) -> bool {
        (200..300).contains(&self.status)
    }

    fn into_body(self) -> Option<Value> {
        if self.is_success() { Some(self.body) } else { None }
    }
}

/// A method that returns an `Option` returns `None` for any failure, because a stand-in just tries again later.
#[derive(Clone)]
pub struct Api {
    pub(crate) agent: Agent,
    pub server: String,
    pub token: String,
}

impl Api {
    pub(crate) fn new(server: &str, authority: &str, token: &str) -> Self {
        install_crypto();
        let certificate = Certificate::from_pem(authority.as_bytes()).expect("the authority is a certificate");
        let tls = TlsConfig::builder().root_certs(RootCerts::new_with_certs(&[certificate])).build();
        let config = Agent::config_builder()
            .tls_config(tls)
            .http_status_as_error(false)
            .proxy(None)
            .user_agent("stand-in")
            .max_idle_connections(64)
            .max_idle_connections_per_host(64)
            .timeout_recv_response(Some(Duration::from_secs(300)))
            .build();

        Self { agent: config.into(), server: server.into(), token: token.into() }
    }

    fn send(&self, method: &str, path: &str, content_type: &str, body: Option<&Value>) -> Reply {
        let request = ureq::http::Request::builder()
            .method(method)
            .uri(format!("{}{path}", self.server))
            .header("Authorization", format!("Bearer {}", self.token))
            .header("Content-Type", content_type)
            .body(body.map(Value::to_string).unwrap_or_default())
            .expect("the request is valid");

        let Ok(mut response) = self.agent.run(request) else {
            return Reply { status: 0, body: Value::Null };
        };
        let bytes = response.body_mut().with_config().limit(MAX_BODY_BYTES).read_to_vec().unwrap_or_default();
        Reply { status: response.status().as_u16(), body: serde_json::from_slice(&bytes).unwrap_or_default() }
    }

    pub fn get_path(&self, path: &str) -> Reply {
        self.send("GET", path, JSON, None)
    }

    /// Receives the metadata of a whole collection in one reply, and does nothing with it.
    pub fn fetch_metadata(&self, path: &str) {
        let request = self.agent.get(format!("{}{path}", self.server));
        let request = request.header("Authorization", format!("Bearer {}", self.token));
        let request = request.header("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1");
        let body = request.call().expect("the server answers").into_body();
        std::io::copy(&mut body.into_reader(), &mut std::io::sink()).expect("the reply is whole");
    }

    pub fn get(&self, object: &Value) -> Option<Value> {
        self.get_path(&path_of(object)).into_body()
    }

    /// True only if the server says so. A read that fails proves nothing.
    pub fn is_absent(&self, object: &Value) -> bool {
        self.get_path(&path_of(object)).status == 404
    }

    /// An empty namespace means all namespaces.
    pub fn list(&self, api_version: &str, kind: &str, namespace: &str) -> Vec<Value> {
        self.select(api_version, kind, namespace, "")
    }

    /// Lists with a query string, such as `labelSelector=app%3Dweb`.
    pub fn select(&self, api_version: &str, kind: &str, namespace: &str, query: &str) -> Vec<Value> {
        let reply = self.get_path(&format!("{}?{query}", collection_path(api_version, kind, namespace)));
        let mut objects = items(&reply.body, "items").to_vec();

        // The server leaves the type out of the items of a list of a built-in kind.
        for object in &mut objects {
            object["apiVersion"] = api_version.into();
            object["kind"] = kind.into();
        }
        objects
    }

    pub fn create(&self, object: &Value) -> Option<Value> {
        self.send("POST", &collection_path_of(object), JSON, Some(object)).into_body()
    }

    /// Forces a server-side apply. The error is the server's Status.
    pub fn apply(&self, object: &Value) -> Result<Value, Value> {
        let path = format!("{}?fieldManager=stand-in&force=true", path_of(object));
        let reply = self.send("PATCH", &path, APPLY_PATCH, Some(object));
        if reply.is_success() { Ok(reply.body) } else { Err(reply.body) }
    }

    pub fn patch(&self, object: &Value, patch: Value) -> Option<Value> {
        self.send("PATCH", &path_of(object), MERGE_PATCH, Some(&patch)).into_body()
    }

    pub fn set_status(&self, object: &Value, status: Value) -> Option<Value> {
        let path = format!("{}/status", path_of(object));
        self.send("PATCH", &path, MERGE_PATCH, Some(&json!({"status": status}))).into_body()
    }

    pub fn delete(&self, object: &Value) -> Option<Value> {
        let options = json!({"propagationPolicy": "Background"});
        self.send("DELETE", &path_of(object), JSON, Some(&options)).into_body()
    }

    /// What a kubelet sends when a pod has stopped.
    pub(crate) fn delete_without_grace(&self, live: &Value) -> Option<Value> {
        let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid_of(live)}});
        self.send("DELETE", &path_of(live), JSON, Some(&options)).into_body()
    }

    /// Shows what admission control would say to a deletion.
    pub fn delete_dry_run(&self, object: &Value) -> Reply {
        self.send("DELETE", &format!("{}?dryRun=All", path_of(object)), JSON, None)
    }

    /// Returns the object with the finalizer, or `None` if the object has changed since it was read.
    pub fn add_finalizer(&self, live: &Value, name: &str) -> Option<Value> {
        let mut finalizers = items(&live["metadata"], "finalizers").to_vec();
        if !finalizers.contains(&name.into()) {
            finalizers.push(name.into());
        }
        self.replace_finalizers(live, &finalizers)
    }

    /// Returns the object without the finalizer, or `None` if the object has changed since it was read.
    pub fn remove_finalizer(&self, live: &Value, name: &str) -> Option<Value> {
        let mut finalizers = items(&live["metadata"], "finalizers").to_vec();
        finalizers.retain(|finalizer| finalizer != name);
        self.replace_finalizers(live, &finalizers)
    }

    fn replace_finalizers(&self, live: &Value, finalizers: &[Value]) -> Option<Value> {
        if finalizers == items(&live["metadata"], "finalizers") {
            return Some(live.clone());
        }
        let version = &live["metadata"]["resourceVersion"];
        self.patch(live, json!({"metadata": {"finalizers": finalizers, "resourceVersion": version}}))
    }

    /// A client with a new token of a ServiceAccount.
    pub fn as_service_account(&self, namespace: &str, name: &str) -> Option<Self> {
        let path = format!("/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token");
        let granted = self.send("POST", &path, JSON, Some(&json!({"spec": {}}))).into_body()?;
        Some(Self { token: text(&granted, "/status/token").into(), ..self.clone() })
    }
}
