//! The outline of a plan, from which its text, its diagram and its JSON are all made.
//!
//! The serialised form of the types here and in `step` is public. Fields may be added, but never renamed or removed.

use serde::Serialize;

use super::keep;
use super::step::{Step, Verb};
use super::warning::warning;
use super::wording::Wording;
use crate::k8s::identity::ObjectRef;
use crate::model::keep::KeptObject;
use crate::model::options::Setting;
use crate::model::target::Source;
use crate::render::skipped;
use crate::snapshot::best_effort::SkippedCheck;
use crate::teardown::plan::{Ordering, Plan};
use crate::util::graph::{self, Precedence};
use crate::util::text::{join_truncated, printable};

/// What an outline says about the run, which the plan does not know.
#[derive(Clone, Debug, Default)]
pub struct PlanHeader {
    /// With `None`, the title names what is deleted.
    pub title: Option<String>,
    pub context: String,
    pub server: String,
}

/// What a teardown will do, in which order and why, and what it keeps.
#[derive(Clone, Debug, Serialize)]
pub struct Outline {
    pub(super) context: String,
    pub(super) server: String,
    pub(super) title: String,
    pub(super) suspends: Vec<ObjectRef>,
    pub(super) steps: Vec<Step>,
    pub(super) orderings: Vec<Edge>,
    #[serde(rename = "stays")]
    pub(super) kept: Vec<Kept>,
    #[serde(rename = "notChecked")]
    pub(super) not_checked: Vec<NotChecked>,
    pub(super) warnings: Vec<String>,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct NotChecked {
    pub code: &'static str,
    pub check: &'static str,
    pub reason: String,
}

/// Every step of `first` comes before every step of `then`. Both hold indexes into the outline's steps.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Edge {
    pub first: Vec<usize>,
    pub then: Vec<usize>,
    pub rank: u8,
    pub reason: String,
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct Kept {
    pub object: ObjectRef,
    pub code: &'static str,
    pub reason: String,
    /// The setting that would have the object deleted.
    #[serde(rename = "takenBy")]
    pub overridden_by: Option<String>,
}

impl Outline {
    #[doc(hidden)]
    pub fn new(plan: &Plan, header: PlanHeader, wording: &Wording) -> Self {
        let to_suspend = plan.suspensions.iter().filter(|suspension| !suspension.is_done);
        Self {
            context: printable(&header.context).into(),
            server: printable(&header.server).into(),
            title: header.title.unwrap_or_else(|| default_title(plan)),
            suspends: to_suspend.map(|suspension| suspension.object.id.clone()).collect(),
            steps: steps(plan),
            orderings: plan.orderings.iter().map(Edge::new).collect(),
            kept: plan.kept.iter().map(|kept| Kept::new(kept, wording)).collect(),
            not_checked: plan.skipped_checks.iter().map(NotChecked::new).collect(),
            warnings: plan.warnings.iter().map(|each| warning(each, wording)).collect(),
        }
    }

    /// The objects that will be deleted.
    pub fn deletions(&self) -> impl Iterator<Item = &ObjectRef> {
        self.steps.iter().filter(|step| !matches!(step.action, Verb::RunHooks | Verb::Edit)).map(|step| &step.object)
    }
}

/// Names the targets, and then the components that are deleted with them.
fn default_title(plan: &Plan) -> String {
    let mut sources = plan.sources.clone();
    for release in &plan.releases.deleted {
        let source = Source::Release(release.clone());
        if !sources.contains(&source) {
            sources.push(source);
        }
    }
    format!("Delete {}", join_truncated(sources, 5))
}

fn steps(plan: &Plan) -> Vec<Step> {
    let precedences: Vec<Precedence> =
        plan.orderings.iter().map(|ordering| Precedence { first: &ordering.first, then: &ordering.then }).collect();
    let depths = graph::depths(plan.nodes.len(), &precedences);
    plan.nodes.iter().zip(depths).map(|(node, depth)| Step::new(node, depth + 1)).collect()
}

impl Edge {
    fn new(ordering: &Ordering) -> Self {
        let reason = match &ordering.detail {
            Some(detail) => format!("{} {}", ordering.reason.text, printable(detail)),
            None => ordering.reason.text.to_owned(),
        };
        Self { first: ordering.first.clone(), then: ordering.then.clone(), rank: ordering.reason.rank, reason }
    }
}

impl Kept {
    fn new(kept: &KeptObject, wording: &Wording) -> Self {
        Self {
            object: kept.id.clone(),
            code: kept.reason.code(),
            reason: keep::reason(&kept.reason),
            overridden_by: kept.reason.overridden_by().and_then(|include| wording.spell(&Setting::Include(include))),
        }
    }
}

impl NotChecked {
    fn new(check: &SkippedCheck) -> Self {
        Self { code: check.check.code(), check: skipped::subject(check.check), reason: skipped::cause(check) }
    }
}
