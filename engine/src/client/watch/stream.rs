//! One watch request, whose events are passed on to the waits for single objects.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use futures::StreamExt;
use kube_unwind_plan::k8s::identity::{GroupKind, Name};
use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::util::json::Lookup;
use kube_unwind_plan::util::nesting;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::{Notify, OnceCell, watch};
use tokio::time::{Instant, timeout};
use tracing::{debug, trace};

use super::sighting::{Sighting, Since, version_of};
use crate::client::objects::accept;
use crate::client::status::classify;
use crate::client::transport::{BodyStream, TransportError, TransportErrorKind};
use crate::client::{ApiClient, Call, Status};
use crate::util::locked;

/// The server is asked to end a watch after this long.
const SERVER_TIMEOUT: Duration = Duration::from_secs(240);
/// A watch that lasts longer than the server was asked for is a dead connection.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(250);
const OPEN_TIMEOUT: Duration = Duration::from_secs(5);

/// The watch of one collection.
pub struct Stream {
    pub kind: GroupKind,
    pub collection: String,
    depth: Depth,
    /// Holds `None` if the watch could not be started.
    pub start: OnceCell<Option<Start>>,
    /// It is ordered, so that clearing it wakes the waits in the same order each time.
    latest: Mutex<BTreeMap<Name, watch::Sender<Option<Update>>>>,
    has_ended: AtomicBool,
    /// Not a `watch` channel, because that wakes its receivers in a random order.
    on_end: Notify,
}

/// Where a watch begins.
#[derive(Clone, Copy)]
pub struct Start {
    pub version: u64,
    /// A moment at which the collection had reached that version.
    pub known_at: Instant,
}

/// The latest event about one name.
#[derive(Clone)]
pub struct Update {
    version: u64,
    received: Instant,
    /// `None` if the object was deleted.
    pub object: Option<Sighting>,
}

impl Update {
    /// A watch can lag behind the caller's own write, and then shows older states first.
    pub fn is_older_than(&self, since: Since) -> bool {
        match since.version {
            Some(version) => self.version < version,
            None => self.received < since.at,
        }
    }
}

#[derive(Deserialize)]
struct WatchEvent {
    r#type: EventType,
    object: Value,
}

#[derive(Debug, Deserialize, PartialEq)]
#[serde(rename_all = "UPPERCASE")]
enum EventType {
    Added,
    Modified,
    Deleted,
    Bookmark,
    Error,
}

/// Why a watch ended early.
#[derive(Debug, thiserror::Error)]
enum WatchError {
    #[error("the server rejected it: {0:?}")]
    Rejected(Status),
    #[error("the connection failed: {0:?}")]
    Transport(TransportErrorKind),
    #[error("the server sent an error event")]
    ErrorEvent,
    #[error("an event cannot be read")]
    MalformedEvent,
}

impl From<TransportError> for WatchError {
    fn from(error: TransportError) -> Self {
        Self::Transport(error.kind)
    }
}

impl Stream {
    pub fn new(kind: &GroupKind, collection: &str, depth: Depth) -> Self {
        Self {
            kind: kind.clone(),
            collection: collection.to_owned(),
            depth,
            start: OnceCell::new(),
            latest: Mutex::default(),
            has_ended: AtomicBool::new(false),
            on_end: Notify::new(),
        }
    }

    /// Whether this watch shows every change after `since`.
    pub fn covers(&self, since: Since) -> bool {
        let Some(Some(start)) = self.start.get() else { return false };
        start.known_at <= since.at || since.version.is_some_and(|version| start.version <= version)
    }

    pub fn subscribe(&self, name: &Name) -> watch::Receiver<Option<Update>> {
        locked(&self.latest).entry(name.clone()).or_default().subscribe()
    }

    pub fn forget_updates(&self) {
        locked(&self.latest).clear();
    }

    pub fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::SeqCst)
    }

    pub fn end(&self) {
        self.has_ended.store(true, Ordering::SeqCst);
        self.on_end.notify_waiters();
    }

    pub async fn ended(&self) {
        let on_end = self.on_end.notified();
        if !self.has_ended() {
            on_end.await;
        }
    }

    /// Watches from `version` until the watch ends. `activity` is signalled for each event, and at the end.
    pub async fn run(&self, api: &ApiClient, version: u64, activity: &Notify) {
        let collection = &self.collection;
        debug!(collection, version, "watch started");

        match timeout(CLIENT_TIMEOUT, self.relay(api, version, activity)).await {
            Ok(Ok(())) => debug!(collection, "watch ended"),
            Ok(Err(reason)) => debug!(collection, %reason, "watch failed"),
            Err(_) => debug!(collection, "watch timed out"),
        }
        self.end();
        activity.notify_one();
    }

    async fn relay(&self, api: &ApiClient, version: u64, activity: &Notify) -> Result<(), WatchError> {
        let mut body = self.open(api, version).await?;
        let mut buffer = Vec::new();

        while let Some(piece) = body.next().await {
            buffer.extend_from_slice(&piece?);
            // Each event ends with a line break. What follows the last one is the start of the next event.
            let Some(last_line_break) = buffer.iter().rposition(|byte| *byte == b'\n') else { continue };

            for line in
                buffer[..last_line_break].split(|byte| *byte == b'\n').filter(|line| !line.trim_ascii().is_empty())
            {
                self.publish(nesting::parse(line).map_err(|_| WatchError::MalformedEvent)?)?;
                activity.notify_one();
            }
            buffer.drain(..=last_line_break);
        }
        Ok(())
    }

    /// This is not retried, because the waits poll when a watch fails.
    async fn open(&self, api: &ApiClient, version: u64) -> Result<BodyStream, WatchError> {
        let seconds = SERVER_TIMEOUT.as_secs();
        let path = format!("{}?watch=true&resourceVersion={version}&timeoutSeconds={seconds}", self.collection);
        let request = Call { accept: accept(self.depth), ..Call::get(path) }.to_request()?;

        let opening = timeout(OPEN_TIMEOUT, api.transport.open(request));
        let response = opening.await.map_err(|_| TransportError::timeout(OPEN_TIMEOUT))??;

        let status = classify(response.status().as_u16(), &[]);
        if !status.is_success() {
            return Err(WatchError::Rejected(status));
        }
        Ok(response.into_body())
    }

    fn publish(&self, event: WatchEvent) -> Result<(), WatchError> {
        let object = match event.r#type {
            EventType::Added | EventType::Modified => Some(Sighting::of(&self.kind, &event.object, self.depth)),
            EventType::Deleted => None,
            EventType::Bookmark => return Ok(()),
            EventType::Error => return Err(WatchError::ErrorEvent),
        };
        let version = version_of(&event.object).ok_or(WatchError::MalformedEvent)?;
        let name = event.object.str("/metadata/name");
        trace!(collection = self.collection, name, version, event = ?event.r#type, "watch event");

        let update = Update { version, received: Instant::now(), object };
        locked(&self.latest).entry(name.into()).or_default().send_replace(Some(update));
        Ok(())
    }
}
