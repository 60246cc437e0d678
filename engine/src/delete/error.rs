//! Why a teardown that has begun cannot continue.

use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::model::keep::KeptObject;
use kube_unwind_plan::render;
use kube_unwind_plan::util::text::{count, join_truncated};

use crate::error::Cause;

const MOST_OBJECTS_SHOWN: usize = 20;

#[derive(Debug, thiserror::Error)]
pub enum DeleteError {
    #[error("{}\n{} of the plan could not be deleted yet; run the same command again to continue", .denials.join("\n"), count(*.remaining, "object"))]
    Denied { denials: Vec<String>, remaining: usize },
    #[error("cannot suspend {installer}: {reason}")]
    NotSuspended { installer: ObjectRef, reason: String },
    /// Objects of the approved plan can no longer be deleted.
    #[error("{}\nRun the same command again to see the plan as it is now, and to continue", not_deleted(.0))]
    NotMet(Vec<KeptObject>),
    /// The other selected targets were deleted.
    #[error("{} deleted, but these selected targets could not be deleted: {}", count(*.deleted, "object"), join_truncated(.targets, 20))]
    SetAside { targets: Vec<String>, deleted: usize },
}

impl Cause for DeleteError {
    fn code(&self) -> &'static str {
        match self {
            Self::Denied { .. } => "deletion-denied",
            Self::NotSuspended { .. } => "installer-not-suspended",
            Self::SetAside { .. } => "targets-refused",
            Self::NotMet(_) => "request-not-met",
        }
    }
}

fn not_deleted(kept: &[KeptObject]) -> String {
    let mut lines = Vec::new();
    for kept in kept.iter().take(MOST_OBJECTS_SHOWN) {
        lines.push(format!("{} was not deleted: {}", kept.id, render::keep::reason(&kept.reason)));
    }
    if kept.len() > MOST_OBJECTS_SHOWN {
        lines.push(format!("and {} more", kept.len() - MOST_OBJECTS_SHOWN));
    }
    lines.join("\n")
}
