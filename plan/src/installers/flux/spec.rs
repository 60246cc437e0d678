//! The fields that Flux's kinds have in common.

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::json;

use crate::installers::entries::IdList;
use crate::installers::{Suspend, SuspendPatch, marks};
use crate::k8s::identity::{GroupKind, ObjectRef};
use crate::k8s::object::Object;
use crate::model::error::Result;
use crate::model::inventory::Inventory;
use crate::model::marks::InstallerId;
use crate::model::policy::Policy;
use crate::model::target::Source;
use crate::util::decode::{empty_as_none, null_as_default};

pub const KUBE_CONFIG_IS_SET: &str = "spec.kubeConfig is set";

pub fn suspend_by_spec() -> Suspend {
    Suspend::Patch(SuspendPatch { patch: json!({"spec": {"suspend": true}}), blocks_finalizer: false })
}

/// An object that applies manifests and lists them in its status.
#[derive(Deserialize)]
pub struct Applier {
    #[serde(default, deserialize_with = "null_as_default")]
    pub spec: Spec,
    #[serde(default, deserialize_with = "null_as_default")]
    status: Status,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Spec {
    pub kube_config: Option<IgnoredAny>,
    pub prune: Option<bool>,
    #[serde(default, deserialize_with = "null_as_default")]
    deletion_policy: DeletionPolicy,
    #[serde(default, deserialize_with = "null_as_default")]
    depends_on: Vec<Dependency>,
}

#[derive(Default, Deserialize)]
enum DeletionPolicy {
    #[default]
    #[serde(alias = "")]
    MirrorPrune,
    Delete,
    WaitForTermination,
    Orphan,
}

#[derive(Default, Deserialize)]
struct Status {
    #[serde(default, deserialize_with = "null_as_default")]
    inventory: IdList,
}

impl Applier {
    pub fn inventory(&self, installer: InstallerId, object: &Object) -> Result<Inventory> {
        if self.spec.kube_config.is_some() {
            return Ok(Inventory::in_other_cluster(object, KUBE_CONFIG_IS_SET));
        }

        let members = self.status.inventory.members(&object.id, &self.member_policy(&object.id))?;
        let mark = marks::of_installer_object(installer, object);
        let mut inventory = Inventory::of_installer_object(object, Some(mark), members);
        inventory.depends_on = self.spec.depends_on.iter().map(|dependency| dependency.source(&object.id)).collect();
        Ok(inventory)
    }

    fn member_policy(&self, id: &ObjectRef) -> Policy {
        match self.spec.deletion_policy {
            DeletionPolicy::Orphan => Policy::kept_by(&format!("deletionPolicy: Orphan on {id}")),
            DeletionPolicy::MirrorPrune if self.spec.prune == Some(false) => {
                Policy::kept_by(&format!("prune: false on {id}"))
            }
            DeletionPolicy::MirrorPrune | DeletionPolicy::Delete | DeletionPolicy::WaitForTermination => {
                Policy::default()
            }
        }
    }
}

/// An entry of `spec.dependsOn`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Dependency {
    #[serde(default, deserialize_with = "null_as_default")]
    api_version: String,
    #[serde(default, deserialize_with = "empty_as_none")]
    kind: Option<String>,
    #[serde(default, deserialize_with = "empty_as_none")]
    namespace: Option<String>,
    name: String,
}

impl Dependency {
    /// The kind and the namespace default to those of the object that has the dependency.
    pub fn source(&self, dependent: &ObjectRef) -> Source {
        let kind = match &self.kind {
            Some(kind) => GroupKind::from_api_version(&self.api_version, kind),
            None => dependent.kind.clone(),
        };
        let namespace = self.namespace.as_deref().unwrap_or(dependent.ns());
        Source::InstallerObject(ObjectRef::new(kind, namespace, &self.name))
    }
}
