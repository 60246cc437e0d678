//! Admission webhooks that block a deletion.

use super::services;
use crate::analysis::webhooks;
use crate::inspect::why::context::Context;
use crate::inspect::why::findings::Blocker;
use crate::inspect::why::{Cause, Operation, Remedy};
use crate::k8s::identity::ObjectRef;
use crate::k8s::identity::Within;
use crate::k8s::kinds::{NAMESPACE, WEBHOOKS};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::shapes::{Shape, Webhook};
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;

/// The webhooks that must admit an operation on the object, and whose Service does not answer.
pub fn dead_webhooks(context: &Context, object: &LiveObject, operation: Operation) -> Vec<Blocker> {
    let mut blockers = Vec::new();
    for configuration in configurations(context.view) {
        let Some(Shape::WebhookConfiguration(shape)) = configuration.shape() else { continue };
        for webhook in &shape.webhooks {
            if !webhook.fails_closed() || !intercepts(context.view, webhook, object, operation) {
                continue;
            }
            let Some(service) = &webhook.client_config.service else { continue };
            let Some(trouble) = services::trouble(context, &service.id()) else { continue };

            let delete = Remedy::DeleteWebhookConfiguration { configuration: configuration.id.clone() };
            let remedies = services::remedies(Some(&trouble), delete);
            let cause = Cause::WebhookUnavailable {
                configuration: configuration.id.clone(),
                webhook: webhook.name.clone(),
                operation,
                trouble,
            };
            blockers.push(Blocker::new(object, cause, remedies));
        }
    }
    blockers
}

fn configurations(view: &View) -> Vec<LiveObject> {
    WEBHOOKS
        .into_iter()
        .flat_map(|kind| view.best_effort(Check::Hint).list(kind, Within::Cluster, Depth::Full))
        .collect()
}

fn intercepts(view: &View, webhook: &Webhook, object: &Object, operation: Operation) -> bool {
    // The API server never sends a webhook configuration to a webhook.
    if webhooks::is_webhook(object) {
        return false;
    }
    let Some(resource) = view.catalog().get(&object.id.kind) else { return false };

    let admission_operation = match operation {
        Operation::Delete => "DELETE",
        Operation::RemoveFinalizer => "UPDATE",
    };
    webhook.has_rule_for(admission_operation, &resource.kind.group, &resource.plural)
        && object.labels.match_selector(&webhook.object_selector)
        && selects_namespace(view, webhook, object)
}

/// An object with no namespace, or with one that cannot be read, counts as selected.
fn selects_namespace(view: &View, webhook: &Webhook, object: &Object) -> bool {
    let namespace =
        view.best_effort(Check::Hint).get(&ObjectRef::cluster_scoped(NAMESPACE, object.id.ns()), Depth::Metadata);
    namespace.is_none_or(|namespace| namespace.labels.match_selector(&webhook.namespace_selector))
}
