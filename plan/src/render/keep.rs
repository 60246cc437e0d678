//! Why an object is kept, in words.

use crate::model::keep::{KeepReason, NotOurs};
use crate::snapshot::read::{ReadSubject, Unreadable};
use crate::util::text::{join_truncated, printable};

pub fn reason(reason: &KeepReason) -> String {
    match reason {
        KeepReason::Requested => "you asked to keep it".into(),
        KeepReason::Marked(marker) => format!("it has the keep marker {}", printable(marker)),
        KeepReason::Shared(holders) => {
            format!("it is shared, and is still held by {}", join_truncated(holders, 5))
        }
        KeepReason::NeededBy(object) => format!("it is needed by {object}, which is kept"),
        KeepReason::SystemNamespace => "Kubernetes itself needs it".into(),
        KeepReason::InInput => "it is in the input".into(),
        KeepReason::OutsideTargetNamespace => "only its installer's object is in the target namespace".into(),
        KeepReason::Irreplaceable => "it holds data, which --replace never deletes".into(),
        KeepReason::LeftCrd => "its installer does not delete CRDs".into(),
        KeepReason::MayBelongTo(holders) => format!("it may also belong to {}", join_truncated(holders, 3)),
        KeepReason::HoldersUnknown(unreadable) => format!("it may also belong to another release: {unreadable}"),
        KeepReason::Contains { objects, holders } => {
            let mut text = format!("it contains {}, which this plan does not delete", join_truncated(objects, 5));
            if !holders.is_empty() {
                text += &format!(" (installed by {})", join_truncated(holders, 3));
            }
            text
        }
        KeepReason::Unsearchable(unreadable) => {
            format!("it may contain objects outside this plan: {}", failed_search(unreadable))
        }
        KeepReason::TemplatePvc(stateful_set) => format!("it holds the data of {stateful_set}"),
        KeepReason::LookalikePvc(stateful_set) => {
            format!("it is named like a PVC of {stateful_set}, which did not create it")
        }
        KeepReason::LeftByOperator(object) => format!("it was made for {object}, and nothing deletes it with that"),
        KeepReason::HookData => "it holds data, and a hook created it".into(),
        KeepReason::InUse(user) => format!("it is in use by {user}, which this plan does not delete"),
        KeepReason::RetainedVolume => "its reclaim policy is Retain, so the disk and its data are kept".into(),
        KeepReason::HeldVolume => "it is held, with the reclaim policy Retain".into(),
        KeepReason::UnreclaimedVolume => "no storage driver is going to delete its disk".into(),
        KeepReason::Platform => "it is part of the platform".into(),
        KeepReason::OtherOwner(owner) => format!("it is also owned by {owner}, which this plan does not delete"),
        KeepReason::Anchored => "an earlier teardown kept it, and did not finish".into(),
        KeepReason::LostOwner => "it no longer has its owner".into(),
        KeepReason::FollowsKept(object) => format!("it belongs to {object}, which is kept"),
        KeepReason::InKeptNamespace => "its namespace is kept".into(),
        KeepReason::NoLongerPart(source) => format!("it is no longer deleted with {source}"),
        KeepReason::RecordLost(source) => format!("the record of {source}, which listed it, no longer exists"),
        KeepReason::NotOurs(NotOurs::Replaced) => "somebody else has created a new object with this name".into(),
        KeepReason::NotOurs(NotOurs::Unproven) => {
            "it has the name of a resource in the file, but is not shown to be the same object".into()
        }
        KeepReason::NotOurs(NotOurs::Unmarked) => "it does not have this installation's label or annotation".into(),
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
