//! What a diagnosis says.

use std::fmt;

use serde::Serialize;

use crate::k8s::identity::ObjectRef;
use crate::util::text::join_truncated;

/// One root cause.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// From what the user waits for down to the object with the cause. Each waits for the next.
    pub chain: Vec<ObjectRef>,
    pub cause: String,
    /// The conditions and Events of the objects concerned.
    pub evidence: Vec<String>,
    /// What would mend it, least destructive first.
    pub remedies: Vec<Remedy>,
    /// Other objects with the same cause.
    pub likewise: Vec<ObjectRef>,
}

/// A command, and what it would do.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Remedy {
    pub purpose: String,
    pub command: String,
}

pub(super) fn remedy(purpose: &str, command: String) -> Remedy {
    Remedy { purpose: purpose.into(), command }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (depth, object) in self.chain.iter().enumerate() {
            if depth == 0 { write!(f, "{object}")? } else { write!(f, "\n  waits for {object}")? }
        }
        write!(f, "\n  cause: {}", self.cause)?;
        if !self.likewise.is_empty() {
            write!(f, "\n  likewise: {}", join_truncated(&self.likewise, 10))?;
        }
        self.evidence.iter().try_for_each(|quote| write!(f, "\n    | {quote}"))?;
        self.remedies.iter().try_for_each(|Remedy { purpose, command }| write!(f, "\n  {purpose}:\n    {command}"))
    }
}
