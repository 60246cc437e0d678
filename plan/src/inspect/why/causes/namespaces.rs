//! What keeps a Namespace terminating, apart from the contents that the caller can see.

use crate::inspect::why::findings::Blocker;
use crate::inspect::why::{Cause, fields};
use crate::k8s::object::LiveObject;

/// The namespace controller removes this finalizer by itself once the Namespace is empty.
const BUILT_IN_FINALIZER: &str = "kubernetes";

pub fn spec_finalizers(namespace: &LiveObject) -> Option<Blocker> {
    let mut names = fields::namespace_finalizers(namespace);
    names.retain(|name| &**name != BUILT_IN_FINALIZER);
    if names.is_empty() {
        return None;
    }
    Some(Blocker::to_describe(namespace, Cause::NamespaceFinalizers { names }))
}

/// For a Namespace that nothing else explains, and in which the caller may not list every kind.
pub fn hidden_contents(namespace: &LiveObject) -> Option<Blocker> {
    if !fields::reports_problem(namespace) {
        return None;
    }
    Some(Blocker::to_describe(namespace, Cause::NamespaceContentsHidden))
}
