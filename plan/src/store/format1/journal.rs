//! Format 1 of records and journals: what is serialised into a cluster, and its conversions.
//!
//! Released versions have stored these. A field may be added, with a default. None may be renamed or removed.
//! That also holds for the identities, policies and members in them, which are the planner's own types.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::k8s::identity::{Name, ObjectRef, Uid};
use crate::model::external::ExternalKey;
use crate::model::inventory::{self, HookPhase, HookRunId, Member, MemberRole};
use crate::model::marks::{self, ArgoTracking, InstallationRef, InstallerId};
use crate::model::policy::Policy;
use crate::model::release::ReleaseId;
use crate::model::request::RecordEntry;
use crate::model::target::{self, TargetKey};
use crate::model::{origin, progress};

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

#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Journal {
    targets: BTreeMap<String, Source>,
    inventories: Vec<Inventory>,
    lineage: BTreeMap<Uid, Root>,
    pins: BTreeMap<Uid, Pin>,
    anchors: BTreeMap<Uid, Anchor>,
    generated: Vec<ObjectRef>,
    reach: Reach,
    services: Vec<ObjectRef>,
    backends: Vec<(ObjectRef, ExternalKey)>,
    hooks_run: Vec<(Uid, HookPhase)>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Source {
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
pub struct Installation {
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
    holder: Option<Uid>,
    #[serde(default)]
    includes: Vec<Source>,
    #[serde(default)]
    depends_on: Vec<Source>,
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
struct Root {
    id: ObjectRef,
    source: Source,
    policy: Policy,
    role: Option<MemberRole>,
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
    owners: Vec<Uid>,
    to: Uid,
}

#[derive(Default, Serialize, Deserialize)]
struct Reach {
    namespaces: BTreeSet<Name>,
    everywhere: bool,
}

fn convert_all<S, T: From<S>>(items: impl IntoIterator<Item = S>) -> Vec<T> {
    items.into_iter().map(T::from).collect()
}

impl From<Journal> for progress::Journal {
    fn from(journal: Journal) -> Self {
        Self {
            targets: journal.targets.into_iter().map(|(key, source)| (TargetKey(key), source.into())).collect(),
            inventories: convert_all(journal.inventories),
            lineage: journal.lineage.into_iter().map(|(uid, root)| (uid, Arc::new(root.into()))).collect(),
            pins: journal.pins.into_iter().map(|(uid, pin)| (uid, pin.into())).collect(),
            anchors: journal.anchors.into_iter().map(|(uid, anchor)| (uid, anchor.into())).collect(),
            generated: journal.generated.into_iter().collect(),
            reach: progress::Reach { namespaces: journal.reach.namespaces, everywhere: journal.reach.everywhere },
            services: journal.services.into_iter().collect(),
            external_resources: journal.backends.into_iter().collect(),
            hooks_run: journal.hooks_run.into_iter().map(|(record, phase)| HookRunId { record, phase }).collect(),
        }
    }
}

impl From<&progress::Journal> for Journal {
    fn from(journal: &progress::Journal) -> Self {
        Self {
            targets: journal.targets.iter().map(|(key, source)| (key.0.clone(), source.into())).collect(),
            inventories: convert_all(&journal.inventories),
            lineage: journal.lineage.iter().map(|(uid, root)| (uid.clone(), root.as_ref().into())).collect(),
            pins: journal.pins.iter().map(|(uid, pin)| (uid.clone(), pin.into())).collect(),
            anchors: journal.anchors.iter().map(|(uid, anchor)| (uid.clone(), anchor.into())).collect(),
            generated: journal.generated.iter().cloned().collect(),
            reach: Reach { namespaces: journal.reach.namespaces.clone(), everywhere: journal.reach.everywhere },
            services: journal.services.iter().cloned().collect(),
            backends: journal.external_resources.clone().into_iter().collect(),
            hooks_run: journal.hooks_run.iter().map(|run| (run.record.clone(), run.phase)).collect(),
        }
    }
}

impl From<Source> for target::Source {
    fn from(source: Source) -> Self {
        match source {
            Source::Release(release) => Self::Release(release),
            Source::Installed(named) => {
                Self::Named(InstallationRef::new(InstallerId::from_stored(&named.by), &named.namespace, &named.name))
            }
            Source::Flux(namespace) => Self::Named(InstallationRef::unqualified(InstallerId::new(FLUX), &namespace)),
            Source::Holder(id) => Self::InstallerObject(id),
            Source::Object(id) => Self::Object(id),
            Source::Cluster => Self::Cluster,
            Source::Manifests(digest) => Self::Manifests(digest),
        }
    }
}

impl Installation {
    fn new(installer: &str, installation: &InstallationRef) -> Self {
        Self { by: installer.into(), namespace: installation.ns().into(), name: installation.name.clone() }
    }
}

impl From<&target::Source> for Source {
    fn from(source: &target::Source) -> Self {
        match source {
            target::Source::Release(release) => Self::Release(release.clone()),
            target::Source::Named(named) if named.installer.word() == FLUX => Self::Flux(named.name.clone()),
            target::Source::Named(named) => Self::Installed(Installation::new(named.installer.word(), named)),
            target::Source::InstallerObject(id) => Self::Holder(id.clone()),
            target::Source::Object(id) => Self::Object(id.clone()),
            target::Source::Cluster => Self::Cluster,
            target::Source::Manifests(digest) => Self::Manifests(digest.clone()),
        }
    }
}

impl From<Mark> for marks::Mark {
    fn from(mark: Mark) -> Self {
        match mark {
            Mark::Release(release) => Self::Release(release),
            Mark::Claim(marked) => {
                let respelled = MARK_SPELLINGS.iter().find(|(stored, _)| **stored == *marked.by);
                let installer = InstallerId::from_stored(respelled.map_or(&*marked.by, |(_, id)| id));
                Self::Installation(InstallationRef::new(installer, &marked.namespace, &marked.name))
            }
            Mark::Label { key, value } => Self::Label { key, value },
            Mark::Argo { instance, label, installation } => {
                Self::Argo(ArgoTracking { instance, label, installation_id: installation })
            }
        }
    }
}

impl From<&marks::Mark> for Mark {
    fn from(mark: &marks::Mark) -> Self {
        match mark.clone() {
            marks::Mark::Release(release) => Self::Release(release),
            marks::Mark::Installation(marked) => {
                let word = marked.installer.word();
                let respelled = MARK_SPELLINGS.iter().find(|(_, id)| *id == word);
                Self::Claim(Installation::new(respelled.map_or(word, |(stored, _)| stored), &marked))
            }
            marks::Mark::Label { key, value } => Self::Label { key, value },
            marks::Mark::Argo(tracking) => Self::Argo {
                instance: tracking.instance,
                label: tracking.label,
                installation: tracking.installation_id,
            },
        }
    }
}

impl From<Inventory> for inventory::Inventory {
    fn from(stored: Inventory) -> Self {
        let mut inventory = Self::new(stored.source.into(), stored.mark.map(Into::into), stored.members);
        inventory.parent = stored.parent.map(Into::into);
        inventory.installer_object = stored.holder;
        inventory.includes = convert_all(stored.includes);
        inventory.depends_on = convert_all(stored.depends_on);
        inventory
    }
}

impl From<&inventory::Inventory> for Inventory {
    fn from(inventory: &inventory::Inventory) -> Self {
        Self {
            source: (&inventory.source).into(),
            mark: inventory.mark.as_ref().map(Into::into),
            members: inventory.members.clone(),
            parent: inventory.parent.as_ref().map(Into::into),
            holder: inventory.installer_object.clone(),
            includes: convert_all(&inventory.includes),
            depends_on: convert_all(&inventory.depends_on),
        }
    }
}

impl From<Origin> for origin::Origin {
    fn from(origin: Origin) -> Self {
        match origin {
            Origin::Member => Self::Member,
            Origin::Descendant => Self::Descendant,
            Origin::Contents => Self::Contents,
            Origin::Housekeeping => Self::Housekeeping,
            Origin::Volume => Self::TemplatePvc,
            Origin::Reclaimed => Self::Reclaimed,
            Origin::Dependent => Self::Dependent,
            Origin::Doomed => Self::AlreadyTerminating,
            Origin::Companion => Self::Companion,
            Origin::Staying => Self::Kept,
        }
    }
}

impl From<origin::Origin> for Origin {
    fn from(origin: origin::Origin) -> Self {
        match origin {
            origin::Origin::Member => Self::Member,
            origin::Origin::Descendant => Self::Descendant,
            origin::Origin::Contents => Self::Contents,
            origin::Origin::Housekeeping => Self::Housekeeping,
            origin::Origin::TemplatePvc => Self::Volume,
            origin::Origin::Reclaimed => Self::Reclaimed,
            origin::Origin::Dependent => Self::Dependent,
            origin::Origin::AlreadyTerminating | origin::Origin::MadeFor => Self::Doomed,
            origin::Origin::Companion => Self::Companion,
            origin::Origin::Kept => Self::Staying,
        }
    }
}

impl From<Root> for origin::Root {
    fn from(root: Root) -> Self {
        Self { id: root.id, source: root.source.into(), policy: root.policy, role: root.role }
    }
}

impl From<&origin::Root> for Root {
    fn from(root: &origin::Root) -> Self {
        Self { id: root.id.clone(), source: (&root.source).into(), policy: root.policy.clone(), role: root.role }
    }
}

impl From<Pin> for progress::Pin {
    fn from(pin: Pin) -> Self {
        // Both are only waited for. What is terminating already is its own root.
        let is_made_for_root = matches!(pin.origin, Origin::Doomed) && pin.root.id != pin.id;
        let origin = if is_made_for_root { origin::Origin::MadeFor } else { pin.origin.into() };
        Self { id: pin.id, origin, root: Arc::new(pin.root.into()) }
    }
}

impl From<&progress::Pin> for Pin {
    fn from(pin: &progress::Pin) -> Self {
        Self { id: pin.id.clone(), origin: pin.origin.into(), root: pin.root.as_ref().into() }
    }
}

impl From<Anchor> for progress::Anchor {
    fn from(anchor: Anchor) -> Self {
        Self { id: anchor.id, root: Arc::new(anchor.root.into()), owners: anchor.owners, temporary_owner: anchor.to }
    }
}

impl From<&progress::Anchor> for Anchor {
    fn from(anchor: &progress::Anchor) -> Self {
        Self {
            id: anchor.id.clone(),
            root: anchor.root.as_ref().into(),
            owners: anchor.owners.clone(),
            to: anchor.temporary_owner.clone(),
        }
    }
}
