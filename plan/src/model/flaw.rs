//! What the verifier can find wrong with a plan. Each is a bug in unwind, and never the user's mistake.

use crate::k8s::identity::{GroupKind, ObjectRef};

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error(
    "the plan failed verification, so it is not run: {object} {problem}. This is a bug in unwind; please report it"
)]
pub struct Flaw {
    pub object: ObjectRef,
    pub problem: Problem,
}

/// Each completes a sentence whose subject is the object.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Problem {
    #[error("would be deleted along with {0}, and the plan does not delete it")]
    DeletedUnseen(ObjectRef),
    #[error("may take {0} objects with it that cannot be read, and the plan does not say so")]
    HiddenGap(GroupKind),
    #[error("has to be kept, and would be deleted")]
    MustBeKept,
    #[error("would be deleted for a reason that does not hold")]
    NoReason,
    #[error("belongs to a target, and is neither deleted nor kept")]
    Forgotten,
    #[error("would take a disk or an external resource with it, and the plan does not say so")]
    UnlistedRisk,
    #[error("is listed as a risk, and nothing would be destroyed")]
    FalseRisk,
    #[error("may take data with it that you asked to protect")]
    BreaksPromise,
    #[error("would be protected too late, after {0} is deleted")]
    ProtectedTooLate(ObjectRef),
}
