//! Reads that a plan can do without. Each names the check that it is for, and a failure is recorded against that check.

use std::collections::BTreeSet;

use super::read::Failure;
use crate::k8s::identity::{GroupKind, Name};

/// Something that a plan looks into, and can be made without.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Check {
    /// Which workloads act on a kind, and what those workloads need.
    Controllers,
    /// Which admission webhooks and APIServices call a Service.
    Webhooks,
    /// Which custom resources would lose their controller.
    CustomResources,
    /// Which PersistentVolumes are behind a PVC, or would lose their driver.
    Volumes,
    /// Which PVCs a StatefulSet made, and which workloads use a PVC.
    Pvcs,
    /// Which workloads outside the plan use something in it.
    Users,
    /// Which installers would put a deleted object back, or hold it too.
    Installers,
    /// Which other objects share an external resource.
    ExternalResources,
    /// Which objects belong to a deleted one without being listed anywhere.
    Descendants,
    /// The list of every kind, which finds descendants and the contents of namespaces.
    Search,
    /// The fields of an object that the ordering rules read.
    Order,
    /// Whether an installation has members outside the namespaces that it is known to use.
    Members,
    /// What an option promises to keep, to protect or to save.
    Promises,
    /// Whether the namespace of a member has a keep marker.
    Markers,
    /// Whether an earlier run has left a journal.
    Journals,
    /// Not a check: the read only improves a message, or saves a later round trip.
    Hint,
}

impl Check {
    pub fn code(self) -> &'static str {
        match self {
            Self::Controllers => "controllers",
            Self::Webhooks => "webhooks",
            Self::CustomResources => "custom-resources",
            Self::Volumes => "volumes",
            Self::Pvcs => "pvcs",
            Self::Users => "users",
            Self::Installers => "installers",
            Self::ExternalResources => "external-resources",
            Self::Descendants => "descendants",
            Self::Search => "search",
            Self::Order => "order",
            Self::Members => "members",
            Self::Promises => "promises",
            Self::Markers => "markers",
            Self::Journals => "journals",
            Self::Hint => "hint",
        }
    }
}

/// The reads that failed for one check.
#[derive(Clone, Debug, PartialEq)]
pub struct SkippedCheck {
    pub check: Check,
    pub kinds: BTreeSet<GroupKind>,
    /// API groups that are down, so that not even their kinds are known.
    pub groups: BTreeSet<Name>,
    /// The first of the failures. One that may pass is preferred to a missing permission.
    pub failure: Failure,
}

impl SkippedCheck {
    pub fn concerns(&self, kind: &GroupKind) -> bool {
        self.kinds.contains(kind) || self.groups.contains(&kind.group)
    }
}
