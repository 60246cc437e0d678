//! Creates and reads Kubernetes Events.

use kube_unwind_plan::k8s::identity::{ObjectRef, Uid};
use kube_unwind_plan::k8s::kinds::EVENT;
use kube_unwind_plan::snapshot::read::Event;
use kube_unwind_plan::util::json::Lookup;
use kube_unwind_plan::util::text::excerpt;
use serde_json::{Value, json};
use tracing::debug;

use super::objects::{Address, MANAGER, escape};
use super::{ApiClient, Call};
use crate::error::Result;

const QUOTED_EVENTS: usize = 3;

impl ApiClient {
    /// Creates an Event if it can. A failure is no error: a terminating namespace, for example, accepts no Events.
    pub async fn create_event(&self, about: &Address, uid: &Uid, severity: &str, reason: &str, message: &str) {
        let object = &about.id;
        let namespace = events_namespace(object);
        let id = ObjectRef::new(EVENT, namespace, &format!("unwind.{:016x}", self.random_id()));
        let now = format!("{:.0}", self.timestamp());

        let event = json!({
            "metadata": {"name": id.name},
            "involvedObject": {
                "apiVersion": about.api_version(),
                "kind": object.kind.kind,
                "namespace": object.namespace,
                "name": object.name,
                "uid": uid,
            },
            "type": severity,
            "reason": reason,
            "message": message,
            "source": {"component": MANAGER},
            "count": 1,
            "firstTimestamp": now,
            "lastTimestamp": now,
        });
        if let Err(error) = self.create(&Address::built_in(&id), &event, false).await {
            debug!(%object, ?error, "the Event was not created");
        }
    }

    /// The most telling Events about an object: warnings first, and the newest first. There are none if they cannot
    /// be read.
    pub(super) async fn quote_events(&self, object: &ObjectRef, uid: &Uid) -> Result<Vec<Event>> {
        let selector = escape(&format!("involvedObject.uid={}", uid.0));
        let path = format!("/api/v1/namespaces/{}/events?fieldSelector={selector}", escape(events_namespace(object)));
        let list = self.send(&Call::get(path)).await?.json();

        let mut events: Vec<_> = list.items("/items").iter().collect();
        events.sort_by_key(|event| (event["type"] == "Warning", last_seen(event)));
        Ok(events.into_iter().rev().take(QUOTED_EVENTS).map(quote).collect())
    }
}

/// Kubernetes keeps the Events of a cluster-scoped object in `default`.
fn events_namespace(object: &ObjectRef) -> &str {
    object.namespace.as_deref().unwrap_or("default")
}

fn last_seen(event: &Value) -> Option<&str> {
    event.text("/lastTimestamp").or(event.text("/eventTime"))
}

fn quote(event: &Value) -> Event {
    Event { reason: excerpt(event.str("/reason")), message: excerpt(event.str("/message")) }
}
