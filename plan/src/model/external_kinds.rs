//! What a rules file says about the kinds that stand for something outside the cluster.

use serde::Deserialize;
use serde_json::Value;

use crate::k8s::object::Object;
use crate::model::rules::{Condition, matches_pattern};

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
    /// The first of these fields that is set has the resource's ID in the cloud.
    #[serde(default)]
    pub id: Vec<String>,
    pub size: Option<String>,
    /// If one of these holds, the resource is not destroyed with the object.
    #[serde(default)]
    outlives_if: Vec<Condition>,
}

impl ExternalKind {
    pub(super) const KEYS: &[&str] = &["what", "groups", "kinds", "when", "finalized", "id", "size", "outlivesIf"];

    pub(super) fn validate(&self) -> Result<(), &'static str> {
        if self.groups.is_empty() || self.groups.iter().any(|group| group == "*") {
            return Err("an entry of externalResources needs API groups, each of which may start with \"*.\"");
        }
        let conditions = self.when.iter().chain(&self.outlives_if).map(|condition| &condition.field);
        if !self.id.iter().chain(&self.size).chain(conditions).all(|field| field.starts_with('/')) {
            return Err("a field is written as a JSON pointer, such as /status/id");
        }
        Ok(())
    }

    pub(super) fn applies_to(&self, object: &Object) -> bool {
        let kind = &object.id.kind;
        let body = object.body().unwrap_or(&Value::Null);
        self.groups.iter().any(|pattern| matches_pattern(pattern, &kind.group))
            && (self.kinds.is_empty() || self.kinds.iter().any(|pattern| matches_pattern(pattern, &kind.kind)))
            && (!self.finalized || object.needs_finalizing())
            && self.when.iter().all(|condition| condition.is_met_by(body))
    }

    pub fn outlives(&self, body: &Value) -> bool {
        self.outlives_if.iter().any(|condition| condition.is_met_by(body))
    }
}
