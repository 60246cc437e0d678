//! The ways in which a run ends short of done.

use std::fmt::Display;

use kube_unwind_plan::inspect::why::Finding;
use kube_unwind_plan::model::error::Error as PlanError;
use kube_unwind_plan::model::refusal::Refusal;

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

pub(crate) fn paragraphs(items: &[impl Display]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n\n")
}

impl Error {
    pub(crate) fn planning(error: PlanError) -> Self {
        match error {
            PlanError::Input(message) => Self::Input(message),
            PlanError::NotFound { .. } => Self::NotFound(error.to_string()),
            _ => Self::Failed(error.to_string()),
        }
    }

    /// The variants that promise "nothing was changed" no longer can.
    pub(crate) fn after_changes(self) -> Self {
        match self {
            Self::Input(_) | Self::Refused(_) => {
                Self::Failed(format!("stopped halfway, since the cluster has changed: {self}"))
            }
            Self::NotConfirmed => Self::Failed("stopped halfway, since the plan grew and was not confirmed".into()),
            other => other,
        }
    }
}

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;
