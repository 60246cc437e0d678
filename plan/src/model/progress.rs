//! What a teardown has learned and could not learn again, since inventories and owners are deleted along the way.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use crate::k8s::identity::{Name, ObjectRef, Uid};
use crate::k8s::kinds::{CONFIG_MAP, NAMESPACE, SERVICE_ACCOUNT};
use crate::k8s::object::{LiveObject, Object, Owner};
use crate::model::external::ExternalKey;
use crate::model::inventory::{HookRunId, Inventory};
use crate::model::keep::KeepReason;
use crate::model::origin::{Origin, Root};
use crate::model::policy::Policy;
use crate::model::release::MANAGER;
use crate::model::target::{Source, TargetKey};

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

/// The counts that grow when a journal learns something that a later run would need.
#[derive(PartialEq, Eq)]
pub struct JournalSize {
    members: usize,
    lineage: usize,
    pins: usize,
    companions: usize,
    anchors: usize,
}

impl Journal {
    pub fn size(&self) -> JournalSize {
        JournalSize {
            members: self.inventories.iter().map(|inventory| 1 + inventory.members.len()).sum(),
            lineage: self.lineage.len(),
            pins: self.pins.len(),
            companions: self.pins.values().filter(|pin| pin.origin == Origin::Companion).count(),
            anchors: self.anchors.len(),
        }
    }

    pub fn merge(&mut self, newer: Self) {
        let renewed: BTreeSet<&Source> = newer.inventories.iter().map(|inventory| &inventory.source).collect();
        self.inventories.retain(|known| !renewed.contains(&known.source));
        self.inventories.extend(newer.inventories);

        for (uid, pin) in newer.pins {
            // A descendant that is about to be orphaned has a pin as a companion. Only that pin finds it afterwards,
            // so a plan that still sees it as a descendant must not replace the pin.
            if pin.origin != Origin::Descendant || !self.pins.contains_key(&uid) {
                self.pins.insert(uid, pin);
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

/// All that the planner is told about earlier plans and runs.
#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub journal: Journal,
    /// The Secrets that the journal was read from.
    pub stored_in: Vec<ObjectRef>,
    /// Another run on the same targets is under way, or was killed.
    pub is_locked: bool,
    /// The first plan of this run has been accepted.
    pub has_begun: bool,
    /// An earlier plan of this run found the targets.
    pub has_found_targets: bool,
    /// What is neither proven gone nor reported as kept. Each plan has to account for all of it.
    pub outstanding: OutstandingObjects,
    /// What was outstanding, and has been reported as kept.
    pub reported_kept: HashSet<Uid>,
    /// What the user was told would be kept.
    pub promised: BTreeMap<Uid, KeepReason>,
    /// The objects that this run has seen being deleted, by anybody.
    pub accepted: HashSet<ObjectRef>,
    /// The names that this run has deleted itself.
    pub deleted: HashSet<ObjectRef>,
    pub has_deleted_own_permissions: bool,
    denied: HashSet<Uid>,
    /// The kept objects that this run has edited.
    pub edited: HashSet<Uid>,
    /// What this run has proven gone.
    pub gone: HashSet<ObjectRef>,
    pub gone_uids: HashSet<Uid>,
    /// The [series](Object::series) of those objects, until another object of the series appears.
    ended_series: HashSet<ObjectRef>,
    /// How often an object was created in the place of one that is gone, by series.
    returns: BTreeMap<ObjectRef, usize>,
}

impl Progress {
    pub fn learn(&mut self, learned: Learned) {
        self.journal.merge(learned.journal);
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
        self.outstanding.clone_from(&shown.outstanding);
        self.promised.clone_from(&shown.promised);
        self.journal.merge(Journal { lineage: shown.lineage.clone(), pins: shown.pins.clone(), ..Journal::default() });
    }

    /// Whether an earlier plan of this run was to delete the object.
    pub fn was_planned(&self, object: &Object) -> bool {
        let outstanding = self.outstanding.get(&object.id);
        outstanding.is_some_and(|earlier| earlier.object.uid == object.uid) || self.reported_kept.contains(&object.uid)
    }

    /// Whether admission control has denied this run's DELETE of the object.
    pub fn was_denied(&self, object: &Object) -> bool {
        self.denied.contains(&object.uid)
    }

    pub fn note_denied(&mut self, object: &Object) {
        self.denied.insert(object.uid.clone());
    }

    pub fn note_gone(&mut self, object: &Object) {
        self.gone.insert(object.id.clone());
        self.ended_series.insert(object.series());
    }

    /// Notes an object that no earlier plan had. It may have been created in the place of one that is gone.
    pub fn note_new(&mut self, object: &Object) {
        self.gone.remove(&object.id);
        let series = object.series();
        if self.ended_series.remove(&series) {
            *self.returns.entry(series).or_default() += 1;
        }
    }

    pub fn times_back(&self, object: &Object) -> usize {
        self.returns.get(&object.series()).copied().unwrap_or(0)
    }
}
