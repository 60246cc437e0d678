//! Waits for objects to change, with one watch for each kind and namespace. Where a watch fails, this polls.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use http_body_util::BodyExt;
use kube_unwind_plan::k8s::identity::{GroupKind, Name, Uid};
use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::k8s::readiness::{self, Readiness};
use kube_unwind_plan::util::json::Lookup;
use serde_json::Value;
use tokio::sync::{Notify, OnceCell, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::objects::{Address, Found, accept, is_terminating, uid_of};
use super::observe::METADATA_LIST;
use super::{ApiClient, Call, Reply, backoff};
use crate::error::Result;
use crate::sync::locked;

/// The server is asked to end a watch after this long, so a silence that lasts longer is a dead connection.
const WATCH_SECONDS: u64 = 240;
/// A connection can also stall without ending.
const RECHECK: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Sighting {
    pub uid: Uid,
    pub terminating: bool,
    /// Always ready when only the metadata is watched.
    pub readiness: Readiness,
    /// A Job or pod that has run to a good end.
    pub has_completed: bool,
}

/// The last that the caller saw of an object.
#[derive(Clone, Copy)]
pub struct Since {
    /// Its version, if a write has only just returned it.
    pub version: Option<u64>,
    /// A moment at which the object had not changed yet.
    pub at: Instant,
}

impl Since {
    pub fn written(object: &Value, sent: Instant) -> Self {
        Self { version: version_of(object), at: sent }
    }
}

fn version_of(object: &Value) -> Option<u64> {
    object.str("/metadata/resourceVersion").parse().ok()
}

fn sighting(kind: &GroupKind, object: &Value, depth: Depth) -> Sighting {
    let readiness = if depth == Depth::Full { readiness::of(kind, object) } else { Readiness::Ready };
    let has_completed = object.has_condition("Complete") || object.str("/status/phase") == "Succeeded";
    Sighting { uid: uid_of(object), terminating: is_terminating(object), readiness, has_completed }
}

/// The latest event about one name: its version, when it came, and the object unless it was deleted.
type Latest = Option<(u64, Instant, Option<Sighting>)>;

#[derive(Default)]
struct Stream {
    /// The version that it starts from, and when that was known.
    start: OnceCell<Option<(u64, Instant)>>,
    names: Mutex<HashMap<Name, watch::Sender<Latest>>>,
    ended: watch::Sender<bool>,
}

pub struct Watches {
    api: Arc<ApiClient>,
    streams: Mutex<HashMap<(String, Depth), Arc<Stream>>>,
    tasks: Mutex<JoinSet<()>>,
    /// Signalled on any event, and when a watch ends.
    pub activity: Arc<Notify>,
}

impl Watches {
    pub fn new(api: &Arc<ApiClient>) -> Self {
        Self { api: api.clone(), streams: Mutex::default(), tasks: Mutex::default(), activity: Arc::default() }
    }

    /// Makes sure that a collection is being watched.
    pub async fn follow(&self, kind: &GroupKind, collection: &str) {
        let stream = self.stream(kind, collection, Depth::Metadata, None).await;
        // Nobody waits for single names here, and they would pile up.
        locked(&stream.names).clear();
    }

    async fn stream(&self, kind: &GroupKind, collection: &str, depth: Depth, from: Option<u64>) -> Arc<Stream> {
        let stream = {
            let mut streams = locked(&self.streams);
            let stream = streams.entry((collection.to_owned(), depth)).or_default();
            if *stream.ended.borrow() {
                *stream = Arc::default();
            }
            stream.clone()
        };
        let start = async || {
            let newest = Call {
                accept: METADATA_LIST,
                is_custom: kind.is_custom(),
                ..Call::get(format!("{collection}?limit=1"))
            };
            let from = match from {
                Some(version) => Some(version),
                None => self
                    .api
                    .send(&newest)
                    .await
                    .ok()
                    .filter(Reply::is_success)
                    .and_then(|list| version_of(&list.json())),
            };
            let Some(from) = from else {
                stream.ended.send_replace(true);
                return None;
            };
            let path = format!("{collection}?watch=true&resourceVersion={from}&timeoutSeconds={WATCH_SECONDS}");
            let call = Call { accept: accept(depth), ..Call::get(path) };
            let (api, kind, stream, activity) = (self.api.clone(), kind.clone(), stream.clone(), self.activity.clone());
            let mut tasks = locked(&self.tasks);
            while tasks.try_join_next().is_some() {}
            tasks.spawn(async move {
                _ = timeout(
                    Duration::from_secs(WATCH_SECONDS + 10),
                    relay(&api, &call, &kind, depth, &stream, &activity),
                )
                .await;
                stream.ended.send_replace(true);
                activity.notify_one();
            });
            Some((from, Instant::now()))
        };
        stream.start.get_or_init(start).await;
        stream
    }

    /// Calls `check` with each later state of an object, or with nothing once it is absent, until that returns a
    /// value. The inner error is a reply that makes looking pointless.
    pub async fn until<T>(
        &self,
        address: &Address,
        depth: Depth,
        mut since: Since,
        mut check: impl FnMut(Option<&Sighting>) -> Option<T>,
    ) -> Result<Result<T, Reply>> {
        let (id, mut failures, mut is_current) = (&address.id, 0, true);
        loop {
            let stream = self.stream(&id.kind, &address.collection, depth, since.version.filter(|_| is_current)).await;
            let mut latest = locked(&stream.names).entry(id.name.clone()).or_default().subscribe();
            let covers = |(from, known): (u64, Instant)| {
                known <= since.at || since.version.is_some_and(|version| from <= version)
            };
            if !is_current || !stream.start.get().copied().flatten().is_some_and(covers) {
                let asked = Instant::now();
                let seen = match self.api.get(address, depth).await? {
                    Found::Present(object) => {
                        since = Since::written(&object, asked);
                        check(Some(&sighting(&id.kind, &object, depth)))
                    }
                    Found::Absent => check(None),
                    Found::Unknown(reply) if !reply.status.is_server_error() => return Ok(Err(reply)),
                    Found::Unknown(_) => None,
                };
                if let Some(value) = seen {
                    return Ok(Ok(value));
                }
            }
            is_current = false;
            let mut ended = stream.ended.subscribe();
            loop {
                let event = latest.borrow_and_update().clone();
                let is_news = |(version, came, _): &(u64, Instant, _)| {
                    since.version.map_or(*came >= since.at, |known| *version >= known)
                };
                if let Some(value) = event.filter(is_news).and_then(|(.., seen)| check(seen.as_ref())) {
                    return Ok(Ok(value));
                }
                tokio::select! {
                    biased;
                    Ok(()) = latest.changed() => continue,
                    _ = ended.wait_for(|ended| *ended) => failures += 1,
                    () = sleep(RECHECK + RECHECK.mul_f64(fastrand::f64())) => failures = 0,
                }
                break;
            }
            sleep(backoff(failures)).await;
        }
    }

    /// Waits until one particular object is gone.
    pub async fn gone(&self, address: &Address, uid: &Uid, since: Since) -> Result<Result<(), Reply>> {
        self.until(address, Depth::Metadata, since, |seen| seen.is_none_or(|seen| seen.uid != *uid).then_some(())).await
    }
}

async fn relay(
    api: &ApiClient,
    call: &Call,
    kind: &GroupKind,
    depth: Depth,
    stream: &Stream,
    activity: &Notify,
) -> Option<()> {
    let client = api.client.read().await.0.clone();
    let response =
        timeout(RECHECK, api.open(&client, call)).await.ok()?.ok().filter(|response| response.status().is_success())?;
    let (mut body, mut buffer) = (response.into_body(), Vec::new());
    loop {
        buffer.extend_from_slice(&body.frame().await?.ok()?.into_data().ok()?);
        let whole = buffer.iter().rposition(|byte| *byte == b'\n').map_or(0, |end| end + 1);
        for event in serde_json::Deserializer::from_slice(&buffer[..whole]).into_iter::<Value>() {
            let event = event.ok().filter(|event| event["type"] != "ERROR")?;
            let object = &event["object"];
            let seen = (event["type"] != "DELETED").then(|| sighting(kind, object, depth));
            let latest = Some((version_of(object)?, Instant::now(), seen));
            locked(&stream.names).entry(object.str("/metadata/name").into()).or_default().send_replace(latest);
            activity.notify_one();
        }
        buffer.drain(..whole);
    }
}
