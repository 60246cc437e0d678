//! Lists with a repeated key, which `kubectl create` often accepts and server-side apply always rejects.
//!
//! Only built-in kinds need this. The server rejects a repeated key in a custom resource however it is written.

use serde_json::Value;

use crate::k8s::identity::GroupKind;
use crate::k8s::kinds::{CRON_JOB, POD, SERVICE, SERVICE_ACCOUNT, WORKLOADS};
use crate::model::error::{ManifestError, ManifestProblem, Result};
use crate::model::manifest::Manifest;
use crate::model::warning::Warning;
use crate::util::json::Lookup;
use crate::util::text::excerpt;

/// What identifies an entry of a list.
#[derive(Clone, Copy)]
enum Key {
    /// The list is a set of strings.
    WholeEntry,
    Field(&'static str),
    /// The number in this field, together with the protocol.
    Port(&'static str),
    VariableName,
    HostAliasIp,
}

struct KeyedList {
    pointer: String,
    key: Key,
}

/// One key that is in a list more than once.
struct Repeat {
    description: String,
    /// How the entries became one. `None` if no single entry has the same meaning.
    resolution: Option<&'static str>,
}

/// Returns the manifest with one entry for each key, or an error if that would change its meaning.
pub fn merge_repeats(manifest: &Manifest, warnings: &mut Vec<Warning>) -> Result<Manifest> {
    let mut body = manifest.body();
    let mut repeats = Vec::new();
    for list in keyed_lists(&manifest.id.kind, &body) {
        if let Some(Value::Array(entries)) = body.pointer_mut(&list.pointer) {
            merge_list(&list, entries, &mut repeats);
        }
    }
    if repeats.is_empty() {
        return Ok(manifest.clone());
    }

    let mut conflicting = Vec::new();
    let mut mergeable = Vec::new();
    for Repeat { description, resolution } in repeats {
        let Some(resolution) = resolution else {
            conflicting.push(description);
            continue;
        };
        let problem = format!("{} repeats {description}. {resolution}", manifest.id);
        warnings.push(Warning::OddManifest { place: manifest.place.clone(), problem });
        mergeable.push(description);
    }

    if !conflicting.is_empty() {
        let problem = ManifestProblem::RepeatedKeys { conflicting, mergeable };
        return Err(ManifestError { place: manifest.place.clone(), id: manifest.id.clone(), problem }.into());
    }
    Ok(manifest.with_body(&body))
}

fn keyed_lists(kind: &GroupKind, body: &Value) -> Vec<KeyedList> {
    let mut lists = Vec::new();
    let mut add = |parent: &str, field: &str, key| lists.push(KeyedList { pointer: format!("{parent}/{field}"), key });

    add("/metadata", "finalizers", Key::WholeEntry);
    add("/metadata", "ownerReferences", Key::Field("uid"));
    match kind.parts() {
        SERVICE => add("/spec", "ports", Key::Port("port")),
        SERVICE_ACCOUNT => add("", "secrets", Key::Field("name")),
        _ => {}
    }

    if let Some(pod) = pod_spec_pointer(kind) {
        add(pod, "imagePullSecrets", Key::Field("name"));
        add(pod, "hostAliases", Key::HostAliasIp);
        add(pod, "volumes", Key::Field("name"));

        for field in ["initContainers", "containers"] {
            for index in 0..body.items(&format!("{pod}/{field}")).len() {
                let container = format!("{pod}/{field}/{index}");
                add(&container, "env", Key::VariableName);
                add(&container, "ports", Key::Port("containerPort"));
                add(&container, "volumeMounts", Key::Field("mountPath"));
                add(&container, "volumeDevices", Key::Field("devicePath"));
            }
        }
    }
    lists
}

fn pod_spec_pointer(kind: &GroupKind) -> Option<&'static str> {
    match kind.parts() {
        POD => Some("/spec"),
        CRON_JOB => Some("/spec/jobTemplate/spec/template/spec"),
        ("", "PodTemplate") => Some("/template/spec"),
        other if WORKLOADS.contains(&other) => Some("/spec/template/spec"),
        _ => None,
    }
}

impl Key {
    /// Returns `None` for a malformed entry, which the API server will report.
    fn of(self, entry: &Value) -> Option<String> {
        let text = match self {
            Self::WholeEntry => entry.as_str(),
            Self::Field(field) => entry[field].as_str(),
            Self::VariableName => entry["name"].as_str(),
            Self::HostAliasIp => entry["ip"].as_str(),
            Self::Port(field) => {
                let protocol = entry.text("/protocol").unwrap_or("TCP");
                return Some(format!("{}/{protocol}", entry[field].as_i64()?));
            }
        };
        text.map(str::to_owned)
    }
}

fn merge_list(list: &KeyedList, entries: &mut Vec<Value>, repeats: &mut Vec<Repeat>) {
    let mut keys: Vec<Option<String>> = entries.iter().map(|entry| list.key.of(entry)).collect();

    let mut index = 0;
    while index < entries.len() {
        let Some(key) = &keys[index] else {
            index += 1;
            continue;
        };
        let Some(distance) = keys[index + 1..].iter().position(|later| later.as_ref() == Some(key)) else {
            index += 1;
            continue;
        };
        let next = index + 1 + distance;

        let description = format!("\"{}\" in {}", excerpt(key), list.pointer[1..].replace('/', "."));
        let resolution = merge_ends(list.key, &mut entries[index..=next]);
        if !repeats.iter().any(|known| known.description == description && known.resolution == resolution) {
            repeats.push(Repeat { description, resolution });
        }

        // A variable takes effect at its last position. Other lists keep the order of their first entries.
        let removed = if matches!(list.key, Key::VariableName) { index } else { next };
        entries.remove(removed);
        keys.remove(removed);
    }
}

/// Prepares the first and the last of `entries` to become one, and says how. Returns `None` if they cannot.
fn merge_ends(key: Key, entries: &mut [Value]) -> Option<&'static str> {
    let (first, rest) = entries.split_first_mut()?;
    let last = rest.last()?;

    match key {
        Key::VariableName => {
            // A value can refer to the variables before it, so the earlier entry may be in use.
            let reference = format!("$({})", first.str("/name"));
            if rest.iter().any(|variable| variable.str("/value").contains(&reference)) {
                return None;
            }
            Some("Only the last value is applied, which is the one that the container would get.")
        }
        Key::HostAliasIp => {
            let hostnames = [first.items("/hostnames"), last.items("/hostnames")].concat();
            first["hostnames"] = hostnames.into();
            Some("The entries are applied as one, with all of their hostnames.")
        }
        Key::WholeEntry | Key::Field(_) | Key::Port(_) => {
            if includes(last, first) {
                *first = last.clone();
            }
            if !includes(first, last) {
                return None;
            }
            Some("The entries agree, so they are applied as one.")
        }
    }
}

/// Whether `whole` says everything that `part` says. Only a port's name and protocol may be missing from `part`,
/// because leaving out another field, such as `readOnly`, has a meaning of its own.
fn includes(whole: &Value, part: &Value) -> bool {
    let mut completed = part.clone();
    if part.get("containerPort").is_some() {
        for field in ["name", "protocol"] {
            if part.get(field).is_none()
                && let Some(value) = whole.get(field)
            {
                completed[field] = value.clone();
            }
        }
    }
    completed == *whole
}
