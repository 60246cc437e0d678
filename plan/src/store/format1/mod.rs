//! Format 1 of records and journals: every type that is serialised into a cluster.
//!
//! Released versions have stored these. A field may be added, with a default. None may be renamed or removed.

pub mod backup;
mod read;
pub mod saved_plan;
mod write;

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::k8s::identity::Name;

/// Installers that a mark spells differently here than everywhere else, as (spelling here, `InstallerId`).
const MARK_SPELLINGS: [(&str, &str); 6] = [
    ("helm-release", "helmrelease"),
    ("resource-set", "resourceset"),
    ("flux-instance", "fluxinstance"),
    ("argo", "argocd"),
    ("vela", "kubevela"),
    ("apply-set", "applyset"),
];
/// The one installer whose installations have a [`Source`] variant of their own.
const FLUX: &str = "flux";

#[derive(Serialize, Deserialize)]
pub struct Record {
    pub release: ReleaseId,
    #[serde(default)]
    pub digest: Option<String>,
    pub members: Vec<RecordEntry>,
}

#[derive(Serialize, Deserialize)]
pub struct RecordEntry {
    id: ObjectRef,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    uid: Option<Name>,
    #[serde(default)]
    policy: Policy,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Journal {
    targets: BTreeMap<String, Source>,
    inventories: Vec<Inventory>,
    lineage: BTreeMap<Name, Root>,
    pins: BTreeMap<Name, Pin>,
    anchors: BTreeMap<Name, Anchor>,
    generated: Vec<ObjectRef>,
    reach: Reach,
    services: Vec<ObjectRef>,
    backends: Vec<(ObjectRef, BackendKey)>,
    hooks_run: Vec<(Name, Phase)>,
}

#[derive(Serialize, Deserialize)]
pub struct ReleaseId {
    namespace: Name,
    name: Name,
}

#[derive(Serialize, Deserialize)]
struct GroupKind {
    group: Name,
    kind: Name,
}

#[derive(Serialize, Deserialize)]
struct ObjectRef {
    group: Name,
    kind: Name,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    namespace: Option<Name>,
    name: Name,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Policy {
    #[serde(skip_serializing_if = "Option::is_none")]
    step: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    wave: Option<i32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    propagation: Option<Propagation>,
    #[serde(skip_serializing_if = "Option::is_none")]
    wait_deleted: Option<bool>,
    #[serde(skip_serializing_if = "Option::is_none")]
    timeout: Option<Duration>,
    #[serde(skip_serializing_if = "Option::is_none")]
    keep: Option<Keep>,
    #[serde(skip_serializing_if = "Option::is_none")]
    shared: Option<bool>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    depends_on: Vec<ObjectRef>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    groups: Vec<GroupRule>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Propagation {
    Background,
    Foreground,
    Orphan,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Keep {
    No,
    Marked(Name),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum GroupRule {
    In(Name),
    Before(Name),
    After(Name),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Source {
    Release(ReleaseId),
    Installed(Installation),
    /// Holds Flux's namespace.
    Flux(Name),
    Holder(ObjectRef),
    Object(ObjectRef),
    Manifests(Name),
    Cluster,
}

#[derive(Serialize, Deserialize)]
struct Installation {
    by: Name,
    /// Empty if it has none.
    namespace: Name,
    name: Name,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Mark {
    Release(ReleaseId),
    Claim(Installation),
    Label { key: Name, value: Name },
    Argo { instance: Name, label: Option<Name>, installation: Option<Name> },
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Inventory {
    source: Source,
    mark: Option<Mark>,
    members: Vec<Member>,
    #[serde(default)]
    parent: Option<Source>,
    #[serde(default)]
    holder: Option<Name>,
    #[serde(default)]
    includes: Vec<Source>,
    #[serde(default)]
    depends_on: Vec<Source>,
}

#[derive(Serialize, Deserialize)]
struct Member {
    id: ObjectRef,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    uid: Option<Name>,
    #[serde(default)]
    policy: Policy,
    #[serde(default)]
    role: Role,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Role {
    #[default]
    Member,
    Pinned,
    LeftCrd,
    HookLeftover,
    Record,
    Remnant,
    Machinery,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Origin {
    Member,
    Descendant,
    Contents,
    Housekeeping,
    Volume,
    Reclaimed,
    Dependent,
    Doomed,
    Companion,
    Staying,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Phase {
    PreDelete,
    PostDelete,
}

#[derive(Serialize, Deserialize)]
struct Root {
    id: ObjectRef,
    source: Source,
    policy: Policy,
    role: Option<Role>,
}

#[derive(Serialize, Deserialize)]
struct Pin {
    id: ObjectRef,
    origin: Origin,
    root: Root,
}

#[derive(Serialize, Deserialize)]
struct Anchor {
    id: ObjectRef,
    root: Root,
    owners: Vec<Name>,
    to: Name,
}

#[derive(Default, Serialize, Deserialize)]
struct Reach {
    namespaces: Vec<Name>,
    everywhere: bool,
}

#[derive(Serialize, Deserialize)]
struct BackendKey {
    kind: GroupKind,
    name: Name,
}
