//! Lists the metadata of everything that could be a descendant, or could share a namespace with the scope.

use std::cell::OnceCell;
use std::collections::HashMap;

use super::Scope;
use crate::identity::{ObjectRef, Uid};
use crate::kinds::NAMESPACE;
use crate::object::Shared;
use crate::view::{View, WORTH_A_LIST};

/// Indexes over all that has been read.
pub struct Census<'v> {
    view: &'v View<'v>,
    children: OnceCell<HashMap<&'v Uid, Vec<&'v Shared>>>,
    contents: OnceCell<HashMap<&'v str, Vec<&'v Shared>>>,
}

impl<'v> Census<'v> {
    pub fn new(view: &'v View<'v>) -> Self {
        Self { view, children: OnceCell::new(), contents: OnceCell::new() }
    }

    pub fn children(&self, owner: &Uid) -> &[&'v Shared] {
        let index = self.children.get_or_init(|| {
            let mut index: HashMap<_, Vec<_>> = HashMap::new();
            for object in self.view.seen() {
                object.owners.iter().for_each(|owner| index.entry(&owner.uid).or_default().push(object));
            }
            index
        });
        index.get(owner).map_or(&[], Vec::as_slice)
    }

    pub fn contents(&self, namespace: &str) -> &[&'v Shared] {
        let index = self.contents.get_or_init(|| {
            let mut index: HashMap<_, Vec<_>> = HashMap::new();
            for resource in self.view.catalog().searchable().filter(|resource| resource.namespaced) {
                self.view
                    .seen_of(&resource.kind)
                    .for_each(|object| index.entry(object.id.ns()).or_default().push(object));
            }
            index
        });
        index.get(namespace).map_or(&[], Vec::as_slice)
    }
}

impl Scope<'_> {
    /// A namespaced object owns only within its namespace; any other may own anywhere.
    pub(super) fn widen_reach(&mut self, id: &ObjectRef) {
        self.reach.everywhere |= id.namespace.is_none();
        let namespace = if id.is(NAMESPACE) { Some(&id.name) } else { id.namespace.as_ref() };
        if let Some(namespace) = namespace.filter(|namespace| !self.reach.namespaces.contains(*namespace)) {
            self.reach.namespaces.insert(namespace.clone());
        }
    }

    pub(super) fn search(&mut self) {
        let view = self.ground.view;
        let everywhere = self.reach.everywhere || self.reach.namespaces.len() > WORTH_A_LIST;
        for resource in view.catalog().searchable() {
            let list = |namespace: &str| view.search(&resource.kind, namespace).err();
            let mut note = |namespace: &str, failure| {
                self.unsearched.entry(namespace.into()).or_default().insert(resource.kind.clone(), failure);
            };
            if everywhere && (resource.namespaced || self.reach.everywhere) {
                let Some(failure) = list("") else { continue };
                if self.reach.everywhere {
                    note("", failure);
                }
            }
            for namespace in self.reach.namespaces.iter().filter(|_| resource.namespaced) {
                list(namespace).into_iter().for_each(|failure| note(namespace, failure));
            }
        }
    }
}
