//! What objects are called. An identity has no API version.

use std::fmt;
use std::sync::Arc;

use kube_unwind_plan::k8s::identity as planner;
use serde::{Deserialize, Serialize};

/// A kind of object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct GroupKind {
    /// The API group. The core group is the empty string.
    pub group: Arc<str>,
    /// The kind, as in `Deployment`.
    pub kind: Arc<str>,
}

impl GroupKind {
    /// A kind in an API group.
    pub fn new(group: &str, kind: &str) -> Self {
        Self { group: group.into(), kind: kind.into() }
    }

    /// A kind as a manifest gives it. The version is dropped.
    pub fn from_api_version(api_version: &str, kind: &str) -> Self {
        Self::from(&planner::GroupKind::from_api_version(api_version, kind))
    }

    /// The group and the kind.
    pub fn parts(&self) -> (&str, &str) {
        (&self.group, &self.kind)
    }

    /// Whether the group is not one of Kubernetes' own.
    pub fn is_custom(&self) -> bool {
        self.for_planner().is_custom()
    }

    /// The kind as a command line names it without ambiguity.
    pub fn word(&self) -> String {
        self.for_planner().word()
    }

    pub(crate) fn for_planner(&self) -> planner::GroupKind {
        planner::GroupKind { group: self.group.clone(), kind: self.kind.clone() }
    }
}

impl From<(&'static str, &'static str)> for GroupKind {
    fn from((group, kind): (&'static str, &'static str)) -> Self {
        Self::new(group, kind)
    }
}

#[doc(hidden)]
impl From<&planner::GroupKind> for GroupKind {
    fn from(kind: &planner::GroupKind) -> Self {
        Self { group: kind.group.clone(), kind: kind.kind.clone() }
    }
}

impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.for_planner().fmt(f)
    }
}

/// One object, by kind, namespace and name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectRef {
    /// Its group and kind.
    #[serde(flatten)]
    pub kind: GroupKind,
    /// `None` for a cluster-scoped object.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Arc<str>>,
    /// Its name, which may contain characters that are not safe to print. `Display` escapes them.
    pub name: Arc<str>,
}

impl ObjectRef {
    /// An empty namespace means none, as it does in the Kubernetes API.
    pub fn new(kind: impl Into<GroupKind>, namespace: &str, name: &str) -> Self {
        let namespace = if namespace.is_empty() { None } else { Some(namespace.into()) };
        Self { kind: kind.into(), namespace, name: name.into() }
    }

    /// Whether it has this group and kind.
    pub fn is(&self, kind: (&'static str, &'static str)) -> bool {
        self.kind.parts() == kind
    }

    /// The namespace, or the empty string.
    pub fn ns(&self) -> &str {
        self.namespace.as_deref().unwrap_or("")
    }

    /// `namespace/name`, or the name alone, safe to print.
    pub fn path(&self) -> String {
        self.for_planner().path()
    }

    fn for_planner(&self) -> planner::ObjectRef {
        planner::ObjectRef { kind: self.kind.for_planner(), namespace: self.namespace.clone(), name: self.name.clone() }
    }
}

#[doc(hidden)]
impl From<&planner::ObjectRef> for ObjectRef {
    fn from(id: &planner::ObjectRef) -> Self {
        Self { kind: (&id.kind).into(), namespace: id.namespace.clone(), name: id.name.clone() }
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.for_planner().fmt(f)
    }
}
