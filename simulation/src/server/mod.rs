//! An in-memory Kubernetes API server, with the controllers that take part in a deletion.
//!
//! `tests/conformance.rs` compares it with a real control plane. It has no schemas, no authorization, no webhooks, no
//! conversion between versions and no conflicts between field managers.

mod admission;
mod change;
mod controllers;
mod deletion;
mod discovery;
mod fields;
mod kinds;
mod lists;
mod object;
mod rejection;
mod request;
mod routes;
mod selector;
mod store;
mod watches;
mod writes;

use std::sync::{Arc, Mutex, MutexGuard};

use bytes::Bytes;
use futures::stream::BoxStream;
use http::{Request, Response};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio::sync::Notify;

pub use self::change::{Actor, Change, ChangeKind, Key};
use self::deletion::DeleteOptions;
pub use self::rejection::Rejection;
use self::store::Store;
use self::writes::Writer;

/// Clones share one server. All of it is synchronous and reads time from [`tokio::time::Instant`].
#[derive(Clone)]
pub struct Server {
    store: Arc<Mutex<Store>>,
    on_change: Arc<Notify>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GroupState {
    Up,
    Down,
}

impl Default for Server {
    fn default() -> Self {
        Self::new()
    }
}

impl Server {
    /// A server with the namespaces `default` and `kube-system`.
    pub fn new() -> Self {
        let on_change = Arc::new(Notify::new());
        let server = Self { store: Arc::new(Mutex::new(Store::new(on_change.clone()))), on_change };

        for name in admission::PERMANENT_NAMESPACES {
            let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
            server.create(Actor::ControlPlane, namespace).expect("a new server accepts a namespace");
        }
        server
    }

    /// Answers any request but a watch, as [`Actor::Unwind`].
    pub fn handle(&self, request: &Request<Bytes>) -> Response<Bytes> {
        routes::handle(&mut self.store(), request)
    }

    pub fn watch(&self, request: &Request<Bytes>) -> Response<BoxStream<'static, Bytes>> {
        watches::open(self, request)
    }

    /// An object that brings its own `managedFields` keeps them, so that a scenario can name its installer.
    pub fn create(&self, actor: Actor, object: Value) -> Result<Value, Rejection> {
        self.store().create(Writer::of(actor), object).map(Arc::unwrap_or_clone)
    }

    /// Applies a JSON merge patch, which may also set the status.
    pub fn merge(&self, actor: Actor, key: &Key, patch: &Value) -> Result<Value, Rejection> {
        self.store().merge(Writer::of(actor), key, patch).map(Arc::unwrap_or_clone)
    }

    /// Deletes with background propagation.
    pub fn delete(&self, actor: Actor, key: &Key) -> Result<Value, Rejection> {
        self.store().delete(Writer::of(actor), key, &DeleteOptions::background()).map(Arc::unwrap_or_clone)
    }

    /// Shows an object even while its group is down.
    pub fn get(&self, key: &Key) -> Option<Arc<Value>> {
        self.store().get(key)
    }

    pub fn objects(&self) -> Vec<Arc<Value>> {
        self.store().all().map(|(_, object)| object.clone()).collect()
    }

    /// While a group is down, discovery marks it stale and its requests get 503. The controllers cannot reach it
    /// either.
    pub fn set_group_down(&self, group: &str, state: GroupState) {
        self.store().set_group_state(group, state);
    }

    /// Spawns the built-in controllers. Each of their steps comes after a seeded delay.
    pub fn start_controllers(&self, seed: u64) {
        tokio::spawn(controllers::run(self.clone(), seed));
    }

    /// Resolves at the next change of any object or of a group's state.
    pub async fn changed(&self) {
        self.on_change.notified().await;
    }

    pub fn history(&self) -> Vec<Change> {
        self.history_since(0)
    }

    /// The changes after the first `count`.
    pub fn history_since(&self, count: usize) -> Vec<Change> {
        self.store().changes_after(count).to_vec()
    }

    pub fn history_len(&self) -> usize {
        self.store().version()
    }

    /// The server's time of day. It starts at a fixed date and advances with Tokio's clock.
    pub fn timestamp(&self) -> Timestamp {
        self.store().timestamp()
    }

    fn store(&self) -> MutexGuard<'_, Store> {
        self.store.lock().expect("the server has not panicked")
    }
}
