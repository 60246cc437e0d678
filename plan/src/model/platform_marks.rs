//! What a rules file says about the objects that a platform manages, which emptying a cluster keeps.

use serde::Deserialize;

use crate::k8s::object::Object;
use crate::model::rules::matches_pattern;

/// An object must match every field that is set. A pattern may start or end with `*`.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct PlatformMark {
    #[serde(default)]
    groups: Vec<String>,
    #[serde(default)]
    kinds: Vec<String>,
    #[serde(default)]
    names: Vec<String>,
    /// The empty string stands for no namespace.
    #[serde(default)]
    namespaces: Vec<String>,
    /// `KEY` or `KEY=VALUE`.
    label: Option<String>,
    /// The key of an annotation.
    annotation: Option<String>,
    /// One of the object's field managers.
    #[serde(default)]
    managers: Vec<String>,
    /// Charts copy this mark or use such names too, so an object that an installation lists is deleted all the same.
    #[serde(default)]
    pub unless_installed: bool,
}

impl PlatformMark {
    pub(super) const KEYS: &[&str] =
        &["groups", "kinds", "names", "namespaces", "label", "annotation", "managers", "unlessInstalled"];

    pub(super) fn validate(&self) -> Result<(), &'static str> {
        let lists = [&self.groups, &self.kinds, &self.names, &self.namespaces, &self.managers];
        if lists.iter().all(|list| list.is_empty()) && self.label.is_none() && self.annotation.is_none() {
            return Err("an entry of platform needs something to match");
        }
        Ok(())
    }

    pub fn matches(&self, object: &Object) -> bool {
        let id = &object.id;
        let allows = |patterns: &[String], text: &str| {
            patterns.is_empty() || patterns.iter().any(|pattern| matches_pattern(pattern, text))
        };
        let has_annotation = |pattern: &String| object.annotations.iter().any(|(key, _)| matches_pattern(pattern, key));

        allows(&self.kinds, &id.kind.kind)
            && allows(&self.namespaces, id.ns())
            && allows(&self.groups, &id.kind.group)
            && allows(&self.names, &id.name)
            && self.label.as_ref().is_none_or(|label| object.labels.match_query(label))
            && self.annotation.as_ref().is_none_or(has_annotation)
            && (self.managers.is_empty() || object.managers.iter().any(|manager| allows(&self.managers, manager)))
    }
}
