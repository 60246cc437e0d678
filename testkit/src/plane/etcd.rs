//! The API server's store. Changing it directly gets past finalizers, webhooks and APIs that no longer answer.

use std::collections::BTreeMap;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use ureq::Agent;

use super::free_port;
use crate::api::{MAX_BODY_BYTES, items, text};
use crate::process::Daemon;
use crate::tools::Tool;
use crate::wait::PATIENCE;

/// The API server renews a Lease of its own for as long as it runs.
const SERVER_LEASE: &str = "/registry/leases/kube-system/apiserver-";

/// The stored objects, in base64, by their keys.
pub(super) type Contents = BTreeMap<String, String>;

pub(super) struct Etcd {
    pub url: String,
    agent: Agent,
    _daemon: Daemon,
}

impl Etcd {
    pub fn start(folder: &Path) -> Self {
        let url = format!("http://127.0.0.1:{}", free_port());
        let flags = [
            format!("--data-dir={}/etcd", folder.display()),
            "--unsafe-no-fsync".into(),
            format!("--listen-peer-urls=http://127.0.0.1:{}", free_port()),
            format!("--listen-client-urls={url}"),
            format!("--advertise-client-urls={url}"),
        ];
        let daemon = Daemon::start(&Tool::Etcd.path(), &flags, &folder.join("etcd.log"));
        let agent = Agent::config_builder().proxy(None).timeout_global(Some(PATIENCE)).build().into();
        Self { url, agent, _daemon: daemon }
    }

    pub fn contents(&self) -> Option<Contents> {
        // The range has all keys with the prefix, since `0` comes after `/`.
        let range = json!({"key": STANDARD.encode("/registry/"), "range_end": STANDARD.encode("/registry0")});

        let mut contents = Contents::new();
        for pair in items(&self.call("range", range)?, "kvs") {
            let key = String::from_utf8(STANDARD.decode(text(pair, "/key")).ok()?).ok()?;
            if !key.starts_with(SERVER_LEASE) {
                contents.insert(key, text(pair, "/value").to_owned());
            }
        }
        Some(contents)
    }

    /// Returns how many keys it had to change.
    pub fn restore(&self, wanted: &Contents) -> Option<usize> {
        let current = self.contents()?;
        let mut changes = 0;
        for key in current.keys().filter(|key| !wanted.contains_key(*key)) {
            self.call("deleterange", json!({"key": STANDARD.encode(key)}))?;
            changes += 1;
        }
        for (key, value) in wanted {
            if current.get(key) != Some(value) {
                self.call("put", json!({"key": STANDARD.encode(key), "value": value}))?;
                changes += 1;
            }
        }
        Some(changes)
    }

    pub fn compact(&self) -> Option<Value> {
        let now = self.call("range", json!({"key": STANDARD.encode("/")}))?;
        self.call("compaction", json!({"revision": now["header"]["revision"], "physical": true}))
    }

    fn call(&self, method: &str, request: Value) -> Option<Value> {
        let mut response = self.agent.post(format!("{}/v3/kv/{method}", self.url)).send(request.to_string()).ok()?;
        let bytes = response.body_mut().with_config().limit(MAX_BODY_BYTES).read_to_vec().ok()?;
        serde_json::from_slice(&bytes).ok()
    }
}
