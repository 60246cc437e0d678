//! Why a teardown that has begun cannot go on.

use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::model::refusal::Refusal;
use kube_unwind_plan::util::text::count;

use crate::error::paragraphs;

#[derive(Debug, thiserror::Error)]
pub enum DeleteError {
    #[error("{}\n{} of the plan remain; the same command resumes", .denials.join("\n"), count(*.remaining, "object"))]
    Denied { denials: Vec<String>, remaining: usize },
    #[error("stopped halfway, since the cluster has changed:\n{}", paragraphs(.refusals))]
    RefusedHalfway { refusals: Vec<Refusal> },
    #[error("cannot stop {installer}: {reason}")]
    NotSuspended { installer: ObjectRef, reason: String },
}

impl DeleteError {
    pub fn code(&self) -> &'static str {
        match self {
            Self::Denied { .. } => "deletion-denied",
            Self::RefusedHalfway { .. } => "refused-halfway",
            Self::NotSuspended { .. } => "installer-not-suspended",
        }
    }
}
