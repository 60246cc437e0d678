//! From the planner's types to the stored ones.

use crate::k8s::identity::{Name, ObjectRef, Uid};
use crate::k8s::propagation::Propagation;
use crate::model::external::ExternalKey;
use crate::model::inventory::{HookPhase, Inventory, Member, MemberRole};
use crate::model::marks::{InstallationRef, Mark};
use crate::model::origin::{Origin, Root};
use crate::model::policy::{GroupRule, Keep, Policy};
use crate::model::progress::{Anchor, Journal, Pin};
use crate::model::release::ReleaseId;
use crate::model::request::RecordEntry;
use crate::model::target::Source;
use crate::store::format1::{self as stored, FLUX, MARK_SPELLINGS};

fn convert_all<'a, T: 'a, S: From<&'a T>>(items: impl IntoIterator<Item = &'a T>) -> Vec<S> {
    items.into_iter().map(S::from).collect()
}

fn uid_text(uid: &Uid) -> Name {
    uid.0.clone()
}

impl From<&Journal> for stored::Journal {
    fn from(journal: &Journal) -> Self {
        Self {
            targets: journal.targets.iter().map(|(key, source)| (key.0.clone(), source.into())).collect(),
            inventories: convert_all(&journal.inventories),
            lineage: journal.lineage.iter().map(|(uid, root)| (uid_text(uid), root.as_ref().into())).collect(),
            pins: journal.pins.iter().map(|(uid, pin)| (uid_text(uid), pin.into())).collect(),
            anchors: journal.anchors.iter().map(|(uid, anchor)| (uid_text(uid), anchor.into())).collect(),
            generated: convert_all(&journal.generated),
            reach: stored::Reach {
                namespaces: journal.reach.namespaces.iter().cloned().collect(),
                everywhere: journal.reach.everywhere,
            },
            services: convert_all(&journal.services),
            backends: journal.external_resources.iter().map(|(id, key)| (id.into(), key.into())).collect(),
            hooks_run: journal.hooks_run.iter().map(|run| (uid_text(&run.record), run.phase.into())).collect(),
        }
    }
}

impl From<&RecordEntry> for stored::RecordEntry {
    fn from(entry: &RecordEntry) -> Self {
        Self { id: (&entry.id).into(), uid: entry.uid.as_ref().map(uid_text), policy: (&entry.policy).into() }
    }
}

impl From<&ReleaseId> for stored::ReleaseId {
    fn from(release: &ReleaseId) -> Self {
        Self { namespace: release.namespace.clone(), name: release.name.clone() }
    }
}

impl From<&ObjectRef> for stored::ObjectRef {
    fn from(id: &ObjectRef) -> Self {
        let ObjectRef { kind, namespace, name } = id.clone();
        Self { group: kind.group, kind: kind.kind, namespace, name }
    }
}

impl From<&ExternalKey> for stored::BackendKey {
    fn from(key: &ExternalKey) -> Self {
        let ExternalKey { kind, name } = key.clone();
        Self { kind: stored::GroupKind { group: kind.group, kind: kind.kind }, name }
    }
}

impl From<&Policy> for stored::Policy {
    fn from(policy: &Policy) -> Self {
        Self {
            step: policy.step,
            wave: policy.wave,
            propagation: policy.propagation.map(Into::into),
            wait_deleted: policy.wait_deleted,
            timeout: policy.timeout,
            keep: policy.keep.as_ref().map(Into::into),
            shared: policy.shared,
            depends_on: convert_all(&policy.depends_on),
            groups: convert_all(&policy.groups),
        }
    }
}

impl From<Propagation> for stored::Propagation {
    fn from(propagation: Propagation) -> Self {
        match propagation {
            Propagation::Background => Self::Background,
            Propagation::Foreground => Self::Foreground,
            Propagation::Orphan => Self::Orphan,
        }
    }
}

impl From<&Keep> for stored::Keep {
    fn from(keep: &Keep) -> Self {
        match keep {
            Keep::No => Self::No,
            Keep::Marked(marker) => Self::Marked(marker.clone()),
        }
    }
}

impl From<&GroupRule> for stored::GroupRule {
    fn from(rule: &GroupRule) -> Self {
        match rule.clone() {
            GroupRule::In(group) => Self::In(group),
            GroupRule::Before(group) => Self::Before(group),
            GroupRule::After(group) => Self::After(group),
        }
    }
}

impl stored::Installation {
    fn new(installer: &str, installation: &InstallationRef) -> Self {
        Self { by: installer.into(), namespace: installation.ns().into(), name: installation.name.clone() }
    }
}

impl From<&Source> for stored::Source {
    fn from(source: &Source) -> Self {
        match source {
            Source::Release(release) => Self::Release(release.into()),
            Source::Named(named) if named.installer.word() == FLUX => Self::Flux(named.name.clone()),
            Source::Named(named) => Self::Installed(stored::Installation::new(named.installer.word(), named)),
            Source::InstallerObject(id) => Self::Holder(id.into()),
            Source::Object(id) => Self::Object(id.into()),
            Source::Cluster => Self::Cluster,
            Source::Manifests(digest) => Self::Manifests(digest.clone()),
        }
    }
}

impl From<&Mark> for stored::Mark {
    fn from(mark: &Mark) -> Self {
        match mark.clone() {
            Mark::Release(release) => Self::Release((&release).into()),
            Mark::Installation(marked) => {
                let word = marked.installer.word();
                let respelled = MARK_SPELLINGS.iter().find(|(_, id)| *id == word);
                Self::Claim(stored::Installation::new(respelled.map_or(word, |(stored, _)| stored), &marked))
            }
            Mark::Label { key, value } => Self::Label { key, value },
            Mark::Argo(tracking) => Self::Argo {
                instance: tracking.instance,
                label: tracking.label,
                installation: tracking.installation_id,
            },
        }
    }
}

impl From<&Inventory> for stored::Inventory {
    fn from(inventory: &Inventory) -> Self {
        Self {
            source: (&inventory.source).into(),
            mark: inventory.mark.as_ref().map(Into::into),
            members: convert_all(&inventory.members),
            parent: inventory.parent.as_ref().map(Into::into),
            holder: inventory.installer_object.as_ref().map(uid_text),
            includes: convert_all(&inventory.includes),
            depends_on: convert_all(&inventory.depends_on),
        }
    }
}

impl From<&Member> for stored::Member {
    fn from(member: &Member) -> Self {
        Self {
            id: (&member.id).into(),
            uid: member.uid.as_ref().map(uid_text),
            policy: (&member.policy).into(),
            role: member.role.into(),
        }
    }
}

impl From<MemberRole> for stored::Role {
    fn from(role: MemberRole) -> Self {
        match role {
            MemberRole::Member => Self::Member,
            MemberRole::Pinned => Self::Pinned,
            MemberRole::LeftCrd => Self::LeftCrd,
            MemberRole::HookLeftover => Self::HookLeftover,
            MemberRole::Record => Self::Record,
            MemberRole::ControllerOwnedRecord => Self::Remnant,
            MemberRole::InstallerComponent => Self::Machinery,
        }
    }
}

impl From<Origin> for stored::Origin {
    fn from(origin: Origin) -> Self {
        match origin {
            Origin::Member => Self::Member,
            Origin::Descendant => Self::Descendant,
            Origin::Contents => Self::Contents,
            Origin::Housekeeping => Self::Housekeeping,
            Origin::TemplatePvc => Self::Volume,
            Origin::Reclaimed => Self::Reclaimed,
            Origin::Dependent => Self::Dependent,
            Origin::AlreadyTerminating => Self::Doomed,
            Origin::Companion => Self::Companion,
            Origin::Kept => Self::Staying,
        }
    }
}

impl From<HookPhase> for stored::Phase {
    fn from(phase: HookPhase) -> Self {
        match phase {
            HookPhase::PreDelete => Self::PreDelete,
            HookPhase::PostDelete => Self::PostDelete,
        }
    }
}

impl From<&Root> for stored::Root {
    fn from(root: &Root) -> Self {
        Self {
            id: (&root.id).into(),
            source: (&root.source).into(),
            policy: (&root.policy).into(),
            role: root.role.map(Into::into),
        }
    }
}

impl From<&Pin> for stored::Pin {
    fn from(pin: &Pin) -> Self {
        Self { id: (&pin.id).into(), origin: pin.origin.into(), root: pin.root.as_ref().into() }
    }
}

impl From<&Anchor> for stored::Anchor {
    fn from(anchor: &Anchor) -> Self {
        Self {
            id: (&anchor.id).into(),
            root: anchor.root.as_ref().into(),
            owners: anchor.owners.iter().map(uid_text).collect(),
            to: uid_text(&anchor.temporary_owner),
        }
    }
}
