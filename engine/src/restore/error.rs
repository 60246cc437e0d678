//! Why a restore did not bring everything back.

use kube_unwind_plan::k8s::identity::ObjectRef;

use crate::error::Cause;

const MOST_SHOWN: usize = 20;

#[derive(Debug, thiserror::Error)]
#[error("{}\nRemove the cause, and run the same command again to continue", lines(.0))]
pub struct RestoreError(pub Vec<NotRestored>);

#[derive(Debug)]
pub struct NotRestored {
    pub object: ObjectRef,
    /// Safe to print.
    pub cause: String,
}

impl RestoreError {
    pub fn of(object: &ObjectRef, cause: impl Into<String>) -> Self {
        Self(vec![NotRestored { object: object.clone(), cause: cause.into() }])
    }
}

fn lines(all: &[NotRestored]) -> String {
    let mut lines = Vec::new();
    for NotRestored { object, cause } in all.iter().take(MOST_SHOWN) {
        lines.push(format!("cannot restore {object}: {cause}"));
    }
    if all.len() > MOST_SHOWN {
        lines.push(format!("and {} more", all.len() - MOST_SHOWN));
    }
    lines.join("\n")
}

impl Cause for RestoreError {
    fn code(&self) -> &'static str {
        "not-restored"
    }
}
