//! Classes whose controller keeps its finalizer while something still names them.

use crate::inspect::why::findings::Blocker;
use crate::inspect::why::{Cause, Remedy};
use crate::k8s::object::LiveObject;

/// Returns `None` if every user is terminating.
pub fn in_use(class: &LiveObject, users: &[LiveObject]) -> Option<Blocker> {
    let users: Vec<_> = users.iter().filter(|user| !user.terminating).map(|user| user.id.clone()).collect();
    let first = users.first()?;
    let remedies = vec![Remedy::Describe { object: first.clone() }, Remedy::DeleteClassUser { user: first.clone() }];
    Some(Blocker::new(class, Cause::ClassInUse { users }, remedies))
}
