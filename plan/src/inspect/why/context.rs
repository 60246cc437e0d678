//! What the search for a cause may read.

use std::collections::BTreeSet;

use crate::analysis::controllers::Controllers;
use crate::k8s::kinds::NAMESPACE;
use crate::k8s::object::LiveObject;
use crate::snapshot::view::View;

pub(super) struct Context<'v> {
    pub view: &'v View<'v>,
    pub controllers: Controllers<'v>,
}

impl<'v> Context<'v> {
    /// If the caller may not read the whole cluster, controllers are looked for in the namespaces of `objects`.
    pub fn new(view: &'v View<'v>, objects: &[LiveObject]) -> Self {
        let mut namespaces = BTreeSet::new();
        for object in objects {
            if object.is(NAMESPACE) {
                namespaces.insert(object.id.name.clone());
            } else if let Some(namespace) = &object.id.namespace {
                namespaces.insert(namespace.clone());
            }
        }
        Self { view, controllers: Controllers::new(view, namespaces) }
    }
}
