//! Holds on to what was in an earlier plan and cannot simply be let out of this one.

use crate::k8s::object::LiveObject;
use crate::model::origin::Origin;
use crate::model::progress::Outstanding;
use crate::snapshot::presence::Presence;
use crate::teardown::scope::{Scope, ScopeEntry, members};

pub(super) fn add(scope: &mut Scope) {
    for earlier in scope.unaccounted() {
        let entry_for = |object: &LiveObject, origin| ScopeEntry::under(&earlier.root, object, origin);
        match scope.context.view.presence(&earlier.object.id, &earlier.object.uid) {
            Presence::Absent(_) => {}
            // It may still exist, so it holds back all that it needed when it was last seen.
            Presence::Unknown(failure) => {
                members::add_unreadable(scope, entry_for(&earlier.object, earlier.origin), failure);
            }
            Presence::Present(live) if has_outlived_its_namespace(scope, earlier) => {
                scope.admit(entry_for(&live, Origin::Contents));
            }
            Presence::Present(live) if live.terminating => scope.admit(entry_for(&live, earlier.origin)),
            Presence::Present(_) => {}
        }
    }
}

/// This happens if the object was read just before its namespace was removed, or if somebody forced that removal.
fn has_outlived_its_namespace(scope: &Scope, earlier: &Outstanding) -> bool {
    let is_contained = matches!(earlier.origin, Origin::Housekeeping | Origin::Contents);
    let namespace = earlier.object.id.containing_namespace();
    is_contained && namespace.is_some_and(|namespace| scope.context.view.is_absent(&namespace))
}
