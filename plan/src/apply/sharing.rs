//! Whether an apply would make an object share an external resource, and whether that is meant.

use std::collections::{BTreeMap, HashSet};

use super::ownership::is_shared;
use super::{ApplyPlan, Write};
use crate::external::{self, ExternalResource, Sharing};
use crate::k8s::identity::ObjectRef;
use crate::k8s::object::Object;
use crate::model::external::ExternalKey;
use crate::model::refusal::{Refusal, RefusalCause, Resolution};
use crate::model::rules::Rules;
use crate::model::warning::Warning;
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;

/// An object that a rule covers, as it will be once applied.
struct Incoming {
    /// Its place in the plan's writes.
    index: usize,
    object: Object,
}

/// Sets `joins` on the plan's writes, and adds refusals and warnings.
pub(super) fn check(view: &View, rules: &Rules, plan: &mut ApplyPlan) {
    let incoming = incoming_objects(rules, plan);
    let rewritten: HashSet<&ObjectRef> = incoming.iter().map(|each| &each.object.id).collect();
    let mut earlier_in_input: BTreeMap<ExternalKey, Vec<&Object>> = BTreeMap::new();

    for Incoming { index, object } in &incoming {
        let Some(sharing) = external::sharing(view, rules, object) else {
            continue;
        };
        let resource = &sharing.resource;
        warn_of_doubt(resource, object, plan);

        // A live holder that this apply rewrites counts as it will be, and not as it is.
        let mut others: Vec<&Object> = sharing.others.iter().map(|other| &**other).collect();
        others.retain(|other| !rewritten.contains(&other.id));
        let earlier = earlier_in_input.entry(resource.key.clone()).or_default();
        others.extend(earlier.iter());
        earlier.push(object);

        let is_new_holder = !already_holds(view, rules, &plan.writes[*index], &resource.key);
        if is_new_holder && is_held_by_others(view, rules, &sharing, object) {
            plan.writes[*index].joins = Some(resource.key.clone());
        }

        let undeclared = undeclared_sharers(object, &others);
        if !undeclared.is_empty() {
            if is_new_holder {
                plan.refusals.push(accidental_sharing(object, &resource.key, undeclared));
            } else {
                plan.warnings.push(Warning::UndeclaredSharing {
                    object: object.id.clone(),
                    resource: resource.key.clone(),
                    others: undeclared,
                });
            }
        }
        warn_of_differing_inputs(resource, object, &others, plan);
    }
}

fn incoming_objects(rules: &Rules, plan: &ApplyPlan) -> Vec<Incoming> {
    let mut incoming = Vec::new();
    for (index, write) in plan.writes.iter().enumerate() {
        let kind = &write.id().kind;
        let has_rule = kind.is_custom() && rules.all().iter().any(|rule| rule.covers(kind));
        if has_rule && let Some(object) = write.as_applied(&plan.release) {
            incoming.push(Incoming { index, object });
        }
    }
    incoming
}

fn already_holds(view: &View, rules: &Rules, write: &Write, key: &ExternalKey) -> bool {
    let Some(live) = write.live() else {
        return false;
    };
    let live = view.best_effort(Check::ExternalResources).detailed(live);
    external::of(view, rules, &live).is_some_and(|resource| resource.key == *key)
}

fn is_held_by_others(view: &View, rules: &Rules, sharing: &Sharing, object: &Object) -> bool {
    !sharing.others.is_empty() || !external::destroyers(view, rules, object).is_empty()
}

/// Sharing is declared only when both objects are marked as shared.
fn undeclared_sharers(object: &Object, others: &[&Object]) -> Vec<ObjectRef> {
    let undeclared = others.iter().filter(|other| !is_shared(other) || !is_shared(object));
    undeclared.map(|other| other.id.clone()).collect()
}

fn accidental_sharing(object: &Object, key: &ExternalKey, others: Vec<ObjectRef>) -> Refusal {
    Refusal {
        cause: RefusalCause::SharesByAccident { object: object.id.clone(), resource: key.clone() },
        objects: others,
        resolutions: vec![Resolution::UseOwnExternalResource, Resolution::MarkShared],
    }
}

fn warn_of_doubt(resource: &ExternalResource, object: &Object, plan: &mut ApplyPlan) {
    // Without a resolver, the identity is often a field that the controller fills in later. That is no cause to warn.
    if resource.rule.is_resolved()
        && let Some(doubt) = &resource.doubt
    {
        plan.warnings.push(Warning::UncertainSharing { objects: vec![object.id.clone()], doubt: doubt.clone() });
    }
}

fn warn_of_differing_inputs(resource: &ExternalResource, object: &Object, others: &[&Object], plan: &mut ApplyPlan) {
    for other in others {
        let fields = resource.differing_inputs(object, other);
        if !fields.is_empty() {
            plan.warnings.push(Warning::DifferingInputs { object: object.id.clone(), other: other.id.clone(), fields });
        }
    }
}
