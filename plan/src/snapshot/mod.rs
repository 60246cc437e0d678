//! What has been read from a cluster so far, and which reads failed.

pub mod best_effort;
pub(crate) mod coalesce;
pub mod coverage;
pub mod presence;
pub mod read;
pub mod view;

use std::any::{Any, TypeId};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex, OnceLock};

use foldhash::{HashMap, HashSet};

use self::read::{Answer, Query, Read};
use crate::k8s::catalog::Catalog;
use crate::k8s::identity::{GroupKind, Name, ObjectRef, Uid};
use crate::k8s::kinds::{CONFIG_MAP, SECRET};
use crate::k8s::object::{Depth, LiveObject, Object};

/// With more objects of other people than this, reading our own by name is cheaper than the list.
const CROWD: usize = 1000;
const OTHERS_PER_OWN_OBJECT: usize = 20;

/// The objects of one kind, by namespace and name.
type ObjectsOfKind = BTreeMap<(Option<Name>, Name), LiveObject>;

/// One version of one object, decoded as one type.
#[derive(PartialEq, Eq, Hash)]
struct DecodedKey {
    uid: Uid,
    version: Name,
    as_type: TypeId,
}

/// Something that is worked out from each object alone. The snapshot keeps it current as objects come and go.
pub trait Index: Any + Send + Sync {
    fn add(&mut self, object: &LiveObject);
    fn remove(&mut self, object: &LiveObject);
}

#[derive(Default)]
pub struct Snapshot {
    pub catalog: Arc<Catalog>,
    by_kind: BTreeMap<GroupKind, ObjectsOfKind>,
    by_id: HashMap<ObjectRef, LiveObject>,
    /// Objects as they will be after an apply. No read overwrites them.
    assumed: HashMap<ObjectRef, LiveObject>,
    answers: HashMap<Read, Answer>,
    /// The lists among those that have a label selector.
    selected: HashSet<Query>,
    /// It is built when it is first needed.
    index: OnceLock<Box<dyn Index>>,
    /// The kinds and namespaces that are not searched again. See [`Snapshot::for_last_look`].
    searched_earlier: HashSet<(GroupKind, Option<Name>)>,
    decoded: Mutex<HashMap<DecodedKey, Arc<dyn Any + Send + Sync>>>,
}

impl Snapshot {
    pub fn new(catalog: Arc<Catalog>) -> Self {
        Self { catalog, ..Self::default() }
    }

    /// A cluster that has exactly these objects.
    pub(crate) fn of(catalog: Catalog, objects: impl Iterator<Item = LiveObject>) -> Self {
        let mut snapshot = Self::new(Arc::new(catalog));
        for resource in snapshot.catalog.all() {
            let list = Read::List(Query::unfiltered(&resource.kind, None, Depth::Full));
            snapshot.answers.insert(list, Answer::Objects(Vec::new()));
        }
        objects.for_each(|object| snapshot.insert(object));
        snapshot
    }

    /// A new start for another catalog. What was assumed or skipped still is.
    pub fn without_reads(&self, catalog: Arc<Catalog>) -> Self {
        let mut next = Self {
            assumed: self.assumed.clone(),
            searched_earlier: self.searched_earlier.clone(),
            ..Self::new(catalog)
        };
        self.assumed.values().for_each(|object| next.insert(object.clone()));
        next
    }

    pub fn assume_applied(&mut self, object: Object) {
        let object = Arc::new(object);
        self.assumed.insert(object.id.clone(), object.clone());
        self.insert(object);
    }

    /// Takes in the answer to a read.
    pub fn absorb(&mut self, read: Read, mut answer: Answer) {
        if let Answer::Objects(objects) = &mut answer {
            let objects: Vec<_> = std::mem::take(objects).into_iter().map(|object| self.best_copy(object)).collect();
            self.forget_covered_by(&read);
            for object in objects {
                self.insert(object);
            }
        }
        if let Read::List(query @ Query { labels: Some(_), .. }) = &read {
            self.selected.insert(query.clone());
        }
        self.answers.insert(read, answer);
    }

    /// Takes in a watch event. A watch may lag behind the reads, so an event that is older than those is dropped.
    pub fn update(&mut self, object: Object, is_deleted: bool) {
        let id = object.id.clone();
        let number = |object: &Object| object.version.parse::<u64>().ok();
        let is_old =
            |known: &LiveObject| number(known) > number(&object) || (known.version == object.version && !is_deleted);
        // The watch of the whole objects brings the same change.
        let is_too_shallow =
            object.depth() < Depth::Full && self.was_listed(&id.kind, id.namespace.as_ref(), Depth::Full);
        if self.find(&id).is_some_and(is_old) || is_too_shallow {
            return;
        }

        // Whoever has read more of it than the event has will ask again.
        for depth in [Depth::Metadata, Depth::Full] {
            self.answers.remove(&Read::Get(id.clone(), depth));
        }
        self.selected.retain(|query| {
            let labels = query.labels.as_deref().unwrap_or_default();
            let is_outdated =
                query.kind == id.kind && query.depth > object.depth() && object.labels.match_query(labels);
            !is_outdated || self.answers.remove(&Read::List(query.clone())).is_none()
        });

        if is_deleted {
            self.remove(id);
        } else {
            self.insert(Arc::new(object));
        }
    }

    /// Has the reads that failed made again.
    pub fn forget_failures(&mut self) {
        self.answers.retain(|_, answer| !matches!(answer, Answer::Failed(_)));
    }

    /// Has these kinds read again when they are next asked about.
    pub fn forget(&mut self, kinds: &BTreeSet<GroupKind>) {
        for kind in kinds {
            self.forget_covered_by(&Read::List(Query::unfiltered(kind, None, Depth::Metadata)));
        }
        self.answers.retain(|read, _| match read {
            Read::List(Query { kind, .. }) | Read::Get(ObjectRef { kind, .. }, _) => !kinds.contains(kind),
            _ => true,
        });
    }

    /// An empty snapshot, whose search leaves out what a run's own deletions cannot have changed: custom kinds with
    /// nothing of the run's, and crowds of other people's configuration. The control plane creates a workload's
    /// children at any time, so the other built-in kinds are searched. Anything that is named is still read.
    pub fn for_last_look(&self, catalog: Arc<Catalog>, is_ours: impl Fn(&Object) -> bool) -> Self {
        let mut next = Self::new(catalog);
        for (read, answer) in &self.answers {
            let (Read::List(query @ Query { labels: None, .. }), Answer::Objects(_)) = (read, answer) else { continue };
            let listed = || self.objects_of(&query.kind, query.namespace.as_ref());
            let ours = listed().filter(|object| is_ours(object)).count();

            let is_configuration = matches!(query.kind.parts(), SECRET | CONFIG_MAP);
            let is_crowded = is_configuration && listed().count() - ours > CROWD.max(ours * OTHERS_PER_OWN_OBJECT);
            if is_crowded || (ours == 0 && query.kind.is_custom()) {
                next.searched_earlier.insert((query.kind.clone(), query.namespace.clone()));
            }
        }
        next
    }

    /// A copy with only metadata must not replace a whole one.
    fn best_copy(&self, object: Object) -> LiveObject {
        if let Some(assumed) = self.assumed.get(&object.id) {
            return assumed.clone();
        }
        match self.find(&object.id) {
            Some(known) if known.uid == object.uid && known.depth() > object.depth() => known.clone(),
            _ => Arc::new(object),
        }
    }

    /// A later read wins: what it should have returned and did not is gone.
    fn forget_covered_by(&mut self, read: &Read) {
        let covered: Vec<ObjectRef> = match read {
            Read::Get(id, _) => vec![id.clone()],
            Read::List(Query { kind, namespace, labels: None, .. }) => {
                self.objects_of(kind, namespace.as_ref()).map(|object| object.id.clone()).collect()
            }
            _ => Vec::new(),
        };
        for id in covered {
            if !self.assumed.contains_key(&id) {
                self.remove(id);
            }
        }
    }

    fn remove(&mut self, id: ObjectRef) {
        self.by_id.remove(&id);
        if let Some(objects) = self.by_kind.get_mut(&id.kind)
            && let Some(gone) = objects.remove(&(id.namespace, id.name))
            && let Some(index) = self.index.get_mut()
        {
            index.remove(&gone);
        }
    }

    fn insert(&mut self, object: LiveObject) {
        let id = &object.id;
        self.by_id.insert(id.clone(), object.clone());
        let of_kind = self.by_kind.entry(id.kind.clone()).or_default();
        let earlier = of_kind.insert((id.namespace.clone(), id.name.clone()), object.clone());
        if let Some(index) = self.index.get_mut() {
            if let Some(earlier) = &earlier {
                index.remove(earlier);
            }
            index.add(&object);
        }
    }

    fn find(&self, id: &ObjectRef) -> Option<&LiveObject> {
        self.by_id.get(id)
    }

    /// The known objects of a kind in one namespace, or with `None` in all.
    fn objects_of(&self, kind: &GroupKind, namespace: Option<&Name>) -> impl Iterator<Item = &LiveObject> + use<'_> {
        static NO_OBJECTS: ObjectsOfKind = BTreeMap::new();
        let objects = self.by_kind.get(kind).unwrap_or(&NO_OBJECTS);
        let namespace = namespace.cloned();
        let from_namespace_on = objects.range((namespace.clone(), Name::from(""))..).map(|(_, object)| object);
        from_namespace_on.take_while(move |object| namespace.is_none() || object.id.namespace == namespace)
    }

    fn all(&self) -> impl Iterator<Item = &LiveObject> {
        self.by_kind.values().flat_map(BTreeMap::values)
    }

    fn was_searched_earlier(&self, kind: &GroupKind, namespace: Option<&Name>) -> bool {
        [namespace.cloned(), None].into_iter().any(|place| self.searched_earlier.contains(&(kind.clone(), place)))
    }

    /// Whether a complete list, at least this deep, covers the kind in the namespace.
    fn was_listed(&self, kind: &GroupKind, namespace: Option<&Name>, depth: Depth) -> bool {
        let has_list = |namespace: Option<&Name>, depth| {
            let read = Read::List(Query::unfiltered(kind, namespace, depth));
            matches!(self.answers.get(&read), Some(Answer::Objects(_)))
        };
        let mut deep_enough = [Depth::Metadata, Depth::Full].into_iter().filter(|listed| *listed >= depth);
        deep_enough.any(|depth| has_list(namespace, depth) || has_list(None, depth))
    }
}
