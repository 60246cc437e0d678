//! Why an object is kept, in words.

use crate::model::keep::{KeepReason, NotOurs};
use crate::snapshot::read::{ReadSubject, Unreadable};
use crate::util::text::{join_truncated, printable};

pub fn reason(reason: &KeepReason) -> String {
    match reason {
        KeepReason::Requested => "named by --keep".into(),
        KeepReason::Marked(marker) => format!("kept by {}", printable(marker)),
        KeepReason::Shared(holders) => {
            format!("still held by {}; it goes with its last holder", join_truncated(holders, 5))
        }
        KeepReason::NeededBy(object) => format!("needed by {object}, which stays"),
        KeepReason::SystemNamespace => "Kubernetes itself needs it".into(),
        KeepReason::Irreplaceable => "it holds data, which --replace never deletes".into(),
        KeepReason::LeftCrd => "its installer leaves CRDs".into(),
        KeepReason::Contains(objects) => format!("holds {}, outside this plan", join_truncated(objects, 5)),
        KeepReason::Unsearchable(unreadable) => format!("may hold others' objects: {}", failed_search(unreadable)),
        KeepReason::TemplatePvc(stateful_set) => format!("holds the data of {stateful_set}"),
        KeepReason::InUse(user) => format!("in use by {user}, outside this plan"),
        KeepReason::RetainedVolume => "its reclaim policy is Retain, so the disk and its data remain".into(),
        KeepReason::OtherOwner(owner) => format!("also owned by {owner}, outside this plan"),
        KeepReason::NotOurs(NotOurs::Replaced) => "somebody else has made a new object of this name".into(),
        KeepReason::NotOurs(NotOurs::Unmarked) => "it does not carry this installation's mark".into(),
        KeepReason::NotOurs(NotOurs::BelongsTo(holders)) => format!("it now belongs to {}", join_truncated(holders, 3)),
    }
}

fn failed_search(unreadable: &Unreadable) -> String {
    match &unreadable.subject {
        ReadSubject::Kind(kind) => format!("cannot list its instances of {kind}: {}", unreadable.failure),
        ReadSubject::Object(_) => unreadable.to_string(),
    }
}
