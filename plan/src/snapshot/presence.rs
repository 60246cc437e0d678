//! Whether one particular object still exists.

use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::object::{Depth, LiveObject};
use crate::snapshot::read::Failure;
use crate::snapshot::view::View;

/// What the server said that shows an object to be gone. A failed request is never among these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Proof {
    /// The reply to our DELETE says that it was removed.
    DeleteReply,
    /// A watch reported its removal, or a read that stood in for the watch did not find it.
    Watched,
    /// A read of its name gave 404, a complete list does not have it, or its kind no longer exists.
    NotFound,
    /// Another object has its name.
    OtherUid,
}

pub enum Presence {
    Absent(Proof),
    Present(LiveObject),
    Unknown(Failure),
}

impl View<'_> {
    pub fn presence(&self, id: &ObjectRef, uid: &Uid) -> Presence {
        match self.get(id, Depth::Metadata) {
            Ok(Some(live)) if live.uid == *uid => Presence::Present(live),
            Ok(Some(_)) => Presence::Absent(Proof::OtherUid),
            Ok(None) => Presence::Absent(Proof::NotFound),
            Err(failure) => Presence::Unknown(failure),
        }
    }
}
