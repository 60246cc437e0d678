//! The fields that the diagnosis reads from the bodies of objects. It only advises, so a missing field counts as unset.

use serde_json::Value;

use crate::k8s::identity::Name;
use crate::k8s::kinds::NAMESPACE;
use crate::k8s::object::Object;
use crate::k8s::readiness;
use crate::util::json::Lookup;

const MOST_QUOTED_CONDITIONS: usize = 4;

fn conditions(object: &Object) -> &[Value] {
    object.body_or_null().items("/status/conditions")
}

/// Quotes the conditions that explain a problem.
pub(super) fn problem_conditions(object: &Object) -> Vec<String> {
    let problems = conditions(object).iter().filter(|condition| is_problem(object, condition));
    let explained = problems.filter(|condition| condition.text("/message").is_some());
    explained.map(readiness::quote).take(MOST_QUOTED_CONDITIONS).collect()
}

pub(super) fn reports_problem(object: &Object) -> bool {
    conditions(object).iter().any(|condition| is_problem(object, condition))
}

/// A Namespace's conditions are true when something is wrong. Those of other kinds are true when all is well.
fn is_problem(object: &Object, condition: &Value) -> bool {
    let is_true = condition["status"] == "True";
    if object.is(NAMESPACE) { is_true } else { !is_true }
}

pub(super) fn is_suspended(object: &Object) -> bool {
    object.body_or_null().is_true("/spec/suspend")
}

pub(super) fn namespace_finalizers(namespace: &Object) -> Vec<Name> {
    namespace.body_or_null().texts("/spec/finalizers").map(Name::from).collect()
}

pub(super) fn is_node_ready(node: &Object) -> bool {
    node.body_or_null().has_condition("Ready")
}

pub(super) fn quote_ready_condition(node: &Object) -> Option<String> {
    node.body_or_null().condition("Ready").map(readiness::quote)
}

pub(super) fn has_selector(service: &Object) -> bool {
    service.body_or_null().pairs("/spec/selector").next().is_some()
}

pub(super) fn is_unavailable(api_service: &Object) -> bool {
    api_service.body_or_null().condition("Available").is_some_and(|available| available["status"] != "True")
}

pub(super) fn served_group(api_service: &Object) -> &str {
    api_service.body_or_null().str("/spec/group")
}

/// Whether the APIService sends the group's requests to another server.
pub(super) fn is_aggregating(api_service: &Object, group: &str) -> bool {
    served_group(api_service) == group && api_service.body_or_null().at("/spec/service").is_object()
}

/// The Node that a custom resource reports as its own.
pub(super) fn node_name(machine: &Object) -> Option<&str> {
    machine.body_or_null().text("/status/nodeName").or(machine.body_or_null().text("/status/nodeRef/name"))
}

pub(super) fn is_cordoned(node: &Object) -> bool {
    node.body_or_null().is_true("/spec/unschedulable")
}

/// A budget with no selector selects no pod, and one with no status yet allows no disruption.
pub(super) fn forbids_eviction(budget: &Object, pod: &Object) -> bool {
    let selector = budget.body_or_null().at("/spec/selector");
    let allowed = budget.body_or_null().number("/status/disruptionsAllowed").unwrap_or(0);
    selector.is_object() && pod.labels.match_selector(selector) && allowed <= 0
}
