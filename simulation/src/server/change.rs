//! What the server's history is made of.

use std::fmt;
use std::sync::Arc;

use kube_unwind_plan::util::json::Lookup;
use serde_json::Value;
use tokio::time::Instant;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Actor {
    Unwind,
    GarbageCollector,
    NamespaceController,
    CrdFinalizer,
    /// The workload controllers, the kubelet and the volume controllers.
    ControlPlane,
    /// Helm or Flux.
    Installer,
    Operator,
    Person,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub group: String,
    pub kind: String,
    /// Empty for a cluster-scoped object.
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn new(group: &str, kind: &str, namespace: &str, name: &str) -> Self {
        Self { group: group.into(), kind: kind.into(), namespace: namespace.into(), name: name.into() }
    }

    pub fn of(object: &Value) -> Self {
        let metadata = &object["metadata"];
        Self::new(group_of(object), object.str("/kind"), metadata.str("/namespace"), metadata.str("/name"))
    }

    pub(super) fn named((group, kind): (&str, &str), namespace: &str, name: &str) -> Self {
        Self::new(group, kind, namespace, name)
    }

    pub(super) fn group_kind(&self) -> (&str, &str) {
        (&self.group, &self.kind)
    }
}

/// The API group of an object or of an owner reference.
pub(super) fn group_of(object: &Value) -> &str {
    object.str("/apiVersion").split_once('/').map_or("", |(group, _)| group)
}

impl fmt::Display for Key {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.namespace.is_empty() {
            write!(formatter, "{} {}", self.kind, self.name)
        } else {
            write!(formatter, "{} {}/{}", self.kind, self.namespace, self.name)
        }
    }
}

#[derive(Clone, Debug)]
pub struct Change {
    pub at: Instant,
    pub actor: Actor,
    pub kind: ChangeKind,
    pub key: Key,
    pub uid: String,
    /// The object after the change. For `Removed`, it is the object as it last was.
    pub object: Arc<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    Created,
    Updated,
    /// Logged once for each UID, when its deletion is first accepted. If nothing holds it, `Removed` follows at once.
    DeletionBegan,
    Removed,
}
