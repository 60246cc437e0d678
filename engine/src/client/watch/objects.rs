//! Waits for objects to change, with one watch for each kind and namespace. Where a watch fails, this polls.

use std::collections::{BTreeMap, HashMap};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use kube_unwind_plan::k8s::identity::{GroupKind, Name, Uid};
use kube_unwind_plan::k8s::object::{Depth, Object};
use kube_unwind_plan::k8s::readiness::{self, Readiness};
use kube_unwind_plan::util::json::Lookup;
use serde_json::Value;
use tokio::sync::{Notify, OnceCell, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep};
use tracing::{Instrument, debug};

use super::request::{Change, Position, version_of};
use crate::client::call::METADATA_LIST;
use crate::client::objects::{Address, Found, is_terminating, uid_of};
use crate::client::{ApiClient, Call, Reply, missing_uid};
use crate::error::Result;
use crate::util::locked;

/// A connection can stall without ending. So after a silence of one to two times this, the object is read again.
const RECHECK: Duration = Duration::from_secs(5);

pub struct Watches {
    api: Arc<ApiClient>,
    /// By the path of the collection.
    streams: Mutex<HashMap<(String, Depth), Arc<Stream>>>,
    tasks: Mutex<JoinSet<()>>,
}

/// How listening to one watch ended.
enum Listened<T> {
    Done(T),
    WatchEnded,
    Silence,
}

impl Watches {
    pub fn new(api: &Arc<ApiClient>) -> Self {
        Self { api: api.clone(), streams: Mutex::default(), tasks: Mutex::default() }
    }

    /// Waits until one particular object is gone.
    pub async fn gone(&self, address: &Address, uid: &Uid, since: Since) -> Result<Result<(), Reply>> {
        let check = |seen: Option<&Sighting>| match seen {
            Some(seen) if seen.uid == *uid => None,
            _ => Some(()),
        };
        self.until(address, Depth::Metadata, since, check).await
    }

    /// Calls `check` with each later state of an object, or with `None` once it is absent, until it returns a value.
    /// The inner error is a reply which shows that the object cannot be read.
    pub async fn until<T>(
        &self,
        address: &Address,
        depth: Depth,
        mut since: Since,
        mut check: impl FnMut(Option<&Sighting>) -> Option<T>,
    ) -> Result<Result<T, Reply>> {
        let id = &address.id;
        let mut ended_watches = 0;
        let mut is_first_pass = true;

        loop {
            // Later, the caller's version may be too old for the server to start a watch from.
            let start_version = since.version.filter(|_| is_first_pass && since.is_recent);
            let stream = self.stream(&id.kind, &address.collection, depth, start_version).await;
            let updates = stream.subscribe(&id.name);

            if !is_first_pass || !stream.covers(since) {
                let asked = Instant::now();
                let checked = match self.api.get(address, depth).await? {
                    Found::Present(object) => {
                        since = Since::written(&object, asked);
                        check(Some(&Sighting::of(&id.kind, &object, depth)))
                    }
                    Found::Absent => check(None),
                    Found::Unknown(reply) if reply.status.is_server_error() => None,
                    Found::Unknown(reply) => return Ok(Err(reply)),
                };
                if let Some(value) = checked {
                    return Ok(Ok(value));
                }
            }
            is_first_pass = false;

            match self.listen(&stream, updates, since, &mut check).await {
                Listened::Done(value) => return Ok(Ok(value)),
                Listened::WatchEnded => ended_watches += 1,
                Listened::Silence => ended_watches = 0,
            }
            sleep(self.api.backoff(ended_watches)).await;
        }
    }

    async fn listen<T>(
        &self,
        stream: &Stream,
        mut updates: watch::Receiver<Option<Update>>,
        since: Since,
        check: &mut impl FnMut(Option<&Sighting>) -> Option<T>,
    ) -> Listened<T> {
        loop {
            let latest = updates.borrow_and_update().clone();
            if let Some(update) = latest
                && !update.is_older_than(since)
                && let Some(value) = check(update.object.as_ref())
            {
                return Listened::Done(value);
            }

            let silence = RECHECK.mul_f64(1.0 + self.api.jitter());
            tokio::select! {
                biased;
                Ok(()) = updates.changed() => {}
                () = stream.ended() => return Listened::WatchEnded,
                () = sleep(silence) => return Listened::Silence,
            }
        }
    }

    /// The running watch of a collection, or else a new one. A new one starts from `version` if that is given.
    async fn stream(&self, kind: &GroupKind, collection: &str, depth: Depth, version: Option<u64>) -> Arc<Stream> {
        let stream = self.find_or_insert(kind, collection, depth);
        stream.start.get_or_init(|| self.start(&stream, version)).await;
        stream
    }

    fn find_or_insert(&self, kind: &GroupKind, collection: &str, depth: Depth) -> Arc<Stream> {
        let key = (collection.to_owned(), depth);
        let mut streams = locked(&self.streams);
        if let Some(stream) = streams.get(&key)
            && !stream.has_ended()
        {
            return stream.clone();
        }

        let stream = Arc::new(Stream::new(kind, collection, depth));
        streams.insert(key, stream.clone());
        stream
    }

    async fn start(&self, stream: &Arc<Stream>, mut version: Option<u64>) -> Option<Start> {
        if version.is_none() {
            version = self.newest_version(stream).await;
        }
        let Some(version) = version else {
            debug!(collection = stream.collection, "no version to start a watch from");
            stream.end();
            return None;
        };

        self.spawn(stream.clone(), version);
        Some(Start { version, known_at: Instant::now() })
    }

    async fn newest_version(&self, stream: &Stream) -> Option<u64> {
        let path = format!("{}?limit=1", stream.collection);
        let call = Call { accept: METADATA_LIST, is_custom: stream.kind.is_custom(), ..Call::get(path) };
        match self.api.send(&call).await {
            Ok(reply) if reply.is_success() => version_of(&reply.json()),
            _ => None,
        }
    }

    fn spawn(&self, stream: Arc<Stream>, version: u64) {
        let api = self.api.clone();
        let task = async move { stream.run(&api, version).await };

        let mut tasks = locked(&self.tasks);
        // The set keeps each finished task until it is joined.
        while tasks.try_join_next().is_some() {}
        tasks.spawn(task.in_current_span());
    }
}

/// One state of an object.
#[derive(Clone)]
pub struct Sighting {
    pub uid: Uid,
    pub terminating: bool,
    /// Always ready when only the metadata is watched.
    pub readiness: Readiness,
    /// A custom resource with only its status.
    pub status: Arc<Value>,
    /// Whether it is a Job or a pod that has succeeded.
    pub has_completed: bool,
}

impl Sighting {
    pub(super) fn of(kind: &GroupKind, object: &Value, depth: Depth) -> Self {
        Self {
            uid: missing_uid::substitute_for(kind, object).unwrap_or_else(|| uid_of(object)),
            terminating: is_terminating(object),
            readiness: if depth == Depth::Full { readiness::of(kind, object) } else { Readiness::Ready },
            status: Arc::new(readiness::only_status(kind, object)),
            has_completed: object.has_condition("Complete") || object.str("/status/phase") == "Succeeded",
        }
    }
}

/// When the caller last saw an object.
#[derive(Clone, Copy)]
pub struct Since {
    /// Its resourceVersion.
    version: Option<u64>,
    /// A request has only just returned that version, so the server can still start a watch from it.
    is_recent: bool,
    /// A moment at which the object had not changed yet.
    pub at: Instant,
}

impl Since {
    /// For an object that the server returned to a request that was sent at `sent`.
    pub fn written(object: &Value, sent: Instant) -> Self {
        Self { version: version_of(object), is_recent: true, at: sent }
    }

    /// For an object that was read a while ago.
    pub fn planned(object: &Object, at: Instant) -> Self {
        Self { version: object.version.parse().ok(), is_recent: false, at }
    }
}

/// The watch of one collection.
struct Stream {
    kind: GroupKind,
    collection: String,
    depth: Depth,
    /// Holds `None` if the watch could not be started.
    start: OnceCell<Option<Start>>,
    /// It is ordered, so that clearing it wakes the waits in the same order each time.
    latest: Mutex<BTreeMap<Name, watch::Sender<Option<Update>>>>,
    has_ended: AtomicBool,
    /// Not a `watch` channel, because that wakes its receivers in a random order.
    on_end: Notify,
}

/// Where a watch begins.
#[derive(Clone, Copy)]
struct Start {
    version: u64,
    /// A moment at which the collection had reached that version.
    known_at: Instant,
}

/// The latest event about one name.
#[derive(Clone)]
struct Update {
    version: u64,
    received: Instant,
    /// `None` if the object was deleted.
    object: Option<Sighting>,
}

impl Update {
    /// A watch can lag behind what the caller has seen. It then shows older states first, or an earlier object's end.
    fn is_older_than(&self, since: Since) -> bool {
        match since.version {
            Some(version) => self.version < version,
            None => self.received < since.at,
        }
    }
}

impl Stream {
    fn new(kind: &GroupKind, collection: &str, depth: Depth) -> Self {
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
    fn covers(&self, since: Since) -> bool {
        let Some(Some(start)) = self.start.get() else { return false };
        start.known_at <= since.at || since.version.is_some_and(|version| start.version <= version)
    }

    fn subscribe(&self, name: &Name) -> watch::Receiver<Option<Update>> {
        locked(&self.latest).entry(name.clone()).or_default().subscribe()
    }

    fn has_ended(&self) -> bool {
        self.has_ended.load(Ordering::SeqCst)
    }

    fn end(&self) {
        self.has_ended.store(true, Ordering::SeqCst);
        self.on_end.notify_waiters();
    }

    async fn ended(&self) {
        let on_end = self.on_end.notified();
        if !self.has_ended() {
            on_end.await;
        }
    }

    /// Watches from `version` until the watch ends.
    async fn run(&self, api: &ApiClient, version: u64) {
        let from = Position { collection: self.collection.clone(), version: Some(version) };
        let mut publish = |Change { version, is_deleted, object }| {
            let name = object.str("/metadata/name").into();
            let object = (!is_deleted).then(|| Sighting::of(&self.kind, &object, self.depth));
            let update = Update { version, received: Instant::now(), object };
            locked(&self.latest).entry(name).or_default().send_replace(Some(update));
        };
        api.watch(&from, self.depth, None, &mut publish).await;
        self.end();
    }
}
