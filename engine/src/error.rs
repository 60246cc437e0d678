//! The ways in which a run ends short of done: [`RunError`] inside the engine, and [`Error`] once it is worded.

use std::any::Any;
use std::error::Error as StdError;

use kube_unwind_plan::inspect::why::Finding;
use kube_unwind_plan::model::error::Error as PlanError;
use kube_unwind_plan::model::refusal::{Refusal, RefusalCause, Resolution};
use kube_unwind_plan::render;
use kube_unwind_plan::render::finding::WordedFinding;
use kube_unwind_plan::render::refusal::WordedRefusal;
use kube_unwind_plan::render::wording::Wording;

pub type Result<T, E = RunError> = std::result::Result<T, E>;

/// What an [`Error`] means for the caller.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Bad input. Nothing was changed.
    Input,
    /// The target does not exist.
    NotFound,
    /// Continuing would do harm. Nothing was changed.
    Refused,
    /// The observer did not confirm the plan. Nothing was changed.
    NotConfirmed,
    /// The time ran out. The same request resumes.
    Stuck,
    /// [`Cluster::interrupt`](crate::Cluster::interrupt) was called. The same request resumes.
    Interrupted,
    /// The server does not answer at all.
    Unreachable,
    /// Anything else.
    Failed,
}

/// Why a run did not finish. Its message is complete, and safe to print.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    kind: ErrorKind,
    code: &'static str,
    message: String,
    refusals: Vec<WordedRefusal>,
    findings: Vec<WordedFinding>,
    source: Option<Box<dyn StdError + Send + Sync>>,
}

impl Error {
    /// Whether anything was changed, and whether to try again.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// A stable name for the cause, such as `lease-taken-over`.
    pub fn code(&self) -> &'static str {
        self.code
    }

    /// Why the request was refused, or why a run that had begun was stopped.
    pub fn refusals(&self) -> &[WordedRefusal] {
        &self.refusals
    }

    /// The root causes, if the run is stuck.
    pub fn findings(&self) -> &[WordedFinding] {
        &self.findings
    }

    fn new(kind: ErrorKind, code: &'static str, message: impl Into<String>) -> Self {
        Self { kind, code, message: message.into(), refusals: Vec::new(), findings: Vec::new(), source: None }
    }

    /// The one place where the engine's errors become public ones.
    pub(crate) fn worded(error: RunError, wording: &Wording) -> Self {
        match error {
            RunError::Failed(cause) => {
                let worded = Self::new(cause.kind(), cause.code(), cause.message(wording));
                Self { source: Some(cause), ..worded }
            }
            RunError::Refused(refusals) => {
                let refusals = render::refusal::refusals(&refusals, wording);
                let paragraphs: Vec<String> = refusals.iter().map(ToString::to_string).collect();
                Self { refusals, ..Self::new(ErrorKind::Refused, "refused", paragraphs.join("\n\n")) }
            }
            RunError::Stuck { mut summary, findings } => {
                let findings: Vec<_> = findings.iter().map(|each| render::finding::finding(each, wording)).collect();
                for finding in &findings {
                    summary += &format!("\n\n{finding}");
                }
                Self { findings, ..Self::new(ErrorKind::Stuck, "stuck", summary) }
            }
            RunError::NotConfirmed => Self::new(
                ErrorKind::NotConfirmed,
                "not-confirmed",
                "the plan was not confirmed, so nothing was changed",
            ),
            RunError::Interrupted => {
                Self::new(ErrorKind::Interrupted, "interrupted", "interrupted; run the same command again to continue")
            }
            RunError::AfterChanges(cause) => Self::worded(*cause, wording).after_changes(),
        }
    }

    /// Some kinds promise that nothing was changed, which is no longer true.
    fn after_changes(self) -> Self {
        let (code, reason) = match self.kind {
            ErrorKind::Refused => ("stopped-halfway", format!(", because the cluster has changed: {self}")),
            ErrorKind::NotConfirmed => ("growth-not-confirmed", ", because the plan grew and was not confirmed".into()),
            ErrorKind::Input => (self.code, format!(": {self}")),
            _ => return self,
        };
        Self { kind: ErrorKind::Failed, code, message: format!("the run ended before it was finished{reason}"), ..self }
    }

    /// For an error that arises before there is a cluster, and so before a front end has given its vocabulary.
    pub(crate) fn with_default_wording(error: impl Into<RunError>) -> Self {
        Self::worded(error.into(), &Wording::default())
    }
}

#[derive(Debug)]
pub enum RunError {
    Failed(Box<dyn Cause>),
    Refused(Vec<Refusal>),
    NotConfirmed,
    Stuck {
        summary: String,
        findings: Vec<Finding>,
    },
    Interrupted,
    /// Any of the others, once the run has changed the cluster.
    AfterChanges(Box<RunError>),
}

/// An error of one layer. `Display` gives the cause alone.
pub trait Cause: StdError + Any + Send + Sync {
    /// A stable name.
    fn code(&self) -> &'static str;

    fn kind(&self) -> ErrorKind {
        ErrorKind::Failed
    }

    /// The cause, and the setting that would get past it if the front end has one.
    fn message(&self, _: &Wording) -> String {
        self.to_string()
    }

    /// Whether the server no longer accepts the caller's credentials, or the caller lacks a permission for its
    /// records. A teardown that deletes its own ServiceAccount or role ends in this way.
    fn is_loss_of_access(&self) -> bool {
        false
    }
}

impl Cause for PlanError {
    fn code(&self) -> &'static str {
        PlanError::code(self)
    }

    fn kind(&self) -> ErrorKind {
        match self {
            Self::Input(_) => ErrorKind::Input,
            Self::NotFound(_) => ErrorKind::NotFound,
            _ => ErrorKind::Failed,
        }
    }

    fn message(&self, wording: &Wording) -> String {
        render::error::error(self, wording)
    }
}

impl<C: Cause> From<C> for RunError {
    fn from(cause: C) -> Self {
        Self::Failed(Box::new(cause))
    }
}

impl RunError {
    /// A refusal that is about no object.
    pub fn refused(cause: RefusalCause, resolutions: Vec<Resolution>) -> Self {
        Self::Refused(vec![Refusal { cause, objects: Vec::new(), resolutions }])
    }

    pub fn after_changes(self) -> Self {
        Self::AfterChanges(Box::new(self))
    }

    pub fn cause<C: Cause>(&self) -> Option<&C> {
        let Self::Failed(cause) = self else { return None };
        (&**cause as &dyn Any).downcast_ref()
    }

    /// Gives the error back if it has another cause.
    pub fn into_cause<C: Cause>(self) -> Result<C> {
        let is_wanted = self.cause::<C>().is_some();
        match self {
            Self::Failed(cause) if is_wanted => Ok(*(cause as Box<dyn Any>).downcast().expect("it has this type")),
            other => Err(other),
        }
    }

    pub fn is_loss_of_access(&self) -> bool {
        matches!(self, Self::Failed(cause) if cause.is_loss_of_access())
    }
}
