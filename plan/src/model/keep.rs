//! Why an object that a teardown touches on is left in place.

use std::fmt;

use crate::k8s::identity::{Name, ObjectRef};
use crate::util::text::{join_truncated, printable};

#[derive(Clone, Debug, PartialEq)]
pub enum KeepReason {
    KeepFlag,
    Marked(Name),
    /// With the other holders, as they are shown.
    Shared(Vec<String>),
    NeededBy(ObjectRef),
    SystemNamespace,
    Irreplaceable,
    LeftCrd,
    Holds(Vec<ObjectRef>),
    Unsearchable(String),
    TemplateVolume(ObjectRef),
    InUse(ObjectRef),
    RetainedVolume,
    OtherOwner(String),
    /// The recorded name now stands for somebody else's object.
    NotOurs(String),
}

impl KeepReason {
    /// Whether what the object needs must stay too.
    pub(crate) fn protects(&self) -> bool {
        matches!(self, Self::KeepFlag | Self::Marked(_) | Self::Shared(_) | Self::NeededBy(_))
    }

    /// Whether this only says that one way into the scope does not apply.
    pub(crate) fn is_provisional(&self) -> bool {
        matches!(
            self,
            Self::NotOurs(_) | Self::OtherOwner(_) | Self::TemplateVolume(_) | Self::RetainedVolume | Self::LeftCrd
        )
    }

    pub fn code(&self) -> &'static str {
        match self {
            Self::KeepFlag | Self::Marked(_) => "kept",
            Self::Shared(_) => "shared",
            Self::NeededBy(_) | Self::InUse(_) => "needed",
            Self::SystemNamespace
            | Self::Irreplaceable
            | Self::LeftCrd
            | Self::TemplateVolume(_)
            | Self::RetainedVolume => "by-design",
            Self::Holds(_) => "holds-others",
            Self::Unsearchable(_) => "unsearchable",
            Self::OtherOwner(_) | Self::NotOurs(_) => "not-ours",
        }
    }

    /// The flag that would take it.
    pub fn taken_by(&self) -> Option<&'static str> {
        match self {
            Self::Marked(_) => Some("--include kept"),
            Self::LeftCrd => Some("--include crds"),
            Self::Holds(_) => Some("--include dependents"),
            Self::TemplateVolume(_) => Some("--include volumes"),
            _ => None,
        }
    }
}

impl fmt::Display for KeepReason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::KeepFlag => f.write_str("named by --keep"),
            Self::Marked(marker) => write!(f, "kept by {}", printable(marker)),
            Self::Shared(holders) => {
                write!(f, "still held by {}; it goes with its last holder", join_truncated(holders, 5))
            }
            Self::NeededBy(object) => write!(f, "needed by {object}, which stays"),
            Self::SystemNamespace => f.write_str("Kubernetes itself needs it"),
            Self::Irreplaceable => f.write_str("it holds data, which --replace never deletes"),
            Self::LeftCrd => f.write_str("its installer leaves CRDs"),
            Self::Holds(objects) => write!(f, "holds {}, outside this plan", join_truncated(objects, 5)),
            Self::Unsearchable(why) => write!(f, "may hold others' objects: {why}"),
            Self::TemplateVolume(set) => write!(f, "holds the data of {set}"),
            Self::InUse(user) => write!(f, "in use by {user}, outside this plan"),
            Self::RetainedVolume => f.write_str("its reclaim policy is Retain, so the disk and its data remain"),
            Self::OtherOwner(owner) => write!(f, "also owned by {owner}, outside this plan"),
            Self::NotOurs(why) => f.write_str(why),
        }
    }
}
