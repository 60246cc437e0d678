//! What the controller of a Terraform state reads, and what it deletes, as it finalizes a holder.

use super::holders::sharing;
use super::resource::of;
use super::terraform;
use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::object::Object;
use crate::model::rules::{Resolver, Rules};
use crate::snapshot::view::View;

/// The state and the credentials. Without one of them, the controller may clear its finalizer and destroy nothing.
pub(crate) fn needed_to_destroy(view: &View, rules: &Rules, object: &Object) -> Vec<ObjectRef> {
    let Some(resource) = of(view, rules, object) else {
        return Vec::new();
    };
    if !object.needs_finalizing() || !resource.destroys_when_last(object) {
        return Vec::new();
    }

    let mut needed = Vec::new();
    if matches!(resource.rule.resolver, Some(Resolver::TerraformController)) {
        needed = terraform::credentials(view, object);
    }
    if let Some(state) = resource.state {
        needed.push(state);
    }
    needed
}

/// What terraform-controller deletes with a Configuration, although no owner reference says so.
pub(crate) fn deleted_by_finalizer(
    view: &View,
    rules: &Rules,
    object: &Object,
    is_deleted_too: &impl Fn(&Uid) -> bool,
) -> Vec<ObjectRef> {
    if !object.has_finalizer(terraform::FINALIZER) {
        return Vec::new();
    }
    let Some(sharing) = sharing(view, rules, object) else {
        return Vec::new();
    };

    let mut deleted = terraform::leftovers(view, object);
    if sharing.others.iter().all(|other| is_deleted_too(&other.uid))
        && let Some(secret) = sharing.resource.rule.connection_secret(object)
    {
        deleted.push(secret);
    }
    deleted
}
