//! One revision of a Helm release, decoded. Values and templates are dropped unread.

use serde::Deserialize;
use serde_json::Value;

use crate::k8s::identity::ObjectRef;
use crate::model::error::json_problem;
use crate::model::manifest::{self, Manifest, Strictness};
use crate::model::policy::Policy;
use crate::util::encoding::{gunzip, unbase64};
use crate::util::json::Lookup;

#[derive(Debug)]
pub struct HelmRecord {
    pub name: String,
    /// Where objects with no namespace of their own go.
    pub namespace: String,
    pub status: String,
    pub objects: Vec<(ObjectRef, Policy)>,
    pub hooks: Vec<StoredHook>,
    pub crds: Vec<ObjectRef>,
    pub has_subcharts: bool,
}

#[derive(Debug)]
pub struct StoredHook {
    pub manifest: Manifest,
    pub events: Vec<String>,
    pub weight: i64,
    pub delete_policies: Vec<String>,
    pub succeeded: bool,
}

#[derive(Deserialize)]
struct Release {
    name: String,
    namespace: Option<String>,
    info: Option<Info>,
    manifest: Option<String>,
    hooks: Option<Vec<Value>>,
    chart: Option<Chart>,
}

#[derive(Deserialize)]
struct Info {
    status: Option<String>,
}

#[derive(Default, Deserialize)]
struct Chart {
    metadata: Option<Value>,
    files: Option<Vec<File>>,
}

#[derive(Deserialize)]
struct File {
    name: String,
    data: Option<String>,
}

impl HelmRecord {
    pub fn decode(object: &Value, is_secret: bool) -> Result<Self, String> {
        if is_secret && object.str("/type") != "helm.sh/release.v1" {
            return Err("it is not of type helm.sh/release.v1, the only version known".into());
        }
        let mut bytes = unbase64(object.text("/data/release").ok_or("it has no release data")?)?;
        if is_secret {
            bytes = unbase64(bytes)?;
        }
        if bytes.starts_with(&[0x1f, 0x8b, 0x08]) {
            bytes = gunzip(&bytes)?;
        }
        let release: Release = serde_json::from_slice(&bytes).map_err(|error| json_problem(&error))?;
        let chart = release.chart.unwrap_or_default();
        let objects = parse("manifest", &release.manifest.unwrap_or_default())?;
        let mut hooks = Vec::new();
        for hook in release.hooks.unwrap_or_default() {
            hooks.extend(parse("hook", hook.str("/manifest"))?.into_iter().map(|manifest| StoredHook {
                manifest,
                events: hook.texts("/events").map(Into::into).collect(),
                weight: hook.number("/weight").unwrap_or(0),
                delete_policies: hook.texts("/delete_policies").map(Into::into).collect(),
                succeeded: hook.str("/last_run/phase") == "Succeeded",
            }));
        }
        Ok(Self {
            name: release.name,
            namespace: release.namespace.unwrap_or_default(),
            status: release.info.and_then(|info| info.status).unwrap_or_default(),
            objects: objects.into_iter().map(|manifest| (manifest.id, manifest.policy)).collect(),
            hooks,
            crds: chart.files.into_iter().flatten().flat_map(crds_in).collect(),
            has_subcharts: chart.metadata.is_some_and(|metadata| !metadata.items("/dependencies").is_empty()),
        })
    }
}

fn parse(what: &str, text: &str) -> Result<Vec<Manifest>, String> {
    let parsed = manifest::parse(what, text, Strictness::Recorded);
    parsed
        .map(|parsed| parsed.manifests)
        .map_err(|problem| format!("line {} of its {what}: {}", problem.line, problem.message))
}

/// Helm never reads these files with `--skip-crds`, so one that cannot be read is no fault of the record.
fn crds_in(file: File) -> Vec<ObjectRef> {
    let name = file.name.to_lowercase();
    if !name.starts_with("crds/") || ![".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending)) {
        return Vec::new();
    }
    let text = unbase64(file.data.unwrap_or_default()).ok().and_then(|bytes| crate::util::yaml::decode(bytes).ok());
    let manifests = text.and_then(|text| parse("crds", &text).ok());
    manifests.into_iter().flatten().map(|manifest| manifest.id).collect()
}
