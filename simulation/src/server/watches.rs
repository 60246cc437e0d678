//! Watches, which replay the history from a resourceVersion and then follow it.

use std::time::Duration;

use bytes::Bytes;
use futures::StreamExt;
use futures::stream::{self, BoxStream};
use http::{Request, Response};
use serde::Serialize;
use tokio::time::{Instant, timeout_at};

use super::deletion::is_held;
use super::request::{Shown, Target};
use super::routes::respond;
use super::{Change, ChangeKind, Rejection, Server};

const DEFAULT_TIMEOUT_SECONDS: u64 = 1800;

struct Watch {
    server: Server,
    target: Target,
    /// The resourceVersion up to which the events have been sent.
    version: usize,
    deadline: Instant,
}

#[derive(Serialize)]
struct Event<'o> {
    r#type: &'static str,
    object: Shown<'o>,
}

pub fn open(server: &Server, request: &Request<Bytes>) -> Response<BoxStream<'static, Bytes>> {
    match Watch::new(server, request) {
        Ok(watch) => {
            let events = stream::unfold(watch, |mut watch| async move { Some((watch.next_event().await?, watch)) });
            Response::new(events.boxed())
        }
        Err(rejection) => respond(rejection.code, &rejection.body).map(|body| stream::iter([body]).boxed()),
    }
}

impl Watch {
    fn new(server: &Server, request: &Request<Bytes>) -> Result<Self, Rejection> {
        let target = Target::parse(&server.store(), request)?;
        let Some(version) = target.number("resourceVersion")? else {
            return Err(Rejection::bad_request("a watch without a resourceVersion is not supported"));
        };
        let seconds = target.number("timeoutSeconds")?.unwrap_or(DEFAULT_TIMEOUT_SECONDS);
        Ok(Self { server: server.clone(), target, version, deadline: Instant::now() + Duration::from_secs(seconds) })
    }

    /// Returns `None` when the time is up, when the group is down, or when the kind is no longer served.
    async fn next_event(&mut self) -> Option<Bytes> {
        loop {
            if self.server.store().is_down(&self.target.kind.group) {
                return None;
            }
            if let Some(event) = self.take_event() {
                return Some(event);
            }
            self.server.store().reach(self.target.kind.group_kind()).ok()?;
            timeout_at(self.deadline, self.server.changed()).await.ok()?;
        }
    }

    fn take_event(&mut self) -> Option<Bytes> {
        let store = self.server.store();
        for change in store.changes_after(self.version) {
            self.version += 1;
            if self.target.contains(&change.key)
                && self.target.selects(&change.object)
                && let Some(r#type) = event_type(change)
            {
                let event = Event { r#type, object: self.target.show(&change.object) };
                let mut line = serde_json::to_vec(&event).expect("an event can be written as JSON");
                line.push(b'\n');
                return Some(line.into());
            }
        }
        None
    }
}

fn event_type(change: &Change) -> Option<&'static str> {
    match change.kind {
        ChangeKind::Created => Some("ADDED"),
        // An object that nothing holds is never seen terminating.
        ChangeKind::DeletionBegan if !is_held(&change.key, &change.object) => None,
        ChangeKind::Updated | ChangeKind::DeletionBegan => Some("MODIFIED"),
        ChangeKind::Removed => Some("DELETED"),
    }
}
