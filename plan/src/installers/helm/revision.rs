//! One revision of a Helm release, decoded. Its values and templates are dropped unread.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::installers::policy::member_of;
use crate::installers::reader::ChartVersion;
use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::kinds::{CRD, SECRET};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::secret::{ConfigMap, Secret};
use crate::model::error::{Error, RecordProblem, Result};
use crate::model::inventory::{Hook, HookPhase, HookRun, HookRunId, Member, MemberRole};
use crate::model::manifest::{self, Manifest, Strictness};
use crate::model::marks::InstallationRef;
use crate::model::policy::Policy;
use crate::snapshot::read::Incomplete;
use crate::snapshot::view::View;
use crate::util::decode::{self, empty_as_none, null_as_default};
use crate::util::digest::digest;
use crate::util::encoding::{base64, gunzip, unbase64};
use crate::util::text::excerpt;
use crate::util::yaml;

pub const SELECTOR: &str = "owner=helm";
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
    version: Option<String>,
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
        let objects = parse_as("manifest", &release.manifest, Strictness::Recorded)?.iter().map(member_of).collect();

        let mut hooks = Vec::new();
        for (position, hook) in release.hooks.iter().enumerate() {
            let suffix = hook_suffix(record, position);
            for manifest in parse_as("hook", &hook.manifest, Strictness::RecordedHook(&suffix))? {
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

    /// Whether the manifest names a CRD's API group, as an instance or an RBAC rule does, or the group names a subchart.
    pub fn is_tied_to(&self, crd: &ObjectRef) -> bool {
        let Some((_plural, group)) = crd.name.split_once('.') else { return false };
        let is_subchart = |word: &str| self.dependencies.iter().any(|part| part.name == word);
        self.possible_groups.contains(group) || group.split('.').any(is_subchart)
    }
}

/// A record's release with only what [`Revision::decode`] reads, and so with no value or template.
///
/// `redact` is given each object that the release lists, and returns what to keep of it. `is_group` tells an API group
/// from the other words of the manifest.
pub fn outline(
    record: &Object,
    redact: impl Fn(&Manifest) -> Value,
    is_group: impl Fn(&str) -> bool,
) -> Result<Value, RecordProblem> {
    let release: Release = decode::from_slice(&release_json(record)?)?;
    let documents = |text: &str, strictness: Strictness| -> Result<String, RecordProblem> {
        Ok(parse_as("manifest", text, strictness)?.iter().map(|object| format!("---\n{}\n", redact(object))).collect())
    };

    let groups = Vec::from_iter(possible_groups(&release.manifest).into_iter().filter(|word| is_group(word)));
    let mut manifest = format!("# API groups: {}\n", groups.join(" "));
    if has_subchart_templates(&release.manifest) {
        manifest.push_str("# Source: chart/charts/\n");
    }
    manifest.push_str(&documents(&release.manifest, Strictness::Recorded)?);

    let mut hooks = Vec::new();
    for (position, hook) in release.hooks.iter().enumerate() {
        let suffix = hook_suffix(record, position);
        hooks.push(json!({
            "manifest": documents(&hook.manifest, Strictness::RecordedHook(&suffix))?,
            "events": hook.events, "weight": hook.weight, "delete_policies": hook.delete_policies,
            "last_run": {"phase": hook.last_run.phase},
        }));
    }

    let stub =
        |crd: ObjectRef| json!({"apiVersion": format!("{}/v1", CRD.0), "kind": CRD.1, "metadata": {"name": crd.name}});
    let crds: String = release.chart.files.iter().flat_map(crds_in).map(|crd| format!("{}\n", stub(crd))).collect();
    let ChartMetadata { name, version, dependencies } = &release.chart.metadata;
    // A repository's address may have a password in it.
    let repository = |part: &Dependency| if part.is_published() { "published" } else { "" };
    let dependencies =
        Vec::from_iter(dependencies.iter().map(|part| json!({"name": part.name, "repository": repository(part)})));
    Ok(json!({
        "name": release.name, "namespace": release.namespace, "manifest": manifest, "hooks": hooks,
        "info": {"status": release.info.status, "first_deployed": release.info.first_deployed},
        "chart": {
            "metadata": {"name": name, "version": version, "dependencies": dependencies},
            "files": [{"name": "crds/all.json", "data": base64(crds.as_bytes())}],
        },
    }))
}

/// A name that follows from the record lets a later run find the object of a hook with a `generateName` again.
fn hook_suffix(record: &Object, position: usize) -> String {
    digest(format!("{} {position}", record.uid).as_bytes())[..5].to_owned()
}

/// Reads only the chart's name and version. Returns `None` if the record is damaged.
pub fn chart_of(record: &Object) -> Option<ChartVersion> {
    let release: Release = decode::from_slice(&release_json(record).ok()?).ok()?;
    let ChartMetadata { name, version, .. } = release.chart.metadata;
    Some(ChartVersion { name: excerpt(&name), version: excerpt(&version?) })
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
    let Ok(manifests) = parse_as("crds", &text, Strictness::Recorded) else { return Vec::new() };
    manifests.into_iter().map(|manifest| manifest.id).filter(|id| id.is(CRD)).collect()
}

pub fn revision_number(record: &Object) -> Option<u64> {
    record.labels.get("version")?.parse().ok()
}

/// The revisions back to the last deployed one, newest first. A failed upgrade has not pruned the older ones' objects.
pub fn current_revisions(view: &View, release: &InstallationRef, records: &[LiveObject]) -> Result<Vec<Arc<Revision>>> {
    let last_deployed = records.iter().rposition(|record| record.labels.has("status", "deployed")).unwrap_or(0);
    let mut full_records = Vec::new();
    for record in records[last_deployed..].iter().rev() {
        if let Some(full_record) = view.require(&record.id, Depth::Full)? {
            full_records.push(full_record);
        }
    }

    let mut revisions = Vec::new();
    for record in full_records {
        if record.depth() != Depth::Full {
            return Err(Incomplete.into());
        }
        let decoded = view.decode_once(&record, || Revision::decode(&record));
        let revision = decoded.map_err(|problem| Error::bad_record(&record.id, problem))?;
        if revision.name != *release.name {
            return Err(Error::bad_record(&record.id, RecordProblem::LabelsDisagree));
        }
        revisions.push(revision);
    }
    Ok(revisions)
}

/// If an object is listed more than once, the first entry counts.
pub fn members(view: &View, revisions: &[Arc<Revision>], namespace: &str) -> Vec<Member> {
    let mut members: Vec<Member> = revisions.iter().flat_map(|revision| &revision.objects).cloned().collect();
    for hook in revisions.iter().flat_map(|revision| &revision.hooks) {
        let role = if hook.manifest.id.is(CRD) { MemberRole::LeftCrd } else { MemberRole::HookLeftover };
        members.push(Member { role, ..member_of(&hook.manifest) });
    }
    for crd in revisions.iter().flat_map(|revision| &revision.crds) {
        members.push(Member { role: MemberRole::LeftCrd, ..Member::listed(crd.clone(), Policy::default()) });
    }

    for member in &mut members {
        member.id.kind = member.id.kind.in_current_group();
        member.id = view.catalog().normalize(&member.id, namespace);
    }
    let mut seen = HashSet::new();
    members.retain(|member| seen.insert(member.id.clone()));
    members
}

/// The delete hooks that are still to be run.
pub fn hook_runs(view: &View, revision: &Revision, namespace: &str) -> Vec<HookRun> {
    if revision.status == "uninstalled" {
        return Vec::new();
    }

    let mut runs = Vec::new();
    for phase in [HookPhase::PreDelete, HookPhase::PostDelete] {
        let mut due: Vec<&StoredHook> = revision.hooks.iter().filter(|hook| hook.runs_in(phase)).collect();
        if due.is_empty() || has_already_run(revision, &due) {
            continue;
        }
        due.sort_by_key(|hook| (hook.weight, hook.manifest.id.name.clone()));

        let hooks = due.iter().map(|stored| to_hook(view, stored, namespace)).collect();
        runs.push(HookRun { id: HookRunId { record: revision.record.clone(), phase }, hooks });
    }
    runs
}

/// An uninstall that was cut off may have removed what a hook needs in order to succeed a second time.
///
/// A hook with several events may have succeeded in another phase, so only one with a single event is proof.
fn has_already_run(revision: &Revision, hooks: &[&StoredHook]) -> bool {
    revision.status == "uninstalling"
        && hooks.iter().all(|hook| hook.succeeded)
        && hooks.iter().any(|hook| hook.events.len() == 1)
}

fn to_hook(view: &View, stored: &StoredHook, namespace: &str) -> Hook {
    Hook {
        id: view.catalog().normalize(&stored.manifest.id, namespace),
        manifest: stored.manifest.clone(),
        delete_on_success: stored.delete_policies.iter().any(|policy| policy == "hook-succeeded"),
        delete_on_failure: stored.delete_policies.iter().any(|policy| policy == "hook-failed"),
    }
}
