//! Objects as manifests describe them, each with the place that it came from.

use std::fmt;

use serde_json::Value;

use crate::installers::marks::{self, Claimant};
use crate::k8s::catalog::Resource;
use crate::k8s::identity::{GroupKind, Name, ObjectRef, is_addressable, is_label};
use crate::k8s::kinds::CRD;
use crate::k8s::labels::StringMap;
use crate::model::policy::Policy;
use crate::util::json::Lookup;
use crate::util::text::printable;
use crate::util::yaml::{self, Document, Problem};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    pub file: Name,
    pub line: usize,
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", printable(&self.file), self.line)
    }
}

#[derive(Clone)]
pub struct Manifest {
    /// As written: the namespace may be missing or stray until the kind's scope is known.
    pub id: ObjectRef,
    pub api_version: Name,
    pub place: Place,
    pub policy: Policy,
    pub(crate) claimants: Vec<Claimant>,
    /// What it defines, if it is a CRD.
    pub defines: Option<Box<Resource>>,
    /// Compact JSON, which takes a tenth of the memory of a tree.
    json: Name,
}

/// Leaves out the body, which may be a Secret's.
impl fmt::Debug for Manifest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.id, self.place)
    }
}

impl Manifest {
    pub fn body(&self) -> Value {
        serde_json::from_str(&self.json).expect("it was written from a tree of limited depth")
    }

    pub fn version(&self) -> &str {
        self.api_version.rsplit('/').next().unwrap_or_default()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strictness {
    /// Input from a user: every mistake is an error.
    Input,
    /// Text from another tool's record, whose annotations must not block a teardown.
    Recorded,
}

#[derive(Default)]
pub struct Parsed {
    pub manifests: Vec<Manifest>,
    pub warnings: Vec<Problem>,
}

pub fn parse(file: &str, text: &str, strictness: Strictness) -> Result<Parsed, Problem> {
    let (mut parsed, file) = (Parsed::default(), Name::from(file));
    yaml::each_document(text, |mut document| {
        parsed.warnings.append(&mut document.warnings);
        let value = document.value.take();
        Reader { file: &file, document: &document, strictness }.flatten(value, document.line, &mut parsed.manifests)
    })?;
    Ok(parsed)
}

struct Reader<'a> {
    file: &'a Name,
    document: &'a Document<'a>,
    strictness: Strictness,
}

impl Reader<'_> {
    fn flatten(&self, mut value: Value, line: usize, into: &mut Vec<Manifest>) -> Result<(), Problem> {
        let item_kind = value.str("/kind").strip_suffix("List").map(str::to_owned);
        let has_items = value.get("items").is_some_and(|items| items.is_array() || items.is_null());
        // A custom resource whose kind merely ends in List has a name; a list has none.
        let is_list = |kind: &String| kind.is_empty() || (has_items && value.text("/metadata/name").is_none());
        let Some(item_kind) = item_kind.filter(is_list) else {
            let unnamed_hook = value.text("/metadata/name").is_none() && self.strictness == Strictness::Recorded;
            if !unnamed_hook {
                into.push(self.object(value, line)?);
            }
            return Ok(());
        };
        let items = match value["items"].take() {
            Value::Array(items) => items,
            Value::Null => Vec::new(),
            _ => return Err(Problem::new(line, "the items of a List must be a list")),
        };
        let lines = self.document.item_lines.get("items").filter(|_| line == self.document.line);
        for (index, mut item) in items.into_iter().enumerate() {
            if let Some(fields) = item.as_object_mut().filter(|_| !item_kind.is_empty()) {
                fields.entry("kind").or_insert_with(|| item_kind.as_str().into());
                fields.entry("apiVersion").or_insert_with(|| value["apiVersion"].clone());
            }
            self.flatten(item, lines.and_then(|lines| lines.get(index)).copied().unwrap_or(line), into)?;
        }
        Ok(())
    }

    fn object(&self, mut value: Value, line: usize) -> Result<Manifest, Problem> {
        let at = |needle: &str, message: String| Problem::new(self.document.line_of(needle, line), message);
        let id = identify(&value).map_err(|(needle, message)| at(needle, message))?;
        if self.strictness == Strictness::Input {
            for field in ["labels", "annotations"] {
                let map = &value["metadata"][field];
                if !map.is_null() && !map.is_object() {
                    return Err(at(field, format!("{id}: metadata.{field} must be a mapping")));
                }
                if let Some((key, _)) =
                    map.as_object().into_iter().flatten().find(|(_, v)| !v.is_string() && !v.is_null())
                {
                    return Err(at(
                        key,
                        format!("{id}: the value of \"{}\" in {field} must be a string; quote it", printable(key)),
                    ));
                }
            }
        }
        let labels: StringMap = value.pairs("/metadata/labels").collect();
        let annotations: StringMap = value.pairs("/metadata/annotations").collect();
        let (policy, mistakes) = Policy::read(&labels, &annotations);
        if let Some(mistake) = mistakes.first().filter(|_| self.strictness == Strictness::Input) {
            return Err(at(&mistake.key, format!("{id}: {mistake}")));
        }
        if let Some(metadata) = value.get_mut("metadata").and_then(Value::as_object_mut) {
            // An exported object carries these, and they would make the apply conditional on the old copy.
            for field in ["uid", "resourceVersion", "managedFields", "creationTimestamp", "generation", "selfLink"] {
                metadata.remove(field);
            }
        }
        Ok(Manifest {
            api_version: value.str("/apiVersion").into(),
            place: Place { file: self.file.clone(), line },
            policy,
            claimants: marks::claimants(&labels, &annotations),
            defines: id.is(CRD).then(|| Resource::defined_by(&value)).flatten().map(Box::new),
            json: value.to_string().into(),
            id,
        })
    }
}

/// The error comes with text to look for, so as to point at the right line.
fn identify(value: &Value) -> Result<ObjectRef, (&'static str, String)> {
    if !value.is_object() {
        return Err(("", "this document is not a Kubernetes object".into()));
    }
    let kind = value.text("/kind").ok_or(("", "this document has no kind".to_owned()))?;
    let api_version = value.text("/apiVersion").ok_or(("", format!("this {} has no apiVersion", printable(kind))))?;
    if api_version.starts_with("kustomize.config.k8s.io/") {
        return Err(("", KUSTOMIZATION.into()));
    }
    for field in ["name", "namespace"] {
        let found = &value["metadata"][field];
        if found.as_str().is_some_and(|text| text.contains("{{") || text.contains("${")) {
            return Err((field, format!("metadata.{field} looks like an unrendered template; render it first")));
        }
        if !found.is_string() && !found.is_null() {
            return Err((field, format!("metadata.{field} must be a string; quote it")));
        }
    }
    let name = match (value.text("/metadata/name"), value.text("/metadata/generateName")) {
        (Some(name), _) if is_addressable(name) => name,
        (Some(name), _) => return Err(("name", format!("\"{}\" cannot be an object's name", printable(name)))),
        (None, Some(_)) => {
            return Err((
                "generateName",
                "generateName is not supported, since a release records objects by name; set metadata.name".into(),
            ));
        }
        (None, None) => return Err(("", format!("this {} has no metadata.name", printable(kind)))),
    };
    let namespace = value.str("/metadata/namespace");
    if !namespace.is_empty() && !is_label(namespace) {
        return Err(("namespace", format!("\"{}\" cannot be a namespace's name", printable(namespace))));
    }
    Ok(ObjectRef::new(GroupKind::from_api_version(api_version, kind), namespace, name))
}

pub const KUSTOMIZATION: &str =
    "this is a kustomization, which has to be built first: kubectl kustomize DIR | unwind apply NAME -f -";
