//! Why an object cannot be applied.

use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::model::options::Setting;
use kube_unwind_plan::render::wording::Wording;

use crate::client::Rejection;

/// `place` is the file and line of the object's manifest.
#[derive(Debug, thiserror::Error)]
pub enum ApplyError {
    #[error("cannot read {object}: {rejection}")]
    Unreadable { object: ObjectRef, rejection: Rejection },
    #[error("{place}: cannot apply {object}: {rejection}")]
    Rejected { place: String, object: ObjectRef, rejection: Rejection },
    #[error("{place}: cannot apply {object}: {rejection}")]
    InvalidUpdate { place: String, object: ObjectRef, rejection: Rejection },
    #[error("{place}: somebody else has made {object} during this run")]
    CreatedByAnother { place: String, object: ObjectRef },
    #[error("{object} will not become ready: {reason}")]
    NeverReady { object: ObjectRef, reason: String },
}

impl ApplyError {
    pub fn code(&self) -> &'static str {
        match self {
            Self::Unreadable { .. } => "object-unreadable",
            Self::Rejected { .. } => "apply-rejected",
            Self::InvalidUpdate { .. } => "invalid-update",
            Self::CreatedByAnother { .. } => "created-by-another",
            Self::NeverReady { .. } => "never-ready",
        }
    }

    /// The cause, and the setting that would get past it if the front end has one.
    pub fn message(&self, wording: &Wording) -> String {
        if let Self::InvalidUpdate { .. } = self
            && let Some(replace) = wording.spell(&Setting::Replace)
        {
            return format!(
                "{self}\nif that field cannot be changed, {replace} deletes the object and creates it again"
            );
        }
        if let Self::CreatedByAnother { .. } = self
            && let Some(adopt) = wording.spell(&Setting::Adopt)
        {
            return format!("{self}; {adopt} takes it over");
        }
        self.to_string()
    }
}
