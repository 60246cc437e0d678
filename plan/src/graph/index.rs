//! Leads from a vertex back to the objects whose edges point at it. The snapshot keeps it current.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use foldhash::fast::FixedState;

use super::edge::Vertex;
use super::relationships;
use crate::k8s::identity::Uid;
use crate::k8s::kinds::{CONFIG_MAP, PVC, SECRET, SERVICE, SERVICE_ACCOUNT};
use crate::k8s::object::LiveObject;
use crate::k8s::storage;
use crate::snapshot::Index;

#[derive(Hash)]
pub(super) enum Key<'a> {
    ChildOf(&'a Uid),
    /// A namespace, which is empty if the edge has none, and a name.
    Names(&'a str, &'a str),
    /// A name that may be that of a cluster-scoped object, whatever namespace the edge has.
    MayName(&'a str),
    CallsInto(&'a str),
    /// The custom resource of this namespace and name, or a PVC of this series.
    Is(&'a str, &'a str),
}

/// Keys are kept only as hashes, which is small and quick. So a query checks each object that it finds here.
#[derive(Default)]
pub(super) struct Incoming(BTreeMap<(u64, usize), LiveObject>);

impl Incoming {
    pub fn get(&self, key: &Key) -> impl Iterator<Item = &LiveObject> + use<'_> {
        let hash = hash(key);
        self.0.range((hash, 0)..).take_while(move |((other, _), _)| *other == hash).map(|(_, object)| object)
    }
}

impl Index for Incoming {
    fn add(&mut self, object: &LiveObject) {
        for_each_place(object, |place| drop(self.0.insert(place, object.clone())));
    }

    fn remove(&mut self, object: &LiveObject) {
        for_each_place(object, |place| drop(self.0.remove(&place)));
    }
}

fn hash(key: &Key) -> u64 {
    FixedState::default().hash_one(key)
}

fn for_each_place(object: &LiveObject, mut visit: impl FnMut((u64, usize))) {
    let mut file = |key: Key| visit((hash(&key), Arc::as_ptr(object).addr()));
    let id = &object.id;
    for owner in &object.owners {
        file(Key::ChildOf(&owner.uid));
    }
    if id.kind.is_custom() {
        file(Key::Is(id.ns(), &id.name));
    } else if let Some(series) = storage::series_of(id) {
        file(Key::Is(id.ns(), series));
    }
    for edge in relationships::edges_of(object) {
        match edge.to {
            Vertex::Backends => file(Key::CallsInto(edge.namespace)),
            // RBAC, the namespace and the CRD lead back to the object.
            Vertex::Permissions | Vertex::NetworkPolicies | Vertex::Definition => {}
            Vertex::Object(SECRET | CONFIG_MAP | SERVICE | SERVICE_ACCOUNT | PVC) | Vertex::Series => {
                file(Key::Names(edge.namespace, &edge.name));
            }
            _ => {
                file(Key::Names(edge.namespace, &edge.name));
                file(Key::MayName(&edge.name));
            }
        }
    }
}
