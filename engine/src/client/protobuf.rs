//! A page of metadata in Kubernetes' protobuf encoding, which costs the server half the time of JSON.
//!
//! The field numbers are those of `generated.proto` in `k8s.io/apimachinery`.

use std::collections::BTreeMap;

use bytes::Bytes;
use jiff::Timestamp;
use kube_unwind_plan::k8s::identity::GroupKind;
use kube_unwind_plan::k8s::object::{ManagedFields, Metadata, Object, Owner};
use prost::Message;

use super::reads::Page;

pub const METADATA_LIST: &str = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";
const MAGIC: &[u8] = b"k8s\0";

/// `None` if the reply is anything but such a page.
pub(super) fn decode(kind: &GroupKind, reply: &Bytes) -> Option<Page> {
    let envelope = Envelope::decode(reply.slice_ref(reply.strip_prefix(MAGIC)?)).ok()?;
    let list = List::decode(envelope.raw).ok().filter(|_| envelope.types.kind == "PartialObjectMetadataList")?;
    let objects = list.items.into_iter().map(|item| item.metadata.into_object(kind)).collect::<Option<_>>()?;
    Some(Page { objects, resource_version: list.metadata.resource_version, token: list.metadata.r#continue })
}

impl ObjectMeta {
    fn into_object(self, kind: &GroupKind) -> Option<Object> {
        let time = |time: Option<Time>| Some(Timestamp::from_second(time?.seconds).ok()?.to_string().into());
        let mut managed_fields = Vec::new();
        for entry in &self.managed_fields {
            managed_fields.push(ManagedFields {
                manager: entry.manager.as_str().into(),
                subresource: entry.subresource.as_str().into(),
                time: time(entry.time),
                fields_v1: Some(str::from_utf8(&entry.fields_v1.raw).ok()?),
            });
        }
        let owner = |owner: OwnerReference| Owner {
            api_version: owner.api_version.into(),
            kind: owner.kind.into(),
            name: owner.name.into(),
            uid: owner.uid.as_str().into(),
            controller: owner.controller,
            block_owner_deletion: owner.block_owner_deletion,
        };

        let metadata = Metadata {
            name: self.name.into(),
            generate_name: (!self.generate_name.is_empty()).then(|| self.generate_name.into()),
            namespace: Some(self.namespace.into()),
            uid: (!self.uid.is_empty()).then(|| self.uid.as_str().into())?,
            resource_version: self.resource_version.into(),
            generation: (self.generation != 0).then_some(self.generation),
            creation_timestamp: time(self.creation_timestamp),
            deletion_timestamp: time(self.deletion_timestamp),
            labels: Some(self.labels),
            annotations: Some(self.annotations),
            finalizers: Some(self.finalizers.into_iter().map(Into::into).collect()),
            owner_references: Some(self.owner_references.into_iter().map(owner).collect()),
            managed_fields: Some(managed_fields),
        };
        Some(Object::of_metadata(kind, metadata))
    }
}

#[derive(Message)]
struct Envelope {
    #[prost(message, required, tag = "1")]
    types: TypeMeta,
    #[prost(bytes = "bytes", tag = "2")]
    raw: Bytes,
}

#[derive(Message)]
struct TypeMeta {
    #[prost(string, tag = "2")]
    kind: String,
}

#[derive(Message)]
struct List {
    #[prost(message, required, tag = "1")]
    metadata: ListMeta,
    #[prost(message, repeated, tag = "2")]
    items: Vec<Item>,
}

#[derive(Message)]
struct ListMeta {
    #[prost(string, tag = "2")]
    resource_version: String,
    #[prost(string, tag = "3")]
    r#continue: String,
}

#[derive(Message)]
struct Item {
    #[prost(message, required, tag = "1")]
    metadata: ObjectMeta,
}

#[derive(Message)]
struct ObjectMeta {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    generate_name: String,
    #[prost(string, tag = "3")]
    namespace: String,
    #[prost(string, tag = "5")]
    uid: String,
    #[prost(string, tag = "6")]
    resource_version: String,
    #[prost(int64, tag = "7")]
    generation: i64,
    #[prost(message, optional, tag = "8")]
    creation_timestamp: Option<Time>,
    #[prost(message, optional, tag = "9")]
    deletion_timestamp: Option<Time>,
    #[prost(btree_map = "string, string", tag = "11")]
    labels: BTreeMap<String, String>,
    #[prost(btree_map = "string, string", tag = "12")]
    annotations: BTreeMap<String, String>,
    #[prost(message, repeated, tag = "13")]
    owner_references: Vec<OwnerReference>,
    #[prost(string, repeated, tag = "14")]
    finalizers: Vec<String>,
    #[prost(message, repeated, tag = "17")]
    managed_fields: Vec<ManagedFieldsEntry>,
}

#[derive(Clone, Copy, Message)]
struct Time {
    #[prost(int64, tag = "1")]
    seconds: i64,
}

#[derive(Message)]
struct OwnerReference {
    #[prost(string, tag = "1")]
    kind: String,
    #[prost(string, tag = "3")]
    name: String,
    #[prost(string, tag = "4")]
    uid: String,
    #[prost(string, tag = "5")]
    api_version: String,
    #[prost(bool, optional, tag = "6")]
    controller: Option<bool>,
    #[prost(bool, optional, tag = "7")]
    block_owner_deletion: Option<bool>,
}

#[derive(Message)]
struct ManagedFieldsEntry {
    #[prost(string, tag = "1")]
    manager: String,
    #[prost(message, optional, tag = "4")]
    time: Option<Time>,
    #[prost(message, required, tag = "7")]
    fields_v1: FieldsV1,
    #[prost(string, tag = "8")]
    subresource: String,
}

#[derive(Message)]
struct FieldsV1 {
    #[prost(bytes = "bytes", tag = "1")]
    raw: Bytes,
}
