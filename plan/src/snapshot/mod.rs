//! What has been read from a cluster so far, and which reads failed.

pub mod best_effort;
mod coalesce;
pub mod coverage;
pub mod earlier_search;
pub mod presence;
pub mod read;
pub mod view;

use std::any::{Any, TypeId};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use foldhash::HashMap;

use self::read::{Answer, Query, Read};
use crate::k8s::catalog::Catalog;
use crate::k8s::identity::{GroupKind, Name, ObjectRef, Uid};
use crate::k8s::object::{Depth, LiveObject, Object};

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
    /// It is built when it is first needed.
    index: OnceLock<Box<dyn Index>>,
    /// The kinds and namespaces whose search is reused from an earlier snapshot.
    searched_earlier: foldhash::HashSet<(GroupKind, Option<Name>)>,
    decoded: Mutex<HashMap<DecodedKey, Arc<dyn Any + Send + Sync>>>,
}

impl Snapshot {
    pub fn new(catalog: Arc<Catalog>) -> Self {
        Self { catalog, ..Self::default() }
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
        self.answers.insert(read, answer);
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
            if self.assumed.contains_key(&id) {
                continue;
            }
            self.by_id.remove(&id);
            if let Some(objects) = self.by_kind.get_mut(&id.kind)
                && let Some(gone) = objects.remove(&(id.namespace, id.name))
                && let Some(index) = self.index.get_mut()
            {
                index.remove(&gone);
            }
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
