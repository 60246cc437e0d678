//! Why an object cannot be applied.

use kube_unwind_plan::apply::Write;
use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::model::options::Setting;
use kube_unwind_plan::render::wording::Wording;
use kube_unwind_plan::util::json::Lookup;
use kube_unwind_plan::util::text::excerpt;
use serde_json::Value;

use crate::client::{Rejection, Reply, redacted};
use crate::error::Cause;

/// `place` is the file and line of the object's manifest.
#[derive(Debug, thiserror::Error)]
pub enum ApplyError {
    #[error("cannot read {object}: {rejection}")]
    Unreadable { object: ObjectRef, rejection: Rejection },
    #[error("{place}: the API server rejects {object}: {rejection}")]
    Rejected { place: String, object: ObjectRef, rejection: Rejection },
    #[error("{place}: the API server rejects the change to {object}: {rejection}")]
    InvalidUpdate { place: String, object: ObjectRef, rejection: Rejection },
    #[error("{place}: someone else created {object} during this run, so it was not applied.")]
    CreatedByAnother { place: String, object: ObjectRef },
    #[error("{object} is applied, but its earlier installer could not be taken off it: {obstacle}")]
    HalfAdopted { object: ObjectRef, obstacle: String },
    #[error("{object} will not become ready: {reason}")]
    NeverReady { object: ObjectRef, reason: String },
    /// A Job that may be replaced has failed.
    #[error("{object} has failed: {reason}")]
    JobFailed { object: ObjectRef, reason: String },
}

impl ApplyError {
    /// The error for a write of `body` that the server has rejected.
    pub(super) fn rejected(write: &Write, reply: &Reply, body: &Value) -> Self {
        let place = write.item.manifest.place.to_string();
        let object = write.id().clone();
        let rejection = Rejection { status: reply.status, message: server_message(reply, body) };

        if reply.status.is_invalid() && write.live().is_some() {
            Self::InvalidUpdate { place, object, rejection }
        } else {
            Self::Rejected { place, object, rejection }
        }
    }

    fn advice(&self, wording: &Wording) -> Option<String> {
        match self {
            Self::InvalidUpdate { .. } => Some(format!(
                "If the field is immutable, apply with {} to delete the object and create it again.",
                wording.spell(&Setting::Replace)?
            )),
            Self::JobFailed { .. } => Some(format!(
                "A failed Job does not run again by itself. Apply with {} to delete it and run it again.",
                wording.spell(&Setting::Replace)?
            )),
            Self::CreatedByAnother { .. } => {
                Some(format!("Apply with {} to make it part of this release.", wording.spell(&Setting::Adopt)?))
            }
            Self::Unreadable { .. } | Self::Rejected { .. } | Self::HalfAdopted { .. } | Self::NeverReady { .. } => {
                None
            }
        }
    }
}

/// Why the server rejects `body`, safe to print.
///
/// The server quotes an invalid value before it says what is wrong. If that value is a whole pod template, the reason
/// would be cut off, so a value that is an object is left out.
pub(super) fn server_message(reply: &Reply, body: &Value) -> String {
    let status = reply.json();
    let causes = status.items("/details/causes");
    if !reply.status.is_invalid() || causes.is_empty() || body["kind"] == "Secret" {
        return redacted(reply, body);
    }

    let mut problems = Vec::new();
    for cause in causes {
        let mut problem = cause.str("/message");
        if let Some((_value, reason)) = problem.rsplit_once("}: ") {
            problem = reason;
        }
        match cause.text("/field") {
            Some(field) => problems.push(format!("{field}: {problem}")),
            None => problems.push(problem.to_owned()),
        }
    }
    excerpt(&problems.join("; "))
}

impl Cause for ApplyError {
    fn code(&self) -> &'static str {
        match self {
            Self::Unreadable { .. } => "object-unreadable",
            Self::Rejected { .. } | Self::HalfAdopted { .. } => "apply-rejected",
            Self::InvalidUpdate { .. } => "invalid-update",
            Self::CreatedByAnother { .. } => "created-by-another",
            Self::NeverReady { .. } | Self::JobFailed { .. } => "never-ready",
        }
    }

    fn message(&self, wording: &Wording) -> String {
        match self.advice(wording) {
            Some(advice) => format!("{self}\n{advice}"),
            None => self.to_string(),
        }
    }
}
