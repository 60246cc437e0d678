//! Why a restore did not bring everything back.

use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::render::wording;
use kube_unwind_plan::util::text::{join_truncated, printable};

use crate::error::Cause;

const MOST_SHOWN: usize = 20;

#[derive(Debug, thiserror::Error)]
#[error("{}", lines(.0))]
pub struct RestoreError(pub Vec<NotRestored>);

/// All that a restore has to report at its end.
#[derive(Debug, thiserror::Error)]
#[error("{failures}\nNothing was overwritten. Remove the cause, and continue with `{}`", wording::restore_command(.backup))]
pub struct Unfinished {
    pub failures: RestoreError,
    pub backup: String,
}

#[derive(Clone, Debug)]
pub struct NotRestored {
    pub object: ObjectRef,
    /// Safe to print.
    pub cause: String,
}

impl NotRestored {
    /// `paths` are those of the fields. Their values may be secret.
    pub fn differing(object: &ObjectRef, cause: &str, paths: &[String]) -> Self {
        let paths = join_truncated(paths.iter().map(|path| printable(path.trim_start_matches('.'))), 3);
        Self { object: object.clone(), cause: format!("{cause} {paths}") }
    }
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

impl Cause for Unfinished {
    fn code(&self) -> &'static str {
        self.failures.code()
    }
}
