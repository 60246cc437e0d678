//! Owners that wait for the garbage collector to delete their children.

use crate::inspect::why::findings::Blocker;
use crate::inspect::why::{Cause, Remedy};
use crate::k8s::object::{LiveObject, Object};

pub const FOREGROUND_DELETION: &str = "foregroundDeletion";
pub const ORPHAN: &str = "orphan";

/// Whether a foreground deletion of the owner waits for this child.
pub fn blocks_deletion(child: &Object, owner: &Object) -> bool {
    child.owners.iter().any(|reference| reference.uid == owner.uid && reference.block_owner_deletion == Some(true))
}

/// Names the newest child that is not terminating. Its controller has probably just created it.
pub fn undeleted_child(owner: &LiveObject, children: &[LiveObject]) -> Option<Blocker> {
    let newest = children.iter().filter(|child| !child.terminating).max_by_key(|child| &child.created)?;
    Some(foreground_blocker(owner, Cause::ChildNotDeleted { child: newest.id.clone() }))
}

pub fn foreground_pending(owner: &LiveObject) -> Blocker {
    foreground_blocker(owner, Cause::ForegroundDeletionPending)
}

fn foreground_blocker(owner: &LiveObject, cause: Cause) -> Blocker {
    Blocker::new(owner, cause, vec![Remedy::DeleteInBackground { owner: owner.id.clone() }])
}
