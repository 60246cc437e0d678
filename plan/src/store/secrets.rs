//! How a value is kept in Secrets: gzipped JSON in a head, and in shards when one Secret is too small.
//!
//! Shards are named after the digest of the whole and are written first, so that replacing the head switches atomically.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::SECRET;
use crate::k8s::object::{Depth, Object};
use crate::k8s::secret::Secret;
use crate::model::error::{Error, RecordProblem, Result};
use crate::snapshot::view::View;
use crate::util::decode;
use crate::util::digest::digest;
use crate::util::encoding::{base64, gunzip, gzip};

pub const KIND_LABEL: &str = "unwind.dev/record";
const SHARD_OF: &str = "unwind.dev/shard-of";
pub(crate) const SECRET_TYPE: &str = "unwind.dev/record";
const FORMAT: &str = "1";
/// Well below the 1 MiB that a Secret may hold.
pub(super) const SHARD_BYTES: usize = 700 << 10;
const MOST_SHARDS: usize = 100;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum RecordKind {
    Release,
    Teardown,
}

impl RecordKind {
    fn word(self) -> &'static str {
        match self {
            Self::Release => "release",
            Self::Teardown => "teardown",
        }
    }

    pub fn selector(self) -> String {
        format!("{KIND_LABEL}={}", self.word())
    }

    pub fn head(self, namespace: &str, name: &str) -> ObjectRef {
        ObjectRef::new(SECRET, namespace, &format!("unwind.{}.{name}", self.word()))
    }

    pub fn name_in(self, head: &ObjectRef) -> Option<&str> {
        head.name.strip_prefix("unwind.")?.strip_prefix(self.word())?.strip_prefix('.')
    }
}

/// One Secret to write.
#[derive(Clone)]
pub struct StoredSecret {
    pub id: ObjectRef,
    pub body: Value,
}

impl StoredSecret {
    fn new(id: ObjectRef, labels: Value, data: &[u8]) -> Self {
        let body = json!({
            "apiVersion": "v1",
            "kind": "Secret",
            "type": SECRET_TYPE,
            "metadata": {"name": id.name, "namespace": id.namespace, "labels": labels},
            "data": {"body": base64(data)},
        });
        Self { id, body }
    }
}

/// The Secrets to write, shards first and the head last.
pub(super) fn encode(
    kind: RecordKind,
    head: &ObjectRef,
    annotations: Value,
    value: &impl Serialize,
) -> Vec<StoredSecret> {
    let packed = gzip(&serde_json::to_vec(value).expect("records have only string keys"));
    let version = digest(&[head.name.as_bytes(), &packed].concat());
    let mut chunks = packed.chunks(SHARD_BYTES);
    let first_chunk = chunks.next().unwrap_or_default();

    let mut secrets = Vec::new();
    for (number, chunk) in (1..).zip(chunks) {
        let id = ObjectRef::new(SECRET, head.ns(), &format!("unwind.shard.{version}.{number}"));
        let labels = json!({KIND_LABEL: "shard", SHARD_OF: digest(head.name.as_bytes())});
        secrets.push(StoredSecret::new(id, labels, chunk));
    }

    let shard_names: Vec<&str> = secrets.iter().map(|shard| &*shard.id.name).collect();
    let mut head = StoredSecret::new(head.clone(), json!({KIND_LABEL: kind.word()}), first_chunk);
    head.body["metadata"]["annotations"] = annotations;
    head.body["data"]["format"] = base64(FORMAT.as_bytes()).into();
    head.body["data"]["shards"] = base64(shard_names.join(",").as_bytes()).into();
    secrets.push(head);
    secrets
}

pub(super) fn decode<T: DeserializeOwned>(view: &View, head: &Object) -> Result<T> {
    let bad = |problem: RecordProblem| Error::bad_record(&head.id, problem);
    let secret = whole_secret(view, head)?;
    check_format(&secret).map_err(bad)?;

    // All shards are asked for before any is looked at, so that they cost one round trip.
    let names = String::from_utf8_lossy(&field(&secret, "shards").map_err(bad)?).into_owned();
    let mut shards = Vec::new();
    for name in names.split_terminator(',').take(MOST_SHARDS) {
        let id = ObjectRef::new(SECRET, head.id.ns(), name);
        shards.push(view.require(&id, Depth::Full)?.ok_or(RecordProblem::MissingShard(id)));
    }

    let mut packed = field(&secret, "body").map_err(bad)?;
    for shard in shards {
        let shard = whole_secret(view, &*shard.map_err(bad)?)?;
        packed.extend(field(&shard, "body").map_err(bad)?);
    }
    unpack(&packed).map_err(bad)
}

fn whole_secret(view: &View, object: &Object) -> Result<Secret> {
    if object.body().is_none() {
        view.settle()?;
    }
    Secret::of(object).map_err(|problem| Error::bad_record(&object.id, problem))
}

fn check_format(head: &Secret) -> Result<(), RecordProblem> {
    if head.r#type != SECRET_TYPE {
        return Err(RecordProblem::WrongSecretType(SECRET_TYPE));
    }
    let format = field(head, "format")?;
    if format != FORMAT.as_bytes() {
        let found = String::from_utf8_lossy(&format).chars().take(20).collect();
        return Err(RecordProblem::NewerFormat { found, known: FORMAT });
    }
    Ok(())
}

fn field(secret: &Secret, key: &str) -> Result<Vec<u8>, RecordProblem> {
    Ok(secret.value(key)?.unwrap_or_default())
}

fn unpack<T: DeserializeOwned>(packed: &[u8]) -> Result<T, RecordProblem> {
    // A snapshot of a cluster has its records unpacked.
    if packed.starts_with(b"{") {
        return Ok(decode::from_slice(packed)?);
    }
    Ok(decode::from_slice(&gunzip(packed)?)?)
}

/// Selects every shard ever written for a head, including those of a write that was cut off.
pub fn shard_selector(head: &ObjectRef) -> String {
    format!("{SHARD_OF}={}", digest(head.name.as_bytes()))
}

pub fn is_shard(object: &Object) -> bool {
    object.labels.get(SHARD_OF).is_some()
}

/// Whether an object is this head or one of its shards.
pub fn is_part_of(object: &Object, head: &ObjectRef) -> bool {
    let is_stored_here =
        object.is(SECRET) && object.id.namespace == head.namespace && object.labels.get(KIND_LABEL).is_some();
    is_stored_here && (object.id == *head || object.labels.match_query(&shard_selector(head)))
}
