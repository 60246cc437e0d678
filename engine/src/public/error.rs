//! The ways in which a run ends short of done.

use std::fmt::Display;

use kube_unwind_plan::model::error::Error as PlanError;
use kube_unwind_plan::render;
use kube_unwind_plan::render::wording::Wording;

use crate::error::RunError;
use crate::public::finding::Finding;
use crate::public::refusal::Refusal;
use crate::state::backup::BackupError;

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
    /// Continuing would do harm. Nothing was changed.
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
    #[error("interrupted; run the same command again to continue")]
    Interrupted,
    /// The server does not answer at all.
    #[error("{0}")]
    Unreachable(String),
    /// Anything else.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// A stable name for the variant, such as `not-found`. Each [`Refusal`] and [`Finding`] has a finer one.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Input(_) => "input",
            Self::NotFound(_) => "not-found",
            Self::Refused(_) => "refused",
            Self::NotConfirmed => "not-confirmed",
            Self::Stuck { .. } => "stuck",
            Self::Interrupted => "interrupted",
            Self::Unreachable(_) => "unreachable",
            Self::Failed(_) => "failed",
        }
    }

    /// The one place where the engine's errors become public ones.
    pub(crate) fn worded(error: RunError, wording: &Wording) -> Self {
        match error {
            RunError::Input(error) => Self::Input(error.message(wording)),
            RunError::File(error) => Self::Input(error.to_string()),
            RunError::Plan(error) => Self::of_planner(&error, wording),
            RunError::Refused(refusals) => Self::Refused(Refusal::all_worded(&refusals, wording)),
            RunError::NotConfirmed => Self::NotConfirmed,
            RunError::Stuck { summary, findings } => {
                Self::Stuck { summary, findings: Finding::all_worded(&findings, wording) }
            }
            RunError::Interrupted => Self::Interrupted,
            RunError::Client(error) if error.is_unreachable() => Self::Unreachable(error.to_string()),
            RunError::Apply(error) => Self::Failed(error.message(wording)),
            RunError::Backup(error) => Self::of_backup(&error, wording),
            RunError::StoppedHalfway(cause) => {
                let cause = Self::worded(*cause, wording);
                Self::Failed(format!("the run ended before it was finished, because the cluster has changed: {cause}"))
            }
            RunError::Client(_)
            | RunError::State(_)
            | RunError::Delete(_)
            | RunError::Restore(_)
            | RunError::Guard(_)
            | RunError::GrowthNotConfirmed => Self::Failed(error.to_string()),
        }
    }

    /// For an error that arises before there is a cluster, and so before a front end has given its vocabulary.
    pub(crate) fn with_default_wording(error: impl Into<RunError>) -> Self {
        Self::worded(error.into(), &Wording::default())
    }

    fn of_backup(error: &BackupError, wording: &Wording) -> Self {
        let message = error.message(wording);
        match error {
            BackupError::NoneFound { .. } => Self::NotFound(message),
            _ if error.is_bad_input() => Self::Input(message),
            _ => Self::Failed(message),
        }
    }

    fn of_planner(error: &PlanError, wording: &Wording) -> Self {
        let message = render::error::error(error, wording);
        match error {
            PlanError::Input(_) => Self::Input(message),
            PlanError::NotFound(_) => Self::NotFound(message),
            _ => Self::Failed(message),
        }
    }
}

fn paragraphs(items: &[impl Display]) -> String {
    items.iter().map(ToString::to_string).collect::<Vec<_>>().join("\n\n")
}
