//! What the API server calls: APIServices, admission webhooks and conversion webhooks, and the workloads that answer.

use crate::analysis::controllers::Controllers;
use crate::k8s::identity::{ObjectRef, Within};
use crate::k8s::kinds::{API_SERVICE, MUTATING_WEBHOOK, VALIDATING_WEBHOOK, WEBHOOKS};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::shapes::{ServiceReference, Shape};
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;

/// A Service that the API server calls.
pub struct ServiceCall {
    pub service: ObjectRef,
    /// Requests fail while nothing answers.
    pub fails_closed: bool,
}

pub fn is_webhook(object: &Object) -> bool {
    WEBHOOKS.contains(&object.id.kind.parts())
}

pub fn is_caller(object: &Object) -> bool {
    is_webhook(object) || object.is(API_SERVICE)
}

/// The Services that an APIService, a webhook configuration or a CRD makes the API server call.
pub fn calls(object: &Object) -> Vec<ServiceCall> {
    let required = |service: Option<&ServiceReference>| match service {
        Some(service) => vec![ServiceCall { service: service.id(), fails_closed: true }],
        None => Vec::new(),
    };
    match object.shape() {
        Some(Shape::ApiService(api)) => required(api.spec.service.as_ref()),
        Some(Shape::Crd(crd)) => required(crd.conversion_service()),
        Some(Shape::WebhookConfiguration(configuration)) => {
            let mut calls = Vec::new();
            for webhook in &configuration.webhooks {
                if let Some(service) = &webhook.client_config.service {
                    calls.push(ServiceCall { service: service.id(), fails_closed: webhook.fails_closed() });
                }
            }
            calls
        }
        _ => Vec::new(),
    }
}

/// Every APIService and webhook configuration that the caller may see.
pub fn callers(view: &View) -> Vec<LiveObject> {
    let reads = view.best_effort(Check::Webhooks);
    let kinds = [API_SERVICE, MUTATING_WEBHOOK, VALIDATING_WEBHOOK];
    kinds.into_iter().flat_map(|kind| reads.list(kind, Within::Cluster, Depth::Full)).collect()
}

/// The workloads whose pods a Service selects.
pub fn workloads_behind(controllers: &Controllers, service: &ObjectRef) -> Vec<LiveObject> {
    let Some(namespace) = &service.namespace else { return Vec::new() };
    let Some(live) = controllers.view.best_effort(Check::Webhooks).get(service, Depth::Full) else { return Vec::new() };
    let Some(selector) = live.as_service().map(|service| &service.spec.selector) else { return Vec::new() };
    if selector.is_empty() {
        return Vec::new();
    }

    let is_selected = |object: &Object| {
        object.workload().is_some_and(|pods| selector.iter().all(|(key, value)| pods.pod_labels.has(key, value)))
    };
    controllers.workloads_in(namespace).iter().filter(|object| is_selected(object)).cloned().collect()
}
