//! The scope itself: what is deleted, and what is kept.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::installers;
use crate::k8s::identity::{GroupKind, Name, ObjectRef, Uid};
use crate::k8s::kinds::{API_SERVICE, KnownKind, NAMESPACE};
use crate::k8s::object::{Depth, LiveObject, Object, Owner};
use crate::k8s::propagation::Propagation;
use crate::model::inventory::{Inventory, MemberRole};
use crate::model::keep::{KeepReason, KeptObject};
use crate::model::marks::{Holder, InstallationRef, Mark};
use crate::model::origin::{Origin, Root};
use crate::model::policy::Policy;
use crate::model::progress::{Outstanding, Reach};
use crate::model::refusal::Harm;
use crate::model::release::{ReleaseId, marked_by};
use crate::model::target::Source;
use crate::snapshot::read::Failure;
use crate::store::record;
use crate::teardown::context::PlanContext;

#[derive(Clone)]
pub struct ScopeEntry {
    pub object: LiveObject,
    pub origin: Origin,
    pub root: Arc<Root>,
    pub policy: Policy,
    /// The mark of the inventory that lists it.
    pub mark: Option<Arc<Mark>>,
    /// If this is set, `object` is only a placeholder.
    pub unreadable: Option<Failure>,
}

impl ScopeEntry {
    /// An object that comes along with a root. It inherits only how long it is waited for.
    pub fn under(root: &Arc<Root>, object: &LiveObject, origin: Origin) -> Self {
        let inherited =
            Policy { wait_deleted: root.policy.wait_deleted, timeout: root.policy.timeout, ..Policy::default() };
        let policy = installers::policy_of(&object.labels, &object.annotations).over(&inherited);
        Self { object: object.clone(), origin, root: root.clone(), policy, mark: None, unreadable: None }
    }

    /// An object that is a root itself.
    pub fn rooted(
        object: &LiveObject,
        origin: Origin,
        source: &Source,
        role: Option<MemberRole>,
        recorded: &Policy,
    ) -> Self {
        let policy = installers::policy_of(&object.labels, &object.annotations).over(recorded);
        let root = Arc::new(Root { id: object.id.clone(), source: source.clone(), policy: policy.clone(), role });
        Self { object: object.clone(), origin, root, policy, mark: None, unreadable: None }
    }

    /// A root that no inventory lists.
    pub fn unlisted(object: &LiveObject, origin: Origin, source: &Source) -> Self {
        Self::rooted(object, origin, source, None, &Policy::default())
    }

    pub fn id(&self) -> &ObjectRef {
        &self.object.id
    }

    pub(super) fn is_member_as(&self, role: MemberRole) -> bool {
        self.origin == Origin::Member && self.root.role == Some(role)
    }

    /// Whether the user named this very object.
    pub fn is_target(&self) -> bool {
        matches!(&self.root.source, Source::Object(id) if id == self.id())
    }
}

pub struct KeptEntry {
    pub entry: ScopeEntry,
    pub reason: KeepReason,
}

impl KeptEntry {
    pub fn to_kept_object(&self) -> KeptObject {
        KeptObject { id: self.entry.id().clone(), uid: self.entry.object.uid.clone(), reason: self.reason.clone() }
    }
}

/// An object outside the scope that depends on one inside it.
pub struct Harmed {
    pub object: LiveObject,
    pub loses: ObjectRef,
    pub effect: Effect,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Certain(Harm),
    /// There is only weak evidence that it loses the controller of this finalizer.
    MayLoseController(Name),
    MayStopWorking,
}

pub(super) struct Contained {
    /// The position of its namespace or CRD among the entries.
    pub container: usize,
    pub object: LiveObject,
}

/// An inventory that was found inside another, and is still to be read.
pub(super) struct UnreadInventory {
    pub source: Source,
    pub parent: Source,
}

/// Only the steps in this folder get it mutably. Later stages only read it.
pub struct Scope<'v> {
    pub context: &'v PlanContext<'v>,
    /// What is deleted.
    pub entries: Vec<ScopeEntry>,
    pub kept: BTreeMap<ObjectRef, KeptEntry>,
    pub inventories: BTreeMap<Source, Cow<'v, Inventory>>,
    /// Releases that are deleted whole.
    pub releases: BTreeSet<ReleaseId>,
    pub reach: Reach,
    /// Lists that failed, by namespace. `None` is the whole cluster.
    pub unsearched: BTreeMap<Option<Name>, BTreeMap<GroupKind, Failure>>,
    /// Accepted deletions that the caller can no longer look at.
    pub unverified: BTreeSet<ObjectRef>,
    /// What lies outside the scope, and suffers.
    pub harmed: Vec<Harmed>,
    /// The objects in deleted namespaces and CRDs whose fate is open.
    pub(super) contained: Vec<Contained>,
    pub(super) generated: HashSet<ObjectRef>,
    /// Members that are gone, and whose children may not be.
    pub gone_members: HashMap<Uid, Arc<Root>>,
    /// What an earlier review or an earlier plan decided to keep.
    pub(super) must_keep: BTreeMap<Uid, KeepReason>,
    /// Entries that an inventory keeps, but that had joined before it was read.
    pub(super) kept_by_inventories: Vec<(Uid, KeepReason)>,
    pub(super) unread: VecDeque<UnreadInventory>,
    pruned: HashSet<&'v ObjectRef>,
    by_id: HashMap<ObjectRef, usize>,
    by_uid: HashMap<Uid, usize>,
    by_kind: HashMap<GroupKind, Vec<usize>>,
}

impl<'v> Scope<'v> {
    pub(super) fn empty(context: &'v PlanContext<'v>, must_keep: BTreeMap<Uid, KeepReason>) -> Self {
        let members: usize = context.targets.iter().map(|inventory| inventory.members.len()).sum();
        let expected = members * 5 / 4;
        Self {
            context,
            entries: Vec::with_capacity(expected),
            kept: BTreeMap::new(),
            inventories: BTreeMap::new(),
            releases: BTreeSet::new(),
            reach: context.progress.journal.reach.clone(),
            unsearched: BTreeMap::new(),
            unverified: BTreeSet::new(),
            generated: HashSet::default(),
            gone_members: HashMap::default(),
            must_keep,
            kept_by_inventories: Vec::new(),
            unread: VecDeque::new(),
            pruned: context.request.pruned_members().iter().map(|entry| &entry.id).collect(),
            by_id: HashMap::with_capacity_and_hasher(expected, Default::default()),
            by_uid: HashMap::with_capacity_and_hasher(expected, Default::default()),
            by_kind: HashMap::default(),
            contained: Vec::new(),
            harmed: Vec::new(),
        }
    }

    /// Only [`super::protected::admit`] calls this.
    pub(super) fn insert(&mut self, entry: ScopeEntry) {
        if entry.unreadable.is_none() && installers::of_object(&entry.object).is_some() {
            let source = Source::InstallerObject(entry.id().clone());
            self.unread.push_back(UnreadInventory { source, parent: entry.root.source.clone() });
        }
        self.kept.remove(entry.id());
        self.reach.widen_to(entry.id());
        self.by_id.insert(entry.id().clone(), self.entries.len());
        self.by_uid.insert(entry.object.uid.clone(), self.entries.len());
        self.by_kind.entry(entry.id().kind.clone()).or_default().push(self.entries.len());
        self.entries.push(entry);
    }

    pub(super) fn keep(&mut self, entry: ScopeEntry, reason: KeepReason) {
        if !self.is_decided(entry.id()) {
            self.kept.insert(entry.id().clone(), KeptEntry { entry, reason });
        }
    }

    /// What one inventory disowns is not decided, since another may still have it as a member.
    pub(super) fn is_decided(&self, id: &ObjectRef) -> bool {
        self.deletes(id) || self.kept.get(id).is_some_and(|kept| !kept.reason.is_provisional())
    }

    pub(super) fn entry_mut(&mut self, id: &ObjectRef) -> Option<&mut ScopeEntry> {
        self.entries.get_mut(*self.by_id.get(id)?)
    }

    pub fn deletes(&self, id: &ObjectRef) -> bool {
        self.by_id.contains_key(id)
    }

    pub fn deletes_uid(&self, uid: &Uid) -> bool {
        self.by_uid.contains_key(uid)
    }

    pub fn entry(&self, id: &ObjectRef) -> Option<&ScopeEntry> {
        self.entries.get(*self.by_id.get(id)?)
    }

    /// What an earlier plan was to delete, and is not in the scope.
    pub fn unaccounted(&self) -> Vec<&'v Outstanding> {
        let outstanding = self.context.progress.outstanding();
        let mut found: Vec<&Outstanding> =
            outstanding.filter(|earlier| !self.deletes_uid(&earlier.object.uid)).collect();
        found.sort_by_key(|earlier| &earlier.object.id);
        found
    }

    /// The entries of one kind that could be read.
    pub fn of_kind(&self, kind: KnownKind) -> impl Iterator<Item = &ScopeEntry> {
        let entries = self.by_kind.get(&kind.into()).into_iter().flatten().map(|index| &self.entries[*index]);
        entries.filter(|entry| entry.unreadable.is_none())
    }

    /// Such a group is gone before any namespace is deleted, and the namespace is searched once more then. Discovery takes
    /// a moment to drop the group.
    pub fn deletes_api_service_of(&self, group: &str) -> bool {
        let planned = self.of_kind(API_SERVICE).map(ScopeEntry::id);
        let mut api_services = planned.chain(self.context.progress.deleted()).filter(|id| id.is(API_SERVICE));
        api_services.any(|id| id.name.split_once('.').is_some_and(|(_version, served)| served == group))
    }

    pub fn deletes_namespace_of(&self, id: &ObjectRef) -> bool {
        id.containing_namespace().is_some_and(|namespace| self.deletes(&namespace))
    }

    /// Whether the installation is a target, or its record is deleted through an installer's object or a namespace.
    pub fn deletes_installation(&self, installation: &InstallationRef) -> bool {
        let namespace = ObjectRef::cluster_scoped(NAMESPACE, installation.ns());
        self.entry(&namespace).is_some_and(ScopeEntry::is_target) || self.follows_installation(installation)
    }

    /// Whether the plan deletes an installation by its record, and so with its members and hooks.
    pub fn follows_installation(&self, installation: &InstallationRef) -> bool {
        let holder = Some(Holder::Installation(installation.clone()));
        let mut records = self.entries.iter().filter(|entry| entry.root.role == Some(MemberRole::Record));
        self.inventories.contains_key(&Source::Named(installation.clone()))
            || records.any(|record| installers::recorded_in(&record.object) == holder)
    }

    /// Whether somebody else's object may be deleted as a dependent. Nobody has reviewed what a selector matches, so it
    /// reaches only what belongs with the things that it selected.
    pub(super) fn may_take(&self, dependent: &Object) -> bool {
        if self.context.request.selection.is_none() {
            return true;
        }
        let crd = self.context.view.catalog().crd_of(&dependent.id.kind);
        let is_of_selected_crd = crd.is_some_and(|id| self.entry(&id).is_some_and(ScopeEntry::is_target));
        let is_selected = |namespace: &ScopeEntry| namespace.root.source.namespace() == Some(&namespace.id().name);
        let is_nearby = match dependent.id.containing_namespace() {
            Some(namespace) => self.entry(&namespace).is_some_and(is_selected),
            None => !dependent.id.kind.is_custom(),
        };
        is_of_selected_crd || (is_nearby && !installers::is_part_of_an_installation(dependent))
    }

    /// Whether the kind's CRD belongs to a target and is kept.
    pub fn keeps_crd_of(&self, kind: &GroupKind) -> bool {
        self.context.view.catalog().crd_of(kind).is_some_and(|crd| self.kept.contains_key(&crd))
    }

    /// Whether a program in the scope made this Secret or ConfigMap.
    pub fn is_generated(&self, id: &ObjectRef) -> bool {
        self.generated.contains(id) || self.context.progress.journal.generated.contains(id)
    }

    pub fn propagation(&self, entry: &ScopeEntry) -> Propagation {
        let requested = if entry.origin == Origin::Descendant { None } else { self.context.options.cascade };
        let chosen = entry.policy.propagation.or(requested).unwrap_or_default();

        // The control plane or a driver deletes these before we could, and orphans nothing.
        let is_deleted_by_others =
            matches!(entry.origin, Origin::Descendant | Origin::Reclaimed | Origin::Housekeeping)
                || entry.object.has_disk_to_reclaim();
        if is_deleted_by_others && chosen == Propagation::Orphan { Propagation::Background } else { chosen }
    }

    /// The owners in the scope whose deletion makes the garbage collector delete the object.
    pub fn owners_of<'s>(&'s self, object: &'s Object) -> impl Iterator<Item = &'s ScopeEntry> {
        let in_scope = object.owners.iter().filter_map(|owner| self.entries.get(*self.by_uid.get(&owner.uid)?));
        in_scope.filter(|owner| {
            let can_own = owner.id().namespace.is_none() || owner.id().namespace == object.id.namespace;
            can_own && self.propagation(owner) != Propagation::Orphan
        })
    }

    /// The owners that were in the scope before, or that a record lists and that are gone.
    pub(super) fn earlier_owners(&self) -> impl Iterator<Item = (&Uid, &Arc<Root>)> {
        self.context.progress.journal.lineage.iter().chain(&self.gone_members)
    }

    /// Whether an owner reference points to something that no longer exists.
    pub(super) fn is_owner_gone(&self, child: &Object, owner: &Owner) -> bool {
        if self.context.progress.is_gone(&owner.uid) {
            return true;
        }
        let view = self.context.view;
        let was_in_scope = self.context.progress.journal.lineage.contains_key(&owner.uid)
            || self.gone_members.contains_key(&owner.uid);
        match view.owner(child, owner) {
            Ok(Some(_)) => return false,
            // Somebody else's owner may be newer than the list that lacks it, and its child newer still.
            Ok(None) => return was_in_scope || view.confirms_absence(&view.owner_id(child, owner), &owner.uid),
            Err(_) => {}
        }

        // The owner cannot be looked up. That is as expected if we deleted it, and then its CRD.
        was_in_scope
            && !view.catalog().serves(&owner.kind())
            && view.list(owner.kind(), child.id.surroundings(), Depth::Metadata).is_ok()
    }

    /// Whether a release stops holding an object, because the release is deleted or prunes it.
    pub fn is_given_up_by(&self, release: &ReleaseId, object: &Object) -> bool {
        let is_pruning = self.context.request.prune.as_ref().is_some_and(|prune| prune.release == *release);
        self.releases.contains(release) || (is_pruning && self.pruned.contains(&object.id))
    }

    /// The existing releases that hold an object and continue to.
    pub fn remaining_releases(&self, object: &Object) -> Vec<ReleaseId> {
        // Finding the holders costs reads, and most objects have no other mark.
        if marked_by(object).all(|release| self.is_given_up_by(&release, object)) {
            return Vec::new();
        }
        let mut holders = record::holders(self.context.view, object);
        holders.retain(|release| !self.is_given_up_by(release, object));
        holders
    }
}
