//! Creates Kubernetes Events.

use kube_unwind_plan::k8s::identity::{ObjectRef, Uid};
use kube_unwind_plan::k8s::kinds::EVENT;
use serde_json::json;
use tracing::debug;

use super::ApiClient;
use super::objects::{Address, MANAGER};

impl ApiClient {
    /// Creates an Event if it can. A failure is no error: a terminating namespace, for example, accepts no Events.
    pub async fn create_event(&self, about: &Address, uid: &Uid, severity: &str, reason: &str, message: &str) {
        let object = &about.id;
        let namespace = object.namespace.as_deref().unwrap_or("default");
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
            debug!(%object, code = error.code(), "the Event was not created");
        }
    }
}
