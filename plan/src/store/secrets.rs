//! How a value is kept in Secrets: gzipped JSON in a head, and in shards when one Secret is too small.
//!
//! Shards are named after the digest of the whole and written first, so that replacing the head switches atomically.

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::k8s::identity::{ObjectRef, digest};
use crate::k8s::kinds::SECRET;
use crate::k8s::object::{Depth, Object};
use crate::model::error::{Error, Result, json_problem};
use crate::snapshot::view::View;
use crate::util::encoding::{base64, gunzip, gzip, unbase64};
use crate::util::json::Lookup;
use crate::util::text::printable;

pub const ROLE_LABEL: &str = "unwind.dev/record";
const SHARD_OF: &str = "unwind.dev/shard-of";
const SECRET_TYPE: &str = "unwind.dev/record";
const FORMAT: &str = "1";
/// Well below the 1 MiB that a Secret may hold.
const SHARD_BYTES: usize = 700 << 10;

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
        format!("{ROLE_LABEL}={}", self.word())
    }

    pub fn head(self, namespace: &str, name: &str) -> ObjectRef {
        ObjectRef::new(SECRET, namespace, &format!("unwind.{}.{name}", self.word()))
    }

    pub fn name_in(self, head: &ObjectRef) -> Option<&str> {
        head.name.strip_prefix("unwind.")?.strip_prefix(self.word())?.strip_prefix('.')
    }
}

/// The Secrets to write, shards first and the head last.
pub fn encode(
    role: RecordKind,
    head: &ObjectRef,
    annotations: Value,
    value: &impl Serialize,
) -> Vec<(ObjectRef, Value)> {
    let packed = gzip(&serde_json::to_vec(value).expect("records have only string keys"));
    let version = digest(&[head.name.as_bytes(), &packed].concat());
    let secret = |id: &ObjectRef, labels: Value, body: &[u8]| {
        let metadata = json!({"name": id.name, "namespace": id.namespace, "labels": labels});
        json!({"apiVersion": "v1", "kind": "Secret", "type": SECRET_TYPE, "metadata": metadata, "data": {"body": base64(body)}})
    };
    let mut chunks = packed.chunks(SHARD_BYTES);
    let mut first = secret(head, json!({ROLE_LABEL: role.word()}), chunks.next().unwrap_or_default());
    let shard = |(number, chunk)| {
        let id = ObjectRef::new(SECRET, head.ns(), &format!("unwind.shard.{version}.{number}"));
        let body = secret(&id, json!({ROLE_LABEL: "shard", SHARD_OF: digest(head.name.as_bytes())}), chunk);
        (id, body)
    };
    let mut secrets: Vec<_> = (1..).zip(chunks).map(shard).collect();
    let names: Vec<&str> = secrets.iter().map(|(id, _)| &*id.name).collect();
    first["metadata"]["annotations"] = annotations;
    first["data"]["format"] = base64(FORMAT.as_bytes()).into();
    first["data"]["shards"] = base64(names.join(",").as_bytes()).into();
    secrets.push((head.clone(), first));
    secrets
}

pub fn decode<T: DeserializeOwned>(view: &View, head: &Object) -> Result<T> {
    let bad = |problem: String| Error::bad_record(&head.id, problem);
    let field = |secret: &Object, key: &str| unbase64(secret.body()["data"][key].as_str().unwrap_or("")).map_err(bad);
    if head.body().str("/type") != SECRET_TYPE {
        return Err(bad(format!("it is not a Secret of type {SECRET_TYPE}")));
    }
    let format = String::from_utf8_lossy(&field(head, "format")?).into_owned();
    if format != FORMAT {
        let format: String = format.chars().take(20).collect();
        return Err(bad(format!(
            "it has format \"{}\", and this version reads {FORMAT}; upgrade unwind",
            printable(&format)
        )));
    }
    let names = String::from_utf8_lossy(&field(head, "shards")?).into_owned();
    let ids = names.split_terminator(',').map(|name| ObjectRef::new(SECRET, head.id.ns(), name));
    let shards: Vec<_> = ids.take(100).map(|id| (view.require(&id, Depth::Full), id)).collect();
    let mut packed = field(head, "body")?;
    for (shard, id) in shards {
        let shard = shard?.ok_or_else(|| bad(format!("its part {id} is missing")))?;
        packed.extend(field(&shard, "body")?);
    }
    serde_json::from_slice(&gunzip(&packed).map_err(bad)?).map_err(|error| bad(json_problem(&error)))
}

/// Selects every shard ever written for a head, including those of a write that was cut off.
pub fn shard_selector(head: &ObjectRef) -> String {
    format!("{SHARD_OF}={}", digest(head.name.as_bytes()))
}

pub fn is_part_of(object: &Object, head: &ObjectRef) -> bool {
    object.is(SECRET)
        && object.id.namespace == head.namespace
        && object.labels.get(ROLE_LABEL).is_some()
        && (object.id == *head || object.labels.match_query(&shard_selector(head)))
}
