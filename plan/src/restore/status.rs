//! A custom resource's status is data, such as the ID of a cluster or of a cloud resource, unless its controller is known
//! to rebuild it.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::candidate::Candidate;
use super::managers::is_about_status;
use crate::installers;
use crate::installers::Suspend;
use crate::model::external_kinds::Nature;
use crate::model::release::MANAGER;
use crate::model::rules::Rules;
use crate::util::json::{Lookup, satisfies};

/// By convention, a status has one of these once the object's work is over.
const ENDING_TIMES: [&str; 6] =
    ["completionTime", "completionTimestamp", "completedAt", "finishedAt", "stoppedAt", "endTime"];

#[derive(Clone, Debug, PartialEq)]
pub struct SavedStatus {
    pub fields: Value,
    /// The annotations that keep its controller away until the status and its children's owner references are back.
    pub pause: BTreeMap<String, String>,
}

/// Whether a custom resource has done its one piece of work. Its controller could start again before a status is back.
pub(super) fn has_finished(rules: &Rules, candidate: &Candidate) -> bool {
    let status = &candidate.object.body_or_null()["status"];
    let runs_once = rules.products().restoring(&candidate.id().kind).is_some_and(|rule| rule.runs_once);
    candidate.id().kind.is_custom()
        && status.is_object()
        && (runs_once || ENDING_TIMES.iter().any(|field| status[field].is_string()))
}

pub(super) fn to_restore(rules: &Rules, candidate: &Candidate) -> Option<SavedStatus> {
    let object = &candidate.object;
    let rule = rules.products().restoring(&object.id.kind);
    let is_rebuilt = !object.id.kind.is_custom()
        || installers::of_object(object).is_some_and(|installer| matches!(installer.suspend, Suspend::Patch(_)))
        || rule.is_some_and(|rule| rule.rebuilds_status);
    // Such a status describes a resource that no longer exists.
    let loss = candidate.saved.entry.loss.as_ref();
    if is_rebuilt || loss.is_some_and(|loss| loss.id.is_some() || loss.nature != Nature::Resource) {
        return None;
    }

    // With these, the new object would look ready, and its controller would see nothing to do.
    let mut fields = object.body()?["status"].as_object().cloned().unwrap_or_default();
    fields.remove("observedGeneration");
    let had_conditions = fields.remove("conditions").is_some();

    let pause = rule.map(|rule| rule.paused_by.clone()).unwrap_or_default();
    if fields.is_empty() && pause.is_empty() {
        return None;
    }
    if had_conditions {
        // A schema may require the field.
        fields.insert("conditions".into(), json!([]));
    }
    Some(SavedStatus { fields: fields.into(), pause })
}

impl SavedStatus {
    /// The merge patch for the status subresource. `None` means that the status is back, or that it has been written since.
    pub fn patch(&self, live: &Value) -> Option<Value> {
        let patch = json!({"metadata": {"uid": live["metadata"]["uid"]}, "status": self.fields});
        let has_a_writer = live.items("/metadata/managedFields").iter().any(is_about_status);
        (self.fields != json!({}) && !satisfies(live, &patch) && !has_a_writer).then_some(patch)
    }
}

/// Whether somebody else than unwind has written an object's status.
pub fn has_other_writer(live: &Value) -> bool {
    live.items("/metadata/managedFields").iter().any(|entry| is_about_status(entry) && entry["manager"] != MANAGER)
}
