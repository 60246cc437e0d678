//! Which external resource an object stands for.

use serde_json::Value;

use super::terraform::{self, StateLocation};
use crate::k8s::identity::ObjectRef;
use crate::k8s::object::Object;
use crate::model::external::ExternalKey;
use crate::model::rules::{Resolver, Rule, Rules};
use crate::snapshot::view::View;
use crate::util::json::{Lookup, differences};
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
    Some(ExternalResource {
        rule,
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

/// An object that has an external resource was read whole. Any other has no fields to compare.
pub(super) fn body_of(object: &Object) -> &Value {
    object.body().unwrap_or(&Value::Null)
}

impl ExternalResource<'_> {
    /// The input fields in which two holders differ. Values are left out, since variables may be secret.
    pub(crate) fn differing_inputs(&self, ours: &Object, theirs: &Object) -> Vec<String> {
        let mut paths = Vec::new();
        for field in &self.rule.inputs {
            let our_value = body_of(ours).at(field);
            // Only the manifest's own fields count, because the live object also has the server's defaults.
            if our_value.is_null() {
                continue;
            }

            let dotted_path = field[1..].replace('/', ".");
            for path in differences(&dotted_path, our_value, body_of(theirs).at(field)) {
                paths.push(printable(&path).into_owned());
            }
        }
        paths
    }
}
