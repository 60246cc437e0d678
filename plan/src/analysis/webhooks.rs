//! What the API server calls: APIServices, admission webhooks and conversion webhooks, and what answers them.

use serde_json::Value;

use crate::analysis::controllers::Controllers;
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::*;
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::snapshot::view::View;
use crate::util::json::Lookup;

pub struct Call {
    pub service: ObjectRef,
    /// Requests fail while nothing answers.
    pub fails_closed: bool,
}

pub fn is_webhook(object: &Object) -> bool {
    WEBHOOKS.contains(&object.id.kind.parts())
}

pub fn service_in(named: &Value) -> Option<ObjectRef> {
    Some(ObjectRef::new(SERVICE, named.text("/namespace")?, named.text("/name")?))
}

pub fn calls(object: &Object) -> Vec<Call> {
    let body = object.body();
    let call = |named: &Value, fails_closed| Some(Call { service: service_in(named)?, fails_closed });
    let webhook = |hook: &Value| call(hook.at("/clientConfig/service"), hook["failurePolicy"] != "Ignore");
    match object.id.kind.parts() {
        API_SERVICE => call(body.at("/spec/service"), true).into_iter().collect(),
        CRD => call(body.at("/spec/conversion/webhook/clientConfig/service"), true).into_iter().collect(),
        _ if is_webhook(object) => body.items("/webhooks").iter().filter_map(webhook).collect(),
        _ => Vec::new(),
    }
}

/// Every APIService and webhook configuration that the caller may see.
pub fn callers(view: &View) -> Vec<LiveObject> {
    let kinds = [API_SERVICE, MUTATING_WEBHOOK, VALIDATING_WEBHOOK];
    kinds.into_iter().flat_map(|kind| view.list(kind, "", Depth::Full).unwrap_or_default()).collect()
}

/// The workloads whose pods a Service selects.
pub fn backends(controllers: &Controllers, service: &ObjectRef) -> Vec<LiveObject> {
    let (Some(service), Some(namespace)) = (controllers.view.peek(service, Depth::Full), &service.namespace) else {
        return Vec::new();
    };
    let selector: Vec<_> = service.body().pairs("/spec/selector").collect();
    let selected = |object: &&LiveObject| {
        let labels = object.workload().map(|pods| &pods.pod_labels);
        !selector.is_empty() && labels.is_some_and(|labels| selector.iter().all(|(key, value)| labels.has(key, value)))
    };
    controllers.workloads_in(namespace).iter().filter(selected).cloned().collect()
}
