//! What the API server depends on: admission and conversion webhooks, APIServices, and the Services behind them.

use super::cause::{Cause, Operation, Remedy, ServiceTrouble};
use super::control_plane::{FOREGROUND_DELETION, ORPHAN};
use super::findings::{Blocker, Findings};
use super::{controllers, fields};
use crate::graph::Graph;
use crate::k8s::identity::{Name, ObjectRef, Within};
use crate::k8s::kinds::{API_SERVICE, CRD, KnownKind, MUTATING_WEBHOOK, NAMESPACE, SECRET, WEBHOOKS};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::shapes::{Shape, Webhook};
use crate::snapshot::best_effort::Check;
use crate::snapshot::read::{DryRunOutcome, Failure, FinalizerRemoval};
use crate::snapshot::view::View;

/// The webhooks that must admit an operation on the object, and whose Service does not answer.
pub fn dead_webhooks(graph: &Graph, object: &LiveObject, operation: Operation) -> Vec<Blocker> {
    let mut blockers = Vec::new();
    for configuration in configurations(graph.view, &WEBHOOKS) {
        for webhook in intercepting(graph.view, &configuration, object, operation) {
            let Some(call) = webhook.call().filter(|call| call.fails_closed) else { continue };
            let Some(trouble) = service_trouble(graph, &call.service.id()) else { continue };

            let delete = Remedy::DeleteWebhookConfiguration { configuration: configuration.id.clone() };
            let remedies = service_remedies(Some(&trouble), delete);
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

fn configurations(view: &View, kinds: &[KnownKind]) -> Vec<LiveObject> {
    kinds.iter().flat_map(|kind| view.best_effort(Check::Hint).list(*kind, Within::Cluster, Depth::Full)).collect()
}

fn intercepting<'c>(view: &View, configuration: &'c Object, object: &Object, operation: Operation) -> Vec<&'c Webhook> {
    let Some(Shape::WebhookConfiguration(shape)) = configuration.shape() else { return Vec::new() };
    shape.webhooks.iter().filter(|webhook| intercepts(view, webhook, object, operation)).collect()
}

fn intercepts(view: &View, webhook: &Webhook, object: &Object, operation: Operation) -> bool {
    // The API server never sends a webhook configuration to a webhook.
    if WEBHOOKS.contains(&object.id.kind.parts()) {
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

/// The answer counts only once the view has settled.
pub fn is_safe_to_dry_run(view: &View, object: &Object) -> bool {
    // A webhook's message could quote the Secret's values.
    if object.is(SECRET) {
        return false;
    }

    // An aggregated API server is free to ignore `dryRun`, and would then really remove the finalizers. So the kind
    // must be built in or have a CRD.
    let kind = &object.id.kind;
    let hints = view.best_effort(Check::Hint);
    let api_services = hints.list_if_served(API_SERVICE, Within::Cluster, Depth::Full);
    if api_services.iter().any(|api_service| fields::is_aggregating(api_service, &kind.group)) {
        return false;
    }
    !kind.is_custom() || view.catalog().crd_of(kind).is_some_and(|crd| hints.get(&crd, Depth::Metadata).is_some())
}

/// The garbage collector's two are left out, since what they wait for is explained by the children.
pub fn removable_finalizers(object: &Object) -> impl Iterator<Item = &Name> {
    object.finalizers.iter().filter(|name| !matches!(&***name, FOREGROUND_DELETION | ORPHAN))
}

/// The caller must check [`is_safe_to_dry_run`] first.
pub fn finalizer_removal(view: &View, object: &LiveObject) -> Option<Blocker> {
    let removed: Vec<_> = removable_finalizers(object).collect();
    let remaining = object.finalizers.iter().filter(|name| !removed.contains(name)).cloned().collect();
    let removal = FinalizerRemoval { object: object.id.clone(), version: object.version.clone(), remaining };

    let mut mutating = configurations(view, &[MUTATING_WEBHOOK]);
    mutating.retain(|configuration| !intercepting(view, configuration, object, Operation::RemoveFinalizer).is_empty());
    let changed_by = mutating.iter().map(|configuration| configuration.id.clone()).collect();

    let cause = match view.dry_run(removal) {
        DryRunOutcome::Inconclusive => return None,
        DryRunOutcome::Rejected { message } => Cause::FinalizerRemovalRejected { message: message.clone(), changed_by },
        DryRunOutcome::Admitted { finalizers } => {
            let names: Vec<_> = finalizers.iter().filter(|name| removed.contains(name)).cloned().collect();
            if names.is_empty() {
                return None;
            }
            Cause::FinalizersRestored { names, changed_by }
        }
    };
    Some(Blocker::new(object, cause, vec![Remedy::ListWebhooks]))
}

/// The unavailable APIServices of one group, or of all groups. If APIServices cannot be listed, it returns every group
/// for which discovery fails.
pub fn unavailable(graph: &Graph, group: Option<&str>) -> Vec<Blocker> {
    let Ok(api_services) = graph.view.list(API_SERVICE, Within::Cluster, Depth::Full) else {
        return graph.view.catalog().unavailable.iter().map(unavailable_group).collect();
    };

    let mut blockers = Vec::new();
    for api_service in &api_services {
        let is_wanted = group.is_none_or(|group| fields::served_group(api_service) == group);
        if is_wanted && fields::is_unavailable(api_service) {
            blockers.push(unavailable_api_service(graph, api_service));
        }
    }
    blockers
}

fn unavailable_api_service(graph: &Graph, api_service: &LiveObject) -> Blocker {
    let trouble = api_service.calls().first().and_then(|call| service_trouble(graph, &call.service.id()));
    let remedies = service_remedies(trouble.as_ref(), Remedy::DeleteApiService { api_service: api_service.id.clone() });
    let cause = Cause::ApiServiceUnavailable { api_service: api_service.id.clone(), trouble };
    Blocker::new(api_service, cause, remedies)
}

fn unavailable_group(group: &Name) -> Blocker {
    // An APIService is named VERSION.GROUP, and the version is not known.
    let id = ObjectRef::cluster_scoped(API_SERVICE, &format!("*.{group}"));
    let placeholder = LiveObject::new(Object::placeholder(&id, None));
    Blocker::new(&placeholder, Cause::ApiGroupUnavailable { group: group.clone() }, vec![Remedy::ListApiServices])
}

/// The deletion of `object` depends on reading a kind. `crd_name` is the name of that kind's CRD, if it has one.
pub fn failed_read(graph: &Graph, object: &LiveObject, crd_name: &str, failure: &Failure) -> Blocker {
    let crd = ObjectRef::cluster_scoped(CRD, crd_name);
    let conversion = graph
        .view
        .best_effort(Check::Hint)
        .get(&crd, Depth::Full)
        .and_then(|live| Some(live.calls().pop()?.service.id()));
    let Some(service) = conversion else {
        let retry = Remedy::RetryRead { object: object.id.clone() };
        return Blocker::new(object, Cause::ReadFails { failure: failure.clone() }, vec![retry]);
    };

    let trouble = service_trouble(graph, &service);
    let remedies = service_remedies(trouble.as_ref(), Remedy::DisableConversion { crd: crd.clone() });
    Blocker::new(object, Cause::ConversionWebhookFails { crd, service, trouble }, remedies)
}

/// Returns `None` if nothing is visibly wrong.
fn service_trouble(graph: &Graph, id: &ObjectRef) -> Option<ServiceTrouble> {
    let service = match graph.view.get(id, Depth::Full) {
        Ok(Some(service)) => service,
        Ok(None) => return Some(ServiceTrouble::Missing { service: id.clone() }),
        Err(_) => return None,
    };
    // A Service with no selector gets its endpoints in some other way.
    if !fields::has_selector(&service) {
        return None;
    }

    let selected = graph.controllers.behind(id);
    let Some((first, others)) = selected.split_first() else {
        return Some(ServiceTrouble::NoWorkload { service: id.clone() });
    };

    // One healthy workload is enough to answer.
    let trouble = controllers::workload_trouble(graph.view, first)?;
    if others.iter().any(|workload| controllers::workload_trouble(graph.view, workload).is_none()) {
        return None;
    }
    Some(ServiceTrouble::WorkloadDown { service: id.clone(), workload: first.id.clone(), trouble })
}

/// The remedy for the Service's workload, if it has one, and then the last resort.
fn service_remedies(trouble: Option<&ServiceTrouble>, last_resort: Remedy) -> Vec<Remedy> {
    match trouble {
        Some(ServiceTrouble::WorkloadDown { workload, trouble, .. }) => {
            vec![controllers::workload_remedy(workload, trouble), last_resort]
        }
        _ => vec![last_resort],
    }
}

/// Explains why a recorded member cannot be read.
pub fn explain_unreadable(graph: &Graph, findings: &mut Findings, member: &LiveObject, failure: &Failure) {
    let catalog = graph.view.catalog();
    let kind = &member.id.kind;
    let before = findings.len();

    if catalog.unavailable.contains(&kind.group) {
        let blockers = unavailable(graph, Some(&kind.group));
        findings.add_all(std::slice::from_ref(&member.id), blockers);
    }
    if findings.len() == before {
        let crd_name = catalog.get(kind).map(|resource| resource.crd_name()).unwrap_or_default();
        findings.add(&[], failed_read(graph, member, &crd_name, failure));
    }
}
