//! How far each member of an installation has come.

use std::fmt;

use kube_unwind_plan::inspect::status as planner;
use kube_unwind_plan::k8s::identity::Name;
use kube_unwind_plan::model::request::Request;
use kube_unwind_plan::render;
use kube_unwind_plan::snapshot::view::View;
use kube_unwind_plan::store::journal;
use kube_unwind_plan::util::text::printable;
use serde::Serialize;

use crate::error::Result;
use crate::public::cluster::Cluster;
use crate::public::delete::Delete;
use crate::public::error::Error;
use crate::public::identity::ObjectRef;
use crate::public::input_error::InputError;

/// The state of one member.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Condition {
    Ready,
    NotReady,
    Terminating,
    Missing,
    /// The name now stands for somebody else's object.
    NotOurs,
    Unreadable,
}

impl Condition {
    fn of(condition: planner::Condition) -> Self {
        match condition {
            planner::Condition::Ready => Self::Ready,
            planner::Condition::NotReady => Self::NotReady,
            planner::Condition::Terminating => Self::Terminating,
            planner::Condition::Missing => Self::Missing,
            planner::Condition::NotOurs => Self::NotOurs,
            planner::Condition::Unreadable => Self::Unreadable,
        }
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

/// One member of an installation.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct MemberStatus {
    pub object: ObjectRef,
    pub step: i32,
    /// Its Argo CD sync wave, or 0.
    pub wave: i32,
    pub condition: Condition,
    /// What it waits for, who else holds it, and what keeps it.
    pub details: Vec<String>,
}

impl MemberStatus {
    fn of(member: &planner::MemberStatus) -> Self {
        Self {
            object: (&member.object).into(),
            step: member.step,
            wave: member.wave,
            condition: Condition::of(member.condition),
            details: member.details.iter().map(render::status::detail).collect(),
        }
    }
}

/// An installation's members, holders and progress.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Status {
    pub target: String,
    /// `applying`, `applied` or `deleting`, if one of unwind's own records says so.
    pub state: Option<String>,
    pub uses: Vec<String>,
    pub used_by: Vec<String>,
    pub members: Vec<MemberStatus>,
    pub warnings: Vec<String>,
}

impl Cluster {
    /// The members, holders and progress of the one target of `of`.
    pub async fn status(&self, of: &Delete) -> Result<Status, Error> {
        self.operation("status", self.read_status(of)).await
    }

    async fn read_status(&self, of: &Delete) -> Result<Status> {
        let request = of.request(self.namespace())?;
        if request.targets.len() != 1 {
            return Err(InputError::SeveralTargets.into());
        }

        let question = |view: &View| {
            let progress = journal::resume(view, self.namespace(), &request)?;
            planner::status(view, &request, &progress)
        };
        let status = self.ask(question).await?;

        Ok(Status {
            target: target_name(&status, &request),
            state: status.state.map(|state| state.word().to_owned()),
            uses: printable_names(&status.uses),
            used_by: printable_names(&status.used_by),
            members: status.members.iter().map(MemberStatus::of).collect(),
            warnings: status.warnings.iter().map(|warning| render::warning::warning(warning, &self.wording)).collect(),
        })
    }
}

/// A target that no longer resolves to anything is shown as it was requested.
fn target_name(status: &planner::Status, request: &Request) -> String {
    match &status.target {
        Some(source) => source.to_string(),
        None => request.keys().iter().map(|key| printable(&key.0)).collect(),
    }
}

fn printable_names(names: &[Name]) -> Vec<String> {
    names.iter().map(|name| printable(name).into_owned()).collect()
}
