//! The objects that a ResourceTracker lists.

use serde::Deserialize;

use crate::installers::decode_body;
use crate::installers::entries::ObjectEntry;
use crate::k8s::object::Object;
use crate::model::error::{Error, RecordProblem, Result};
use crate::util::decode::{self, null_as_default};
use crate::util::encoding::{gunzip, unbase64, unzstd};

#[derive(Deserialize)]
struct Body {
    #[serde(default, deserialize_with = "null_as_default")]
    spec: Spec,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    #[serde(deserialize_with = "null_as_default")]
    managed_resources: Vec<ManagedResource>,
    #[serde(deserialize_with = "null_as_default")]
    compression: Compression,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Compression {
    r#type: String,
    data: String,
}

#[derive(Deserialize)]
pub struct ManagedResource {
    #[serde(flatten)]
    pub object: ObjectEntry,
    #[serde(default)]
    cluster: String,
    #[serde(default)]
    pub component: String,
    /// The type of the trait that made it. It is empty for a component's workload.
    #[serde(default)]
    pub r#trait: String,
    #[serde(default, rename = "skipGC")]
    pub skip_gc: bool,
}

impl ManagedResource {
    pub fn is_in_this_cluster(&self) -> bool {
        matches!(self.cluster.as_str(), "" | "local")
    }
}

pub fn managed_resources(tracker: &Object) -> Result<Vec<ManagedResource>> {
    let Body { spec } = decode_body(tracker)?;
    if spec.compression.r#type.is_empty() {
        return Ok(spec.managed_resources);
    }
    unpack(&spec.compression).map_err(|problem| Error::bad_record(&tracker.id, problem))
}

fn unpack(compression: &Compression) -> Result<Vec<ManagedResource>, RecordProblem> {
    let json = match compression.r#type.as_str() {
        "gzip" => gunzip(&unbase64(&compression.data)?)?,
        "zstd" => unzstd(&unbase64(&compression.data)?)?,
        _ => return Err(RecordProblem::UnknownCompression),
    };
    let resources: Option<Vec<ManagedResource>> = decode::from_slice(&json)?;
    Ok(resources.unwrap_or_default())
}
