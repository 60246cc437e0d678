//! How the planner asks a snapshot questions.
//!
//! A question with no answer yet is noted and answered "nothing". Whatever is computed from such answers is thrown
//! away, so one attempt can ask for many reads at once.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use crate::external::Holders;
use crate::k8s::catalog::Catalog;
use crate::k8s::identity::{GroupKind, Name, ObjectRef, is_addressable, is_label};
use crate::k8s::kinds::{CONFIG_MAP, CRD, NAMESPACE, SECRET};
use crate::k8s::object::{Depth, LiveObject, Object, Owner};
use crate::model::error::{Error, Result};
use crate::snapshot::{Access, Answer, Caller, Failure, Query, Read, Snapshot};
use crate::store::record::Record;
use crate::util::json::Lookup;
use crate::util::text::{Commands, printable};

/// From this many objects of a kind, or this many namespaces, one list is cheaper than asking for each.
pub(crate) const WORTH_A_LIST: usize = 4;

pub enum Attempt<T> {
    Needs(Vec<Read>),
    Done(Result<T>),
}

pub fn attempt<T>(snapshot: &Snapshot, question: impl FnOnce(&View) -> Result<T>) -> Attempt<T> {
    let view = View { snapshot, wanted: RefCell::default(), holders: RefCell::default() };
    let result = question(&view);
    let wanted = view.wanted.take();
    if wanted.is_empty() { Attempt::Done(result) } else { Attempt::Needs(view.coalesce(wanted)) }
}

pub struct View<'s> {
    snapshot: &'s Snapshot,
    wanted: RefCell<BTreeSet<Read>>,
    holders: RefCell<BTreeMap<GroupKind, Rc<Result<Holders, Failure>>>>,
}

pub type Listing = Result<Vec<LiveObject>, Failure>;

impl<'s> View<'s> {
    pub fn catalog(&self) -> &'s Catalog {
        &self.snapshot.catalog
    }

    pub fn commands(&self) -> &'s Commands {
        &self.snapshot.commands
    }

    /// Stops the attempt if anything asked so far is unanswered.
    pub fn settle(&self) -> Result<()> {
        if self.wanted.borrow().is_empty() { Ok(()) } else { Err(Error::Incomplete) }
    }

    /// Everything read so far, whatever asked for it.
    pub(crate) fn seen(&self) -> impl Iterator<Item = &'s LiveObject> + use<'s> {
        self.snapshot.all()
    }

    pub(crate) fn seen_of(&self, kind: &GroupKind) -> impl Iterator<Item = &'s LiveObject> + use<'s> {
        self.snapshot.range(kind, None)
    }

    /// Has a kind's metadata listed, so that its objects are among those seen.
    pub(crate) fn search(&self, kind: &GroupKind, namespace: &str) -> Result<(), Failure> {
        let namespace = (!namespace.is_empty()).then(|| Name::from(namespace));
        if self.was_listed(kind, namespace.as_ref(), Depth::Metadata)
            || namespace.as_deref().is_some_and(|ns| !is_label(ns))
        {
            return Ok(());
        }
        match self.ask(Read::List(Query { kind: kind.clone(), namespace, labels: None, depth: Depth::Metadata })) {
            Some(Answer::Failed(failure)) => Err(failure.clone()),
            _ => Ok(()),
        }
    }

    /// Groups a kind by backend once, however many of its objects ask.
    pub(crate) fn remember(
        &self,
        kind: &GroupKind,
        group: impl FnOnce() -> Result<Holders, Failure>,
    ) -> Rc<Result<Holders, Failure>> {
        self.holders.borrow_mut().entry(kind.clone()).or_insert_with(|| Rc::new(group())).clone()
    }

    /// Decodes a record once for each version of it, however many attempts read it.
    pub(crate) fn decoded(&self, head: &Object, decode: impl FnOnce() -> Result<Record>) -> Result<Arc<Record>> {
        let (records, key) = (&self.snapshot.records, (head.uid.clone(), head.version.clone()));
        if let Some(record) = records.lock().ok().and_then(|records| records.get(&key).cloned()) {
            return Ok(record);
        }
        let record = Arc::new(decode()?);
        records.lock().into_iter().for_each(|mut records| _ = records.insert(key.clone(), record.clone()));
        Ok(record)
    }

    fn ask(&self, read: Read) -> Option<&'s Answer> {
        let answer = self.snapshot.answers.get(&read);
        if answer.is_none() {
            self.wanted.borrow_mut().insert(read);
        }
        answer
    }

    fn was_listed(&self, kind: &GroupKind, namespace: Option<&Name>, depth: Depth) -> bool {
        let answered = |namespace: Option<&Name>, depth| {
            let query = Query { kind: kind.clone(), namespace: namespace.cloned(), labels: None, depth };
            matches!(self.snapshot.answers.get(&Read::List(query)), Some(Answer::Objects(_)))
        };
        let mut deep_enough = [Depth::Metadata, Depth::Full].into_iter().filter(|enough| *enough >= depth);
        deep_enough.any(|depth| answered(namespace, depth) || answered(None, depth))
    }

    /// A kind that is not served has no objects only if its group is healthy and no CRD defines it.
    fn check_unserved(&self, kind: &GroupKind) -> Result<(), Failure> {
        if self.catalog().unavailable.contains(&kind.group) {
            return Err(Failure::Unavailable(
                format!("the API group {} is unavailable", printable(&kind.group)).into(),
            ));
        }
        match self.undiscovered_crds(kind)?.iter().find(|crd| crd.body().has_condition("Established")) {
            Some(crd) => Err(Failure::Unavailable(format!("{} exists but serves no version", crd.id).into())),
            None => Ok(()),
        }
    }

    /// The CRDs that define a kind although discovery does not list them.
    pub(crate) fn undiscovered_crds(&self, kind: &GroupKind) -> Listing {
        if !kind.is_custom() {
            return Ok(Vec::new());
        }
        let unserved = |crd: &&LiveObject| {
            crd.id.name.split_once('.').is_some_and(|(_, group)| *group == *kind.group)
                && self.catalog().by_plural(&crd.id.name).is_none()
        };
        let mut found = Vec::new();
        for crd in self.list(CRD, "", Depth::Metadata).unwrap_or_default().iter().filter(unserved) {
            found.extend(
                self.get(&crd.id, Depth::Full)?.filter(|crd| *crd.body().str("/spec/names/kind") == *kind.kind),
            );
        }
        Ok(found)
    }

    pub fn get(&self, id: &ObjectRef, depth: Depth) -> Result<Option<LiveObject>, Failure> {
        let known = self.snapshot.find(id);
        if known.is_some_and(|object| object.depth() >= depth) {
            return Ok(known.cloned());
        }
        let Some(resource) = self.catalog().get(&id.kind) else { return self.check_unserved(&id.kind).map(|()| None) };
        let can_exist = is_addressable(&id.name)
            && id.namespace.as_deref().map_or(!resource.namespaced, |ns| resource.namespaced && is_label(ns));
        if !can_exist || (known.is_none() && self.was_listed(&id.kind, id.namespace.as_ref(), Depth::Metadata)) {
            return Ok(None);
        }
        match self.ask(Read::Get(id.clone(), depth)) {
            Some(Answer::Failed(failure)) => Err(failure.clone()),
            _ => Ok(known.cloned()),
        }
    }

    /// For reads that only add detail, where a failure changes no decision.
    pub fn peek(&self, id: &ObjectRef, depth: Depth) -> Option<LiveObject> {
        self.get(id, depth).ok().flatten()
    }

    pub fn require(&self, id: &ObjectRef, depth: Depth) -> Result<Option<LiveObject>> {
        self.get(id, depth).map_err(|failure| Error::unreadable(id)(failure))
    }

    /// The object with as much detail as the ordering rules read.
    pub(crate) fn detailed(&self, object: &LiveObject) -> LiveObject {
        let depth = if object.may_convert { Depth::Full } else { Depth::for_planning(&object.id.kind) };
        self.peek(&object.id, depth).filter(|found| found.uid == object.uid).unwrap_or_else(|| object.clone())
    }

    /// An empty namespace means all.
    pub fn list(&self, kind: impl Into<GroupKind>, namespace: &str, depth: Depth) -> Listing {
        self.select(kind, namespace, "", depth)
    }

    pub fn select(&self, kind: impl Into<GroupKind>, namespace: &str, labels: &str, depth: Depth) -> Listing {
        let kind = kind.into();
        let Some(resource) = self.catalog().get(&kind) else { return self.check_unserved(&kind).map(|()| Vec::new()) };
        let namespace = (resource.namespaced && !namespace.is_empty()).then(|| Name::from(namespace));
        if namespace.as_deref().is_some_and(|namespace| !is_label(namespace)) {
            return Ok(Vec::new());
        }
        if !self.was_listed(&kind, namespace.as_ref(), depth) {
            let labels = (!labels.is_empty()).then(|| labels.into());
            match self.ask(Read::List(Query { kind: kind.clone(), namespace: namespace.clone(), labels, depth })) {
                Some(Answer::Failed(failure)) => return Err(failure.clone()),
                Some(_) => {}
                None => return Ok(Vec::new()),
            }
        }
        let selected = |object: &&LiveObject| labels.is_empty() || object.labels.match_query(labels);
        Ok(self.snapshot.range(&kind, namespace.as_ref()).filter(selected).cloned().collect())
    }

    /// Lists a kind that most clusters lack, without asking why it is not served.
    pub fn list_if_served(&self, kind: impl Into<GroupKind>, namespace: &str, depth: Depth) -> Listing {
        let kind = kind.into();
        if self.catalog().get(&kind).is_some() { self.list(kind, namespace, depth) } else { Ok(Vec::new()) }
    }

    /// Lists a kind everywhere, or as a fallback in those of the given namespaces that the caller may read.
    pub fn list_visible(&self, kind: impl Into<GroupKind>, fallback: &BTreeSet<Name>, depth: Depth) -> Vec<LiveObject> {
        let kind = kind.into();
        self.list_if_served(kind.clone(), "", depth).unwrap_or_else(|_| {
            fallback.iter().flat_map(|ns| self.list(kind.clone(), ns, depth).unwrap_or_default()).collect()
        })
    }

    /// The live object that an owner reference points to.
    pub fn owner(&self, child: &Object, owner: &Owner) -> Result<Option<LiveObject>, Failure> {
        let named = ObjectRef::new(owner.kind(), "", &owner.name);
        let id = self.catalog().normalize(&named, child.id.ns());
        if self.catalog().get(&id.kind).is_none_or(|resource| resource.namespaced && id.namespace.is_none()) {
            // The garbage collector never collects for an owner that it cannot look up, so neither do we.
            return Err(Failure::Unavailable(format!("its owner {id} cannot be looked up").into()));
        }
        Ok(self.get(&id, Depth::Metadata)?.filter(|found| found.uid == owner.uid))
    }

    /// Whether the control plane will remove this object whatever we do.
    pub fn is_being_deleted(&self, object: &Object) -> bool {
        let namespace = || self.peek(&ObjectRef::new(NAMESPACE, "", object.id.ns()), Depth::Metadata);
        object.terminating || namespace().is_some_and(|namespace| namespace.terminating)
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

    pub fn events(&self, object: &Object) -> &'s [String] {
        match self.ask(Read::Events(object.id.clone(), object.uid.clone())) {
            Some(Answer::Events(events)) => events,
            _ => &[],
        }
    }

    /// Replaces many small reads with few lists, and drops those that another read covers.
    fn coalesce(&self, wanted: BTreeSet<Read>) -> Vec<Read> {
        let mut groups: BTreeMap<(GroupKind, Depth), BTreeMap<Option<Name>, Vec<Read>>> = BTreeMap::new();
        let mut reads = Vec::new();
        for read in wanted {
            let (kind, depth, namespace) = match &read {
                Read::Get(id, depth) => (&id.kind, *depth, &id.namespace),
                Read::List(Query { kind, namespace, labels: None, depth }) => (kind, *depth, namespace),
                _ => {
                    reads.push(read);
                    continue;
                }
            };
            groups.entry((kind.clone(), depth)).or_default().entry(namespace.clone()).or_default().push(read);
        }
        for ((kind, depth), by_namespace) in groups {
            let is_list = |read: &Read| matches!(read, Read::List(_));
            let bulky = depth == Depth::Full && matches!(kind.parts(), SECRET | CONFIG_MAP | CRD);
            let list = |namespace: &Option<Name>, count: usize| {
                let query = Query { kind: kind.clone(), namespace: namespace.clone(), labels: None, depth };
                let worthwhile = count >= WORTH_A_LIST
                    && !bulky
                    && self.snapshot.range(&kind, namespace.as_ref()).nth(count * 20).is_none();
                Some(Read::List(query)).filter(|read| worthwhile && !self.snapshot.answers.contains_key(read))
            };
            let asked_everywhere = by_namespace.get(&None).and_then(|reads| reads.iter().find(|read| is_list(read)));
            let total = by_namespace.values().map(Vec::len).sum();
            let widespread = by_namespace.len() > WORTH_A_LIST;
            if let Some(everywhere) = asked_everywhere.cloned().or_else(|| list(&None, total).filter(|_| widespread)) {
                reads.push(everywhere);
                continue;
            }
            for (namespace, group) in by_namespace {
                match group.iter().find(|read| is_list(read)).cloned().or_else(|| list(&namespace, group.len())) {
                    Some(list) => reads.push(list),
                    None => reads.extend(group),
                }
            }
        }
        let asked: BTreeSet<_> = reads.iter().collect();
        let is_read_whole = |query: &Query| asked.contains(&Read::List(Query { depth: Depth::Full, ..query.clone() }));
        let is_needed =
            |read: &&Read| !matches!(read, Read::List(query) if query.depth == Depth::Metadata && is_read_whole(query));
        reads.iter().filter(is_needed).cloned().collect()
    }
}
