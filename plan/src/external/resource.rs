//! Which external resource an object stands for, and the patches that make its deletion keep that resource.

use serde::Deserialize;
use serde_json::{Value, json};

use super::terraform::{self, StateLocation};
use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::object::{Depth, Object};
use crate::model::external::ExternalKey;
use crate::model::rules::{Resolver, Rule, Rules};
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;
use crate::util::json::{Lookup, combine, differences, inverse, satisfies, within};
use crate::util::text::printable;

#[derive(Clone)]
pub struct ExternalResource<'r> {
    pub rule: &'r Rule,
    pub key: ExternalKey,
    /// The object that holds the state, if it is in the cluster.
    pub state: Option<ObjectRef>,
    /// Why the key may not show correctly which objects share the resource.
    pub doubt: Option<String>,
    /// Why the rule's patch must not be used.
    pub hazard: Option<String>,
    /// The object only observes the resource, or its namespace has a policy that keeps it.
    is_left_alone: bool,
}

/// Returns `None` if no rule applies to the object, or if only its metadata was read.
pub fn of<'r>(view: &View, rules: &'r Rules, object: &Object) -> Option<ExternalResource<'r>> {
    resolve(view, rules.find(object)?, object)
}

pub(super) fn resolve<'r>(view: &View, rule: &'r Rule, object: &Object) -> Option<ExternalResource<'r>> {
    let body = object.body()?;
    if !rule.fits_body(body) {
        return None;
    }

    let location = match rule.resolver {
        Some(Resolver::TerraformController) => terraform::configuration(view, object, body),
        Some(Resolver::TofuController) => terraform::tofu(view, object, body),
        None => locate_by_fields(rule, &object.id, body),
    };
    let is_kept_by_namespace = rule.namespace_keeps.as_ref().is_some_and(|policy| {
        // If it cannot be read, the resource counts as destroyed.
        let namespace =
            object.id.containing_namespace().and_then(|id| view.best_effort(Check::Hint).get(&id, Depth::Metadata));
        namespace.is_some_and(|namespace| policy.keeps(object, &namespace))
    });
    Some(ExternalResource {
        rule,
        is_left_alone: is_kept_by_namespace || rule.only_observes(body),
        key: ExternalKey { kind: object.id.kind.clone(), name: location.name.into() },
        state: location.secret,
        doubt: location.doubt,
        hazard: location.hazard,
    })
}

fn locate_by_fields(rule: &Rule, id: &ObjectRef, body: &Value) -> StateLocation {
    if let Some(name) = name_from_fields(rule, id, body) {
        return StateLocation { name, ..StateLocation::default() };
    }

    let doubt = format!("{} is not set", printable(&rule.identity.join(" or ")));
    StateLocation { name: stored_placeholder_name(id), doubt: Some(doubt), ..StateLocation::default() }
}

fn name_from_fields(rule: &Rule, id: &ObjectRef, body: &Value) -> Option<String> {
    if let Some(unique) = rule.unique.iter().find_map(|field| field_text(body, field)) {
        return Some(unique);
    }

    let identity = rule.identity.iter().find_map(|field| field_text(body, field))?;
    let mut parts = vec![identity];
    parts.extend(rule.qualifiers.iter().filter_map(|field| field_text(body, field)));
    if let Some(namespace) = &id.namespace
        && rule.is_per_namespace(body)
    {
        parts.push(format!("namespace {namespace}"));
    }
    Some(parts.join(", "))
}

/// A string as it is, and any other value as JSON. Returns `None` for a field that is missing or empty.
pub(super) fn field_text(body: &Value, field: &str) -> Option<String> {
    match body.at(field) {
        Value::Null => None,
        Value::String(text) if text.is_empty() => None,
        Value::String(text) => Some(text.clone()),
        other => Some(other.to_string()),
    }
}

/// A name that no other object shares. This is spelled out on purpose: it is stored, so it must not follow a change in
/// how an `ObjectRef` is displayed.
fn stored_placeholder_name(id: &ObjectRef) -> String {
    let kind = printable(&id.kind.kind);
    let name = printable(&id.name);
    match &id.namespace {
        Some(namespace) => format!("that of {kind} {}/{name}", printable(namespace)),
        None => format!("that of {kind} {name}"),
    }
}

/// The admission policy denies the deletion of objects with this label.
pub const GUARDED: &str = "unwind.dev/guarded";
/// The annotation that says why an object has that label.
pub const GUARD_REASON: &str = "unwind.dev/guard-reason";
/// The annotation with the values that our patch replaced, so that exactly that patch can be undone.
const UNDO_NOTE: &str = "unwind.dev/left-standing";

#[derive(Deserialize)]
struct UndoNote {
    uid: Uid,
    #[serde(default)]
    before: Value,
}

impl ExternalResource<'_> {
    /// The input fields in which two holders differ. Values are left out, since variables may be secret.
    pub(crate) fn differing_inputs(&self, ours: &Object, theirs: &Object) -> Vec<String> {
        let mut paths = Vec::new();
        for field in &self.rule.inputs {
            let our_value = ours.body_or_null().at(field);
            // Only the manifest's own fields count, because the live object also has the server's defaults.
            if our_value.is_null() {
                continue;
            }

            let dotted_path = field[1..].replace('/', ".");
            for path in differences(&dotted_path, our_value, theirs.body_or_null().at(field)) {
                paths.push(printable(&path).into_owned());
            }
        }
        paths
    }

    /// Whether the object already has the values that make its controller keep the resource.
    pub(super) fn is_kept_on_deletion(&self, object: &Object) -> bool {
        let body = object.body_or_null();
        self.is_left_alone || satisfies(body, self.rule.leave(body))
    }

    /// Whether the resource is destroyed if the object is its last holder. Our own patch is undone first.
    pub(crate) fn destroys_when_last(&self, object: &Object) -> bool {
        !self.is_kept_on_deletion(object) || self.replaced_values(object).is_some()
    }

    /// The rule's patch and `extra`, with a note of what they replace. Returns `None` if the object has them already.
    pub(super) fn keep_patch(&self, object: &Object, extra: Option<Value>) -> Option<Value> {
        let body = object.body_or_null();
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
        let mut patch = unmarking(object).unwrap_or_else(|| json!({}));
        if let Some(before) = self.replaced_values(object) {
            combine(&mut patch, &before);
            combine(&mut patch, &json!({"metadata": {"annotations": {UNDO_NOTE: null}}}));
        }

        if satisfies(object.body_or_null(), &patch) { None } else { Some(patch) }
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

/// The merge patch that removes the guard's label and its reason. Returns `None` if the object has no such label.
pub(super) fn unmarking(object: &Object) -> Option<Value> {
    object.labels.get(GUARDED)?;
    Some(json!({"metadata": {"labels": {GUARDED: null}, "annotations": {GUARD_REASON: null}}}))
}
