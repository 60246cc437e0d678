//! What the guard should change so that any deletion of a backend's holder is safe.

use serde_json::{Value, json};

use super::{ExternalResource, Rules, holders, resolve};
use crate::k8s::object::{LiveObject, Object};
use crate::model::error::Result;
use crate::snapshot::view::View;
use crate::util::json::satisfies;
use crate::util::text::join_truncated;

/// The admission policy denies the deletion of objects with this label.
pub const GUARDED: &str = "unwind.dev/guarded";
pub const GUARD_REASON: &str = "unwind.dev/guard-reason";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    LeftStanding,
    Marked,
    Restored,
}

pub struct Amendment {
    pub object: LiveObject,
    pub patch: Value,
    pub effect: Effect,
    pub message: String,
    /// What to do instead if the server does not take the patch.
    pub fallback: Option<Box<Amendment>>,
}

#[derive(Default)]
pub struct Survey {
    /// Every kind that has a rule could be read.
    pub is_complete: bool,
    pub amendments: Vec<Amendment>,
    pub warnings: Vec<String>,
}

pub fn survey(view: &View, rules: &Rules) -> Result<Survey> {
    let mut survey = Survey { is_complete: true, ..Survey::default() };
    for resource in view.catalog().searchable() {
        let Some(rule) = rules.all().iter().find(|rule| rule.covers(&resource.kind)) else { continue };
        let found = holders(view, rule, &resource.kind);
        if let Err(failure) = &*found {
            survey.is_complete = false;
            survey.warnings.push(format!("{} is not guarded: {failure}", resource.kind));
        }
        for group in found.iter().flat_map(|holders| holders.values()) {
            for (object, backend) in group.iter().filter_map(|object| Some((object, resolve(view, rule, object)?))) {
                let doubt = backend
                    .doubt
                    .iter()
                    .map(|doubt| format!("cannot tell for sure what {} shares: {doubt}", object.id));
                survey.warnings.extend(doubt);
                survey.amendments.extend(amend(&backend, object, group));
            }
        }
    }
    Ok(survey)
}

fn amend(backend: &ExternalResource, object: &LiveObject, group: &[LiveObject]) -> Option<Amendment> {
    let amendment =
        |patch, effect, message| Amendment { object: object.clone(), patch, effect, message, fallback: None };
    if group.len() == 1 {
        let message = format!("it is the last holder of {}, so deleting it does what its own spec says", backend.key);
        return backend.restoration(object).map(|patch| amendment(patch, Effect::Restored, message));
    }
    let others = group.iter().filter(|other| other.uid != object.uid).map(|other| &other.id);
    let shares = format!("it shares {} with {}", backend.key, join_truncated(others, 3));
    let mark = |why: &str| {
        let reason = format!("{shares}, and {why}");
        let patch = json!({"metadata": {"labels": {GUARDED: "true"}, "annotations": {GUARD_REASON: reason}}});
        (!satisfies(object.body(), &patch))
            .then(|| amendment(patch, Effect::Marked, format!("{reason}; its deletion is denied")))
    };
    if let Some(hazard) = &backend.hazard {
        return mark(hazard);
    }
    let patch = backend.detachment(object, None).or_else(|| unmarking(object))?;
    let fallback = mark("the patch that would leave that standing was not accepted").map(Box::new);
    Some(Amendment {
        fallback,
        ..amendment(patch, Effect::LeftStanding, format!("{shares}, so deleting it leaves that standing"))
    })
}

pub(super) fn unmarking(object: &Object) -> Option<Value> {
    object
        .labels
        .get(GUARDED)
        .map(|_| json!({"metadata": {"labels": {GUARDED: null}, "annotations": {GUARD_REASON: null}}}))
}
