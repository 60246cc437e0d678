//! Why an object cannot be applied.

use kube_unwind_plan::k8s::identity::ObjectRef;

use crate::client::Rejection;

/// `place` is the file and line of the object's manifest.
#[derive(Debug, thiserror::Error)]
pub enum ApplyError {
    #[error("cannot read {object}: {rejection}")]
    Unreadable { object: ObjectRef, rejection: Rejection },
    #[error("{place}: cannot apply {object}: {rejection}")]
    Rejected { place: String, object: ObjectRef, rejection: Rejection },
    #[error(
        "{place}: cannot apply {object}: {rejection}\n\
         if that field cannot be changed, --replace deletes the object and makes it anew"
    )]
    InvalidUpdate { place: String, object: ObjectRef, rejection: Rejection },
    #[error("{place}: somebody else has made {object} during this run; --adopt takes it over")]
    CreatedByAnother { place: String, object: ObjectRef },
    #[error("{object} will not become ready: {reason}")]
    NeverReady { object: ObjectRef, reason: String },
}

impl ApplyError {
    pub fn code(&self) -> &'static str {
        match self {
            Self::Unreadable { .. } => "object-unreadable",
            Self::Rejected { .. } => "apply-rejected",
            Self::InvalidUpdate { .. } => "invalid-update",
            Self::CreatedByAnother { .. } => "created-by-another",
            Self::NeverReady { .. } => "never-ready",
        }
    }
}
