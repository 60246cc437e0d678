//! The fields of a pod spec that name other objects.

use serde::Deserialize;
use serde_json::Value;

use super::kinds::{
    CONFIG_MAP, CSI_DRIVER, KnownKind, POD_GROUP, PRIORITY_CLASS, PVC, RESOURCE_CLAIM, RESOURCE_CLAIM_TEMPLATE,
    RUNTIME_CLASS, SECRET, STORAGE_CLASS,
};
use crate::util::decode::{empty_as_none, null_as_default};
use crate::util::json::Lookup;

/// The kinds that a pod spec can name, besides its ServiceAccount and its Node.
pub const USED_KINDS: [KnownKind; 10] = [
    STORAGE_CLASS,
    SECRET,
    CONFIG_MAP,
    PVC,
    CSI_DRIVER,
    PRIORITY_CLASS,
    RUNTIME_CLASS,
    RESOURCE_CLAIM,
    RESOURCE_CLAIM_TEMPLATE,
    POD_GROUP,
];

/// An object that a pod spec names, in the pod's own namespace or cluster-wide.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct UsedObject {
    pub kind: KnownKind,
    pub name: Box<str>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    #[serde(deserialize_with = "empty_as_none")]
    pub service_account_name: Option<String>,
    /// The older spelling of `serviceAccountName`.
    #[serde(deserialize_with = "empty_as_none")]
    pub service_account: Option<String>,
    #[serde(deserialize_with = "empty_as_none")]
    pub node_name: Option<String>,
    pub host_network: Option<bool>,
    pub priority_class_name: Option<String>,
    runtime_class_name: Option<String>,
    scheduling_group: Option<Named>,
    #[serde(deserialize_with = "null_as_default")]
    resource_claims: Vec<PodResourceClaim>,
    #[serde(deserialize_with = "null_as_default")]
    image_pull_secrets: Vec<Named>,
    #[serde(deserialize_with = "null_as_default")]
    volumes: Vec<Volume>,
    #[serde(deserialize_with = "null_as_default")]
    init_containers: Vec<ContainerSpec>,
    #[serde(deserialize_with = "null_as_default")]
    pub containers: Vec<ContainerSpec>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PodResourceClaim {
    resource_claim_name: Option<String>,
    resource_claim_template_name: Option<String>,
}

/// Any reference that has a name, under one of the keys that pod specs use for it.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Named {
    #[serde(alias = "secretName", alias = "claimName", alias = "podGroupName")]
    name: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    secret: Option<Named>,
    config_map: Option<Named>,
    persistent_volume_claim: Option<Named>,
    csi: Option<CsiVolume>,
    projected: Option<Projection>,
    host_path: Option<HostPath>,
    ephemeral: Value,
    /// A volume has only one source.
    #[serde(
        alias = "azureFile",
        alias = "cephfs",
        alias = "cinder",
        alias = "flexVolume",
        alias = "rbd",
        alias = "scaleIO",
        alias = "storageos"
    )]
    iscsi: Value,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct HostPath {
    #[serde(deserialize_with = "null_as_default")]
    path: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct CsiVolume {
    driver: Option<String>,
    node_publish_secret_ref: Option<Named>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Projection {
    #[serde(deserialize_with = "null_as_default")]
    sources: Vec<DataSource>,
}

/// A Secret or ConfigMap in a projected volume, in `envFrom` or in `valueFrom`.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct DataSource {
    #[serde(alias = "secretRef", alias = "secretKeyRef")]
    secret: Option<Named>,
    #[serde(alias = "configMapRef", alias = "configMapKeyRef")]
    config_map: Option<Named>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerSpec {
    pub image: Box<str>,
    #[serde(deserialize_with = "null_as_default")]
    pub command: Vec<Box<str>>,
    #[serde(deserialize_with = "null_as_default")]
    pub args: Vec<Box<str>>,
    #[serde(deserialize_with = "null_as_default")]
    pub env: Vec<EnvVar>,
    #[serde(deserialize_with = "null_as_default")]
    pub env_from: Vec<DataSource>,
    pub lifecycle: Value,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EnvVar {
    pub name: Box<str>,
    #[serde(deserialize_with = "null_as_default")]
    pub value: Box<str>,
    pub value_from: Option<DataSource>,
}

impl PodSpec {
    /// Whether the pod mounts a path of its node that has a file or directory with this name in it.
    pub fn mounts_from_host(&self, name: &str) -> bool {
        let mut paths = self.volumes.iter().filter_map(|volume| volume.host_path.as_ref());
        paths.any(|host| host.path.split('/').any(|part| part == name))
    }

    pub fn used_objects(&self) -> Vec<UsedObject> {
        let mut used = UsedObjects::default();
        used.add_name(PRIORITY_CLASS, self.priority_class_name.as_deref());
        used.add_name(RUNTIME_CLASS, self.runtime_class_name.as_deref());
        used.add(POD_GROUP, self.scheduling_group.as_ref());
        for claim in &self.resource_claims {
            used.add_name(RESOURCE_CLAIM, claim.resource_claim_name.as_deref());
            used.add_name(RESOURCE_CLAIM_TEMPLATE, claim.resource_claim_template_name.as_deref());
        }
        for secret in &self.image_pull_secrets {
            used.add(SECRET, Some(secret));
        }
        for volume in &self.volumes {
            used.add_volume(volume);
        }
        for container in self.init_containers.iter().chain(&self.containers) {
            let variables = container.env.iter().filter_map(|variable| variable.value_from.as_ref());
            for source in variables.chain(&container.env_from) {
                used.add_source(source);
            }
        }

        used.0.sort();
        used.0.dedup();
        used.0
    }
}

#[derive(Default)]
struct UsedObjects(Vec<UsedObject>);

impl UsedObjects {
    fn add_name(&mut self, kind: KnownKind, name: Option<&str>) {
        if let Some(name) = name
            && !name.is_empty()
        {
            self.0.push(UsedObject { kind, name: name.into() });
        }
    }

    fn add(&mut self, kind: KnownKind, reference: Option<&Named>) {
        self.add_name(kind, reference.and_then(|reference| reference.name.as_deref()));
    }

    fn add_source(&mut self, source: &DataSource) {
        self.add(SECRET, source.secret.as_ref());
        self.add(CONFIG_MAP, source.config_map.as_ref());
    }

    fn add_volume(&mut self, volume: &Volume) {
        self.add(SECRET, volume.secret.as_ref());
        self.add(CONFIG_MAP, volume.config_map.as_ref());
        self.add(PVC, volume.persistent_volume_claim.as_ref());
        self.add_name(SECRET, volume.iscsi.text("/secretRef/name").or(volume.iscsi.text("/secretName")));
        self.add_name(STORAGE_CLASS, volume.ephemeral.text("/volumeClaimTemplate/spec/storageClassName"));
        if let Some(csi) = &volume.csi {
            self.add_name(CSI_DRIVER, csi.driver.as_deref());
            self.add(SECRET, csi.node_publish_secret_ref.as_ref());
        }
        if let Some(projection) = &volume.projected {
            for source in &projection.sources {
                self.add_source(source);
            }
        }
    }
}
