//! Why a deletion is stuck.

use std::fmt;

use kube_unwind_plan::inspect::why;
use kube_unwind_plan::render;
use kube_unwind_plan::render::finding::{FindingText, RemedyText};
use kube_unwind_plan::render::remedy::WordedRemedy;
use kube_unwind_plan::render::wording::Wording;
use kube_unwind_plan::snapshot::view::View;
use kube_unwind_plan::store::journal;
use serde::Serialize;

use crate::public::cluster::{Cluster, within};
use crate::public::delete::Delete;
use crate::public::error::Error;
use crate::public::identity::ObjectRef;

/// One root cause.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// A stable name for the kind of cause, such as `controller-missing`.
    pub code: &'static str,
    /// From what the user waits for down to the object with the cause. Each waits for the next.
    pub chain: Vec<ObjectRef>,
    /// The cause in words, which may change between releases.
    pub cause: String,
    /// The conditions and Events of the objects concerned.
    pub evidence: Vec<String>,
    /// What would fix it, least destructive first.
    pub remedies: Vec<Remedy>,
    /// Other objects with the same cause.
    pub likewise: Vec<ObjectRef>,
}

/// A command, and what it would do.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Remedy {
    /// A stable name for the kind of remedy, such as `scale-up`.
    pub code: &'static str,
    /// What the command is for.
    pub purpose: String,
    /// One line for a POSIX shell.
    pub command: String,
}

impl Remedy {
    fn of(remedy: WordedRemedy) -> Self {
        Self { code: remedy.code, purpose: remedy.purpose, command: remedy.command }
    }
}

impl Finding {
    pub(crate) fn all_worded(findings: &[why::Finding], wording: &Wording) -> Vec<Self> {
        findings.iter().map(|finding| Self::worded(finding, wording)).collect()
    }

    fn worded(finding: &why::Finding, wording: &Wording) -> Self {
        let worded = render::finding::finding(finding, wording);
        Self {
            code: worded.code,
            chain: worded.chain.iter().map(Into::into).collect(),
            cause: worded.cause,
            evidence: worded.evidence,
            remedies: worded.remedies.into_iter().map(Remedy::of).collect(),
            likewise: worded.likewise.iter().map(Into::into).collect(),
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let remedies =
            self.remedies.iter().map(|remedy| RemedyText { purpose: &remedy.purpose, command: &remedy.command });
        let text = FindingText {
            chain: &self.chain,
            cause: &self.cause,
            likewise: &self.likewise,
            evidence: &self.evidence,
            remedies: remedies.collect(),
        };
        text.fmt(f)
    }
}

impl Cluster {
    /// Why a deletion is stuck, or would be.
    pub async fn why(&self, of: &Delete) -> Result<Vec<Finding>, Error> {
        let work = async {
            let request = of.request(self.namespace())?;
            let question = |view: &View| {
                let progress = journal::resume(view, self.namespace(), &request)?;
                why::why(view, &request, &progress)
            };
            self.ask(question).await
        };

        let findings = self.operation("why", work).await?;
        Ok(Finding::all_worded(&findings, &self.wording))
    }

    /// Why anything is stuck, in one namespace or in the whole cluster.
    pub async fn stuck(&self, namespace: Option<&str>) -> Result<Vec<Finding>, Error> {
        let findings = self.operation("stuck", self.ask(|view| why::everything(view, within(namespace)))).await?;
        Ok(Finding::all_worded(&findings, &self.wording))
    }
}
