//! The kinds that the server serves.

use kube_unwind_plan::util::json::Lookup;
use serde_json::Value;

use self::Scope::{Cluster, Namespaced};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Scope {
    Cluster,
    Namespaced,
}

pub struct Kind {
    pub group: String,
    pub kind: String,
    pub plural: String,
    pub versions: Vec<String>,
    pub scope: Scope,
    /// The name of the CRD that defines it. `None` for a built-in kind.
    pub crd: Option<String>,
}

const RBAC: &str = "rbac.authorization.k8s.io";

const BUILT_IN: [(&str, &str, Scope); 19] = [
    ("", "Namespace", Cluster),
    ("", "ConfigMap", Namespaced),
    ("", "Secret", Namespaced),
    ("", "ServiceAccount", Namespaced),
    ("", "Service", Namespaced),
    ("", "Pod", Namespaced),
    ("", "PersistentVolumeClaim", Namespaced),
    ("", "PersistentVolume", Cluster),
    ("", "Event", Namespaced),
    ("apps", "Deployment", Namespaced),
    ("apps", "ReplicaSet", Namespaced),
    ("apps", "StatefulSet", Namespaced),
    ("batch", "Job", Namespaced),
    ("coordination.k8s.io", "Lease", Namespaced),
    (RBAC, "Role", Namespaced),
    (RBAC, "RoleBinding", Namespaced),
    (RBAC, "ClusterRole", Cluster),
    (RBAC, "ClusterRoleBinding", Cluster),
    ("apiextensions.k8s.io", "CustomResourceDefinition", Cluster),
];

impl Kind {
    pub fn built_in() -> impl Iterator<Item = Self> {
        BUILT_IN.into_iter().map(|(group, kind, scope)| Self {
            group: group.into(),
            kind: kind.into(),
            plural: format!("{}s", kind.to_lowercase()),
            versions: vec!["v1".into()],
            scope,
            crd: None,
        })
    }

    pub fn defined_by(crd: &Value) -> Self {
        let served = crd.items("/spec/versions").iter().filter(|version| version.is_true("/served"));
        Self {
            group: crd.str("/spec/group").into(),
            kind: crd.str("/spec/names/kind").into(),
            plural: crd.str("/spec/names/plural").into(),
            versions: served.map(|version| version.str("/name").into()).collect(),
            scope: if crd.str("/spec/scope") == "Cluster" { Cluster } else { Namespaced },
            crd: Some(crd.str("/metadata/name").into()),
        }
    }

    pub fn group_kind(&self) -> (&str, &str) {
        (&self.group, &self.kind)
    }

    pub fn has_generation(&self) -> bool {
        !matches!(self.group.as_str(), "" | RBAC | "coordination.k8s.io")
    }

    pub fn api_version(&self, version: &str) -> String {
        if self.group.is_empty() { version.into() } else { format!("{}/{version}", self.group) }
    }
}
