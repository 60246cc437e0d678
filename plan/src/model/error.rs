//! Why no plan could be made.

use crate::k8s::identity::ObjectRef;
use crate::snapshot::Failure;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// Ends an attempt early. Callers get the missing reads instead of this.
    #[error("the snapshot is incomplete")]
    Incomplete,
    #[error("{0}")]
    Input(String),
    #[error("{target} does not exist{}", .hint.iter().map(|hint| format!("; {hint}")).collect::<String>())]
    NotFound { target: String, hint: Option<String> },
    #[error("cannot read {what}: {failure}")]
    Unreadable { what: String, failure: Failure },
    #[error("the record in {record} cannot be used: {problem}")]
    BadRecord { record: ObjectRef, problem: String },
}

impl Error {
    pub fn unreadable(what: impl ToString) -> impl FnOnce(Failure) -> Self {
        move |failure| Self::Unreadable { what: what.to_string(), failure }
    }

    pub fn bad_record(record: &ObjectRef, problem: impl ToString) -> Self {
        Self::BadRecord { record: record.clone(), problem: problem.to_string() }
    }
}

/// Describes a JSON error without the offending text, which may be a secret.
pub fn json_problem(error: &serde_json::Error) -> String {
    let what = if error.is_data() { "has an unexpected shape" } else { "is malformed" };
    format!("its JSON {what} at line {}, column {}", error.line(), error.column())
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
