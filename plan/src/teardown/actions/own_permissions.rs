//! The objects that give the caller its permissions. They are deleted last.

use std::collections::BTreeSet;

use crate::analysis::rbac;
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{NAMESPACE, ROLE_BINDING, SERVICE_ACCOUNT};
use crate::teardown::scope::Scope;

pub(super) fn find(scope: &Scope) -> BTreeSet<ObjectRef> {
    let view = scope.context.view;
    let mut objects = BTreeSet::new();
    if !scope.entries.iter().any(|entry| rbac::is_rbac(entry.id()) || entry.object.is(SERVICE_ACCOUNT)) {
        return objects;
    }
    let Some(caller) = view.caller() else { return objects };
    // This group needs no binding.
    if caller.groups.iter().any(|group| group == "system:masters") {
        return objects;
    }

    for grant in scope.context.controllers.rbac().grants.iter().filter(|grant| grant.applies_to(caller)) {
        objects.extend(grant.objects(view));
    }
    if let Some((namespace, name)) = caller.service_account() {
        objects.insert(ObjectRef::new(SERVICE_ACCOUNT, namespace, name));
    }
    objects.retain(|id| scope.has(id));
    objects
}

/// Whether deleting an object may end the caller's permissions. `known` is what [`find`] returned.
pub(super) fn end_with(scope: &Scope, known: &BTreeSet<ObjectRef>, id: &ObjectRef) -> bool {
    if !id.is(NAMESPACE) {
        return known.contains(id);
    }
    let unsearched = scope.unsearched.get(&Some(id.name.clone()));
    let may_hide_a_binding = unsearched.is_some_and(|kinds| kinds.contains_key(&ROLE_BINDING.into()))
        || scope.context.view.caller().is_none_or(|caller| caller.user.is_empty());
    may_hide_a_binding || known.iter().any(|own| own.ns() == &*id.name)
}
