//! How the planner asks a snapshot questions.
//!
//! A question with no answer yet is noted and answered "nothing". Whatever is computed from such answers is thrown
//! away, so one attempt can ask for many reads at once.

use std::any::{Any, TypeId};
use std::cell::{RefCell, RefMut};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::{Arc, PoisonError};

use super::best_effort::{Check, SkippedCheck};
use super::coalesce::coalesce;
use super::coverage::Coverage;
use super::read::{
    Access, Answer, Caller, DryRunOutcome, Event, Failure, FinalizerRemoval, Incomplete, Query, Read, ReadSubject,
    Unreadable,
};
use super::{DecodedKey, Index, Snapshot};
use crate::k8s::catalog::Catalog;
use crate::k8s::identity::{GroupKind, Name, ObjectRef, Uid, Within, is_addressable, is_dns_label};
use crate::k8s::kinds::CRD;
use crate::k8s::object::{Depth, LiveObject, Object, Owner};
use crate::k8s::shapes::Shape;
use crate::util::json::Lookup;

pub enum Attempt<T> {
    Needs(Vec<Read>),
    Done(T),
}

/// Asks a question once. The answer counts only if every read that it used was in the snapshot.
pub fn attempt<T>(snapshot: &Snapshot, question: impl FnOnce(&View) -> T) -> Attempt<T> {
    let view = View { snapshot, wanted: RefCell::default(), skipped: RefCell::default(), per_kind: RefCell::default() };
    let answer = question(&view);
    let wanted = view.wanted.take();
    if wanted.is_empty() { Attempt::Done(answer) } else { Attempt::Needs(coalesce(snapshot, wanted)) }
}

type PerKind = BTreeMap<(GroupKind, TypeId), Rc<dyn Any>>;

pub struct View<'s> {
    snapshot: &'s Snapshot,
    wanted: RefCell<BTreeSet<Read>>,
    skipped: RefCell<BTreeMap<Check, SkippedCheck>>,
    per_kind: RefCell<PerKind>,
}

pub type Listed = Result<Vec<LiveObject>, Failure>;

impl<'s> View<'s> {
    pub fn catalog(&self) -> &'s Catalog {
        &self.snapshot.catalog
    }

    /// Ends the attempt if anything asked so far has no answer yet.
    pub fn settle(&self) -> Result<(), Incomplete> {
        if self.wanted.borrow().is_empty() { Ok(()) } else { Err(Incomplete) }
    }

    pub fn best_effort(&self, check: Check) -> BestEffort<'_> {
        BestEffort { view: self, check }
    }

    /// The checks for which a best-effort read has failed so far.
    pub fn skipped_checks(&self) -> Vec<SkippedCheck> {
        self.skipped.borrow().values().cloned().collect()
    }

    /// For a decision that nobody reviews. A missing permission is known beforehand, but an outage could hide anything.
    pub fn require_no_outage(&self, check: Check) -> Result<(), Unreadable> {
        let skipped = self.skipped.borrow();
        match skipped.get(&check).and_then(|skipped| Some((skipped.kinds.last()?, &skipped.failure))) {
            Some((kind, failure)) if !failure.is_forbidden() => Err(Unreadable::kind(kind.clone(), failure.clone())),
            _ => Ok(()),
        }
    }

    pub fn coverage(&self) -> Coverage {
        Coverage::of(self.snapshot.answers.iter(), &self.catalog().unavailable)
    }

    pub fn get(&self, id: &ObjectRef, depth: Depth) -> Result<Option<LiveObject>, Failure> {
        let known = self.snapshot.find(id);
        if known.is_some_and(|object| object.depth() >= depth) {
            return Ok(known.cloned());
        }
        let Some(resource) = self.catalog().get(&id.kind) else {
            self.check_unserved(&id.kind)?;
            return Ok(None);
        };

        let has_valid_namespace = match &id.namespace {
            Some(namespace) => resource.namespaced && is_dns_label(namespace),
            None => !resource.namespaced,
        };
        if !has_valid_namespace || !is_addressable(&id.name) {
            return Ok(None);
        }
        if known.is_none() && self.snapshot.was_listed(&id.kind, id.namespace.as_ref(), Depth::Metadata) {
            return Ok(None);
        }

        match self.ask(Read::Get(id.clone(), depth)) {
            Some(Answer::Failed(failure)) => Err(failure.clone()),
            _ => Ok(known.cloned()),
        }
    }

    /// Reads an object that the answer cannot do without.
    pub fn require(&self, id: &ObjectRef, depth: Depth) -> Result<Option<LiveObject>, Unreadable> {
        self.get(id, depth).map_err(|failure| Unreadable::object(id, failure))
    }

    /// Whether the object is known not to exist. A failed read gives `false`.
    pub fn is_absent(&self, id: &ObjectRef) -> bool {
        matches!(self.get(id, Depth::Metadata), Ok(None))
    }

    pub fn list(&self, kind: impl Into<GroupKind>, within: Within, depth: Depth) -> Listed {
        self.select(kind, within, "", depth)
    }

    /// Lists the objects that match a label selector. An empty selector matches all.
    pub fn select(&self, kind: impl Into<GroupKind>, within: Within, labels: &str, depth: Depth) -> Listed {
        let kind = kind.into();
        let Some(resource) = self.catalog().get(&kind) else {
            self.check_unserved(&kind)?;
            return Ok(Vec::new());
        };
        let namespace = match within {
            Within::Namespace(_) if !resource.namespaced => None,
            Within::Namespace(namespace) if !is_dns_label(namespace) => return Ok(Vec::new()),
            _ => within.namespace().map(Name::from),
        };

        if !self.snapshot.was_listed(&kind, namespace.as_ref(), depth) {
            let mut query = Query::unfiltered(&kind, namespace.as_ref(), depth);
            if !labels.is_empty() {
                query.labels = Some(labels.into());
            }
            match self.ask(Read::List(query)) {
                Some(Answer::Failed(failure)) => return Err(failure.clone()),
                Some(_) => {}
                None => return Ok(Vec::new()),
            }
        }

        let objects = self.snapshot.objects_of(&kind, namespace.as_ref());
        Ok(objects.filter(|object| labels.is_empty() || object.labels.match_query(labels)).cloned().collect())
    }

    /// Lists objects that the answer cannot do without.
    pub fn require_selected(
        &self,
        kind: impl Into<GroupKind>,
        within: Within,
        labels: &str,
        depth: Depth,
    ) -> Result<Vec<LiveObject>, Unreadable> {
        let kind = kind.into();
        self.select(kind.clone(), within, labels, depth).map_err(|failure| Unreadable::kind(kind, failure))
    }

    /// Lists a kind that most clusters lack, without asking why it is not served.
    pub fn list_if_served(&self, kind: impl Into<GroupKind>, within: Within, depth: Depth) -> Listed {
        let kind = kind.into();
        if self.catalog().serves(&kind) { self.list(kind, within, depth) } else { Ok(Vec::new()) }
    }

    /// Has a kind's metadata listed, so that its objects are among those that [`Self::seen`] returns.
    pub(crate) fn search(&self, kind: &GroupKind, within: Within) -> Result<(), Failure> {
        let is_namespaced = self.catalog().get(kind).is_none_or(|resource| resource.namespaced);
        let namespace = within.namespace().filter(|_| is_namespaced).map(Name::from);
        let cannot_exist = namespace.as_deref().is_some_and(|namespace| !is_dns_label(namespace));
        let is_done = self.snapshot.was_listed(kind, namespace.as_ref(), Depth::Metadata)
            || self.snapshot.was_searched_earlier(kind, namespace.as_ref());
        if cannot_exist || is_done {
            return Ok(());
        }
        match self.ask(Read::List(Query::unfiltered(kind, namespace.as_ref(), Depth::Metadata))) {
            Some(Answer::Failed(failure)) => Err(failure.clone()),
            _ => Ok(()),
        }
    }

    /// Everything read so far, whatever asked for it.
    pub(crate) fn seen(&self) -> impl Iterator<Item = &'s LiveObject> + use<'s> {
        self.snapshot.all()
    }

    pub(crate) fn seen_of(&self, kind: &GroupKind) -> impl Iterator<Item = &'s LiveObject> + use<'s> {
        self.seen_in(kind, None)
    }

    pub(crate) fn seen_in(
        &self,
        kind: &GroupKind,
        namespace: Option<&Name>,
    ) -> impl Iterator<Item = &'s LiveObject> + use<'s> {
        self.snapshot.objects_of(kind, namespace)
    }

    /// The object, if any read so far has returned it.
    pub(crate) fn find(&self, id: &ObjectRef) -> Option<&'s LiveObject> {
        self.snapshot.find(id)
    }

    /// A snapshot has one index, so every caller must name the same type.
    pub(crate) fn index<T: Index + Default>(&self) -> &'s T {
        let index: &dyn Any = &**self.snapshot.index.get_or_init(|| {
            let mut index = T::default();
            for object in self.seen() {
                index.add(object);
            }
            Box::new(index)
        });
        index.downcast_ref().expect("the index has one type")
    }

    pub fn owner_id(&self, child: &Object, owner: &Owner) -> ObjectRef {
        self.catalog().normalize(&ObjectRef::cluster_scoped(owner.kind(), &owner.name), child.id.ns())
    }

    /// The live object that an owner reference points to.
    pub fn owner(&self, child: &Object, owner: &Owner) -> Result<Option<LiveObject>, Failure> {
        let id = self.owner_id(child, owner);
        if self.catalog().get(&id.kind).is_none_or(|resource| resource.namespaced && id.namespace.is_none()) {
            // The garbage collector never collects for an owner that it cannot look up, so neither do we.
            return Err(Failure::Unavailable(format!("its owner {id} cannot be looked up").into()));
        }
        Ok(self.get(&id, Depth::Metadata)?.filter(|found| found.uid == owner.uid))
    }

    /// Whether a read of this very name shows that an object is gone. A list may be older than the object.
    pub(crate) fn confirms_absence(&self, id: &ObjectRef, uid: &Uid) -> bool {
        if !is_addressable(&id.name) {
            return true;
        }
        let is_answered = matches!(self.ask(Read::Get(id.clone(), Depth::Metadata)), Some(Answer::Objects(_)));
        is_answered && self.snapshot.find(id).is_none_or(|found| found.uid != *uid)
    }

    /// Whether the object or its namespace is terminating, so that the control plane removes it whatever we do.
    pub fn is_being_deleted(&self, object: &Object) -> bool {
        if object.terminating {
            return true;
        }
        let Some(namespace) = object.id.containing_namespace() else { return false };
        // `false` is the careful answer, so a caller who may not read the namespace loses no check.
        let namespace = self.best_effort(Check::Hint).get(&namespace, Depth::Metadata);
        namespace.is_some_and(|namespace| namespace.terminating)
    }

    /// A question that the server could not answer counts as allowed: the request itself will tell.
    pub fn allows(&self, access: Access) -> bool {
        !matches!(self.ask(Read::Access(access)), Some(Answer::Allowed(false)))
    }

    pub fn caller(&self) -> Option<&'s Caller> {
        match self.ask(Read::Caller) {
            Some(Answer::Caller(caller)) => Some(caller),
            _ => None,
        }
    }

    pub fn events(&self, object: &Object) -> &'s [Event] {
        match self.ask(Read::Events(object.id.clone(), object.uid.clone())) {
            Some(Answer::Events(events)) => events,
            _ => &[],
        }
    }

    pub(crate) fn dry_run(&self, removal: FinalizerRemoval) -> &'s DryRunOutcome {
        match self.ask(Read::DryRun(removal)) {
            Some(Answer::DryRun(outcome)) => outcome,
            _ => &DryRunOutcome::Inconclusive,
        }
    }

    /// The CRDs that define a kind although discovery does not list it.
    pub(crate) fn undiscovered_crds(&self, kind: &GroupKind) -> Listed {
        if !kind.is_custom() {
            return Ok(Vec::new());
        }

        let crds = match self.list_if_served(CRD, Within::Cluster, Depth::Metadata) {
            // A caller who may not list CRDs has only discovery to go by.
            Err(Failure::Forbidden(_)) => Vec::new(),
            listed => listed?,
        };

        let mut found = Vec::new();
        for crd in crds {
            let is_in_group = crd.id.name.split_once('.').is_some_and(|(_, group)| *group == *kind.group);
            if !is_in_group || self.catalog().by_plural(&crd.id.name).is_some() {
                continue;
            }
            let Some(crd) = self.get(&crd.id, Depth::Full)? else { continue };
            if matches!(crd.shape(), Some(Shape::Crd(shape)) if shape.spec.names.kind == *kind.kind) {
                found.push(crd);
            }
        }
        Ok(found)
    }

    /// A kind that is not served has no objects only if its group is healthy and no CRD defines it.
    fn check_unserved(&self, kind: &GroupKind) -> Result<(), Failure> {
        if self.catalog().unavailable.contains(&kind.group) {
            return Err(Failure::of_unavailable_group(&kind.group));
        }
        for crd in self.undiscovered_crds(kind)? {
            if crd.body().is_some_and(|body| body.has_condition("Established")) {
                return Err(Failure::Unavailable(format!("{} exists but serves no version", crd.id).into()));
            }
        }
        Ok(())
    }

    /// Computes something about all objects of a kind once in an attempt, however many of them ask.
    pub(crate) fn once_per_kind<T: 'static>(&self, kind: &GroupKind, compute: impl FnOnce() -> T) -> Rc<T> {
        let key = (kind.clone(), TypeId::of::<T>());
        let known = self.per_kind.borrow().get(&key).cloned();
        if let Some(Ok(known)) = known.map(Rc::downcast) {
            return known;
        }
        let computed = Rc::new(compute());
        self.per_kind.borrow_mut().insert(key, computed.clone());
        computed
    }

    /// Decodes a record once for each version of it, however many attempts read it.
    pub(crate) fn decode_once<T: Send + Sync + 'static, E>(
        &self,
        record: &Object,
        decode: impl FnOnce() -> Result<T, E>,
    ) -> Result<Arc<T>, E> {
        let cache = || self.snapshot.decoded.lock().unwrap_or_else(PoisonError::into_inner);
        let key = DecodedKey { uid: record.uid.clone(), version: record.version.clone(), as_type: TypeId::of::<T>() };
        let known = cache().get(&key).cloned();
        if let Some(Ok(known)) = known.map(Arc::downcast) {
            return Ok(known);
        }
        let decoded = Arc::new(decode()?);
        cache().insert(key, decoded.clone());
        Ok(decoded)
    }

    fn ask(&self, read: Read) -> Option<&'s Answer> {
        let answer = self.snapshot.answers.get(&read);
        if answer.is_none() {
            self.wanted.borrow_mut().insert(read);
        }
        answer
    }
}

/// Like [`View`], except that a failed read is recorded and answered as if nothing was there.
#[derive(Clone, Copy)]
pub struct BestEffort<'v> {
    view: &'v View<'v>,
    check: Check,
}

impl BestEffort<'_> {
    pub fn get(self, id: &ObjectRef, depth: Depth) -> Option<LiveObject> {
        self.or_nothing(&id.kind, self.view.get(id, depth))
    }

    pub fn list(self, kind: impl Into<GroupKind>, within: Within, depth: Depth) -> Vec<LiveObject> {
        self.select(kind, within, "", depth)
    }

    pub fn select(self, kind: impl Into<GroupKind>, within: Within, labels: &str, depth: Depth) -> Vec<LiveObject> {
        let kind = kind.into();
        self.or_nothing(&kind, self.view.select(kind.clone(), within, labels, depth))
    }

    pub fn list_if_served(self, kind: impl Into<GroupKind>, within: Within, depth: Depth) -> Vec<LiveObject> {
        let kind = kind.into();
        self.or_nothing(&kind, self.view.list_if_served(kind.clone(), within, depth))
    }

    /// A failed read gives `false`.
    pub fn is_absent(self, id: &ObjectRef) -> bool {
        self.or_nothing(&id.kind, self.view.get(id, Depth::Metadata).map(|found| found.is_none()))
    }

    /// Returns whether the kind could be listed.
    pub(crate) fn search(self, kind: &GroupKind, within: Within) -> bool {
        !self.view.catalog().serves(kind) || self.or_nothing(kind, self.view.search(kind, within).map(|()| true))
    }

    /// Lists a kind in the whole cluster. If that fails, it lists in those of the given namespaces that can be read.
    pub fn list_visible(self, kind: impl Into<GroupKind>, fallback: &BTreeSet<Name>, depth: Depth) -> Vec<LiveObject> {
        let kind = kind.into();
        let failure = match self.view.list_if_served(kind.clone(), Within::Cluster, depth) {
            Ok(objects) => return objects,
            Err(failure) => failure,
        };
        self.note(&kind, failure);
        fallback.iter().flat_map(|namespace| self.list(kind.clone(), Within::Namespace(namespace), depth)).collect()
    }

    /// The object with as much detail as the ordering rules read, or as it is if that cannot be read.
    pub fn detailed(self, object: &LiveObject) -> LiveObject {
        let depth = if object.may_convert { Depth::Full } else { Depth::for_planning(&object.id.kind) };
        match self.get(&object.id, depth) {
            Some(found) if found.uid == object.uid => found,
            _ => object.clone(),
        }
    }

    /// Records a failure of a read that was made another way.
    pub fn note(self, kind: &GroupKind, failure: Failure) {
        if self.check == Check::Hint {
            return;
        }
        let mut skipped = self.record(failure.clone());
        skipped.kinds.insert(kind.clone());
        if skipped.failure.is_forbidden() && !failure.is_forbidden() {
            skipped.failure = failure;
        }
    }

    pub fn note_unreadable(self, Unreadable { subject, failure }: Unreadable) {
        match subject {
            ReadSubject::Object(id) => self.note(&id.kind, failure),
            ReadSubject::Kind(kind) => self.note(&kind, failure),
            ReadSubject::Group(group) => self.note_unavailable_group(&group),
        }
    }

    pub fn note_unavailable_group(self, group: &Name) {
        self.record(Failure::of_unavailable_group(group)).groups.insert(group.clone());
    }

    fn record(&self, failure: Failure) -> RefMut<'_, SkippedCheck> {
        let new = SkippedCheck { check: self.check, kinds: BTreeSet::new(), groups: BTreeSet::new(), failure };
        RefMut::map(self.view.skipped.borrow_mut(), |all| all.entry(self.check).or_insert(new))
    }

    fn or_nothing<T: Default>(self, kind: &GroupKind, answer: Result<T, Failure>) -> T {
        answer.unwrap_or_else(|failure| {
            self.note(kind, failure);
            T::default()
        })
    }
}
