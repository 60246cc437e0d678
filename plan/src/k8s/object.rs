//! A live object, cut down to what planning reads, so that a large cluster fits in little memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::installers::helm_record::HelmRecord;
use crate::k8s::identity::{GroupKind, Name, ObjectRef, Uid};
use crate::k8s::kinds::{self, *};
use crate::k8s::labels::StringMap;
use crate::k8s::workload::Workload;
use crate::util::json::Lookup;

/// Longer annotations are copies of manifests or other payloads, never marks.
const LONGEST_MARK: usize = 8192;
const LAST_APPLIED: &str = "kubectl.kubernetes.io/last-applied-configuration";

pub type LiveObject = Arc<Object>;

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
    Unread,
    Workload(Box<Workload>),
    Helm(Box<Result<HelmRecord, String>>),
    Body(Box<Value>),
}

#[derive(Debug)]
pub struct Object {
    pub id: ObjectRef,
    pub uid: Uid,
    pub version: Name,
    /// RFC 3339 in UTC, which sorts as text.
    pub created: Box<str>,
    pub terminating: bool,
    pub labels: StringMap,
    pub annotations: StringMap,
    pub finalizers: Vec<Name>,
    pub owners: Vec<Owner>,
    /// The field managers of anything but its status.
    pub managers: Vec<Box<str>>,
    /// Set on a CRD whose managed fields leave room for a conversion webhook; the others need not be read whole.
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
struct Metadata<'a> {
    name: Name,
    namespace: Option<Name>,
    uid: Uid,
    resource_version: Name,
    creation_timestamp: Option<Box<str>>,
    deletion_timestamp: Option<Box<str>>,
    labels: Option<BTreeMap<String, String>>,
    annotations: Option<BTreeMap<String, String>>,
    finalizers: Option<Vec<Name>>,
    owner_references: Option<Vec<Owner>>,
    #[serde(borrow)]
    managed_fields: Option<Vec<Managed<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Managed<'a> {
    manager: Box<str>,
    subresource: Box<str>,
    #[serde(borrow)]
    fields_v1: Option<&'a RawValue>,
}

impl Object {
    pub fn parse(kind: &GroupKind, json: &str, depth: Depth) -> serde_json::Result<Self> {
        let meta = serde_json::from_str::<Envelope>(json)?.metadata;
        let managed = meta.managed_fields.unwrap_or_default();
        let mentions_webhook = |entry: &Managed| entry.fields_v1.is_some_and(|raw| raw.get().contains("\"f:webhook\""));
        let is_mark = |(key, value): &(String, String)| value.len() <= LONGEST_MARK && key != LAST_APPLIED;
        let labels: StringMap = meta.labels.into_iter().flatten().collect();
        Ok(Self {
            id: ObjectRef { kind: kind.clone(), namespace: meta.namespace.filter(|n| !n.is_empty()), name: meta.name },
            uid: meta.uid,
            version: meta.resource_version,
            created: meta.creation_timestamp.unwrap_or_default(),
            terminating: meta.deletion_timestamp.is_some(),
            annotations: meta.annotations.into_iter().flatten().filter(is_mark).collect(),
            finalizers: meta.finalizers.unwrap_or_default(),
            owners: meta.owner_references.unwrap_or_default(),
            may_convert: kind.parts() == CRD && (managed.is_empty() || managed.iter().any(mentions_webhook)),
            managers: managed.into_iter().filter(|e| &*e.subresource != "status").map(|e| e.manager).collect(),
            detail: match depth {
                Depth::Metadata => Detail::Unread,
                Depth::Full => Detail::of(kind, &labels, serde_json::from_str(json)?),
            },
            labels,
        })
    }

    pub fn from_value(value: &Value, depth: Depth) -> serde_json::Result<Self> {
        Self::parse(
            &GroupKind::from_api_version(value.str("/apiVersion"), value.str("/kind")),
            &value.to_string(),
            depth,
        )
    }

    /// Stands in for a member that may exist but cannot be read.
    pub(crate) fn placeholder(id: &ObjectRef, uid: Option<&Uid>) -> Self {
        Self {
            id: id.clone(),
            uid: uid.cloned().unwrap_or_else(|| Uid(format!("unread {} {id}", id.kind.group).into())),
            version: "".into(),
            created: "".into(),
            terminating: false,
            labels: StringMap::default(),
            annotations: StringMap::default(),
            finalizers: Vec::new(),
            owners: Vec::new(),
            managers: Vec::new(),
            may_convert: false,
            detail: Detail::Unread,
        }
    }

    pub fn depth(&self) -> Depth {
        if matches!(self.detail, Detail::Unread) { Depth::Metadata } else { Depth::Full }
    }

    /// The object without its managed fields; null for a workload, and when only the metadata was read.
    pub fn body(&self) -> &Value {
        match &self.detail {
            Detail::Body(body) => body,
            _ => &Value::Null,
        }
    }

    pub(crate) fn workload(&self) -> Option<&Workload> {
        match &self.detail {
            Detail::Workload(workload) => Some(workload),
            _ => None,
        }
    }

    pub(crate) fn helm_record(&self) -> Option<&Result<HelmRecord, String>> {
        match &self.detail {
            Detail::Helm(record) => Some(record),
            _ => None,
        }
    }

    pub fn is(&self, kind: KnownKind) -> bool {
        self.id.is(kind)
    }

    pub fn has_finalizer(&self, name: &str) -> bool {
        self.finalizers.iter().any(|finalizer| **finalizer == *name)
    }

    /// The finalizers that some workload has to clear.
    pub fn controller_finalizers(&self) -> impl Iterator<Item = &Name> {
        self.finalizers.iter().filter(|finalizer| !kinds::is_control_plane_finalizer(finalizer))
    }

    pub fn needs_finalizing(&self) -> bool {
        self.controller_finalizers().next().is_some()
    }

    pub fn is_managed_by(&self, manager: &str) -> bool {
        self.managers.iter().any(|known| **known == *manager)
    }
}

impl Detail {
    fn of(kind: &GroupKind, labels: &StringMap, mut body: Value) -> Self {
        if WORKLOADS.contains(&kind.parts()) {
            return Self::Workload(Box::new(Workload::of(kind, &body)));
        }
        if matches!(kind.parts(), SECRET | CONFIG_MAP) && labels.has("owner", "helm") {
            return Self::Helm(Box::new(HelmRecord::decode(&body, kind.parts() == SECRET)));
        }
        if let Some(metadata) = body.get_mut("metadata").and_then(Value::as_object_mut) {
            metadata.remove("managedFields");
        }
        if kind.parts() == CRD {
            let versions = body.pointer_mut("/spec/versions").and_then(Value::as_array_mut);
            for version in versions.into_iter().flatten().filter_map(Value::as_object_mut) {
                version.remove("schema");
            }
        }
        Self::Body(Box::new(body))
    }
}
