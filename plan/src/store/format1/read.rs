//! From the stored types to the planner's.

use std::sync::Arc;

use crate::k8s::identity::{GroupKind, ObjectRef, Uid};
use crate::k8s::propagation::Propagation;
use crate::model::external::ExternalKey;
use crate::model::inventory::{HookPhase, HookRunId, Inventory, Member, MemberRole};
use crate::model::marks::{ArgoTracking, InstallationRef, InstallerId, Mark};
use crate::model::origin::{Origin, Root};
use crate::model::policy::{GroupRule, Keep, Policy};
use crate::model::progress::{Anchor, Journal, Pin, Reach};
use crate::model::release::ReleaseId;
use crate::model::request::RecordEntry;
use crate::model::target::{Source, TargetKey};
use crate::store::format1::{self as stored, FLUX, MARK_SPELLINGS};

fn convert_all<S, T: From<S>, C: FromIterator<T>>(items: Vec<S>) -> C {
    items.into_iter().map(T::from).collect()
}

impl From<stored::Journal> for Journal {
    fn from(journal: stored::Journal) -> Self {
        let hooks_run = journal.hooks_run.into_iter();
        Self {
            targets: journal.targets.into_iter().map(|(key, source)| (TargetKey(key), source.into())).collect(),
            inventories: convert_all(journal.inventories),
            lineage: journal.lineage.into_iter().map(|(uid, root)| (Uid(uid), Arc::new(root.into()))).collect(),
            pins: journal.pins.into_iter().map(|(uid, pin)| (Uid(uid), pin.into())).collect(),
            anchors: journal.anchors.into_iter().map(|(uid, anchor)| (Uid(uid), anchor.into())).collect(),
            generated: convert_all(journal.generated),
            reach: Reach {
                namespaces: journal.reach.namespaces.into_iter().collect(),
                everywhere: journal.reach.everywhere,
            },
            services: convert_all(journal.services),
            external_resources: journal.backends.into_iter().map(|(id, key)| (id.into(), key.into())).collect(),
            hooks_run: hooks_run
                .map(|(record, phase)| HookRunId { record: Uid(record), phase: phase.into() })
                .collect(),
        }
    }
}

impl From<stored::RecordEntry> for RecordEntry {
    fn from(entry: stored::RecordEntry) -> Self {
        Self { id: entry.id.into(), uid: entry.uid.map(Uid), policy: entry.policy.into() }
    }
}

impl From<stored::ReleaseId> for ReleaseId {
    fn from(release: stored::ReleaseId) -> Self {
        Self { namespace: release.namespace, name: release.name }
    }
}

impl From<stored::ObjectRef> for ObjectRef {
    fn from(id: stored::ObjectRef) -> Self {
        Self { kind: GroupKind { group: id.group, kind: id.kind }, namespace: id.namespace, name: id.name }
    }
}

impl From<stored::BackendKey> for ExternalKey {
    fn from(key: stored::BackendKey) -> Self {
        Self { kind: GroupKind { group: key.kind.group, kind: key.kind.kind }, name: key.name }
    }
}

impl From<stored::Policy> for Policy {
    fn from(policy: stored::Policy) -> Self {
        Self {
            step: policy.step,
            wave: policy.wave,
            propagation: policy.propagation.map(Into::into),
            wait_ready: None,
            wait_deleted: policy.wait_deleted,
            timeout: policy.timeout,
            keep: policy.keep.map(Into::into),
            shared: policy.shared,
            depends_on: convert_all(policy.depends_on),
            groups: convert_all(policy.groups),
        }
    }
}

impl From<stored::Propagation> for Propagation {
    fn from(propagation: stored::Propagation) -> Self {
        match propagation {
            stored::Propagation::Background => Self::Background,
            stored::Propagation::Foreground => Self::Foreground,
            stored::Propagation::Orphan => Self::Orphan,
        }
    }
}

impl From<stored::Keep> for Keep {
    fn from(keep: stored::Keep) -> Self {
        match keep {
            stored::Keep::No => Self::No,
            stored::Keep::Marked(marker) => Self::Marked(marker),
        }
    }
}

impl From<stored::GroupRule> for GroupRule {
    fn from(rule: stored::GroupRule) -> Self {
        match rule {
            stored::GroupRule::In(group) => Self::In(group),
            stored::GroupRule::Before(group) => Self::Before(group),
            stored::GroupRule::After(group) => Self::After(group),
        }
    }
}

impl From<stored::Source> for Source {
    fn from(source: stored::Source) -> Self {
        match source {
            stored::Source::Release(release) => Self::Release(release.into()),
            stored::Source::Installed(named) => {
                Self::Named(InstallationRef::new(InstallerId::from_stored(&named.by), &named.namespace, &named.name))
            }
            stored::Source::Flux(namespace) => {
                Self::Named(InstallationRef::unqualified(InstallerId::new(FLUX), &namespace))
            }
            stored::Source::Holder(id) => Self::InstallerObject(id.into()),
            stored::Source::Object(id) => Self::Object(id.into()),
            stored::Source::Cluster => Self::Cluster,
            stored::Source::Manifests(digest) => Self::Manifests(digest),
        }
    }
}

impl From<stored::Mark> for Mark {
    fn from(mark: stored::Mark) -> Self {
        match mark {
            stored::Mark::Release(release) => Self::Release(release.into()),
            stored::Mark::Claim(marked) => {
                let respelled = MARK_SPELLINGS.iter().find(|(stored, _)| **stored == *marked.by);
                let installer = InstallerId::from_stored(respelled.map_or(&*marked.by, |(_, id)| id));
                Self::Installation(InstallationRef::new(installer, &marked.namespace, &marked.name))
            }
            stored::Mark::Label { key, value } => Self::Label { key, value },
            stored::Mark::Argo { instance, label, installation } => {
                Self::Argo(ArgoTracking { instance, label, installation_id: installation })
            }
        }
    }
}

impl From<stored::Inventory> for Inventory {
    fn from(stored: stored::Inventory) -> Self {
        let mut inventory = Self::new(stored.source.into(), stored.mark.map(Into::into), convert_all(stored.members));
        inventory.parent = stored.parent.map(Into::into);
        inventory.installer_object = stored.holder.map(Uid);
        inventory.includes = convert_all(stored.includes);
        inventory.depends_on = convert_all(stored.depends_on);
        inventory
    }
}

impl From<stored::Member> for Member {
    fn from(member: stored::Member) -> Self {
        Self { id: member.id.into(), uid: member.uid.map(Uid), policy: member.policy.into(), role: member.role.into() }
    }
}

impl From<stored::Role> for MemberRole {
    fn from(role: stored::Role) -> Self {
        match role {
            stored::Role::Member => Self::Member,
            stored::Role::Pinned => Self::Pinned,
            stored::Role::LeftCrd => Self::LeftCrd,
            stored::Role::HookLeftover => Self::HookLeftover,
            stored::Role::Record => Self::Record,
            stored::Role::Remnant => Self::ControllerOwnedRecord,
            stored::Role::Machinery => Self::InstallerComponent,
        }
    }
}

impl From<stored::Origin> for Origin {
    fn from(origin: stored::Origin) -> Self {
        match origin {
            stored::Origin::Member => Self::Member,
            stored::Origin::Descendant => Self::Descendant,
            stored::Origin::Contents => Self::Contents,
            stored::Origin::Housekeeping => Self::Housekeeping,
            stored::Origin::Volume => Self::TemplatePvc,
            stored::Origin::Reclaimed => Self::Reclaimed,
            stored::Origin::Dependent => Self::Dependent,
            stored::Origin::Doomed => Self::AlreadyTerminating,
            stored::Origin::Companion => Self::Companion,
            stored::Origin::Staying => Self::Kept,
        }
    }
}

impl From<stored::Phase> for HookPhase {
    fn from(phase: stored::Phase) -> Self {
        match phase {
            stored::Phase::PreDelete => Self::PreDelete,
            stored::Phase::PostDelete => Self::PostDelete,
        }
    }
}

impl From<stored::Root> for Root {
    fn from(root: stored::Root) -> Self {
        Self {
            id: root.id.into(),
            source: root.source.into(),
            policy: root.policy.into(),
            role: root.role.map(Into::into),
        }
    }
}

impl From<stored::Pin> for Pin {
    fn from(pin: stored::Pin) -> Self {
        Self { id: pin.id.into(), origin: pin.origin.into(), root: Arc::new(pin.root.into()) }
    }
}

impl From<stored::Anchor> for Anchor {
    fn from(anchor: stored::Anchor) -> Self {
        Self {
            id: anchor.id.into(),
            root: Arc::new(anchor.root.into()),
            owners: anchor.owners.into_iter().map(Uid).collect(),
            temporary_owner: Uid(anchor.to),
        }
    }
}
