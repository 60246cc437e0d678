//! What a teardown has learned and could not learn again, since inventories and owners are deleted along the way.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::HashMap;

use super::external::ExternalKey;
use super::inventory::{HookRunId, Inventory};
use super::keep::KeepReason;
use super::origin::{Origin, Root};
use super::policy::Policy;
use super::release::MANAGER;
use super::target::{Source, TargetKey};
use crate::k8s::identity::{Name, ObjectRef, Uid};
use crate::k8s::kinds::{CONFIG_MAP, NAMESPACE, SERVICE_ACCOUNT};
use crate::k8s::object::{LiveObject, Object, Owner};

/// An object in the scope that nothing would lead to once the rest is gone.
#[derive(Clone, Debug)]
pub struct Pin {
    pub id: ObjectRef,
    pub origin: Origin,
    pub root: Arc<Root>,
}

/// A second owner that a kept descendant has for as long as its own owners exist.
#[derive(Clone, Debug)]
pub struct Anchor {
    /// The kept descendant.
    pub id: ObjectRef,
    pub root: Arc<Root>,
    /// Its own owners, which are deleted.
    pub owners: Vec<Uid>,
    pub temporary_owner: Uid,
}

impl Anchor {
    /// Owners that usually outlive a teardown. A caller with permissions in one namespace may not read the Namespace.
    pub fn candidates(child: &ObjectRef) -> [ObjectRef; 3] {
        [
            ObjectRef::cluster_scoped(NAMESPACE, child.namespace.as_deref().unwrap_or("kube-system")),
            ObjectRef::new(SERVICE_ACCOUNT, child.ns(), "default"),
            ObjectRef::new(CONFIG_MAP, child.ns(), "kube-root-ca.crt"),
        ]
    }
}

/// Where descendants could be.
#[derive(Clone, Debug, Default)]
pub struct Reach {
    pub namespaces: BTreeSet<Name>,
    pub everywhere: bool,
}

impl Reach {
    /// A namespaced object owns only within its namespace. Any other may own anywhere.
    pub fn widen_to(&mut self, id: &ObjectRef) {
        if id.namespace.is_none() {
            self.everywhere = true;
        }
        if let Some(namespace) = id.related_namespace()
            && !self.namespaces.contains(namespace)
        {
            self.namespaces.insert(namespace.clone());
        }
    }
}

/// What outlasts a run. It is stored in the cluster, so that a later run can continue.
#[derive(Clone, Debug, Default)]
pub struct Journal {
    pub targets: BTreeMap<TargetKey, Source>,
    pub inventories: Vec<Inventory>,
    /// Everything that has been in the scope, so that its late children can be recognised.
    pub lineage: HashMap<Uid, Arc<Root>>,
    pub pins: BTreeMap<Uid, Pin>,
    pub anchors: BTreeMap<Uid, Anchor>,
    /// Secrets and ConfigMaps that were found to be housekeeping while their workloads were still there.
    pub generated: BTreeSet<ObjectRef>,
    pub reach: Reach,
    /// The Services in the scope, to recognise a webhook that is written again after its Service is gone.
    pub services: BTreeSet<ObjectRef>,
    pub external_resources: BTreeSet<(ObjectRef, ExternalKey)>,
    pub hooks_run: BTreeSet<HookRunId>,
}

impl Journal {
    /// Returns whether that added something which a later run could not find out for itself.
    pub fn merge(&mut self, newer: Self) -> bool {
        let known: BTreeMap<&Source, usize> =
            self.inventories.iter().map(|each| (&each.source, each.members.len())).collect();
        let mut is_news = newer.inventories.iter().any(|each| known.get(&each.source) != Some(&each.members.len()))
            || newer.lineage.keys().any(|uid| !self.lineage.contains_key(uid))
            || newer.anchors.keys().any(|uid| !self.anchors.contains_key(uid));

        let renewed: BTreeSet<&Source> = newer.inventories.iter().map(|inventory| &inventory.source).collect();
        self.inventories.retain(|known| !renewed.contains(&known.source));
        self.inventories.extend(newer.inventories);

        for (uid, pin) in newer.pins {
            // A descendant that is about to be orphaned has a pin as a companion. Only that pin finds it afterwards,
            // so a plan that still sees it as a descendant must not replace the pin.
            if pin.origin != Origin::Descendant || !self.pins.contains_key(&uid) {
                let origin = pin.origin;
                is_news |= self.pins.insert(uid, pin).is_none_or(|earlier| earlier.origin != origin);
            }
        }

        self.targets.extend(newer.targets);
        self.lineage.extend(newer.lineage);
        self.anchors.extend(newer.anchors);
        self.reach.namespaces.extend(newer.reach.namespaces);
        self.reach.everywhere |= newer.reach.everywhere;
        self.generated.extend(newer.generated);
        self.services.extend(newer.services);
        self.external_resources.extend(newer.external_resources);
        self.hooks_run.extend(newer.hooks_run);
        is_news
    }

    /// A fresh reading with what earlier ones knew, or the last reading if the record is gone.
    pub(crate) fn complete(&self, source: &Source, fresh: Option<Inventory>) -> Option<Inventory> {
        let earlier = self.inventories.iter().find(|earlier| earlier.source == *source);
        match (fresh, earlier) {
            (Some(fresh), Some(earlier)) => Some(fresh.remembering(earlier)),
            (Some(fresh), None) => Some(fresh),
            (None, earlier) => earlier.cloned(),
        }
    }

    /// Whether an owner is a temporary one that unwind added. A run with other targets has not read the journal of the
    /// run that added it, so it goes by the kind of owner and by our field manager.
    pub(crate) fn is_anchor(&self, child: &Object, owner: &Owner) -> bool {
        if self.anchors.get(&child.uid).is_some_and(|anchor| anchor.temporary_owner == owner.uid) {
            return true;
        }
        let is_named = |id: &ObjectRef| *id.name == *owner.name && id.kind == owner.kind();
        owner.controller.is_none() && child.is_managed_by(MANAGER) && Anchor::candidates(&child.id).iter().any(is_named)
    }

    /// Makes the children of a hook's Job part of the teardown.
    pub fn add_hook_object(&mut self, id: &ObjectRef, uid: Uid, source: &Source) {
        let root = Root { id: id.clone(), source: source.clone(), policy: Policy::default(), role: None };
        self.lineage.insert(uid, Arc::new(root));
        if let Some(namespace) = &id.namespace {
            self.reach.namespaces.insert(namespace.clone());
        }
    }
}

/// What one plan found that later plans need.
#[derive(Clone, Debug, Default)]
pub struct Learned {
    pub journal: Journal,
    pub promised: BTreeMap<Uid, KeepReason>,
}

/// An object that a plan was to delete, as it was last seen.
#[derive(Clone, Debug)]
pub struct Outstanding {
    pub object: LiveObject,
    pub origin: Origin,
    pub root: Arc<Root>,
}

pub type OutstandingObjects = HashMap<ObjectRef, Outstanding>;

/// What the user has seen of a request that has not begun yet.
#[derive(Clone, Debug, Default)]
pub struct Shown {
    pub outstanding: OutstandingObjects,
    pub promised: BTreeMap<Uid, KeepReason>,
    pub lineage: HashMap<Uid, Arc<Root>>,
    pub pins: BTreeMap<Uid, Pin>,
}

/// Where one object stands.
#[derive(Clone, Debug, Default)]
pub enum State {
    /// It is in the plan, and is not known to be terminating.
    #[default]
    Waiting,
    /// The server has accepted our deletion, and the object is still there.
    Terminating,
    /// It cannot be read, so it may still exist.
    Unknown,
    /// It has left the plan for a reason that may pass.
    Obstructed(Box<KeepReason>),
    /// It has left the plan, and that has been reported.
    Kept,
    /// It is being deleted, and the run has deleted its own permission to see that end.
    Unverified,
    Gone,
}

/// What a run knows of one object.
#[derive(Clone, Debug)]
pub struct Tracked {
    pub id: ObjectRef,
    pub state: State,
    /// How the latest plan that was to delete it saw it.
    planned: Option<Outstanding>,
    /// The run has seen it being deleted, by anybody.
    pub is_accepted: bool,
    /// The run has deleted it itself.
    pub is_deleted: bool,
    /// Admission control has denied the run's DELETE.
    pub is_denied: bool,
    /// It is kept, and the run has edited it.
    pub is_edited: bool,
    /// Its operator has had time to delete it, and has not.
    pub is_left: bool,
}

impl Tracked {
    fn outstanding(&self) -> Option<&Outstanding> {
        self.planned.as_ref().filter(|_| !matches!(self.state, State::Gone | State::Kept))
    }
}

/// The objects that take each other's place. See [`Object::series`].
#[derive(Clone, Debug, Default)]
struct Series {
    /// One is gone, and no other has appeared since.
    has_ended: bool,
    returns: usize,
}

/// All that the planner is told about earlier plans and runs.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub journal: Journal,
    /// The journal has learned something since the engine last cleared this.
    pub is_journal_dirty: bool,
    /// The Secrets that the journal was read from.
    pub stored_in: Vec<ObjectRef>,
    /// What unfinished teardowns of other targets have had in their scope.
    pub in_other_teardowns: BTreeSet<Uid>,
    /// Another run on the same targets is under way, or was killed.
    pub is_locked: bool,
    /// The first plan of this run has been accepted.
    pub has_begun: bool,
    /// An earlier plan of this run found the targets.
    pub has_found_targets: bool,
    pub has_deleted_own_permissions: bool,
    /// What the user was told would be kept.
    pub promised: BTreeMap<Uid, KeepReason>,
    objects: HashMap<Uid, Tracked>,
    /// The objects that have had each name, the latest last.
    by_name: HashMap<ObjectRef, Vec<Uid>>,
    series: HashMap<ObjectRef, Series>,
}

impl Progress {
    pub fn learn(&mut self, learned: Learned) {
        self.is_journal_dirty |= self.journal.merge(learned.journal);
        self.promised.extend(learned.promised);
        self.has_begun = true;
    }

    /// Whether this run or an earlier one may have deleted something already.
    pub fn is_under_way(&self) -> bool {
        self.has_begun || !self.stored_in.is_empty()
    }

    pub fn recall(&mut self, shown: &Shown) {
        // The run that we waited for may have done the whole job.
        self.has_found_targets = true;
        shown.outstanding.values().cloned().for_each(|planned| self.note_planned(planned));
        self.promised.clone_from(&shown.promised);
        self.journal.merge(Journal { lineage: shown.lineage.clone(), pins: shown.pins.clone(), ..Journal::default() });
    }

    pub fn entry(&mut self, id: &ObjectRef, uid: &Uid) -> &mut Tracked {
        self.objects.entry(uid.clone()).or_insert_with(|| {
            self.by_name.entry(id.clone()).or_default().push(uid.clone());
            Tracked {
                id: id.clone(),
                state: State::Waiting,
                planned: None,
                is_accepted: false,
                is_deleted: false,
                is_denied: false,
                is_edited: false,
                is_left: false,
            }
        })
    }

    /// Notes that a plan deletes an object. A new one may have been created in the place of one that is gone.
    pub fn note_planned(&mut self, planned: Outstanding) {
        let object = planned.object.clone();
        if self.entry(&object.id, &object.uid).planned.replace(planned).is_none()
            && let Some(series) = self.series.get_mut(&object.series())
            && std::mem::take(&mut series.has_ended)
        {
            series.returns += 1;
        }
    }

    /// Returns the object if it was outstanding. A kept one that somebody deletes is none of our doing.
    pub fn note_gone(&mut self, uid: &Uid) -> Option<LiveObject> {
        let tracked = self.objects.get_mut(uid)?;
        let outstanding = tracked.outstanding().map(|planned| planned.object.clone());
        tracked.state = State::Gone;
        self.series.entry(outstanding.as_ref()?.series()).or_default().has_ended = true;
        outstanding
    }

    /// In no particular order.
    pub fn objects(&self) -> impl Iterator<Item = (&Uid, &Tracked)> {
        self.objects.iter()
    }

    /// `None` if no plan has had the object.
    pub fn state(&self, uid: &Uid) -> Option<&State> {
        Some(&self.objects.get(uid)?.state)
    }

    /// The objects that have had a name, the latest first.
    fn named<'p>(&'p self, id: &ObjectRef) -> impl Iterator<Item = &'p Tracked> + use<'p> {
        self.by_name.get(id).into_iter().flatten().rev().map(|uid| &self.objects[uid])
    }

    /// What a plan was to delete, and is neither proven gone nor reported as kept. Each plan has to account for it.
    pub fn outstanding(&self) -> impl Iterator<Item = &Outstanding> {
        self.objects.values().filter_map(Tracked::outstanding)
    }

    pub fn outstanding_as(&self, id: &ObjectRef) -> Option<&Outstanding> {
        self.named(id).find_map(Tracked::outstanding)
    }

    /// Whether an earlier plan of this run was to delete the object, or it was reported as kept.
    pub fn was_planned(&self, object: &Object) -> bool {
        self.objects.get(&object.uid).is_some_and(|known| known.planned.is_some() || matches!(known.state, State::Kept))
    }

    pub fn is_gone(&self, uid: &Uid) -> bool {
        matches!(self.state(uid), Some(State::Gone))
    }

    /// Whether the last object of this name that a plan was to delete is proven gone.
    pub fn is_name_gone(&self, id: &ObjectRef) -> bool {
        self.named(id).find(|known| known.planned.is_some()).is_some_and(|known| matches!(known.state, State::Gone))
    }

    /// Whether this run has seen an object of this name being deleted, by anybody.
    pub fn saw_deletion_of(&self, id: &ObjectRef) -> bool {
        self.named(id).any(|known| known.is_accepted)
    }

    /// Whether this run has itself deleted an object of this name.
    pub fn has_deleted(&self, id: &ObjectRef) -> bool {
        self.named(id).any(|known| known.is_deleted)
    }

    pub fn deleted(&self) -> impl Iterator<Item = &ObjectRef> {
        self.objects.values().filter(|known| known.is_deleted).map(|known| &known.id)
    }

    pub fn was_edited(&self, uid: &Uid) -> bool {
        self.objects.get(uid).is_some_and(|known| known.is_edited)
    }

    /// Whether admission control has denied this run's DELETE of the object.
    pub fn was_denied(&self, object: &Object) -> bool {
        self.objects.get(&object.uid).is_some_and(|known| known.is_denied)
    }

    pub fn was_left(&self, object: &Object) -> bool {
        self.objects.get(&object.uid).is_some_and(|known| known.is_left)
    }

    /// How often an object of its series was created in the place of one that is gone.
    pub fn times_back(&self, object: &Object) -> usize {
        self.series.get(&object.series()).map_or(0, |series| series.returns)
    }
}
