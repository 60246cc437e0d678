//! What is known about particular products: the built-in rules, and those from a user's file.

use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde::de::{DeserializeOwned, Error as _};
use serde_json::Value;

use crate::k8s::identity::{GroupKind, ObjectRef};
use crate::k8s::kinds::SECRET;
use crate::k8s::object::Object;
use crate::k8s::readiness::StateField;
use crate::model::external_kinds::ExternalKind;
use crate::model::habits::{Habits, PlatformObjects};
use crate::model::platform_marks::PlatformMark;
use crate::model::pollers::Poller;
use crate::util::json::{Lookup, combine, removal};
use crate::util::text::excerpt;
use crate::util::yaml::{self, Document, Problem};

/// The keys of a [`Rule`] and of an [`Exception`] in a file. Serde's error does not give an unknown key as data, so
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

/// Built-in code that identifies an external resource when the object's own fields are not enough.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Resolver {
    TerraformController,
    TofuController,
}

/// A different patch for objects that have a certain value in a field.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Exception {
    field: String,
    /// The field must be one of these values, or a list that contains one of them.
    #[serde(rename = "holds")]
    values: Vec<Value>,
    #[serde(rename = "leave")]
    keep_patch: Value,
}

impl Exception {
    fn applies_to(&self, body: &Value) -> bool {
        field_holds(body, &self.field, &self.values)
    }
}

/// A field must be one of some values, or a list that contains one of them.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Condition {
    pub field: String,
    holds: Vec<Value>,
}

impl Condition {
    pub fn is_met_by(&self, body: &Value) -> bool {
        field_holds(body, &self.field, &self.holds)
    }
}

/// The keys of the labels with which a controller reserves a connection Secret for one object.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct OwnerLabels {
    pub name: String,
    pub namespace: String,
}

fn field_holds(body: &Value, field: &str, values: &[Value]) -> bool {
    let actual = body.at(field);
    let items = body.items(field);
    values.iter().any(|value| actual == value || items.contains(value))
}

/// How objects of some kinds identify their external resource, and how to keep it when one of them is deleted.
/// Fields of an object are written as JSON pointers.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Rule {
    /// API groups. One that starts with `*.` matches every group with that ending.
    pub groups: Vec<String>,
    /// `None` means every kind in those groups.
    kind: Option<String>,
    /// Narrows the guard's permissions when the kind is not served yet.
    pub plural: Option<String>,
    /// The rule also applies to an object with this finalizer, in any group.
    finalizer: Option<String>,
    /// An object has an external resource only if this field is set.
    #[serde(rename = "requires")]
    required_field: Option<String>,
    /// The first of these fields that is set names the external resource.
    #[serde(default)]
    pub(crate) identity: Vec<String>,
    /// Fields that tell apart external resources with the same name, such as a region.
    #[serde(default)]
    pub(crate) qualifiers: Vec<String>,
    /// If one of these is met, the object's namespace is a qualifier too.
    #[serde(default)]
    per_namespace: Vec<Condition>,
    /// Fields that identify the external resource alone. Once one is set, it replaces `identity` and `qualifiers`.
    #[serde(default)]
    pub(crate) unique: Vec<String>,
    pub(crate) resolver: Option<Resolver>,
    /// The merge patch that makes the controller keep the external resource when the object is deleted.
    #[serde(rename = "leave")]
    keep_patch: Value,
    /// The first exception that applies replaces `keep_patch`.
    #[serde(default, rename = "except")]
    exceptions: Vec<Exception>,
    /// Fields that should be equal in all objects that share an external resource.
    #[serde(default)]
    pub(crate) inputs: Vec<String>,
    /// The field that names the Secret to which the controller writes connection details.
    pub(crate) connection_secret: Option<String>,
    pub(crate) connection_secret_owner: Option<OwnerLabels>,
    /// While this field is true, the controller does not finalize the object.
    pub(crate) suspended_by: Option<String>,
}

impl Rule {
    /// Whether the rule applies to every object of a kind.
    pub fn covers(&self, kind: &GroupKind) -> bool {
        let group_matches = self.groups.iter().any(|pattern| matches_pattern(pattern, &kind.group));
        group_matches && self.kind.as_deref().is_none_or(|name| name == &*kind.kind)
    }

    fn applies_to(&self, object: &Object) -> bool {
        self.covers(&object.id.kind) || self.finalizer.as_ref().is_some_and(|name| object.has_finalizer(name))
    }

    /// Whether the same name means another external resource in each namespace.
    pub(crate) fn is_per_namespace(&self, body: &Value) -> bool {
        self.per_namespace.iter().any(|condition| condition.is_met_by(body))
    }

    /// Whether a [`Resolver`] identifies the external resource.
    pub(crate) fn is_resolved(&self) -> bool {
        self.resolver.is_some()
    }

    /// Whether the object has the field that the rule requires, if it requires one.
    pub(crate) fn fits_body(&self, body: &Value) -> bool {
        self.required_field.as_ref().is_none_or(|field| !body.at(field).is_null())
    }

    /// The merge patch that keeps the external resource when this object is deleted.
    pub(crate) fn leave(&self, body: &Value) -> &Value {
        match self.exceptions.iter().find(|exception| exception.applies_to(body)) {
            Some(exception) => &exception.keep_patch,
            None => &self.keep_patch,
        }
    }

    /// A merge patch with every field that a patch of this rule may set. Its values have no meaning.
    pub(crate) fn shape(&self) -> Value {
        let mut shape = self.keep_patch.clone();
        for exception in &self.exceptions {
            combine(&mut shape, &exception.keep_patch);
        }
        if let Some(field) = &self.connection_secret {
            combine(&mut shape, &removal(field));
        }
        shape
    }

    /// The Secret to which the controller writes this object's connection details.
    pub fn connection_secret(&self, object: &Object) -> Option<ObjectRef> {
        let field = self.connection_secret.as_ref()?;
        let reference = object.body()?.at(field);
        let name = reference.text("/name")?;

        let default_namespace = match self.resolver {
            Some(Resolver::TerraformController) => "default",
            _ => object.id.ns(),
        };
        let namespace = reference.text("/namespace").unwrap_or(default_namespace);

        Some(ObjectRef::new(SECRET, namespace, name))
    }

    fn validate(&self) -> Result<(), &'static str> {
        if self.groups.is_empty() || !self.groups.iter().all(|pattern| is_valid_group_pattern(pattern)) {
            return Err("groups must list API groups, each of which may start with \"*.\"");
        }

        let has_identity = !self.identity.is_empty();
        if has_identity == self.resolver.is_some() {
            return Err("a rule needs either identity or resolver");
        }

        if !self.field_pointers().all(|field| field.starts_with('/')) {
            return Err("a field is written as a JSON pointer, such as /spec/bucket");
        }

        // An exception's patch may be empty, which means that such an object needs no change.
        let has_patch = self.keep_patch.as_object().is_some_and(|fields| !fields.is_empty());
        if !has_patch || !self.exceptions.iter().all(|exception| exception.keep_patch.is_object()) {
            return Err("leave must be a merge patch, such as {spec: {deletionPolicy: Orphan}}");
        }
        Ok(())
    }

    fn field_pointers(&self) -> impl Iterator<Item = &String> {
        self.identity
            .iter()
            .chain(&self.qualifiers)
            .chain(&self.unique)
            .chain(&self.inputs)
            .chain(&self.required_field)
            .chain(&self.connection_secret)
            .chain(&self.suspended_by)
            .chain(self.per_namespace.iter().map(|condition| &condition.field))
            .chain(self.exceptions.iter().map(|exception| &exception.field))
    }
}

pub(super) fn matches_pattern(pattern: &str, name: &str) -> bool {
    if let Some(ending) = pattern.strip_prefix('*') {
        return name.ends_with(ending);
    }
    match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => pattern == name,
    }
}

/// A pattern needs a domain with a dot in it, and may have a `*` only at its start.
fn is_valid_group_pattern(pattern: &str) -> bool {
    let domain = pattern.trim_start_matches("*.");
    domain.contains('.') && matches!(pattern.rfind('*'), None | Some(0))
}

/// Says, for each kind, which external resource an object stands for, and how to delete the object but keep that
/// resource.
#[derive(Clone, Debug)]
pub struct Rules {
    /// The first rule that applies wins.
    rules: Arc<Vec<Rule>>,
    /// The first one that covers a kind wins.
    state_fields: Arc<Vec<StateField>>,
    habits: Arc<Habits>,
    /// The text of each file that was added.
    files: Vec<Arc<str>>,
}

impl Default for Rules {
    fn default() -> Self {
        static BUILT_IN: LazyLock<Rules> = LazyLock::new(|| {
            let file = read_file(include_str!("built_in_rules.yaml")).expect("a test reads the built-in rules");
            Rules {
                rules: Arc::new(file.rules),
                state_fields: Arc::new(file.state_fields),
                habits: Arc::new(file.habits),
                files: Vec::new(),
            }
        });
        BUILT_IN.clone()
    }
}

impl Rules {
    /// Adds the rules of a file. They win over the existing rules.
    pub fn extended(&self, text: &str) -> Result<Self, Problem> {
        let File { mut rules, mut state_fields, mut habits } = read_file(text)?;
        habits.extend(&self.habits);
        rules.extend(self.rules.iter().cloned());
        state_fields.extend(self.state_fields.iter().cloned());

        let mut files = self.files.clone();
        files.push(text.into());

        Ok(Self { rules: Arc::new(rules), state_fields: Arc::new(state_fields), habits: Arc::new(habits), files })
    }

    pub fn all(&self) -> &[Rule] {
        &self.rules
    }

    /// The field in which objects of a kind report their readiness, if they do not use conditions.
    pub fn state_field(&self, kind: &GroupKind) -> Option<&StateField> {
        self.state_fields.iter().find(|field| kind.is_custom() && field.covers(kind))
    }

    pub(crate) fn habits(&self) -> &Habits {
        &self.habits
    }

    pub fn files(&self) -> &[Arc<str>] {
        &self.files
    }

    /// The rule for an object. Rules apply only to custom resources.
    pub(crate) fn find(&self, object: &Object) -> Option<&Rule> {
        let rule = self.rules.iter().find(|rule| rule.applies_to(object))?;
        if object.id.kind.is_custom() { Some(rule) } else { None }
    }
}

#[derive(Default)]
struct File {
    rules: Vec<Rule>,
    state_fields: Vec<StateField>,
    habits: Habits,
}

fn read_file(text: &str) -> Result<File, Problem> {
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
