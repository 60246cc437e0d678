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
        KeepReason::MayBelongTo(holders) => format!("it may also belong to {}", join_truncated(holders, 3)),
        KeepReason::HoldersUnknown(unreadable) => format!("it may also belong to another release: {unreadable}"),
        KeepReason::Contains(objects) => format!("holds {}, outside this plan", join_truncated(objects, 5)),
        KeepReason::Unsearchable(unreadable) => format!("may hold others' objects: {}", failed_search(unreadable)),
        KeepReason::TemplatePvc(stateful_set) => format!("holds the data of {stateful_set}"),
        KeepReason::LookalikePvc(stateful_set) => format!("named like a PVC of {stateful_set}, which did not make it"),
        KeepReason::HookData => "holds data, and a hook made it".into(),
        KeepReason::InUse(user) => format!("in use by {user}, outside this plan"),
        KeepReason::RetainedVolume => "its reclaim policy is Retain, so the disk and its data remain".into(),
        KeepReason::OtherOwner(owner) => format!("also owned by {owner}, outside this plan"),
        KeepReason::Anchored => "an earlier teardown kept it, and did not finish".into(),
        KeepReason::LostOwner => "its owner has released it".into(),
        KeepReason::FollowsKept(object) => format!("it belongs to {object}, which is kept"),
        KeepReason::InKeptNamespace => "its namespace is kept".into(),
        KeepReason::NoLongerPart(source) => format!("it is no longer deleted with {source}"),
        KeepReason::RecordLost(source) => format!("the record of {source}, which listed it, is gone"),
        KeepReason::NotOurs(NotOurs::Replaced) => "somebody else has made a new object of this name".into(),
        KeepReason::NotOurs(NotOurs::Unmarked) => "it does not carry this installation's mark".into(),
        KeepReason::NotOurs(NotOurs::BelongsTo(holders)) | KeepReason::Adopted(holders) => {
            format!("it now belongs to {}", join_truncated(holders, 3))
        }
    }
}

fn failed_search(unreadable: &Unreadable) -> String {
    match &unreadable.subject {
        ReadSubject::Kind(kind) => format!("cannot list its instances of {kind}: {}", unreadable.failure),
        ReadSubject::Group(_) => unreadable.failure.to_string(),
        ReadSubject::Object(_) => unreadable.to_string(),
    }
}
