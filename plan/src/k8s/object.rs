//! A live object, cut down to what planning reads, so that a large cluster fits in little memory.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::Arc;

use serde::{Deserialize, Deserializer};
use serde_json::Value;
use serde_json::value::RawValue;

use super::identity::{GroupKind, Name, ObjectRef, Uid};
use super::kinds::{
    self, CONFIG_MAP, CONTROLLER_REVISION, CRD, ENDPOINT_SLICE, ENDPOINTS, KnownKind, LEASE, NAMESPACE, POD, PVC,
    SECRET, SERVICE_ACCOUNT, WORKLOADS,
};
use super::labels::StringMap;
use super::shapes::{self, Shape};
use super::workload::Workload;
use crate::util::decode::JsonError;
use crate::util::json::Lookup;
use crate::util::nesting;

/// Longer annotations are copies of manifests or other payloads, never marks.
const LONGEST_MARK: usize = 8192;
/// A list of objects, which may be of any length.
pub const DEPENDS_ON: &str = "config.kubernetes.io/depends-on";
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub type LiveObject = Arc<Object>;

/// How much of an object is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Depth {
    Metadata,
    Full,
}

impl Depth {
    /// How much of a kind the ordering rules read. They never read the values in a Secret.
    pub fn for_planning(kind: &GroupKind) -> Self {
        match kind.parts() {
            SECRET | CONFIG_MAP | CRD | NAMESPACE | ENDPOINTS | ENDPOINT_SLICE | CONTROLLER_REVISION | LEASE => {
                Self::Metadata
            }
            _ => Self::Full,
        }
    }
}

/// An entry of `metadata.ownerReferences`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Owner {
    pub api_version: Box<str>,
    pub kind: Box<str>,
    pub name: Box<str>,
    pub uid: Uid,
    pub controller: Option<bool>,
    pub block_owner_deletion: Option<bool>,
}

impl Owner {
    pub fn kind(&self) -> GroupKind {
        GroupKind::from_api_version(&self.api_version, &self.kind)
    }
}

#[derive(Debug)]
enum Detail {
    MetadataOnly,
    /// Pods are many and large, so a workload keeps only a summary.
    Workload(Box<Workload>),
    Body(Box<Body>),
}

#[derive(Debug)]
struct Body {
    json: Value,
    shape: Option<Shape>,
}

#[derive(Debug)]
pub struct Object {
    pub id: ObjectRef,
    pub uid: Uid,
    generate_name: Option<Name>,
    /// Its `resourceVersion`.
    pub version: Name,
    /// Rises when its spec changes.
    pub generation: Option<i64>,
    /// RFC 3339 in UTC, which sorts as text.
    pub created: Box<str>,
    pub terminating: bool,
    pub labels: StringMap,
    pub annotations: StringMap,
    pub finalizers: Vec<Name>,
    /// The field manager that set each finalizer, where its managed fields show that.
    finalizer_managers: BTreeMap<Name, Box<str>>,
    pub owners: Vec<Owner>,
    /// The field managers of anything but its status.
    pub managers: Vec<Box<str>>,
    /// The field manager that created a PVC. It set the access modes, which cannot change.
    pub pvc_creator: Option<Box<str>>,
    /// The field managers of a StatefulSet's replicas. One that has set them through `scale` has the empty name.
    pub replicas_managers: Box<[Box<str>]>,
    /// When each field manager of a CRD last changed it, in RFC 3339. Other kinds have none.
    pub crd_writes: Box<[(Box<str>, Box<str>)]>,
    /// Set on a CRD that may have a conversion webhook, going by its managed fields. Other CRDs need not be read whole.
    pub may_convert: bool,
    detail: Detail,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata<'a> {
    pub name: Name,
    pub generate_name: Option<Name>,
    pub namespace: Option<Name>,
    pub uid: Uid,
    pub resource_version: Name,
    pub generation: Option<i64>,
    pub creation_timestamp: Option<Box<str>>,
    pub deletion_timestamp: Option<Box<str>>,
    pub labels: Option<BTreeMap<String, String>>,
    pub annotations: Option<BTreeMap<String, String>>,
    pub finalizers: Option<Vec<Name>>,
    pub owner_references: Option<Vec<Owner>>,
    #[serde(borrow)]
    pub managed_fields: Option<Vec<ManagedFields<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ManagedFields<'a> {
    pub manager: Box<str>,
    pub subresource: Box<str>,
    pub time: Option<Box<str>>,
    /// As JSON.
    #[serde(borrow, deserialize_with = "json_text")]
    pub fields_v1: Option<&'a str>,
}

fn json_text<'de, D: Deserializer<'de>>(value: D) -> Result<Option<&'de str>, D::Error> {
    Ok(Option::<&RawValue>::deserialize(value)?.map(RawValue::get))
}

impl Metadata<'_> {
    fn finalizer_managers(&self) -> BTreeMap<Name, Box<str>> {
        let mut managers = BTreeMap::new();
        for finalizer in self.finalizers.as_deref().unwrap_or_default() {
            // A finalizer's key among the managed fields is `v:"NAME"`, with the quotes escaped.
            let key = format!(r#""v:\"{finalizer}\"""#);
            let mut entries = self.managed_fields.as_deref().unwrap_or_default().iter();
            if let Some(entry) = entries.find(|entry| entry.fields_v1.is_some_and(|fields| fields.contains(&key))) {
                managers.insert(finalizer.clone(), entry.manager.clone());
            }
        }
        managers
    }
}

impl ManagedFields<'_> {
    fn sets_access_modes(&self) -> bool {
        self.subresource.is_empty() && self.fields_v1.is_some_and(|fields| fields.contains("\"f:accessModes\""))
    }

    fn mentions_webhook(&self) -> bool {
        self.fields_v1.is_some_and(|fields| fields.contains("\"f:webhook\""))
    }
}

fn pvc_creator(kind: &GroupKind, managed: &[ManagedFields]) -> Option<Box<str>> {
    if kind.parts() != PVC {
        return None;
    }
    managed.iter().find(|entry| entry.sets_access_modes()).map(|entry| entry.manager.clone())
}

fn replicas_managers(kind: &GroupKind, managed: &[ManagedFields]) -> Box<[Box<str>]> {
    let sets_replicas = |entry: &&ManagedFields| {
        kind.parts() == kinds::STATEFUL_SET
            && &*entry.subresource != "status"
            && entry.fields_v1.is_some_and(|fields| fields.contains("\"f:replicas\""))
    };
    let name = |entry: &ManagedFields| if entry.subresource.is_empty() { entry.manager.clone() } else { "".into() };
    managed.iter().filter(sets_replicas).map(name).collect()
}

/// Whether an annotation is small enough to be an installer's mark or a policy. Others are dropped to save memory.
pub fn may_be_mark(key: &str, value: &str) -> bool {
    key == DEPENDS_ON || (value.len() <= LONGEST_MARK && key != LAST_APPLIED)
}

impl Object {
    pub fn parse(kind: &GroupKind, json: &str, depth: Depth) -> Result<Self, JsonError> {
        let metadata = serde_json::from_str::<Envelope>(json)?.metadata;
        let detail = match depth {
            Depth::Metadata => Detail::MetadataOnly,
            Depth::Full => Detail::parse(kind, nesting::parse(json.as_bytes())?)?,
        };
        Ok(Self { detail, ..Self::of_metadata(kind, metadata) })
    }

    pub fn of_metadata(kind: &GroupKind, metadata: Metadata) -> Self {
        let finalizer_managers = metadata.finalizer_managers();
        let managed = metadata.managed_fields.unwrap_or_default();
        let pvc_creator = pvc_creator(kind, &managed);
        let replicas_managers = replicas_managers(kind, &managed);
        let may_convert =
            kind.parts() == CRD && (managed.is_empty() || managed.iter().any(ManagedFields::mentions_webhook));
        let of_crd = managed.iter().filter(|entry| kind.parts() == CRD && entry.subresource.is_empty());
        let crd_writes = of_crd.filter_map(|entry| Some((entry.manager.clone(), entry.time.clone()?))).collect();
        let managers = managed.into_iter().filter(|entry| &*entry.subresource != "status").map(|entry| entry.manager);

        let mut annotations = metadata.annotations.unwrap_or_default();
        annotations.retain(|key, value| may_be_mark(key, value));

        let namespace = metadata.namespace.filter(|namespace| !namespace.is_empty());
        Self {
            id: ObjectRef { kind: kind.clone(), namespace, name: metadata.name },
            uid: metadata.uid,
            generate_name: metadata.generate_name,
            version: metadata.resource_version,
            generation: metadata.generation,
            finalizer_managers,
            created: metadata.creation_timestamp.unwrap_or_default(),
            terminating: metadata.deletion_timestamp.is_some(),
            labels: metadata.labels.unwrap_or_default().into_iter().collect(),
            annotations: annotations.into_iter().collect(),
            finalizers: metadata.finalizers.unwrap_or_default(),
            owners: metadata.owner_references.unwrap_or_default(),
            managers: managers.collect(),
            pvc_creator,
            replicas_managers,
            crd_writes,
            may_convert,
            detail: Detail::MetadataOnly,
        }
    }

    pub fn from_value(value: &Value, depth: Depth) -> Result<Self, JsonError> {
        let kind = GroupKind::from_api_version(value.str("/apiVersion"), value.str("/kind"));
        Self::parse(&kind, &value.to_string(), depth)
    }

    /// Stands in for an object that may exist but cannot be read.
    pub(crate) fn placeholder(id: &ObjectRef, uid: Option<&Uid>) -> Self {
        let made_up = || Uid(format!("unread {}/{}/{}/{}", id.kind.group, id.kind.kind, id.ns(), id.name).into());
        let metadata = Metadata { uid: uid.cloned().unwrap_or_else(made_up), ..Metadata::default() };
        Self { id: id.clone(), may_convert: false, ..Self::of_metadata(&id.kind, metadata) }
    }

    pub fn depth(&self) -> Depth {
        match self.detail {
            Detail::MetadataOnly => Depth::Metadata,
            Detail::Workload(_) | Detail::Body(_) => Depth::Full,
        }
    }

    /// The object without its managed fields and long annotations. `None` for a workload, and when only the metadata was read.
    pub fn body(&self) -> Option<&Value> {
        match &self.detail {
            Detail::Body(body) => Some(&body.json),
            Detail::MetadataOnly | Detail::Workload(_) => None,
        }
    }

    /// The body, in which every field is missing if it was not read.
    pub fn body_or_null(&self) -> &Value {
        self.body().unwrap_or(&Value::Null)
    }

    pub fn workload(&self) -> Option<&Workload> {
        match &self.detail {
            Detail::Workload(workload) => Some(workload),
            Detail::MetadataOnly | Detail::Body(_) => None,
        }
    }

    pub fn shape(&self) -> Option<&Shape> {
        match &self.detail {
            Detail::Body(body) => body.shape.as_ref(),
            Detail::MetadataOnly | Detail::Workload(_) => None,
        }
    }

    pub fn calls(&self) -> Vec<shapes::ServiceCall<'_>> {
        self.shape().map(Shape::calls).unwrap_or_default()
    }

    pub fn as_pv(&self) -> Option<&shapes::Pv> {
        if let Shape::Pv(pv) = self.shape()? { Some(pv) } else { None }
    }

    pub fn as_pvc(&self) -> Option<&shapes::Pvc> {
        if let Shape::Pvc(pvc) = self.shape()? { Some(pvc) } else { None }
    }

    pub fn as_role(&self) -> Option<&shapes::Role> {
        if let Shape::Role(role) = self.shape()? { Some(role) } else { None }
    }

    pub fn as_service(&self) -> Option<&shapes::Service> {
        if let Shape::Service(service) = self.shape()? { Some(service) } else { None }
    }

    pub fn is(&self, kind: KnownKind) -> bool {
        self.id.is(kind)
    }

    /// Whether the control plane puts it into every namespace.
    pub fn is_in_every_namespace(&self) -> bool {
        matches!(
            (self.id.kind.parts(), &*self.id.name),
            (SERVICE_ACCOUNT, "default") | (CONFIG_MAP, "kube-root-ca.crt")
        )
    }

    /// Whether it only pictures a pod that a kubelet runs from a file.
    pub fn is_static_pod(&self) -> bool {
        self.is(POD) && self.annotations.get("kubernetes.io/config.mirror").is_some()
    }

    pub fn is_owned_by(&self, owner: &Uid) -> bool {
        self.owners.iter().any(|reference| reference.uid == *owner)
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers.iter().any(|finalizer| **finalizer == *name)
    }

    /// The finalizers that some workload has to clear.
    pub fn controller_finalizers(&self) -> impl Iterator<Item = &Name> {
        self.finalizers.iter().filter(|finalizer| !kinds::is_control_plane_finalizer(finalizer))
    }

    pub fn manager_of_finalizer(&self, finalizer: &str) -> Option<&str> {
        self.finalizer_managers.get(finalizer).map(|manager| &**manager)
    }

    pub fn needs_finalizing(&self) -> bool {
        self.controller_finalizers().next().is_some()
    }

    /// Whether this is a workload that writes as the field manager. A field manager is named after its program, as the
    /// workload, its image or its command usually is.
    pub fn runs_program(&self, manager: &str) -> bool {
        let Some(pods) = self.workload() else { return false };
        *self.id.name == *manager || pods.containers.iter().any(|container| container.runs(manager))
    }

    /// The Deployment of a pod, going by the name of its ReplicaSet, which is `DEPLOYMENT-HASH`.
    pub fn deployment_name(&self) -> Option<&str> {
        let [replica_set] = &self.owners[..] else { return None };
        replica_set.name.strip_suffix(self.labels.get("pod-template-hash")?)?.strip_suffix('-')
    }

    /// What this object has in common with one that is created in its place: its name, or else its `generateName`.
    pub fn series(&self) -> ObjectRef {
        match &self.generate_name {
            // An owner has many children with one prefix, and they do not replace each other.
            Some(prefix) if self.owners.is_empty() => ObjectRef { name: prefix.clone(), ..self.id.clone() },
            _ => self.id.clone(),
        }
    }

    /// Whether this is a PersistentVolume whose driver destroys the disk. It does that when the volume is released, or when
    /// it is deleted with the driver's finalizer on it. Deleting any other volume only hides its disk.
    pub fn has_disk_to_reclaim(&self) -> bool {
        let Some(volume) = self.as_pv().filter(|volume| volume.is_deleted_with_its_claim()) else { return false };
        (volume.claim().is_some() && volume.status.phase != shapes::PvPhase::Failed) || self.needs_finalizing()
    }

    pub fn is_managed_by(&self, manager: &str) -> bool {
        self.managers.iter().any(|known| **known == *manager)
    }
}

impl Detail {
    fn parse(kind: &GroupKind, mut json: Value) -> Result<Self, JsonError> {
        if WORKLOADS.contains(&kind.parts()) {
            return Ok(Self::Workload(Box::new(Workload::parse(kind, &json)?)));
        }

        if let Some(Value::Object(metadata)) = json.get_mut("metadata") {
            metadata.remove("managedFields");
            if let Some(Value::Object(annotations)) = metadata.get_mut("annotations") {
                annotations.retain(|key, value| may_be_mark(key, value.as_str().unwrap_or("")));
            }
        }
        if kind.parts() == CRD {
            remove_schemas(&mut json);
        }
        let shape = Shape::parse(kind, &json)?;
        Ok(Self::Body(Box::new(Body { json, shape })))
    }
}

/// A CRD's schemas can be megabytes, and nothing reads them.
fn remove_schemas(crd: &mut Value) {
    let Some(Value::Array(versions)) = crd.pointer_mut("/spec/versions") else { return };
    for version in versions.iter_mut().filter_map(Value::as_object_mut) {
        version.remove("schema");
    }
}
