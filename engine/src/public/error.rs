//! The ways in which a run ends short of done.

use kube_unwind_plan::inspect::why::Finding;
use kube_unwind_plan::model::error::Error as PlanError;
use kube_unwind_plan::model::refusal::Refusal;

use crate::error::{RunError, paragraphs};

/// Why a run did not finish. Each message is complete, and safe to print.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// Bad input. Nothing was changed.
    #[error("{0}")]
    Input(String),
    /// The target does not exist.
    #[error("{0}")]
    NotFound(String),
    /// Going on would do harm. Nothing was changed.
    #[error("{}", paragraphs(.0))]
    Refused(Vec<Refusal>),
    /// The observer did not confirm the plan. Nothing was changed.
    #[error("the plan was not confirmed, so nothing was changed")]
    NotConfirmed,
    /// The time ran out. The same request resumes.
    #[error("{summary}{}{}", if .findings.is_empty() { "" } else { "\n\n" }, paragraphs(.findings))]
    #[non_exhaustive]
    Stuck {
        /// How far the run came.
        summary: String,
        /// The root causes.
        findings: Vec<Finding>,
    },
    /// [`Cluster::interrupt`](crate::Cluster::interrupt) was called. The same request resumes.
    #[error("interrupted; the same command resumes")]
    Interrupted,
    /// The server does not answer at all.
    #[error("{0}")]
    Unreachable(String),
    /// Anything else.
    #[error("{0}")]
    Failed(String),
}

/// The one place where the engine's errors become public ones.
impl From<RunError> for Error {
    fn from(error: RunError) -> Self {
        tracing::info!(code = error.code(), "ended with an error");

        let message = error.to_string();
        match error {
            RunError::Input(_) | RunError::File(_) | RunError::Plan(PlanError::Input(_)) => Self::Input(message),
            RunError::Plan(PlanError::NotFound { .. }) => Self::NotFound(message),
            RunError::Refused(refusals) => Self::Refused(refusals),
            RunError::NotConfirmed => Self::NotConfirmed,
            RunError::Stuck { summary, findings } => Self::Stuck { summary, findings },
            RunError::Interrupted => Self::Interrupted,
            RunError::Client(error) if error.is_unreachable() => Self::Unreachable(message),
            RunError::Plan(_)
            | RunError::Client(_)
            | RunError::State(_)
            | RunError::Apply(_)
            | RunError::Delete(_)
            | RunError::Guard(_)
            | RunError::StoppedHalfway(_)
            | RunError::GrowthNotConfirmed => Self::Failed(message),
        }
    }
}
