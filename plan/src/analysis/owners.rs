//! Finds an owner's children and a namespace's contents, among all that has been read.

use std::cell::OnceCell;

use foldhash::HashMap;

use crate::k8s::identity::Uid;
use crate::k8s::object::LiveObject;
use crate::snapshot::view::View;

/// Each index is built when it is first needed.
pub struct OwnerIndex<'v> {
    view: &'v View<'v>,
    by_owner: OnceCell<HashMap<&'v Uid, Vec<&'v LiveObject>>>,
    by_namespace: OnceCell<HashMap<&'v str, Vec<&'v LiveObject>>>,
}

impl<'v> OwnerIndex<'v> {
    pub fn new(view: &'v View<'v>) -> Self {
        Self { view, by_owner: OnceCell::new(), by_namespace: OnceCell::new() }
    }

    pub fn children(&self, owner: &Uid) -> &[&'v LiveObject] {
        let index = self.by_owner.get_or_init(|| {
            let mut index: HashMap<_, Vec<_>> = HashMap::default();
            for object in self.view.seen() {
                for owner in &object.owners {
                    index.entry(&owner.uid).or_default().push(object);
                }
            }
            index
        });
        index.get(owner).map_or(&[], Vec::as_slice)
    }

    pub fn contents(&self, namespace: &str) -> &[&'v LiveObject] {
        let index = self.by_namespace.get_or_init(|| {
            let mut index: HashMap<_, Vec<_>> = HashMap::default();
            for resource in self.view.catalog().searchable().filter(|resource| resource.namespaced) {
                for object in self.view.seen_of(&resource.kind) {
                    index.entry(object.id.ns()).or_default().push(object);
                }
            }
            index
        });
        index.get(namespace).map_or(&[], Vec::as_slice)
    }
}
