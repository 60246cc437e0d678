//! What has been read from a cluster so far, and which reads failed.

pub mod view;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use foldhash::HashMap;

use crate::k8s::catalog::Catalog;
use crate::k8s::identity::{GroupKind, Name, ObjectRef, Uid};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::store::record::Record;
use crate::util::text::Commands;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Read {
    List(Query),
    Get(ObjectRef, Depth),
    Access(Access),
    Caller,
    Events(ObjectRef, Uid),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Query {
    pub kind: GroupKind,
    pub namespace: Option<Name>,
    pub labels: Option<Name>,
    pub depth: Depth,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Verb {
    Delete,
    Patch,
}

impl Verb {
    pub fn word(self) -> &'static str {
        match self {
            Self::Delete => "delete",
            Self::Patch => "patch",
        }
    }
}

/// A question about the caller's rights.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Access {
    Everything,
    To { verb: Verb, kind: GroupKind, namespace: Option<Name>, name: Option<Name> },
}

#[derive(Clone, Debug, Default)]
pub struct Caller {
    pub user: String,
    pub groups: Vec<String>,
}

/// A read that has no answer. It never means "nothing there".
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("{0}")]
    Forbidden(Name),
    #[error("{0}")]
    Unavailable(Name),
}

pub enum Answer {
    Objects(Vec<Object>),
    Allowed(bool),
    Caller(Caller),
    Events(Vec<String>),
    Failed(Failure),
}

type Shelf = BTreeMap<(Option<Name>, Name), LiveObject>;

#[derive(Default)]
pub struct Snapshot {
    pub catalog: Arc<Catalog>,
    pub commands: Commands,
    objects: BTreeMap<GroupKind, Shelf>,
    by_id: HashMap<ObjectRef, LiveObject>,
    /// Objects as they will be after an apply, which no read overwrites.
    as_applied: HashMap<ObjectRef, LiveObject>,
    pub(crate) answers: HashMap<Read, Answer>,
    pub(crate) records: Mutex<HashMap<(Uid, Name), Arc<Record>>>,
}

impl Snapshot {
    pub fn new(catalog: Arc<Catalog>, commands: Commands) -> Self {
        Self { catalog, commands, ..Self::default() }
    }

    pub fn assume_applied(&mut self, object: Object) {
        let object = Arc::new(object);
        self.as_applied.insert(object.id.clone(), object.clone());
        self.insert(object);
    }

    pub fn absorb(&mut self, read: Read, mut answer: Answer) {
        if let Answer::Objects(objects) = &mut answer {
            let objects: Vec<_> = std::mem::take(objects).into_iter().map(|object| self.best_copy(object)).collect();
            self.forget_covered_by(&read);
            objects.into_iter().for_each(|object| self.insert(object));
        }
        self.answers.insert(read, answer);
    }

    fn best_copy(&self, object: Object) -> LiveObject {
        let deeper = self.find(&object.id).filter(|known| known.uid == object.uid && known.depth() > object.depth());
        self.as_applied.get(&object.id).or(deeper).cloned().unwrap_or_else(|| Arc::new(object))
    }

    /// A later read wins: what it should have returned and did not is gone.
    fn forget_covered_by(&mut self, read: &Read) {
        let covered: Vec<ObjectRef> = match read {
            Read::Get(id, _) => vec![id.clone()],
            Read::List(Query { kind, namespace, labels: None, .. }) => {
                self.range(kind, namespace.as_ref()).map(|object| object.id.clone()).collect()
            }
            _ => Vec::new(),
        };
        for id in covered.into_iter().filter(|id| !self.as_applied.contains_key(id)) {
            self.by_id.remove(&id);
            self.objects.get_mut(&id.kind).and_then(|shelf| shelf.remove(&(id.namespace, id.name)));
        }
    }

    fn insert(&mut self, object: LiveObject) {
        let id = &object.id;
        self.by_id.insert(id.clone(), object.clone());
        self.objects.entry(id.kind.clone()).or_default().insert((id.namespace.clone(), id.name.clone()), object);
    }

    pub(crate) fn find(&self, id: &ObjectRef) -> Option<&LiveObject> {
        self.by_id.get(id)
    }

    pub(crate) fn range(
        &self,
        kind: &GroupKind,
        namespace: Option<&Name>,
    ) -> impl Iterator<Item = &LiveObject> + use<'_> {
        let namespace = namespace.cloned();
        let start = (namespace.clone(), Name::from(""));
        let shelf = self.objects.get(kind).map(|shelf| shelf.range(start..)).into_iter().flatten();
        shelf.take_while(move |((found, _), _)| namespace.is_none() || *found == namespace).map(|(_, object)| object)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &LiveObject> {
        self.objects.values().flat_map(BTreeMap::values)
    }
}
