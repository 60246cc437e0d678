//! Objects as manifests describe them, each with the place that it came from.

use std::fmt;

use serde_json::Value;

use crate::k8s::catalog::Resource;
use crate::k8s::identity::{GroupKind, Name, ObjectRef, is_addressable, is_dns_label};
use crate::k8s::kinds::CRD;
use crate::k8s::labels::StringMap;
use crate::k8s::object::may_be_mark;
use crate::model::policy::Policy;
use crate::util::budget::{Budget, OverBudget};
use crate::util::json::Lookup;
use crate::util::text::printable;
use crate::util::yaml::{self, Document, Problem};

pub const KUSTOMIZATION: &str =
    "this is a kustomization, which has to be built first: kubectl kustomize DIR | unwind apply NAME -f -";
/// An exported object carries these fields, and they would make the apply conditional on the old copy.
const SET_BY_SERVER: [&str; 6] =
    ["uid", "resourceVersion", "managedFields", "creationTimestamp", "generation", "selfLink"];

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
    pub labels: StringMap,
    /// Only those that may be marks or policies.
    pub annotations: StringMap,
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

    /// The same manifest with another body, which must have the same identity, labels and annotations.
    pub(crate) fn with_body(&self, body: &Value) -> Self {
        Self { json: body.to_string().into(), ..self.clone() }
    }

    pub fn version(&self) -> &str {
        self.api_version.rsplit('/').next().unwrap_or_default()
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strictness<'s> {
    /// Input from a user: every mistake is an error.
    Input,
    /// Text from another tool's record, whose annotations must not block a teardown.
    Recorded,
    /// The same for a hook. If it has only a `generateName`, this suffix completes its name.
    RecordedHook(&'s str),
}

#[derive(Default)]
pub struct Parsed {
    pub manifests: Vec<Manifest>,
    pub warnings: Vec<Problem>,
}

pub fn parse(file: &str, text: &str, strictness: Strictness) -> Result<Parsed, Problem> {
    let mut parsed = Parsed::default();
    let file = Name::from(file);
    let mut budget = Budget::for_objects();
    yaml::each_document(text, |mut document| {
        let over_budget = |over: OverBudget| Problem::new(document.line, over.to_string());
        budget.spend(document.warnings.len() * WARNING_BYTES).map_err(over_budget)?;
        parsed.warnings.append(&mut document.warnings);
        let known = parsed.manifests.len();
        let value = document.value.take();
        let reader = Reader { file: &file, document: &document, strictness };
        reader.read(value, document.line, &mut parsed.manifests)?;
        parsed.manifests[known..].iter().try_for_each(|new| budget.admit_object(&new.json)).map_err(over_budget)
    })?;
    Ok(parsed)
}

/// A record of one compressed megabyte can unpack to a million tiny objects. No real one comes near this.
const MOST_RECORDED_OBJECTS: usize = 50_000;
pub const MOST_INPUT_OBJECTS: usize = 200_000;
/// About what one warning takes in memory.
const WARNING_BYTES: usize = 256;

/// The API server keeps to this, since a Job's name has to fit into a label.
const LONGEST_GENERATED_NAME: usize = 63;

/// A mistake in one object, with some text to look for so as to point at the right line.
struct Mistake {
    near: String,
    message: String,
}

impl Mistake {
    fn near(text: &str, message: impl Into<String>) -> Self {
        Self { near: text.into(), message: message.into() }
    }

    fn in_document(message: impl Into<String>) -> Self {
        Self::near("", message)
    }
}

struct Reader<'a> {
    file: &'a Name,
    document: &'a Document<'a>,
    strictness: Strictness<'a>,
}

impl Reader<'_> {
    fn read(&self, mut value: Value, line: usize, manifests: &mut Vec<Manifest>) -> Result<(), Problem> {
        let most = if self.strictness == Strictness::Input { MOST_INPUT_OBJECTS } else { MOST_RECORDED_OBJECTS };
        if manifests.len() >= most {
            return Err(Problem::new(line, format!("it has more than {most} objects, which is the limit")));
        }
        if let Some(item_kind) = list_item_kind(&value) {
            return self.read_list(value, &item_kind, line, manifests);
        }
        if value.text("/metadata/name").is_none() {
            match self.strictness {
                Strictness::Input => {}
                Strictness::Recorded => return Ok(()),
                Strictness::RecordedHook(suffix) => {
                    let Some(prefix) = value.text("/metadata/generateName") else { return Ok(()) };
                    let prefix = &prefix[..prefix.floor_char_boundary(LONGEST_GENERATED_NAME - suffix.len())];
                    value["metadata"]["name"] = format!("{prefix}{suffix}").into();
                }
            }
        }

        match self.read_object(value, line) {
            Ok(manifest) => manifests.push(manifest),
            Err(mistake) => return Err(Problem::new(self.document.line_of(&mistake.near, line), mistake.message)),
        }
        Ok(())
    }

    fn read_list(
        &self,
        mut list: Value,
        item_kind: &str,
        line: usize,
        manifests: &mut Vec<Manifest>,
    ) -> Result<(), Problem> {
        let items = match list["items"].take() {
            Value::Array(items) => items,
            Value::Null => Vec::new(),
            _ => return Err(Problem::new(line, "the items of a List must be a list")),
        };
        // Lines are known only for the items of the outermost list.
        let item_lines: &[usize] = match self.document.item_lines.get("items") {
            Some(lines) if line == self.document.line => lines,
            _ => &[],
        };

        for (index, mut item) in items.into_iter().enumerate() {
            if let Value::Object(fields) = &mut item
                && !item_kind.is_empty()
            {
                fields.entry("kind").or_insert_with(|| item_kind.into());
                fields.entry("apiVersion").or_insert_with(|| list["apiVersion"].clone());
            }
            self.read(item, item_lines.get(index).copied().unwrap_or(line), manifests)?;
        }
        Ok(())
    }

    fn read_object(&self, mut value: Value, line: usize) -> Result<Manifest, Mistake> {
        let id = identify(&value)?;
        let labels: StringMap = value.pairs("/metadata/labels").collect();
        let annotations: StringMap =
            value.pairs("/metadata/annotations").filter(|(key, text)| may_be_mark(key, text)).collect();
        if self.strictness == Strictness::Input {
            check_string_map(&id, &value, "labels")?;
            check_string_map(&id, &value, "annotations")?;
            Policy::check_annotations(&annotations).map_err(|bad| Mistake::near(&bad.key, format!("{id}: {bad}")))?;
        }

        if let Some(Value::Object(metadata)) = value.get_mut("metadata") {
            metadata.retain(|field, _| !SET_BY_SERVER.contains(&field.as_str()));
        }
        let defines = if id.is(CRD) { Resource::defined_by(&value).map(Box::new) } else { None };
        Ok(Manifest {
            id,
            api_version: value.str("/apiVersion").into(),
            place: Place { file: self.file.clone(), line },
            labels,
            annotations,
            defines,
            json: value.to_string().into(),
        })
    }
}

/// The kind of a list's items, which is empty for a plain `List`. `None` if the value is no list.
fn list_item_kind(value: &Value) -> Option<String> {
    let item_kind = value.str("/kind").strip_suffix("List")?;
    let has_items = value.get("items").is_some_and(|items| items.is_array() || items.is_null());
    // A custom resource whose kind merely ends in List has a name. A list has none.
    let is_typed_list = has_items && value.text("/metadata/name").is_none();
    if item_kind.is_empty() || is_typed_list { Some(item_kind.to_owned()) } else { None }
}

fn check_string_map(id: &ObjectRef, object: &Value, field: &str) -> Result<(), Mistake> {
    let map = match &object["metadata"][field] {
        Value::Null => return Ok(()),
        Value::Object(map) => map,
        _ => return Err(Mistake::near(field, format!("{id}: metadata.{field} must be a mapping"))),
    };
    for (key, value) in map {
        if !value.is_string() && !value.is_null() {
            let message = format!("{id}: the value of \"{}\" in {field} must be a string; quote it", printable(key));
            return Err(Mistake::near(key, message));
        }
    }
    Ok(())
}

fn identify(value: &Value) -> Result<ObjectRef, Mistake> {
    if !value.is_object() {
        return Err(Mistake::in_document("this document is not a Kubernetes object"));
    }
    let Some(kind) = value.text("/kind") else {
        return Err(Mistake::in_document("this document has no kind"));
    };
    let Some(api_version) = value.text("/apiVersion") else {
        return Err(Mistake::in_document(format!("this {} has no apiVersion", printable(kind))));
    };
    if api_version.starts_with("kustomize.config.k8s.io/") {
        return Err(Mistake::in_document(KUSTOMIZATION));
    }

    let mut name = metadata_text(value, "name")?;
    // Such a hook is never applied, so it needs a name only to be mentioned by.
    if name.is_empty() && !not_at_install(&value.pairs("/metadata/annotations").collect()).is_empty() {
        name = value.str("/metadata/generateName");
    }
    let namespace = metadata_text(value, "namespace")?;
    if name.is_empty() && value.text("/metadata/generateName").is_some() {
        let message = "generateName is not supported, since a release records objects by name; set metadata.name";
        return Err(Mistake::near("generateName", message));
    }
    if name.is_empty() {
        return Err(Mistake::in_document(format!("this {} has no metadata.name", printable(kind))));
    }
    if !is_addressable(name) {
        return Err(Mistake::near("name", format!("\"{}\" cannot be an object's name", printable(name))));
    }
    if !namespace.is_empty() && !is_dns_label(namespace) {
        return Err(Mistake::near("namespace", format!("\"{}\" cannot be a namespace's name", printable(namespace))));
    }
    Ok(ObjectRef::new(GroupKind::from_api_version(api_version, kind), namespace, name))
}

/// A string field of the metadata, which is empty if it is not set.
fn metadata_text<'v>(object: &'v Value, field: &str) -> Result<&'v str, Mistake> {
    match &object["metadata"][field] {
        Value::Null => Ok(""),
        Value::String(text) if text.contains("{{") || text.contains("${") => {
            Err(Mistake::near(field, format!("metadata.{field} looks like an unrendered template; render it first")))
        }
        Value::String(text) => Ok(text),
        _ => Err(Mistake::near(field, format!("metadata.{field} must be a string; quote it"))),
    }
}

/// The annotations that list when a hook runs, each with its events that are neither an install nor an upgrade.
const HOOK_ANNOTATIONS: [(&str, &[&str]); 2] = [
    (
        "helm.sh/hook",
        &["pre-delete", "post-delete", "pre-rollback", "post-rollback", "test", "test-success", "test-failure"],
    ),
    ("argocd.argoproj.io/hook", &["PreDelete", "PostDelete", "SyncFail", "Skip"]),
];

/// The annotations that make an object a hook that must not run at install, as they are shown.
pub fn not_at_install(all: &StringMap) -> Vec<String> {
    let mut annotations = Vec::new();
    for (key, other_events) in HOOK_ANNOTATIONS {
        let Some(value) = all.get(key) else { continue };
        let events: Vec<&str> = value.split(',').map(str::trim).filter(|event| !event.is_empty()).collect();
        for event in &events {
            if !other_events.iter().any(|other| other.eq_ignore_ascii_case(event)) {
                return Vec::new();
            }
        }
        if !events.is_empty() {
            annotations.push(format!("{key}: {}", events.join(",")));
        }
    }
    annotations
}
