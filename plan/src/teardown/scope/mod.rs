//! Decides what a teardown takes and what it leaves.
//!
//! The scope grows from the targets' inventories until nothing more joins, and is then reviewed. If the review spares
//! something, the scope is built again without it, since whatever joined through it must not go either.

mod census;
mod contents;
mod descendants;
mod members;
mod review;
pub mod stranded;
mod verdict;
pub mod volumes;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

pub use census::OwnerIndex;

use foldhash::{HashMap, HashMapExt, HashSet};

use crate::analysis::controllers::Controllers;
use crate::installers::Holder;
use crate::installers::marks::Mark;
use crate::k8s::identity::{GroupKind, Name, ObjectRef, ReleaseId, Uid};
use crate::k8s::kinds::KnownKind;
use crate::k8s::object::{LiveObject, Object};
use crate::model::error::Result;
use crate::model::inventory::{Inventory, MemberRole};
use crate::model::keep::KeepReason;
use crate::model::options::{Matcher, Options};
use crate::model::policy::{Policy, Propagation};
use crate::model::progress::{Progress, Reach};
use crate::model::target::Source;
use crate::snapshot::Failure;
use crate::snapshot::view::View;
use crate::teardown::Prune;
use crate::teardown::plan::{Origin, Root};

/// What does not change while a scope is worked out.
pub struct PlanContext<'v> {
    pub view: &'v View<'v>,
    pub options: &'v Options,
    pub progress: &'v Progress,
    pub prune: Option<&'v Prune>,
    /// The targets' own inventories.
    pub roots: Vec<Inventory>,
    pub keep: Matcher,
    pub dependents: Matcher,
    pub controllers: Controllers<'v>,
    pub census: OwnerIndex<'v>,
}

#[derive(Clone)]
pub struct ScopeEntry {
    pub object: LiveObject,
    pub origin: Origin,
    pub root: Arc<Root>,
    pub policy: Policy,
    /// Of the inventory that lists it.
    pub mark: Option<Arc<Mark>>,
    pub unreadable: Option<Failure>,
}

impl ScopeEntry {
    /// An object that comes along with a root.
    pub fn under(root: &Arc<Root>, object: &LiveObject, origin: Origin) -> Self {
        let inherited =
            Policy { wait_deleted: root.policy.wait_deleted, timeout: root.policy.timeout, ..Policy::default() };
        let policy = Policy::read(&object.labels, &object.annotations).0.over(&inherited);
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
        let policy = Policy::read(&object.labels, &object.annotations).0.over(recorded);
        let root = Arc::new(Root { id: object.id.clone(), source: source.clone(), policy: policy.clone(), role });
        Self { object: object.clone(), origin, root, policy, mark: None, unreadable: None }
    }

    pub fn id(&self) -> &ObjectRef {
        &self.object.id
    }

    /// Whether the user named this very object.
    pub fn is_target(&self) -> bool {
        matches!(&self.root.source, Source::Object(id) if id == self.id())
    }
}

pub struct Scope<'v> {
    pub context: &'v PlanContext<'v>,
    pub entries: Vec<ScopeEntry>,
    pub stays: BTreeMap<ObjectRef, (ScopeEntry, KeepReason)>,
    pub inventories: BTreeMap<Source, Cow<'v, Inventory>>,
    /// Releases that go whole.
    pub releases: BTreeSet<ReleaseId>,
    pub reach: Reach,
    /// Lists that failed, by namespace.
    pub unsearched: BTreeMap<Name, BTreeMap<GroupKind, Failure>>,
    pub warnings: Vec<String>,
    pub unverified: BTreeSet<ObjectRef>,
    generated: HashSet<ObjectRef>,
    /// Members that are gone, and whose children may not be.
    departed: HashMap<Uid, Arc<Root>>,
    pruned: HashSet<&'v ObjectRef>,
    spared: BTreeMap<Uid, KeepReason>,
    unread: VecDeque<(Source, Option<Source>)>,
    by_id: HashMap<ObjectRef, usize>,
    by_uid: HashMap<Uid, usize>,
}

impl<'v> Scope<'v> {
    pub fn build(context: &'v PlanContext<'v>) -> Result<Self> {
        let mut spared = context.progress.promised.clone();
        loop {
            let mut scope = Self::empty(context, spared);
            scope.grow()?;
            let found = scope.review();
            context.view.settle()?;
            let known = scope.spared.len();
            for (uid, stay) in found {
                scope.spared.entry(uid).or_insert(stay);
            }
            if scope.spared.len() == known {
                return Ok(scope);
            }
            spared = scope.spared;
        }
    }

    fn empty(context: &'v PlanContext<'v>, spared: BTreeMap<Uid, KeepReason>) -> Self {
        let expected = context.roots.iter().map(|root| root.members.len()).sum::<usize>() * 5 / 4;
        Self {
            context,
            entries: Vec::with_capacity(expected),
            stays: BTreeMap::new(),
            inventories: BTreeMap::new(),
            releases: BTreeSet::new(),
            reach: context.progress.reach.clone(),
            unsearched: BTreeMap::new(),
            warnings: Vec::new(),
            unverified: BTreeSet::new(),
            generated: HashSet::default(),
            departed: HashMap::default(),
            pruned: context.prune.iter().flat_map(|prune| &prune.members).map(|entry| &entry.id).collect(),
            spared,
            unread: VecDeque::new(),
            by_id: HashMap::with_capacity(expected),
            by_uid: HashMap::with_capacity(expected),
        }
    }

    fn grow(&mut self) -> Result<()> {
        self.search_ahead()?;
        self.add_targets()?;
        self.add_pins();
        loop {
            self.read_inventories()?;
            self.search();
            self.context.view.settle()?;
            let before = self.entries.len();
            // Each step runs only once those above it have nothing to add, so that an object gets its best origin.
            let steps = [
                Self::add_descendants,
                Self::add_companions,
                Self::add_volumes,
                Self::add_contents,
                Self::add_dependents,
            ];
            for step in steps {
                if self.entries.len() == before && self.unread.is_empty() {
                    step(self);
                }
            }
            if self.entries.len() == before && self.unread.is_empty() {
                return self.context.view.settle();
            }
        }
    }

    /// Adds an object, unless it is known already or has to stay.
    fn admit(&mut self, mut entry: ScopeEntry) {
        if self.knows(entry.id()) {
            return;
        }
        if entry.unreadable.is_none() {
            entry.object = self.context.view.detailed(&entry.object);
        }
        if let Some(stay) = self.verdict(&entry) {
            return self.leave(entry, stay);
        }
        if Holder::of(&entry.object).is_some() && entry.unreadable.is_none() {
            self.unread.push_back((Source::Holder(entry.id().clone()), Some(entry.root.source.clone())));
        }
        self.stays.remove(entry.id());
        self.widen_reach(entry.id());
        self.push(entry);
    }

    pub fn push(&mut self, entry: ScopeEntry) {
        self.by_id.insert(entry.id().clone(), self.entries.len());
        self.by_uid.insert(entry.object.uid.clone(), self.entries.len());
        self.entries.push(entry);
    }

    fn leave(&mut self, entry: ScopeEntry, stay: KeepReason) {
        if !self.knows(entry.id()) {
            self.stays.insert(entry.id().clone(), (entry, stay));
        }
    }

    /// Whether the object's fate is decided. What one inventory disowns, another may still claim.
    fn knows(&self, id: &ObjectRef) -> bool {
        self.has(id) || self.stays.get(id).is_some_and(|(_, stay)| !stay.is_provisional())
    }

    pub fn has(&self, id: &ObjectRef) -> bool {
        self.by_id.contains_key(id)
    }

    pub fn has_uid(&self, uid: &Uid) -> bool {
        self.by_uid.contains_key(uid)
    }

    pub fn index_of(&self, id: &ObjectRef) -> Option<usize> {
        self.by_id.get(id).copied()
    }

    pub fn of_kind(&self, kind: KnownKind) -> Vec<ScopeEntry> {
        self.entries.iter().filter(|entry| entry.object.is(kind) && entry.unreadable.is_none()).cloned().collect()
    }

    pub fn propagation(&self, entry: &ScopeEntry) -> Propagation {
        let default = self.context.options.cascade.filter(|_| entry.origin != Origin::Descendant);
        entry.policy.propagation.or(default).unwrap_or_default()
    }

    /// The owners in the scope whose deletion takes the object along.
    pub fn owners_of<'s>(&'s self, object: &'s Object) -> impl Iterator<Item = usize> + 's {
        let takes_along = |index: &usize| {
            let owner = &self.entries[*index];
            owner.origin != Origin::Kept
                && self.propagation(owner) != Propagation::Orphan
                && owner.id().namespace.as_ref().is_none_or(|own| Some(own) == object.id.namespace.as_ref())
        };
        object.owners.iter().filter_map(|owner| self.by_uid.get(&owner.uid).copied()).filter(takes_along)
    }
}
