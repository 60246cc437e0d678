//! Why an object that a teardown reaches is not deleted.

use crate::k8s::identity::{Name, ObjectRef, Uid};
use crate::k8s::kinds::{CRD, NAMESPACE};
use crate::model::marks::Holder;
use crate::model::options::Include;
use crate::model::target::Source;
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
    BelongsTo(Vec<Holder>),
}

#[derive(Clone, Debug, PartialEq)]
pub struct KeptObject {
    pub id: ObjectRef,
    pub uid: Uid,
    pub reason: KeepReason,
}

impl KeepReason {
    /// Whether what the object needs must be kept too.
    pub(crate) fn keeps_its_needs(&self) -> bool {
        matches!(
            self,
            Self::Requested
                | Self::Marked(_)
                | Self::Shared(_)
                | Self::NeededBy(_)
                | Self::Adopted(_)
                | Self::FollowsKept(_)
                | Self::InInput
        )
    }

    /// Whether this only says that one way into the scope does not apply. Another way still may.
    pub(crate) fn is_provisional(&self) -> bool {
        matches!(
            self,
            Self::NotOurs(_)
                | Self::OtherOwner(_)
                | Self::TemplatePvc(_)
                | Self::LookalikePvc(_)
                | Self::HookData
                | Self::RetainedVolume
                | Self::LeftCrd
                | Self::Anchored
        )
    }

    /// Whether the request is not met if an approved object is kept for this reason. Otherwise the object has become
    /// somebody else's, or somebody has asked to keep it.
    pub fn fails_the_request(&self, id: &ObjectRef) -> bool {
        match self {
            Self::Contains { .. } | Self::Unsearchable(_) | Self::NeededBy(_) | Self::InUse(_) | Self::Adopted(_) => {
                id.is(NAMESPACE) || id.is(CRD)
            }
            Self::HoldersUnknown(_) | Self::RecordLost(_) | Self::UnreclaimedVolume => true,
            _ => false,
        }
    }

    /// Whether the object is kept only because a read has met an outage, so that a later run may well delete it.
    pub fn is_from_outage(&self) -> bool {
        matches!(self, Self::Unsearchable(read) | Self::HoldersUnknown(read) if !read.failure.is_forbidden())
    }

    pub fn code(&self) -> &'static str {
        match self {
            Self::Requested | Self::Marked(_) | Self::InInput => "kept",
            Self::Shared(_) | Self::MayBelongTo(_) => "shared",
            Self::NeededBy(_) | Self::InUse(_) => "needed",
            Self::SystemNamespace
            | Self::Irreplaceable
            | Self::LeftCrd
            | Self::TemplatePvc(_)
            | Self::HookData
            | Self::OutsideTargetNamespace
            | Self::RetainedVolume => "by-design",
            Self::HeldVolume => "held",
            Self::UnreclaimedVolume => "unreclaimed",
            Self::Platform => "platform",
            Self::Contains { .. } => "holds-others",
            Self::Unsearchable(_) | Self::HoldersUnknown(_) => "unsearchable",
            Self::OtherOwner(_) | Self::LookalikePvc(_) | Self::NotOurs(_) | Self::Anchored | Self::Adopted(_) => {
                "not-ours"
            }
            Self::LostOwner => "lost-owner",
            Self::FollowsKept(_) | Self::InKeptNamespace => "follows-kept",
            Self::NoLongerPart(_) => "no-longer-part",
            Self::RecordLost(_) => "record-lost",
        }
    }

    /// What the user can include to have the object deleted.
    pub fn overridden_by(&self) -> Option<Include> {
        match self {
            Self::Marked(_) | Self::UnreclaimedVolume => Some(Include::Kept),
            Self::LeftCrd => Some(Include::Crds),
            Self::OutsideTargetNamespace => Some(Include::Releases),
            Self::Contains { .. } => Some(Include::Dependents(None)),
            Self::TemplatePvc(_) | Self::HookData => Some(Include::Volumes),
            _ => None,
        }
    }
}
