//! What the guard must change, so that any tool can safely delete an object that shares an external resource.

use serde_json::{Value, json};

use super::holders::{holders, is_same};
use super::resource::{ExternalResource, resolve, unmarking};
use crate::k8s::object::LiveObject;
use crate::model::error::Result;
use crate::model::rules::{Rule, Rules};
use crate::model::warning::Warning;
use crate::snapshot::view::View;
use crate::util::json::satisfies;
use crate::util::text::join_truncated;

pub use super::resource::{GUARD_REASON, GUARDED};

/// What an amendment does to a later deletion of the object.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Effect {
    /// The deletion keeps the external resource.
    LeftStanding,
    /// The deletion is denied.
    Marked,
    /// The deletion does what the object's own spec says, because our changes are undone.
    Restored,
}

/// A merge patch that the guard should send for one object.
pub struct Amendment {
    pub object: LiveObject,
    pub patch: Value,
    pub effect: Effect,
    pub message: String,
    /// What to do instead if the API server does not accept the patch.
    pub fallback: Option<Box<Amendment>>,
}

impl Amendment {
    fn new(object: &LiveObject, patch: Value, effect: Effect, message: String) -> Self {
        Self { object: object.clone(), patch, effect, message, fallback: None }
    }
}

#[derive(Default)]
pub struct Survey {
    /// Whether every kind that has a rule could be read.
    pub is_complete: bool,
    pub amendments: Vec<Amendment>,
    pub warnings: Vec<Warning>,
}

impl Survey {
    /// Adds what is needed for a group of objects that all stand for the same external resource.
    fn add_group(&mut self, view: &View, rule: &Rule, group: &[LiveObject]) {
        for object in group {
            let Some(external) = resolve(view, rule, object) else {
                continue;
            };

            if let Some(doubt) = &external.doubt {
                self.warnings
                    .push(Warning::UncertainSharing { objects: vec![object.id.clone()], doubt: doubt.clone() });
            }

            let mut sharers = group.to_vec();
            sharers.retain(|other| other.uid != object.uid && is_same(rule, object, other) != Some(false));
            let amendment =
                if sharers.is_empty() { restore(&external, object) } else { protect(&external, object, &sharers) };
            self.amendments.extend(amendment);
        }
    }
}

/// Looks at every object of every kind that has a rule.
pub fn survey(view: &View, rules: &Rules) -> Result<Survey> {
    let mut survey = Survey { is_complete: true, ..Survey::default() };

    for resource in view.catalog().searchable() {
        let Some(rule) = rules.all().iter().find(|rule| rule.covers(&resource.kind)) else {
            continue;
        };

        match &*holders(view, rule, &resource.kind) {
            Ok(groups) => {
                for group in groups.values() {
                    survey.add_group(view, rule, group);
                }
            }
            Err(failure) => {
                survey.is_complete = false;
                survey.warnings.push(Warning::Unguarded { kind: resource.kind.clone(), cause: failure.to_string() });
            }
        }
    }
    Ok(survey)
}

/// Undoes our changes to an object that no longer shares its external resource. Returns `None` if there are none.
fn restore(external: &ExternalResource, object: &LiveObject) -> Option<Amendment> {
    let patch = external.undo_patch(object)?;
    let message =
        format!("it is the last object that uses {}, so deleting it does what its own spec says", external.key);
    Some(Amendment::new(object, patch, Effect::Restored, message))
}

/// Makes sure that deleting the object cannot destroy what it shares. Returns `None` if that is already so.
fn protect(external: &ExternalResource, object: &LiveObject, sharers: &[LiveObject]) -> Option<Amendment> {
    let others = sharers.iter().map(|other| &other.id);
    let sharing = format!("it shares {} with {}", external.key, join_truncated(others, 3));

    if let Some(hazard) = &external.hazard {
        return deny_deletion(object, &format!("{sharing}, and {hazard}"));
    }

    // An object that already has the rule's patch no longer needs the label.
    let patch = external.keep_patch(object, None).or_else(|| unmarking(object))?;
    let message = format!("{sharing}, so the external resource is kept when this object is deleted");
    let mut amendment = Amendment::new(object, patch, Effect::LeftStanding, message);

    let fallback_reason = format!("{sharing}, and the patch that would keep the external resource was not accepted");
    amendment.fallback = deny_deletion(object, &fallback_reason).map(Box::new);
    Some(amendment)
}

/// Adds the guard's label and the reason for it. Returns `None` if the object already has both.
fn deny_deletion(object: &LiveObject, reason: &str) -> Option<Amendment> {
    let patch = json!({"metadata": {"labels": {GUARDED: "true"}, "annotations": {GUARD_REASON: reason}}});
    if satisfies(object.body_or_null(), &patch) {
        return None;
    }
    Some(Amendment::new(object, patch, Effect::Marked, format!("{reason}; its deletion is denied")))
}
