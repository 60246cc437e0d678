//! Why an object that a teardown reaches is not deleted.

use super::marks::Holder;
use super::options::Include;
use super::target::Source;
use crate::k8s::identity::{Name, ObjectRef, Uid};
use crate::k8s::kinds::{CRD, NAMESPACE};
use crate::snapshot::read::Unreadable;

#[derive(Clone, Debug, PartialEq)]
pub enum KeepReason {
    /// The user asked to keep it.
    Requested,
    /// It has this keep marker.
    Marked(Name),
    /// These installations still hold it.
    Shared(Vec<Holder>),
    /// This kept object needs it.
    NeededBy(ObjectRef),
    /// Its installer's object is in a target namespace, and it is not.
    OutsideTargetNamespace,
    /// The apply that prunes has it in its input.
    InInput,
    SystemNamespace,
    /// It holds data, and the teardown only makes room for a replacement.
    Irreplaceable,
    /// A CRD that its installer leaves by design.
    LeftCrd,
    /// A CRD that no record of the target lists, and that these installations may have too.
    MayBelongTo(Vec<Holder>),
    /// A CRD that no record of the target lists, while the records of other installations cannot be listed.
    HoldersUnknown(Unreadable),
    /// A namespace or CRD whose deletion would delete these objects outside the plan.
    Contains {
        objects: Vec<ObjectRef>,
        /// The installations that some of the objects belong to.
        holders: Vec<Holder>,
    },
    /// A namespace or CRD whose contents cannot all be listed.
    Unsearchable(Unreadable),
    /// A PVC that this StatefulSet made.
    TemplatePvc(ObjectRef),
    /// A PVC that is named like those of this StatefulSet, but that something else made.
    LookalikePvc(ObjectRef),
    /// An operator has made it for this object, or for itself, and does not delete it.
    LeftByOperator(ObjectRef),
    /// A PVC or other stored data that a hook made.
    HookData,
    /// A PVC, PersistentVolume or inferred CRD that this object outside the plan uses.
    InUse(ObjectRef),
    RetainedVolume,
    /// A PersistentVolume that is set to `Retain`, so that a restore can bind it again.
    HeldVolume,
    /// A PersistentVolume with the policy `Delete` that has no PVC, or whose driver has failed to delete it.
    UnreclaimedVolume,
    /// The cluster is emptied, and needs it in order to run.
    Platform,
    /// It also has this owner outside the plan.
    OtherOwner(ObjectRef),
    /// The recorded name now stands for somebody else's object.
    NotOurs(NotOurs),
    /// Its only owner in the plan is a temporary one that a killed run left on it.
    Anchored,
    /// It is part of this kept object, or was to be deleted because of it.
    FollowsKept(ObjectRef),
    /// These installations have taken it over.
    Adopted(Vec<Holder>),

    // The rest say why an object of an earlier plan is no longer deleted.
    LostOwner,
    InKeptNamespace,
    NoLongerPart(Source),
    RecordLost(Source),
}

#[derive(Clone, Debug, PartialEq)]
pub enum NotOurs {
    Replaced,
    Unmarked,
    /// A state file has its name, and neither its UID nor its field manager.
    Unproven,
    BelongsTo(Vec<Holder>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct KeptObject {
    pub id: ObjectRef,
    pub uid: Uid,
    pub reason: KeepReason,
}

/// How far a reason reaches.
#[derive(Clone, Copy, PartialEq)]
enum Firmness {
    /// It only says that one way into the scope does not apply. Another way still may.
    Provisional,
    Firm,
    /// What the object needs is kept too.
    WithNeeds,
}

/// What it means if an object that was approved for deletion is kept for a reason.
#[derive(Clone, Copy, PartialEq)]
enum IfApproved {
    /// It has become somebody else's, or somebody has asked to keep it.
    Spared,
    /// As `Unmet` for a namespace or a CRD.
    ContainerUnmet,
    /// The request is not met.
    Unmet,
}

/// Whether the object is kept for the rest of the run, whatever changes.
#[derive(Clone, Copy, PartialEq)]
enum Lasts {
    /// Other people's holds may end, and a volume's state may change.
    No,
    /// What was adopted or retained during the run must not return to the plan. Anything else has to join it, and so
    /// stop the run, since no promise of ours would save a disk that is switched to `Delete`.
    IfApproved,
    /// Unless it makes the request fail, because what is in the way of an approved object may pass.
    Yes,
}

struct Row {
    code: &'static str,
    firmness: Firmness,
    if_approved: IfApproved,
    lasts: Lasts,
    overridden_by: Option<Include>,
}

impl KeepReason {
    /// The one table of what each reason means.
    fn row(&self) -> Row {
        use Firmness::{Firm, Provisional, WithNeeds};
        use IfApproved::{ContainerUnmet, Spared, Unmet};
        let row = |code, firmness, if_approved, lasts, overridden_by| Row {
            code,
            firmness,
            if_approved,
            lasts,
            overridden_by,
        };
        match self {
            Self::Requested | Self::InInput => row("kept", WithNeeds, Spared, Lasts::Yes, None),
            Self::Marked(_) => row("kept", WithNeeds, Spared, Lasts::Yes, Some(Include::Kept)),
            Self::Shared(_) => row("shared", WithNeeds, Spared, Lasts::No, None),
            Self::MayBelongTo(_) => row("shared", Firm, Spared, Lasts::Yes, None),
            Self::NeededBy(_) => row("needed", WithNeeds, ContainerUnmet, Lasts::Yes, None),
            Self::InUse(_) => row("needed", Firm, ContainerUnmet, Lasts::Yes, None),
            Self::SystemNamespace | Self::Irreplaceable => row("by-design", Firm, Spared, Lasts::Yes, None),
            Self::LeftCrd => row("by-design", Provisional, Spared, Lasts::Yes, Some(Include::Crds)),
            Self::TemplatePvc(_) | Self::HookData => {
                row("by-design", Provisional, Spared, Lasts::Yes, Some(Include::Volumes))
            }
            Self::OutsideTargetNamespace => row("by-design", Firm, Spared, Lasts::Yes, Some(Include::Releases)),
            Self::LeftByOperator(_) => row("left-by-operator", Provisional, Spared, Lasts::No, None),
            Self::RetainedVolume => row("by-design", Provisional, Spared, Lasts::IfApproved, None),
            Self::HeldVolume => row("held", Firm, Spared, Lasts::No, None),
            Self::UnreclaimedVolume => row("unreclaimed", Firm, Unmet, Lasts::No, Some(Include::Kept)),
            Self::Platform => row("platform", Firm, Spared, Lasts::Yes, None),
            Self::Contains { .. } => {
                row("holds-others", Firm, ContainerUnmet, Lasts::Yes, Some(Include::Dependents(None)))
            }
            Self::Unsearchable(_) => row("unsearchable", Firm, ContainerUnmet, Lasts::Yes, None),
            Self::HoldersUnknown(_) => row("unsearchable", Firm, Unmet, Lasts::Yes, None),
            Self::OtherOwner(_) => row("not-ours", Provisional, Spared, Lasts::No, None),
            Self::NotOurs(_) => row("not-ours", Provisional, Spared, Lasts::IfApproved, None),
            Self::LookalikePvc(_) | Self::Anchored => row("not-ours", Provisional, Spared, Lasts::Yes, None),
            Self::Adopted(_) => row("not-ours", WithNeeds, ContainerUnmet, Lasts::Yes, None),
            Self::FollowsKept(_) => row("follows-kept", WithNeeds, Spared, Lasts::Yes, None),
            Self::InKeptNamespace => row("follows-kept", Firm, Spared, Lasts::Yes, None),
            Self::LostOwner => row("lost-owner", Firm, Spared, Lasts::Yes, None),
            Self::NoLongerPart(_) => row("no-longer-part", Firm, Spared, Lasts::Yes, None),
            Self::RecordLost(_) => row("record-lost", Firm, Unmet, Lasts::Yes, None),
        }
    }

    pub fn code(&self) -> &'static str {
        self.row().code
    }

    pub(crate) fn keeps_its_needs(&self) -> bool {
        self.row().firmness == Firmness::WithNeeds
    }

    pub(crate) fn is_provisional(&self) -> bool {
        self.row().firmness == Firmness::Provisional
    }

    /// Whether the request is not met if an approved object is kept for this reason.
    pub fn fails_the_request(&self, id: &ObjectRef) -> bool {
        match self.row().if_approved {
            IfApproved::Spared => false,
            IfApproved::ContainerUnmet => id.is(NAMESPACE) || id.is(CRD),
            IfApproved::Unmet => true,
        }
    }

    pub(crate) fn lasts_for_the_run(&self, id: &ObjectRef, was_approved: bool) -> bool {
        match self.row().lasts {
            Lasts::No => false,
            Lasts::IfApproved => was_approved,
            Lasts::Yes => !(was_approved && self.fails_the_request(id)),
        }
    }

    /// What the user can include to have the object deleted.
    pub fn overridden_by(&self) -> Option<Include> {
        self.row().overridden_by
    }

    /// Whether the object is kept only because a read has met an outage, so that a later run may well delete it.
    pub fn is_from_outage(&self) -> bool {
        matches!(self, Self::Unsearchable(read) | Self::HoldersUnknown(read) if !read.failure.is_forbidden())
    }
}
