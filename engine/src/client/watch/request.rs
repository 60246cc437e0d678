//! One watch request. It is never retried, because whoever relies on it reads again when it ends.

use std::time::Duration;

use futures::StreamExt;
use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::util::json::Lookup;
use kube_unwind_plan::util::nesting;
use serde::Deserialize;
use serde_json::Value;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::timeout;
use tracing::{debug, trace};

use crate::client::objects::accept;
use crate::client::status::classify;
use crate::client::transport::{BodyStream, TransportError, TransportErrorKind};
use crate::client::{ApiClient, Call, Status};

/// The server is asked to end a watch after this long.
const SERVER_TIMEOUT: Duration = Duration::from_secs(240);
/// A watch that lasts longer than the server was asked for is a dead connection.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(250);
const OPEN_TIMEOUT: Duration = Duration::from_secs(5);

/// Where a watch begins.
#[derive(Clone)]
pub struct Position {
    pub collection: String,
    /// Without one, the collection cannot be watched.
    pub version: Option<u64>,
}

pub struct Change {
    pub version: u64,
    pub is_deleted: bool,
    pub object: Value,
}

#[derive(PartialEq)]
pub enum WatchEnd {
    /// The server has ended it in good order, with every change up to this version sent.
    At(u64),
    /// Another try would end in the same way.
    Refused,
    Ended,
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

type OnChange<'a> = &'a mut (dyn FnMut(Change) + Send);

impl ApiClient {
    /// Reports each change until the watch ends. `turn` is given back once the server has answered.
    pub(super) async fn watch(
        &self,
        from: &Position,
        depth: Depth,
        turn: Option<OwnedSemaphorePermit>,
        on_change: OnChange<'_>,
    ) -> WatchEnd {
        let Position { collection, version: Some(version) } = from else { return WatchEnd::Refused };
        debug!(collection, version, "watch started");
        let watching = async {
            let body = self.open_watch(collection, *version, depth).await?;
            drop(turn);
            relay(collection, *version, body, on_change).await
        };

        let result =
            timeout(CLIENT_TIMEOUT, watching).await.unwrap_or(Err(WatchError::Transport(TransportErrorKind::Timeout)));
        match &result {
            Ok(_) => debug!(collection, "watch ended"),
            Err(reason) => debug!(collection, %reason, "watch failed"),
        }
        match result {
            Err(WatchError::Rejected(Status::Forbidden | Status::MethodNotAllowed)) => WatchEnd::Refused,
            Err(_) => WatchEnd::Ended,
            Ok(version) => WatchEnd::At(version),
        }
    }

    async fn open_watch(&self, collection: &str, version: u64, depth: Depth) -> Result<BodyStream, WatchError> {
        let seconds = SERVER_TIMEOUT.as_secs();
        let path = format!(
            "{collection}?watch=true&resourceVersion={version}&timeoutSeconds={seconds}&allowWatchBookmarks=true"
        );
        let request = Call { accept: accept(depth), ..Call::get(path) }.to_request()?;

        let opening = timeout(OPEN_TIMEOUT, self.transport.open(request));
        let response = opening.await.map_err(|_| TransportError::timeout(OPEN_TIMEOUT))??;

        let status = classify(response.status().as_u16(), &[]);
        if status.is_success() { Ok(response.into_body()) } else { Err(WatchError::Rejected(status)) }
    }
}

async fn relay(
    collection: &str,
    mut reached: u64,
    mut body: BodyStream,
    on_change: OnChange<'_>,
) -> Result<u64, WatchError> {
    let mut buffer = Vec::new();
    while let Some(piece) = body.next().await {
        buffer.extend_from_slice(&piece?);
        // Each event ends with a line break. What follows the last one is the start of the next event.
        let Some(end) = buffer.iter().rposition(|byte| *byte == b'\n') else { continue };

        for line in buffer[..end].split(|byte| *byte == b'\n').filter(|line| !line.trim_ascii().is_empty()) {
            let WatchEvent { r#type, object } = nesting::parse(line).map_err(|_| WatchError::MalformedEvent)?;
            if r#type == EventType::Error {
                return Err(WatchError::ErrorEvent);
            }
            let version = version_of(&object).ok_or(WatchError::MalformedEvent)?;
            reached = version;
            if r#type == EventType::Bookmark {
                continue;
            }
            trace!(collection, name = object.str("/metadata/name"), version, event = ?r#type, "watch event");
            on_change(Change { version, is_deleted: r#type == EventType::Deleted, object });
        }
        buffer.drain(..=end);
    }
    Ok(reached)
}

/// Returns `None` if the resourceVersion is not a number, which an aggregated API server is free to do.
pub fn version_of(object: &Value) -> Option<u64> {
    object.str("/metadata/resourceVersion").parse().ok()
}
