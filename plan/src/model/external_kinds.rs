//! What a rules file says about the kinds that stand for something outside the cluster.

use serde::Deserialize;
use serde_json::Value;

use crate::k8s::identity::{GroupKind, ObjectRef};
use crate::k8s::kinds::SECRET;
use crate::k8s::object::Object;
use crate::util::json::{Lookup, combine, removal};
use crate::util::text::matches_pattern;

/// What sort of thing an external resource is. The worst to lose comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Nature {
    Cluster,
    Database,
    Disk,
    Snapshot,
    LoadBalancer,
    Node,
    DnsRecord,
    /// Anything else outside the cluster.
    Resource,
    /// The kind has finalizers, but they clean up only inside the cluster.
    Nothing,
}

impl Nature {
    /// As a rules file and JSON spell it.
    pub fn code(self) -> &'static str {
        match self {
            Self::Cluster => "cluster",
            Self::Database => "database",
            Self::Disk => "disk",
            Self::Snapshot => "snapshot",
            Self::LoadBalancer => "load-balancer",
            Self::Node => "node",
            Self::DnsRecord => "dns-record",
            Self::Resource => "resource",
            Self::Nothing => "nothing",
        }
    }
}

/// Fields of an object are written as JSON pointers.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct ExternalKind {
    pub what: Nature,
    /// A pattern that starts with `*` matches every name with that ending. The core group is the empty string.
    groups: Vec<String>,
    /// Empty means every kind.
    #[serde(default)]
    kinds: Vec<String>,
    /// The entry applies only if all of these hold.
    #[serde(default)]
    when: Vec<Condition>,
    /// The entry applies only to an object with a controller's finalizer.
    #[serde(default)]
    finalized: bool,
    /// The entry applies only to an object with this finalizer.
    finalizer: Option<String>,
    /// The first of these fields that is set has the resource's ID in the cloud.
    #[serde(default)]
    pub id: Vec<String>,
    pub size: Option<String>,
    /// If one of these holds, the resource is not destroyed with the object.
    #[serde(default)]
    outlives_if: Vec<Condition>,
    /// The object only pictures one in another cluster, whose policy decides.
    #[serde(default)]
    pub decided_elsewhere: bool,
}

impl ExternalKind {
    pub(super) fn validate(&self) -> Result<(), &'static str> {
        if self.groups.is_empty() || self.groups.iter().any(|group| group == "*") {
            return Err("an entry of externalResources needs API groups, each of which may start with \"*.\"");
        }
        if !self.field_pointers().all(|field| field.starts_with('/')) {
            return Err("a field is written as a JSON pointer, such as /status/id");
        }
        Ok(())
    }

    pub(super) fn applies_to(&self, object: &Object) -> bool {
        let kind = &object.id.kind;
        let body = object.body_or_null();
        self.groups.iter().any(|pattern| matches_pattern(pattern, &kind.group))
            && (self.kinds.is_empty() || self.kinds.iter().any(|pattern| matches_pattern(pattern, &kind.kind)))
            && (!self.finalized || object.needs_finalizing())
            && self.finalizer.as_ref().is_none_or(|name| object.has_finalizer(name))
            && self.when.iter().all(|condition| condition.is_met_by(body))
    }

    pub(super) fn field_pointers(&self) -> impl Iterator<Item = &String> {
        let conditions = self.when.iter().chain(&self.outlives_if).map(|condition| &condition.field);
        self.id.iter().chain(&self.size).chain(conditions)
    }

    pub fn outlives(&self, body: &Value) -> bool {
        self.outlives_if.iter().any(|condition| condition.is_met_by(body))
    }
}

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

/// A field must be one of some values, or a list that contains one of them.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Condition {
    field: String,
    holds: Vec<Value>,
}

impl Condition {
    fn is_met_by(&self, body: &Value) -> bool {
        field_holds(body, &self.field, &self.holds)
    }
}

/// An annotation with which a namespace keeps the external resources of its objects.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct NamespacePolicy {
    /// `{group}` stands for the object's API group.
    annotation: String,
    holds: Vec<String>,
    /// The field with the object's own policy, which wins.
    unless: String,
}

impl NamespacePolicy {
    pub fn keeps(&self, object: &Object, namespace: &Object) -> bool {
        let value = namespace.annotations.get(&self.annotation.replace("{group}", &object.id.kind.group));
        object.body_or_null().at(&self.unless).is_null() && self.holds.iter().any(|held| Some(&**held) == value)
    }
}

/// The keys of the labels with which a controller reserves a connection Secret for one object.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct OwnerLabels {
    pub name: String,
    pub namespace: String,
}

pub(super) fn field_holds(body: &Value, field: &str, values: &[Value]) -> bool {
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
    /// Fields that only the cloud fills in. With these, objects of one name share a resource only if something confirms it.
    #[serde(default)]
    pub(crate) confirmed_by: Vec<String>,
    pub(crate) resolver: Option<Resolver>,
    /// The merge patch that makes the controller keep the external resource when the object is deleted.
    #[serde(rename = "leave")]
    keep_patch: Value,
    /// The first exception that applies replaces `keep_patch`.
    #[serde(default, rename = "except")]
    exceptions: Vec<Exception>,
    /// If one of these is met, the object only reads its external resource. It neither holds nor destroys that.
    #[serde(default)]
    observes_if: Vec<Condition>,
    pub(crate) namespace_keeps: Option<NamespacePolicy>,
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

    pub(super) fn applies_to(&self, object: &Object) -> bool {
        self.covers(&object.id.kind) || self.finalizer.as_ref().is_some_and(|name| object.has_finalizer(name))
    }

    /// Whether the same name means another external resource in each namespace.
    pub(crate) fn is_per_namespace(&self, body: &Value) -> bool {
        self.per_namespace.iter().any(|condition| condition.is_met_by(body))
    }

    pub(crate) fn only_observes(&self, body: &Value) -> bool {
        self.observes_if.iter().any(|condition| condition.is_met_by(body))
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
        match self.exceptions.iter().find(|exception| field_holds(body, &exception.field, &exception.values)) {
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

    pub(super) fn validate(&self) -> Result<(), &'static str> {
        if self.groups.is_empty() || !self.groups.iter().all(|pattern| is_valid_group_pattern(pattern)) {
            return Err("groups must list API groups, each of which may start with \"*.\"");
        }

        let has_identity = !self.identity.is_empty();
        if has_identity == self.resolver.is_some() {
            return Err("a rule needs either identity or resolver");
        }

        if !self.field_pointers().chain(&self.inputs).chain(&self.required_field).all(|field| field.starts_with('/')) {
            return Err("a field is written as a JSON pointer, such as /spec/bucket");
        }

        // An exception's patch may be empty, which means that such an object needs no change.
        let has_patch = self.keep_patch.as_object().is_some_and(|fields| !fields.is_empty());
        if !has_patch || !self.exceptions.iter().all(|exception| exception.keep_patch.is_object()) {
            return Err("leave must be a merge patch, such as {spec: {deletionPolicy: Orphan}}");
        }
        Ok(())
    }

    /// The fields whose values a teardown reads. Only an apply reads the inputs.
    pub(crate) fn field_pointers(&self) -> impl Iterator<Item = &String> {
        self.identity
            .iter()
            .chain(&self.qualifiers)
            .chain(&self.unique)
            .chain(&self.confirmed_by)
            .chain(&self.connection_secret)
            .chain(&self.suspended_by)
            .chain(self.per_namespace.iter().chain(&self.observes_if).map(|condition| &condition.field))
            .chain(self.exceptions.iter().map(|exception| &exception.field))
    }
}

/// A pattern needs a domain with a dot in it, and may have a `*` only at its start.
fn is_valid_group_pattern(pattern: &str) -> bool {
    let domain = pattern.trim_start_matches("*.");
    domain.contains('.') && matches!(pattern.rfind('*'), None | Some(0))
}
