//! Reads a rules file, and names the line of each mistake in it.

use serde::de::{DeserializeOwned, Error as _};
use serde_json::Value;

use super::Rule;
use crate::k8s::readiness::StateField;
use crate::model::external_kinds::ExternalKind;
use crate::model::habits::{Habits, PlatformObjects};
use crate::model::platform_marks::PlatformMark;
use crate::model::pollers::Poller;
use crate::util::json::Lookup;
use crate::util::text::excerpt;
use crate::util::yaml::{self, Document, Problem};

/// The keys of a [`Rule`] and of its parts in a file. Serde's error does not give an unknown key as data, so
/// these lists are used to find that key and report its line.
const RULE_KEYS: &[&str] = &[
    "groups",
    "kind",
    "plural",
    "finalizer",
    "requires",
    "identity",
    "qualifiers",
    "perNamespace",
    "unique",
    "confirmedBy",
    "resolver",
    "leave",
    "except",
    "inputs",
    "connectionSecret",
    "connectionSecretOwner",
    "suspendedBy",
];
const CONDITION_KEYS: &[&str] = &["field", "holds"];
const FILE_KEYS: &[&str] = &[
    "rules",
    "readiness",
    "inEveryNamespace",
    "authorManagers",
    "controlPlaneManagers",
    "pollers",
    "clusterServices",
    "externalResources",
    "platform",
];
const EXCEPTION_KEYS: &[&str] = &["field", "holds", "leave"];

#[derive(Default)]
pub(super) struct File {
    pub rules: Vec<Rule>,
    pub state_fields: Vec<StateField>,
    pub habits: Habits,
}

pub(super) fn read_file(text: &str) -> Result<File, Problem> {
    let mut file = File::default();
    yaml::each_document(text, |document| read_document(&document, &mut file))?;

    if file.rules.is_empty() && file.state_fields.is_empty() && file.habits.is_empty() {
        return Err(Problem::new(1, "the file has no rules"));
    }
    Ok(file)
}

fn read_document(document: &Document, file: &mut File) -> Result<(), Problem> {
    if !document.value.as_object().is_some_and(|fields| fields.values().all(Value::is_array)) {
        return Err(Problem::new(document.line, "a rules file has keys such as rules, each with a list"));
    }
    reject_unknown_keys(document, &document.value, FILE_KEYS, document.line)?;

    file.rules.extend(read_list(document, "rules", read_rule)?);
    file.state_fields.extend(read_list(document, "readiness", read_state_field)?);
    file.habits.in_every_namespace.extend(read_list(document, "inEveryNamespace", read_platform_objects)?);
    file.habits.author_managers.extend(read_list(document, "authorManagers", read_name)?);
    file.habits.control_plane_managers.extend(read_list(document, "controlPlaneManagers", read_name)?);
    file.habits.external_kinds.extend(read_list(document, "externalResources", read_external_kind)?);
    file.habits.platform.extend(read_list(document, "platform", read_platform_mark)?);
    file.habits.pollers.extend(read_list(document, "pollers", read_poller)?);
    file.habits.cluster_services.extend(read_list(document, "clusterServices", read_name)?);
    Ok(())
}

/// `read_item` is given each item with its line.
fn read_list<T>(
    document: &Document,
    key: &str,
    read_item: fn(&Document, &Value, usize) -> Result<T, Problem>,
) -> Result<Vec<T>, Problem> {
    let Value::Array(items) = &document.value[key] else { return Ok(Vec::new()) };
    let item_lines = document.item_lines.get(key);

    let mut list = Vec::new();
    for (index, item) in items.iter().enumerate() {
        let line = item_lines.and_then(|lines| lines.get(index)).unwrap_or(&document.line);
        list.push(read_item(document, item, *line)?);
    }
    Ok(list)
}

fn read_name(_document: &Document, value: &Value, line: usize) -> Result<String, Problem> {
    match value.as_str() {
        Some(name) if !name.is_empty() => Ok(name.to_owned()),
        _ => Err(Problem::new(line, "expected a name")),
    }
}

fn read_platform_objects(document: &Document, value: &Value, line: usize) -> Result<PlatformObjects, Problem> {
    reject_unknown_keys(document, value, PlatformObjects::KEYS, line)?;
    decode(value, line, PlatformObjects::validate)
}

fn read_external_kind(document: &Document, value: &Value, line: usize) -> Result<ExternalKind, Problem> {
    reject_unknown_keys(document, value, ExternalKind::KEYS, line)?;
    decode(value, line, ExternalKind::validate)
}

fn read_platform_mark(document: &Document, value: &Value, line: usize) -> Result<PlatformMark, Problem> {
    reject_unknown_keys(document, value, PlatformMark::KEYS, line)?;
    decode(value, line, PlatformMark::validate)
}

fn read_poller(document: &Document, value: &Value, line: usize) -> Result<Poller, Problem> {
    reject_unknown_keys(document, value, Poller::KEYS, line)?;
    decode(value, line, Poller::validate)
}

fn decode<T: DeserializeOwned>(
    value: &Value,
    line: usize,
    validate: fn(&T) -> Result<(), &'static str>,
) -> Result<T, Problem> {
    let item = T::deserialize(value).map_err(|error| Problem::new(line, excerpt(&error.to_string())))?;
    validate(&item).map_err(|message| Problem::new(line, message))?;
    Ok(item)
}

fn read_state_field(document: &Document, value: &Value, line: usize) -> Result<StateField, Problem> {
    reject_unknown_keys(document, value, StateField::KEYS, line)?;
    decode(value, line, StateField::validate)
}

fn read_rule(document: &Document, value: &Value, line: usize) -> Result<Rule, Problem> {
    reject_unknown_keys(document, value, RULE_KEYS, line)?;
    for condition in value.items("/perNamespace") {
        reject_unknown_keys(document, condition, CONDITION_KEYS, line)?;
    }
    for exception in value.items("/except") {
        reject_unknown_keys(document, exception, EXCEPTION_KEYS, line)?;
    }

    decode(value, line, Rule::validate)
}

fn reject_unknown_keys(
    document: &Document,
    value: &Value,
    known_keys: &'static [&'static str],
    rule_line: usize,
) -> Result<(), Problem> {
    let Value::Object(fields) = value else {
        return Ok(());
    };

    for key in fields.keys() {
        if !known_keys.contains(&key.as_str()) {
            let message = serde_json::Error::unknown_field(key, known_keys).to_string();
            return Err(Problem::new(document.line_of(key, rule_line), excerpt(&message)));
        }
    }
    Ok(())
}
