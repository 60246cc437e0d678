//! Backend rules as data: the built-in ones, and those from a user's file.

use std::sync::{Arc, LazyLock};

use serde::Deserialize;
use serde_json::Value;

use crate::k8s::identity::{GroupKind, ObjectRef};
use crate::k8s::kinds::SECRET;
use crate::k8s::object::Object;
use crate::util::json::{Lookup, combine};
use crate::util::text::excerpt;
use crate::util::yaml::{self, Problem};

/// Identities that take more than the object's own fields to work out.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Resolver {
    TerraformController,
    TofuController,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
struct Exception {
    field: String,
    /// The field is one of these, or is a list with one of them in it.
    holds: Vec<Value>,
    leave: Value,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Rule {
    pub groups: Vec<String>,
    kind: Option<String>,
    /// Narrows the guard's rights where the kind is not served yet.
    pub plural: Option<String>,
    /// Makes the rule apply in any group.
    finalizer: Option<String>,
    requires: Option<String>,
    /// The first of these fields that is set.
    #[serde(default)]
    pub(super) identity: Vec<String>,
    #[serde(default)]
    pub(super) qualifiers: Vec<String>,
    /// Fields that identify the backend alone, and win once they are set.
    #[serde(default)]
    pub(super) unique: Vec<String>,
    pub(super) resolver: Option<Resolver>,
    leave: Value,
    #[serde(default)]
    except: Vec<Exception>,
    #[serde(default)]
    pub(super) inputs: Vec<String>,
    pub(super) connection_secret: Option<String>,
}

impl Rule {
    pub fn covers(&self, kind: &GroupKind) -> bool {
        let fits = |pattern: &String| {
            pattern.strip_prefix('*').map_or(**pattern == *kind.group, |end| kind.group.ends_with(end))
        };
        self.groups.iter().any(fits) && self.kind.as_deref().is_none_or(|name| *name == *kind.kind)
    }

    pub(crate) fn is_resolved(&self) -> bool {
        self.resolver.is_some()
    }

    pub(super) fn fits_body(&self, body: &Value) -> bool {
        self.requires.as_ref().is_none_or(|field| !body.at(field).is_null())
    }

    /// The merge patch that makes this object's deletion leave the backend standing.
    pub(super) fn leave(&self, body: &Value) -> &Value {
        let applies = |case: &&Exception| {
            case.holds.iter().any(|held| body.at(&case.field) == held || body.items(&case.field).contains(held))
        };
        self.except.iter().find(applies).map_or(&self.leave, |case| &case.leave)
    }

    /// Every field that a patch of this rule may set.
    pub(super) fn shape(&self) -> Value {
        let mut shape = self.leave.clone();
        self.except.iter().for_each(|case| combine(&mut shape, &case.leave));
        self.connection_secret.iter().for_each(|field| combine(&mut shape, &crate::util::json::removal(field)));
        shape
    }

    pub fn connection_secret(&self, object: &Object) -> Option<ObjectRef> {
        let named = object.body().at(self.connection_secret.as_ref()?);
        let home =
            if matches!(self.resolver, Some(Resolver::TerraformController)) { "default" } else { object.id.ns() };
        Some(ObjectRef::new(SECRET, named.text("/namespace").unwrap_or(home), named.text("/name")?))
    }

    fn check(&self) -> Result<(), &'static str> {
        let lists = self.identity.iter().chain(&self.qualifiers).chain(&self.unique).chain(&self.inputs);
        let mut fields = lists
            .chain(&self.requires)
            .chain(&self.connection_secret)
            .chain(self.except.iter().map(|case| &case.field));
        if self.groups.is_empty()
            || self
                .groups
                .iter()
                .any(|group| !group.trim_start_matches("*.").contains('.') || group.rfind('*') > Some(0))
        {
            Err("groups must list API groups, each of which may start with \"*.\"")
        } else if self.identity.is_empty() == self.resolver.is_none() {
            Err("a rule needs either identity or resolver")
        } else if !fields.all(|field| field.starts_with('/')) {
            Err("a field is written as a JSON pointer, such as /spec/bucket")
        } else if self.leave.as_object().is_none_or(|patch| patch.is_empty())
            || !self.except.iter().all(|case| case.leave.is_object())
        {
            Err("leave must be a merge patch, such as {spec: {deletionPolicy: Orphan}}")
        } else {
            Ok(())
        }
    }
}

/// Says, for each kind, which outside thing an object stands for and how to delete the object without it.
#[derive(Clone, Debug)]
pub struct Rules {
    rules: Arc<Vec<Rule>>,
    /// The text of each file that was added.
    files: Vec<Arc<str>>,
}

impl Default for Rules {
    fn default() -> Self {
        static BUILT_IN: LazyLock<Rules> = LazyLock::new(|| {
            let read = Rules { rules: Arc::default(), files: Vec::new() }.extended(include_str!("built_in.yaml"));
            Rules { files: Vec::new(), ..read.expect("a test reads the built-in rules") }
        });
        BUILT_IN.clone()
    }
}

impl Rules {
    /// Adds the rules of a file, which win over these.
    #[doc(hidden)]
    pub fn extended(&self, text: &str) -> Result<Self, Problem> {
        let mut rules = Vec::new();
        yaml::each_document(text, |document| {
            if document.value.as_object().is_none_or(|fields| fields.len() != 1) || !document.value["rules"].is_array()
            {
                return Err(Problem::new(document.line, "a rules file has one key, rules, with a list"));
            }
            for (index, value) in document.value.items("/rules").iter().enumerate() {
                let line = document
                    .item_lines
                    .get("rules")
                    .and_then(|lines| lines.get(index))
                    .copied()
                    .unwrap_or(document.line);
                let rule = Rule::deserialize(value).map_err(|error| {
                    let message = error.to_string();
                    let unknown = message.strip_prefix("unknown field `").and_then(|rest| rest.split('`').next());
                    Problem::new(unknown.map_or(line, |key| document.line_of(key, line)), excerpt(&message))
                })?;
                rule.check().map_err(|problem| Problem::new(line, problem))?;
                rules.push(rule);
            }
            Ok(())
        })?;
        if rules.is_empty() {
            return Err(Problem::new(1, "the file has no rules"));
        }
        rules.extend(self.rules.iter().cloned());
        Ok(Self { rules: Arc::new(rules), files: [&self.files[..], &[text.into()]].concat() })
    }

    #[doc(hidden)]
    pub fn all(&self) -> &[Rule] {
        &self.rules
    }

    #[doc(hidden)]
    pub fn files(&self) -> &[Arc<str>] {
        &self.files
    }

    pub(crate) fn find(&self, object: &Object) -> Option<&Rule> {
        let applies = |rule: &&Rule| {
            rule.covers(&object.id.kind) || rule.finalizer.as_ref().is_some_and(|name| object.has_finalizer(name))
        };
        self.rules.iter().find(applies).filter(|_| object.id.kind.is_custom())
    }
}
