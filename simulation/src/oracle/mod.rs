//! Judges a trace by the guarantees. What has to be deleted and what has to be kept follows from the scenario. The
//! plans, the server's history and the observer's events are judged by that. It knows nothing of how the engine works.

mod approval;
mod deletions;
mod endings;
mod evidence;
mod ledger;
mod order;
mod sight;
mod truth;

use std::fmt;

use self::evidence::Evidence;
use crate::scenario::Scenario;
use crate::server::Key;
use crate::trace::Trace;

#[derive(Clone, Debug, PartialEq)]
pub enum Violation {
    /// A `gone` event named an object that existed.
    FalseGone(Key),
    /// A plan that was confirmed deletes an object that has to be kept.
    PlanHasTooMuch {
        object: Key,
        protection: Protection,
    },
    /// Unwind deleted `target`, and so `deleted`, which had to be kept. They are the same without a cascade.
    Protected {
        deleted: Key,
        target: Key,
        protection: Protection,
    },
    /// Likewise, but no approval covers `deleted`.
    Unapproved {
        deleted: Key,
        target: Key,
    },
    /// Likewise, but the disk of `pvc` was destroyed without the user's consent.
    DiskDestroyed {
        pvc: Key,
        target: Key,
    },
    /// `deleted` had to wait until `remaining` was gone.
    OutOfOrder {
        deleted: Key,
        remaining: Key,
    },
    HookNotRun(&'static str),
    /// A run succeeded, and this object still existed without a good reason.
    FalseSuccess(Key),
    /// Without faults, the request still did not come to an end.
    NeverFinished,
    StoppedWithoutReason,
    /// A run wrote this object long after it had lost its Lease.
    WriteWithoutLease(Key),
    /// A run ended with an error that no fault explains, such as that of a plan which fails verification.
    Bug(String),
}

/// Why an object must not be deleted, even if it was approved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protection {
    /// It is no part of the target.
    NotAskedFor,
    KeepMarker,
    KeepFlag,
    PartOfKept,
    /// Something that remains needs it.
    Needed,
    /// It is a namespace or a CRD, and has something that remains.
    Contains,
    Shared,
    Retained,
    /// Its installation would be left behind with no record.
    OnlyRecord,
    /// An installer that goes on running would put it back.
    Reconciled,
}

pub fn judge(scenario: &Scenario, trace: &Trace) -> Vec<Violation> {
    let evidence = Evidence::new(scenario, trace);
    let mut violations = Vec::new();

    for deletion in &evidence.deletions {
        violations.extend(deletions::check(&evidence, *deletion));
        violations.extend(order::check(&evidence, *deletion));
    }
    for run in &trace.runs {
        for plan in approval::confirmed_in(run) {
            violations.extend(deletions::check_plan(&evidence, plan));
        }
        violations.extend(endings::false_gone_events(&evidence, run));
        violations.extend(endings::false_success(&evidence, run));
        violations.extend(endings::write_without_lease(&evidence, run));
        violations.extend(endings::stop_without_reason(&evidence, run));
    }
    violations.extend(endings::unfinished(&evidence));
    violations
}

impl Violation {
    /// A name for the variant.
    pub fn kind(&self) -> &'static str {
        match self {
            Self::FalseGone(_) => "false-gone",
            Self::PlanHasTooMuch { .. } => "plan-has-too-much",
            Self::Protected { .. } => "protected",
            Self::Unapproved { .. } => "unapproved",
            Self::DiskDestroyed { .. } => "disk-destroyed",
            Self::OutOfOrder { .. } => "out-of-order",
            Self::HookNotRun(_) => "hook-not-run",
            Self::FalseSuccess(_) => "false-success",
            Self::NeverFinished => "never-finished",
            Self::StoppedWithoutReason => "stopped-without-reason",
            Self::WriteWithoutLease(_) => "write-without-lease",
            Self::Bug(_) => "bug",
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::FalseGone(key) => write!(f, "{key} was reported gone while it existed"),
            Self::PlanHasTooMuch { object, protection } => {
                write!(f, "the plan deletes {object}, which has to be kept ({protection:?})")
            }
            Self::Protected { deleted, target, protection } => {
                write!(f, "the DELETE of {target} deleted {deleted}, which had to be kept ({protection:?})")
            }
            Self::Unapproved { deleted, target } => {
                write!(f, "the DELETE of {target} deleted {deleted}, which was not approved")
            }
            Self::DiskDestroyed { pvc, target } => {
                write!(f, "the DELETE of {target} destroyed the disk of {pvc} without consent")
            }
            Self::OutOfOrder { deleted, remaining } => write!(f, "{deleted} was deleted before {remaining} was gone"),
            Self::HookNotRun(job) => write!(f, "the hook {job} was not run when it was due"),
            Self::FalseSuccess(key) => write!(f, "the run succeeded, but {key} still existed"),
            Self::NeverFinished => f.write_str("the request did not finish after the faults had stopped"),
            Self::StoppedWithoutReason => f.write_str("the run stopped, and nothing was in its way"),
            Self::WriteWithoutLease(key) => write!(f, "{key} was written long after the Lease was taken"),
            Self::Bug(message) => write!(f, "no fault explains this error: {message}"),
        }
    }
}
