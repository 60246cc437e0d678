//! Why a record, a journal or a Lease cannot be kept.

use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::model::error::Error as PlanError;
use kube_unwind_plan::model::release::ReleaseId;
use kube_unwind_plan::snapshot::read::{Failure, Unreadable};

use crate::client::Rejection;
use crate::error::Cause;

#[derive(Debug, thiserror::Error)]
pub enum StateError {
    #[error("{source}")]
    ReadRecord { source: PlanError },
    #[error("cannot write the record {record}: {rejection}")]
    WriteRecord { record: ObjectRef, rejection: Rejection },
    #[error("cannot update the record of release {release}: {rejection}")]
    UpdateRecord { release: ReleaseId, rejection: Rejection },
    #[error("cannot remove the record {record}: {rejection}")]
    RemoveRecord { record: ObjectRef, rejection: Rejection },
    #[error("cannot acquire {lease}: {rejection}")]
    AcquireLease { lease: ObjectRef, rejection: Rejection },
    #[error("another run now holds {lease}")]
    LeaseTakenOver { lease: ObjectRef },
    #[error("somebody has deleted {lease}, so another run may be active; run the same command again to continue")]
    LeaseDeleted { lease: ObjectRef },
}

impl StateError {
    /// Whether the server answered a request about a record or a journal, and did not carry it out.
    pub fn is_about_record(&self) -> bool {
        matches!(
            self,
            Self::ReadRecord { .. } | Self::WriteRecord { .. } | Self::UpdateRecord { .. } | Self::RemoveRecord { .. }
        )
    }
}

impl Cause for StateError {
    fn code(&self) -> &'static str {
        match self {
            Self::ReadRecord { .. } => "record-not-read",
            Self::WriteRecord { .. } => "record-not-written",
            Self::UpdateRecord { .. } => "record-not-updated",
            Self::RemoveRecord { .. } => "record-not-removed",
            Self::AcquireLease { .. } => "lease-not-acquired",
            Self::LeaseTakenOver { .. } => "lease-taken-over",
            Self::LeaseDeleted { .. } => "lease-deleted",
        }
    }

    fn is_loss_of_access(&self) -> bool {
        match self {
            Self::ReadRecord { source } => {
                matches!(source, PlanError::Unreadable(Unreadable { failure: Failure::Forbidden(_), .. }))
            }
            Self::WriteRecord { rejection, .. }
            | Self::UpdateRecord { rejection, .. }
            | Self::RemoveRecord { rejection, .. }
            | Self::AcquireLease { rejection, .. } => rejection.status.is_forbidden(),
            Self::LeaseTakenOver { .. } | Self::LeaseDeleted { .. } => false,
        }
    }
}
