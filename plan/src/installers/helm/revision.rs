//! One revision of a Helm release, decoded. Its values and templates are dropped unread.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde::Deserialize;

use crate::installers::{ChartVersion, policy_of};
use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::kinds::{CRD, SECRET};
use crate::k8s::object::Object;
use crate::k8s::secret::{ConfigMap, Secret};
use crate::model::error::RecordProblem;
use crate::model::inventory::{HookPhase, Member};
use crate::model::manifest::{self, Manifest, Strictness};
use crate::util::decode::{self, empty_as_none, null_as_default};
use crate::util::digest::digest;
use crate::util::encoding::{gunzip, unbase64};
use crate::util::text::excerpt;
use crate::util::yaml;

const SECRET_TYPE: &str = "helm.sh/release.v1";
const GZIP_MAGIC: [u8; 3] = [0x1f, 0x8b, 0x08];

pub struct Revision {
    /// The Secret or ConfigMap that it was read from.
    pub record: Uid,
    pub name: String,
    /// The namespace of the objects that do not name one.
    pub namespace: Option<String>,
    pub status: String,
    pub objects: Vec<Member>,
    pub hooks: Vec<StoredHook>,
    /// The CRDs in the chart's `crds/` folder.
    pub crds: Vec<ObjectRef>,
    pub chart: String,
    /// The subcharts that the chart declares and that are enabled.
    pub dependencies: Vec<Dependency>,
    pub has_subcharts: bool,
    /// When the release was first installed, by the clock of whoever ran Helm.
    pub first_deployed: Option<Timestamp>,
    /// The words in the manifest that could be API groups. They may be secret, and are never shown.
    possible_groups: BTreeSet<String>,
}

#[derive(PartialEq, Deserialize)]
pub struct Dependency {
    #[serde(default, deserialize_with = "null_as_default")]
    pub name: String,
    #[serde(default, deserialize_with = "null_as_default")]
    repository: String,
}

impl Dependency {
    pub fn is_published(&self) -> bool {
        !self.repository.is_empty() && !self.repository.starts_with("file:")
    }
}

pub struct StoredHook {
    pub manifest: Manifest,
    pub events: Vec<String>,
    pub weight: i64,
    pub delete_policies: Vec<String>,
    pub succeeded: bool,
}

impl StoredHook {
    pub fn runs_in(&self, phase: HookPhase) -> bool {
        self.events.iter().any(|event| event == phase.word())
    }
}

#[derive(Deserialize)]
struct Release {
    name: String,
    #[serde(default, deserialize_with = "empty_as_none")]
    namespace: Option<String>,
    #[serde(default, deserialize_with = "null_as_default")]
    info: Info,
    #[serde(default, deserialize_with = "null_as_default")]
    manifest: String,
    #[serde(default, deserialize_with = "null_as_default")]
    hooks: Vec<ReleaseHook>,
    #[serde(default, deserialize_with = "null_as_default")]
    chart: Chart,
}

#[derive(Default, Deserialize)]
struct Info {
    status: Option<String>,
    first_deployed: Option<String>,
}

#[derive(Deserialize)]
struct ReleaseHook {
    #[serde(default, deserialize_with = "null_as_default")]
    manifest: String,
    #[serde(default, deserialize_with = "null_as_default")]
    events: Vec<String>,
    #[serde(default, deserialize_with = "null_as_default")]
    weight: i64,
    #[serde(default, deserialize_with = "null_as_default")]
    delete_policies: Vec<String>,
    #[serde(default, deserialize_with = "null_as_default")]
    last_run: LastRun,
}

#[derive(Default, Deserialize)]
struct LastRun {
    phase: Option<String>,
}

#[derive(Default, Deserialize)]
struct Chart {
    #[serde(default, deserialize_with = "null_as_default")]
    metadata: ChartMetadata,
    #[serde(default, deserialize_with = "null_as_default")]
    files: Vec<File>,
}

#[derive(Default, Deserialize)]
struct ChartMetadata {
    #[serde(default, deserialize_with = "null_as_default")]
    name: String,
    #[serde(default, deserialize_with = "null_as_default")]
    dependencies: Vec<Dependency>,
}

#[derive(Deserialize)]
struct File {
    name: String,
    #[serde(default, deserialize_with = "null_as_default")]
    data: String,
}

impl Revision {
    pub fn decode(record: &Object) -> Result<Self, RecordProblem> {
        let release: Release = decode::from_slice(&release_json(record)?)?;
        let objects = parse_manifests("manifest", &release.manifest)?.iter().map(member_of).collect();

        let mut hooks = Vec::new();
        for (position, hook) in release.hooks.iter().enumerate() {
            // A name that follows from the record lets a later run find the hook's object again.
            let suffix = digest(format!("{} {position}", record.uid).as_bytes());
            let manifests = parse_as("hook", &hook.manifest, Strictness::RecordedHook(&suffix[..5]))?;
            for manifest in manifests {
                hooks.push(StoredHook {
                    manifest,
                    events: hook.events.clone(),
                    weight: hook.weight,
                    delete_policies: hook.delete_policies.clone(),
                    succeeded: hook.last_run.phase.as_deref() == Some("Succeeded"),
                });
            }
        }

        let metadata = release.chart.metadata;
        let has_subcharts = !metadata.dependencies.is_empty() || has_subchart_templates(&release.manifest);
        Ok(Self {
            record: record.uid.clone(),
            name: release.name,
            namespace: release.namespace,
            status: release.info.status.unwrap_or_default(),
            objects,
            hooks,

            crds: release.chart.files.iter().flat_map(crds_in).collect(),
            chart: metadata.name,
            dependencies: metadata.dependencies,
            has_subcharts,
            first_deployed: release.info.first_deployed.and_then(|time| time.parse().ok()),
            possible_groups: if has_subcharts { possible_groups(&release.manifest) } else { BTreeSet::new() },
        })
    }

    /// Whether the manifest names a CRD's API group, as an instance, an RBAC rule or a webhook's rule does.
    pub fn names_group_of(&self, crd: &ObjectRef) -> bool {
        crd.name.split_once('.').is_some_and(|(_plural, group)| self.possible_groups.contains(group))
    }
}

/// Reads only the chart's name and version. Returns `None` if the record is damaged.
pub fn chart_of(record: &Object) -> Option<ChartVersion> {
    #[derive(Deserialize)]
    struct Summary {
        chart: SummaryChart,
    }
    #[derive(Deserialize)]
    struct SummaryChart {
        metadata: NameAndVersion,
    }
    #[derive(Deserialize)]
    struct NameAndVersion {
        name: String,
        version: String,
    }

    let summary: Summary = decode::from_slice(&release_json(record).ok()?).ok()?;
    let NameAndVersion { name, version } = summary.chart.metadata;
    Some(ChartVersion { name: excerpt(&name).to_string(), version: excerpt(&version).to_string() })
}

/// Helm also installs a folder in `charts/` that the chart does not declare.
fn has_subchart_templates(manifest: &str) -> bool {
    let mut sources = manifest.lines().filter_map(|line| line.strip_prefix("# Source: "));
    sources.any(|path| path.split('/').nth(1) == Some("charts"))
}

fn possible_groups(manifest: &str) -> BTreeSet<String> {
    let words = manifest.split(|letter: char| !letter.is_ascii_alphanumeric() && !matches!(letter, '.' | '-'));
    words.filter(|word| word.contains('.')).map(String::from).collect()
}

pub fn member_of(manifest: &Manifest) -> Member {
    Member::listed(manifest.id.clone(), policy_of(&manifest.labels, &manifest.annotations))
}

/// Helm encodes a release in base64 itself, so in a Secret it is encoded twice.
fn release_json(record: &Object) -> Result<Vec<u8>, RecordProblem> {
    let encoded = if record.is(SECRET) {
        let secret = Secret::of(record)?;
        if secret.r#type != SECRET_TYPE {
            return Err(RecordProblem::WrongSecretType(SECRET_TYPE));
        }
        secret.value("release")?.unwrap_or_default()
    } else {
        ConfigMap::of(record)?.value("release").unwrap_or("").into()
    };
    if encoded.is_empty() {
        return Err(RecordProblem::Lacks("release data"));
    }

    let bytes = unbase64(encoded)?;
    if bytes.starts_with(&GZIP_MAGIC) { Ok(gunzip(&bytes)?) } else { Ok(bytes) }
}

fn parse_manifests(part: &'static str, text: &str) -> Result<Vec<Manifest>, RecordProblem> {
    parse_as(part, text, Strictness::Recorded)
}

fn parse_as(part: &'static str, text: &str, strictness: Strictness) -> Result<Vec<Manifest>, RecordProblem> {
    match manifest::parse(part, text, strictness) {
        Ok(parsed) => Ok(parsed.manifests),
        Err(problem) => Err(RecordProblem::BadManifest { part, line: problem.line, problem: problem.message }),
    }
}

/// Helm never reads these files with `--skip-crds`, so one that cannot be read does not make the record bad.
fn crds_in(file: &File) -> Vec<ObjectRef> {
    let name = file.name.to_lowercase();
    let is_manifest = [".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending));
    if !name.starts_with("crds/") || !is_manifest {
        return Vec::new();
    }

    let Ok(bytes) = unbase64(&file.data) else { return Vec::new() };
    let Ok(text) = yaml::decode(bytes) else { return Vec::new() };
    let Ok(manifests) = parse_manifests("crds", &text) else { return Vec::new() };
    manifests.into_iter().map(|manifest| manifest.id).filter(|id| id.is(CRD)).collect()
}
