//! Judges a trace by the guarantees. It knows the scenario, the server's history and the observer's events, and
//! nothing of how the engine works.

mod approval;
mod deletions;
mod endings;
mod evidence;
mod order;

use std::fmt;

use self::evidence::Evidence;
use crate::scenario::Scenario;
use crate::server::Key;
use crate::trace::Trace;

#[derive(Clone, Debug, PartialEq)]
pub enum Violation {
    /// A `gone` event named an object that existed.
    FalseGone(Key),
    /// Unwind deleted `target`, and so `deleted`, which no approval covers. They are the same without a cascade.
    Unapproved {
        deleted: Key,
        target: Key,
    },
    /// Likewise, but `deleted` had to be kept.
    Protected {
        deleted: Key,
        target: Key,
        protection: Protection,
    },
    /// `deleted` had to wait until `remaining` was gone.
    OutOfOrder {
        deleted: Key,
        remaining: Key,
    },
    /// A run succeeded, and this approved object still existed without a good reason.
    FalseSuccess(Key),
    /// Without faults, the request still did not come to an end.
    NeverFinished,
    StoppedByChurn,
    /// A run wrote this object long after it had lost its Lease.
    WriteWithoutLease(Key),
}

/// Why an object must not be deleted, even if it was approved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    Adopted,
    KeepMarker,
    KeepFlag,
    Released,
    Retained,
}

pub fn judge(scenario: &Scenario, trace: &Trace) -> Vec<Violation> {
    let evidence = Evidence::new(scenario, trace);
    let mut violations = Vec::new();

    for deletion in evidence.deletions_by_unwind() {
        violations.extend(deletions::check(&evidence, deletion));
        violations.extend(order::check(&evidence, deletion));
    }
    for run in &trace.runs {
        violations.extend(endings::false_gone_events(&evidence, run));
        violations.extend(endings::false_success(&evidence, run));
        violations.extend(endings::write_without_lease(&evidence, run));
    }
    violations.extend(endings::unfinished(&evidence));
    violations
}

impl Violation {
    /// A name for the variant.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::FalseGone(_) => "false-gone",
            Self::Unapproved { .. } => "unapproved",
            Self::Protected { .. } => "protected",
            Self::OutOfOrder { .. } => "out-of-order",
            Self::FalseSuccess(_) => "false-success",
            Self::NeverFinished => "never-finished",
            Self::StoppedByChurn => "stopped-by-churn",
            Self::WriteWithoutLease(_) => "write-without-lease",
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FalseGone(key) => write!(f, "{key} was reported gone while it existed"),
            Self::Unapproved { deleted, target } => {
                write!(f, "the DELETE of {target} deleted {deleted}, which was not approved")
            }
            Self::Protected { deleted, target, protection } => {
                write!(f, "the DELETE of {target} deleted {deleted}, which had to be kept ({protection:?})")
            }
            Self::OutOfOrder { deleted, remaining } => write!(f, "{deleted} was deleted before {remaining} was gone"),
            Self::FalseSuccess(key) => write!(f, "the run succeeded, but {key} was approved and still existed"),
            Self::NeverFinished => f.write_str("the request did not finish after the faults had stopped"),
            Self::StoppedByChurn => f.write_str("ordinary churn stopped the run"),
            Self::WriteWithoutLease(key) => write!(f, "{key} was written long after the Lease was taken"),
        }
    }
}
