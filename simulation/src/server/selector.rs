//! Label selectors and field selectors.

use kube_unwind_plan::util::json::Lookup;
use serde_json::Value;

/// Whether an object matches a `labelSelector` parameter.
pub fn matches_labels(selector: &str, object: &Value) -> bool {
    let labels = &object["metadata"]["labels"];
    requirements(selector).all(|requirement| is_met(requirement, |label| labels[label].as_str()))
}

/// Whether an object matches a `fieldSelector` parameter.
pub fn matches_fields(selector: &str, object: &Value) -> bool {
    let field = |path: &str| path.split('.').fold(object, |value, name| &value[name]).as_str();
    requirements(selector).all(|requirement| is_met(requirement, field))
}

/// Whether an object has the `matchLabels` of a workload. A workload without them selects nothing.
pub fn is_selected_by(workload: &Value, object: &Value) -> bool {
    let mut wanted = workload.pairs("/spec/selector/matchLabels").peekable();
    wanted.peek().is_some() && wanted.all(|(label, value)| object["metadata"]["labels"][label] == value)
}

/// Splits at the commas that are not inside a set of values.
fn requirements(selector: &str) -> impl Iterator<Item = &str> {
    let mut is_in_set = false;
    let parts = selector.split(move |character| {
        if matches!(character, '(' | ')') {
            is_in_set = character == '(';
        }
        character == ',' && !is_in_set
    });
    parts.map(str::trim).filter(|part| !part.is_empty())
}

fn is_met<'o>(requirement: &str, value_of: impl Fn(&str) -> Option<&'o str>) -> bool {
    if let Some((name, set)) = requirement.split_once(" notin ") {
        return !is_in(set, value_of(name));
    }
    if let Some((name, set)) = requirement.split_once(" in ") {
        return is_in(set, value_of(name));
    }
    if let Some((name, value)) = requirement.split_once("!=") {
        return value_of(name) != Some(value);
    }
    if let Some((name, value)) = requirement.split_once('=') {
        return value_of(name) == Some(value.trim_start_matches('='));
    }
    match requirement.strip_prefix('!') {
        Some(name) => value_of(name).is_none(),
        None => value_of(requirement).is_some(),
    }
}

fn is_in(set: &str, value: Option<&str>) -> bool {
    set.trim_matches(['(', ')']).split(',').any(|member| Some(member.trim()) == value)
}
