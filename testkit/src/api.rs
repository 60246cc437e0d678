//! A small client that shares no code with the product, so that it can check it.

use std::time::Duration;

use serde_json::{Value, json};
use ureq::Agent;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

pub(crate) fn install_crypto() {
    _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
}

#[derive(Clone)]
pub struct Api {
    pub(crate) agent: Agent,
    pub server: String,
    pub token: String,
}

pub fn plural(kind: &str) -> String {
    match kind.to_lowercase() {
        name if name == "endpoints" => name,
        name if name.ends_with('s') => name + "es",
        name => name.strip_suffix('y').map_or_else(|| format!("{name}s"), |stem| format!("{stem}ies")),
    }
}

fn text<'v>(object: &'v Value, pointer: &str) -> &'v str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or("")
}

fn collection(api_version: &str, kind: &str, namespace: &str) -> String {
    let root = if api_version.contains('/') { "apis" } else { "api" };
    let scope = if namespace.is_empty() { String::new() } else { format!("/namespaces/{namespace}") };
    format!("/{root}/{api_version}{scope}/{}", plural(kind))
}

fn collection_of(object: &Value) -> String {
    collection(text(object, "/apiVersion"), text(object, "/kind"), text(object, "/metadata/namespace"))
}

pub fn path(object: &Value) -> String {
    format!("{}/{}", collection_of(object), text(object, "/metadata/name"))
}

/// `Kind/name`
pub fn label(object: &Value) -> String {
    format!("{}/{}", text(object, "/kind"), text(object, "/metadata/name"))
}

pub fn is_terminating(object: &Value) -> bool {
    !text(object, "/metadata/deletionTimestamp").is_empty()
}

impl Api {
    pub(crate) fn new(server: &str, authority: &str, token: &str) -> Self {
        install_crypto();
        let roots = RootCerts::new_with_certs(&[Certificate::from_pem(authority.as_bytes()).expect("a certificate")]);
        let config = Agent::config_builder()
            .tls_config(TlsConfig::builder().root_certs(roots).build())
            .http_status_as_error(false)
            .proxy(None)
            .user_agent("stand-in")
            .max_idle_connections(64)
            .max_idle_connections_per_host(64)
            .timeout_recv_response(Some(Duration::from_secs(300)));
        Self { agent: config.build().into(), server: server.into(), token: token.into() }
    }

    /// The status and the body. A status of 0 means that the server did not answer.
    pub fn call(&self, method: &str, path: &str, content_type: &str, body: Option<&Value>) -> (u16, Value) {
        let request = ureq::http::Request::builder().method(method).uri(format!("{}{path}", self.server));
        let request =
            request.header("Authorization", format!("Bearer {}", self.token)).header("Content-Type", content_type);
        let request = request.body(body.map(Value::to_string).unwrap_or_default()).expect("a valid request");
        let Ok(mut response) = self.agent.run(request) else { return (0, Value::Null) };
        let bytes = response.body_mut().with_config().limit(1 << 30).read_to_vec().unwrap_or_default();
        (response.status().as_u16(), serde_json::from_slice(&bytes).unwrap_or_default())
    }

    fn attempt(&self, method: &str, path: &str, body: Option<&Value>) -> Option<Value> {
        let content_type = if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let (status, body) = self.call(method, path, content_type, body);
        (200..300).contains(&status).then_some(body)
    }

    pub fn get(&self, object: &Value) -> Option<Value> {
        self.attempt("GET", &path(object), None)
    }

    pub fn is_absent(&self, object: &Value) -> bool {
        self.call("GET", &path(object), "application/json", None).0 == 404
    }

    /// An empty namespace means all.
    pub fn list(&self, api_version: &str, kind: &str, namespace: &str) -> Vec<Value> {
        self.select(api_version, kind, namespace, "")
    }

    pub fn select(&self, api_version: &str, kind: &str, namespace: &str, query: &str) -> Vec<Value> {
        let listed = self.attempt("GET", &format!("{}?{query}", collection(api_version, kind, namespace)), None);
        let mut items =
            listed.and_then(|mut list| list["items"].take().as_array_mut().map(std::mem::take)).unwrap_or_default();
        items.iter_mut().for_each(|item| (item["apiVersion"], item["kind"]) = (api_version.into(), kind.into()));
        items
    }

    pub fn create(&self, object: &Value) -> Option<Value> {
        self.attempt("POST", &collection_of(object), Some(object))
    }

    pub fn apply(&self, object: &Value) -> Result<Value, Value> {
        let (status, body) = self.call(
            "PATCH",
            &format!("{}?fieldManager=stand-in&force=true", path(object)),
            "application/apply-patch+yaml",
            Some(object),
        );
        if (200..300).contains(&status) { Ok(body) } else { Err(body) }
    }

    pub fn patch(&self, object: &Value, patch: Value) -> Option<Value> {
        self.attempt("PATCH", &path(object), Some(&patch))
    }

    pub fn set_status(&self, object: &Value, status: Value) -> Option<Value> {
        self.attempt("PATCH", &format!("{}/status", path(object)), Some(&json!({"status": status})))
    }

    pub fn delete(&self, object: &Value) -> Option<Value> {
        self.delete_with(object, "Background")
    }

    pub fn delete_with(&self, object: &Value, propagation: &str) -> Option<Value> {
        self.attempt("DELETE", &path(object), Some(&json!({"propagationPolicy": propagation})))
    }

    /// Tells whether the object now has the finalizer, or lacks it, as asked.
    pub fn set_finalizer(&self, object: &Value, name: &str, is_wanted: bool) -> bool {
        let mut held = object["metadata"]["finalizers"].as_array().cloned().unwrap_or_default();
        if held.contains(&name.into()) == is_wanted {
            return true;
        }
        held.retain(|held| held != name);
        held.extend(is_wanted.then(|| name.into()));
        self.patch(
            object,
            json!({"metadata": {"finalizers": held, "resourceVersion": object["metadata"]["resourceVersion"]}}),
        )
        .is_some()
    }

    pub fn as_account(&self, namespace: &str, account: &str) -> Option<Self> {
        let grant = self.attempt(
            "POST",
            &format!("/api/v1/namespaces/{namespace}/serviceaccounts/{account}/token"),
            Some(&json!({"spec": {}})),
        )?;
        Some(Self { token: text(&grant, "/status/token").into(), ..self.clone() })
    }
}
