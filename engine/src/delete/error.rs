//! Why a teardown that has begun cannot continue.

use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::util::text::count;

#[derive(Debug, thiserror::Error)]
pub enum DeleteError {
    #[error("{}\n{} of the plan remain; the same command resumes", .denials.join("\n"), count(*.remaining, "object"))]
    Denied { denials: Vec<String>, remaining: usize },
    #[error("cannot suspend {installer}: {reason}")]
    NotSuspended { installer: ObjectRef, reason: String },
}

impl DeleteError {
    pub fn code(&self) -> &'static str {
        match self {
            Self::Denied { .. } => "deletion-denied",
            Self::NotSuspended { .. } => "installer-not-suspended",
        }
    }
}
