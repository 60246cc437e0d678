//! An installation's status in words. The serialised form is public.

use std::fmt;

use serde::Serialize;

use super::wording::Wording;
use super::{keep, warning};
use crate::inspect::status::{Condition, Detail, Status};
use crate::k8s::identity::{Name, ObjectRef};
use crate::model::request::Request;
use crate::util::text::{join_truncated, printable};

/// An installation's members, holders and progress.
#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WordedStatus {
    pub target: String,
    /// `applying`, `applied` or `deleting`, if one of unwind's own records says so.
    pub state: Option<&'static str>,
    pub uses: Vec<String>,
    pub used_by: Vec<String>,
    pub members: Vec<WordedMember>,
    pub warnings: Vec<String>,
}

/// One member of an installation.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct WordedMember {
    pub object: ObjectRef,
    pub step: i32,
    /// Its Argo CD sync wave, or 0.
    pub wave: i32,
    pub condition: Condition,
    /// What it waits for, who else holds it, and what keeps it.
    pub details: Vec<String>,
}

pub fn status(status: Status, request: &Request, wording: &Wording) -> WordedStatus {
    let names = |names: &[Name]| names.iter().map(|name| printable(name).into_owned()).collect();
    let members = status.members.into_iter().map(|member| WordedMember {
        object: member.object,
        step: member.step,
        wave: member.wave,
        condition: member.condition,
        details: member.details.iter().map(detail).collect(),
    });
    WordedStatus {
        // A target that no longer resolves to anything is shown as it was requested.
        target: match &status.target {
            Some(source) => source.to_string(),
            None => request.keys().iter().map(|key| printable(&key.0)).collect(),
        },
        state: status.state.map(|state| state.word()),
        uses: names(&status.uses),
        used_by: names(&status.used_by),
        members: members.collect(),
        warnings: status.warnings.iter().map(|each| warning::warning(each, wording)).collect(),
    }
}

impl fmt::Display for Condition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ready => "ready",
            Self::NotReady => "not ready",
            Self::Terminating => "terminating",
            Self::Missing => "missing",
            Self::NotOurs => "not ours",
            Self::Unreadable => "unreadable",
        })
    }
}

fn detail(detail: &Detail) -> String {
    match detail {
        Detail::Unreadable(failure) => failure.to_string(),
        Detail::Finalizers(names) => {
            format!("waits for the finalizer {}", join_truncated(names.iter().map(|name| printable(name)), 5))
        }
        Detail::NotReady(why) => why.clone(),
        Detail::AlsoHeldBy(holders) => format!("also held by {}", join_truncated(holders, 20)),
        Detail::Kept(reason) => keep::reason(reason),
        Detail::SharesExternalResource { resource, with } => {
            format!("shares {resource} with {}", join_truncated(with, 20))
        }
    }
}
