//! What the holders of a Terraform state need from the scope, and what their finalizers take with them.

use std::collections::BTreeSet;

use crate::external;
use crate::k8s::identity::{ObjectRef, Within};
use crate::k8s::kinds::SECRET;
use crate::k8s::object::Depth;
use crate::model::origin::Origin;
use crate::snapshot::best_effort::Check;
use crate::teardown::scope::Scope;
use crate::teardown::scope::stranded::Stranded;

/// Holders in any namespace that could no longer destroy their external resource.
pub fn unable_to_destroy(scope: &Scope) -> Vec<Stranded> {
    let check = if !scope.of_kind(external::TERRAFORM_PROVIDER).is_empty() {
        Check::ExternalResources
    } else if scope.entries.iter().any(|entry| entry.object.is(SECRET) && entry.origin != Origin::Housekeeping) {
        // Most plans have a Secret, and a tenant should not be warned each time about what they may not list.
        Check::Hint
    } else {
        return Vec::new();
    };

    let view = scope.context.view;
    let rules = &scope.context.options.rules;
    let mut found = Vec::new();
    for resource in view.catalog().searchable().filter(|resource| resource.kind.is_custom()) {
        if !rules.all().iter().any(|rule| rule.is_resolved() && rule.covers(&resource.kind)) {
            continue;
        }

        let holders = view.best_effort(check).list(resource.kind.clone(), Within::Cluster, Depth::Full);
        for holder in holders.iter().filter(|holder| !scope.has(&holder.id)) {
            let needed = external::needed_to_destroy(view, rules, holder);
            if let Some(lost) = needed.iter().find(|id| is_still_to_be_deleted(scope, id)) {
                found.extend(Stranded::new(scope, holder, lost));
            }
        }
    }

    // A replaced object is back a moment later, so only a destroy that is under way would miss it.
    if scope.context.options.is_replacement {
        found.retain(|holder| holder.object.terminating);
    }
    found
}

fn is_still_to_be_deleted(scope: &Scope, id: &ObjectRef) -> bool {
    scope.entry(id).is_some_and(|entry| !entry.object.terminating)
}

/// What the finalizers of the holders in the scope delete.
pub(super) fn deleted_by_finalizers(scope: &Scope) -> BTreeSet<ObjectRef> {
    let context = scope.context;
    let mut deleted = BTreeSet::new();
    for entry in &scope.entries {
        let rules = &context.options.rules;
        deleted.extend(external::deleted_by_finalizer(context.view, rules, &entry.object, &|uid| scope.has_uid(uid)));
    }
    deleted
}
