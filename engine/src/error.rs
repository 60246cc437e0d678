//! The error that the engine uses inside. The public functions convert it to [`Error`](crate::Error).

use kube_unwind_plan::inspect::why::Finding;
use kube_unwind_plan::model::error::Error as PlanError;
use kube_unwind_plan::model::refusal::{Refusal, RefusalCause};

use crate::apply::ApplyError;
use crate::client::ClientError;
use crate::delete::DeleteError;
use crate::guard::GuardError;
use crate::public::input_error::{FileError, InputError};
use crate::restore::RestoreError;
use crate::state::StateError;
use crate::state::backup::BackupError;

pub type Result<T, E = RunError> = std::result::Result<T, E>;

/// Why a run did not finish. `Display` gives the cause alone, and the public error adds the front end's hints.
#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(transparent)]
    Input(#[from] InputError),
    #[error(transparent)]
    File(#[from] FileError),
    #[error(transparent)]
    Plan(#[from] PlanError),
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error(transparent)]
    State(#[from] StateError),
    /// Boxed, because it would make every `Result` in the engine large.
    #[error(transparent)]
    Apply(Box<ApplyError>),
    #[error(transparent)]
    Delete(#[from] DeleteError),
    #[error(transparent)]
    Backup(#[from] BackupError),
    #[error(transparent)]
    Restore(#[from] RestoreError),
    #[error(transparent)]
    Guard(#[from] GuardError),
    #[error("the request was refused")]
    Refused(Vec<Refusal>),
    #[error("the plan was not confirmed, so nothing was changed")]
    NotConfirmed,
    #[error("{summary}")]
    Stuck { summary: String, findings: Vec<Finding> },
    #[error("interrupted; run the same command again to continue")]
    Interrupted,
    /// Bad input or a refusal that appeared after the run had changed the cluster.
    #[error("the run ended before it was finished, because the cluster has changed: {0}")]
    StoppedHalfway(#[source] Box<RunError>),
    #[error("the run ended before it was finished, because the plan grew and was not confirmed")]
    GrowthNotConfirmed,
}

impl From<ApplyError> for RunError {
    fn from(error: ApplyError) -> Self {
        Self::Apply(Box::new(error))
    }
}

impl RunError {
    /// A refusal that is about no object, and that no option overrides.
    pub fn refused(cause: RefusalCause) -> Self {
        Self::Refused(vec![Refusal { cause, objects: Vec::new(), resolutions: Vec::new() }])
    }

    /// A stable name for the cause.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Input(error) => error.code(),
            Self::File(error) => error.code(),
            Self::Plan(error) => error.code(),
            Self::Client(error) => error.code(),
            Self::State(error) => error.code(),
            Self::Apply(error) => error.code(),
            Self::Delete(error) => error.code(),
            Self::Backup(error) => error.code(),
            Self::Restore(_) => "not-restored",
            Self::Guard(error) => error.code(),
            Self::Refused(_) => "refused",
            Self::NotConfirmed => "not-confirmed",
            Self::Stuck { .. } => "stuck",
            Self::Interrupted => "interrupted",
            Self::StoppedHalfway(_) => "stopped-halfway",
            Self::GrowthNotConfirmed => "growth-not-confirmed",
        }
    }

    /// Some errors promise that nothing was changed. This replaces them once that is no longer true.
    pub fn after_changes(self) -> Self {
        match self {
            Self::Input(_) | Self::File(_) | Self::Plan(PlanError::Input(_)) | Self::Refused(_) => {
                Self::StoppedHalfway(Box::new(self))
            }
            Self::NotConfirmed => Self::GrowthNotConfirmed,
            other => other,
        }
    }

    /// Whether the server no longer accepts the caller's credentials, or the caller lacks a permission for its
    /// records. A teardown that deletes its own ServiceAccount or role ends in this way.
    pub fn is_loss_of_access(&self) -> bool {
        match self {
            Self::Client(ClientError::CredentialsRejected { .. }) => true,
            Self::Client(ClientError::DiscoveryRefused { rejection, .. }) => rejection.status.is_forbidden(),
            Self::State(error) => error.is_forbidden(),
            _ => false,
        }
    }
}
