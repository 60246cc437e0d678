//! The merge patches that make a deletion keep an external resource, and that undo this again.

use serde::Deserialize;
use serde_json::{Value, json};

use super::guard;
use super::resource::{ExternalResource, body_of};
use crate::k8s::identity::Uid;
use crate::k8s::object::Object;
use crate::util::json::{combine, inverse, satisfies, within};

/// The annotation with the values that our patch replaced, so that exactly that patch can be undone.
const UNDO_NOTE: &str = "unwind.dev/left-standing";

#[derive(Deserialize)]
struct UndoNote {
    uid: Uid,
    #[serde(default)]
    before: Value,
}

impl ExternalResource<'_> {
    /// Whether the object already has the values that make its controller keep the resource.
    pub(super) fn is_kept_on_deletion(&self, object: &Object) -> bool {
        let body = body_of(object);
        satisfies(body, self.rule.leave(body))
    }

    /// Whether the resource is destroyed if the object is its last holder. Our own patch is undone first.
    pub(crate) fn destroys_when_last(&self, object: &Object) -> bool {
        !self.is_kept_on_deletion(object) || self.replaced_values(object).is_some()
    }

    /// The rule's patch and `extra`, with a note of what they replace. Returns `None` if the object has them already.
    pub(super) fn keep_patch(&self, object: &Object, extra: Option<Value>) -> Option<Value> {
        let body = body_of(object);
        let mut patch = self.rule.leave(body).clone();
        if let Some(extra) = extra {
            combine(&mut patch, &extra);
        }
        if satisfies(body, &patch) {
            return None;
        }

        let mut before = inverse(body, &patch);
        if let Some(earlier) = self.replaced_values(object) {
            combine(&mut before, &earlier);
        }

        let note = json!({"uid": object.uid, "before": before}).to_string();
        combine(&mut patch, &json!({"metadata": {"annotations": {UNDO_NOTE: note}}}));
        Some(patch)
    }

    /// Undoes our own patch and the guard's mark. Returns `None` if the object has neither.
    pub(super) fn undo_patch(&self, object: &Object) -> Option<Value> {
        let mut patch = guard::unmarking(object).unwrap_or_else(|| json!({}));
        if let Some(before) = self.replaced_values(object) {
            combine(&mut patch, &before);
            combine(&mut patch, &json!({"metadata": {"annotations": {UNDO_NOTE: null}}}));
        }

        if satisfies(body_of(object), &patch) { None } else { Some(patch) }
    }

    /// Anybody can write or copy an annotation, so it counts only on its own object and for the rule's own fields.
    fn replaced_values(&self, object: &Object) -> Option<Value> {
        let note: UndoNote = serde_json::from_str(object.annotations.get(UNDO_NOTE)?).ok()?;
        if note.uid != object.uid {
            return None;
        }
        Some(within(&note.before, &self.rule.shape()))
    }
}
