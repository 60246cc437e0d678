//! The outline of a plan, from which its text, its diagram and its JSON are all made.
//!
//! The serialised form of the types here and in `step` is public. Fields may be added, but never renamed or removed.

use std::collections::BTreeSet;

use serde::Serialize;

use super::objects::Identified;
use super::stake::{self, WordedStake};
use super::step::{Step, Verb};
use super::warning::warning;
use super::wording::Wording;
use super::{keep, skipped, source};
use crate::external::OnDeletion;
use crate::k8s::identity::ObjectRef;
use crate::model::keep::{KeepReason, KeptObject};
use crate::model::options::{Pattern, Setting};
use crate::model::target::Source;
use crate::model::warning::Warning;
use crate::snapshot::best_effort::{Check, SkippedCheck};
use crate::teardown::plan::{Node, Ordering, Plan, Stake};
use crate::util::graph::{self, Precedence};
use crate::util::text::printable;

/// What an outline says about the run, which the plan does not know.
#[derive(Clone, Debug, Default)]
pub struct PlanHeader {
    /// With `None`, the title names what is deleted.
    pub title: Option<String>,
    pub context: String,
    pub server: String,
    pub has_backup: bool,
    /// It is shown if the plan deletes something.
    pub backup_warning: Option<Warning>,
}

/// What a teardown will do, in which order and why, and what it keeps.
#[derive(Clone, Debug, Serialize)]
pub struct Outline {
    pub(super) context: String,
    pub(super) server: String,
    pub(super) title: String,
    #[serde(skip)]
    pub(super) cluster: String,
    pub(super) suspends: Vec<ObjectRef>,
    pub(super) steps: Vec<Step>,
    pub(super) orderings: Vec<Edge>,
    #[serde(rename = "stays")]
    pub(super) kept: Vec<Kept>,
    #[serde(rename = "notChecked")]
    pub(super) not_checked: Vec<NotChecked>,
    pub(super) warnings: Vec<String>,
    /// The code of each of the warnings.
    #[serde(rename = "warningCodes")]
    warning_codes: Vec<&'static str>,
    pub(super) risks: Vec<WordedStake>,
    /// The external resources that are not destroyed with their objects.
    pub(super) outlives: Vec<WordedStake>,
    #[serde(rename = "backup")]
    pub(super) has_backup: bool,
    #[serde(skip)]
    pub(super) empties_cluster: bool,
    #[serde(skip)]
    pub(super) how_to_avoid_risks: Vec<String>,
}

impl PlanHeader {
    /// The line that names the cluster.
    pub fn cluster_line(&self) -> String {
        format!("Cluster: {} at {}", printable(&self.context), printable(&self.server))
    }
}

#[derive(Clone, Debug, Serialize)]
pub(super) struct NotChecked {
    pub code: &'static str,
    pub check: &'static str,
    pub reason: String,
    /// A permission is missing, and not one to search for objects.
    #[serde(skip)]
    pub is_usual: bool,
}

/// Every step of `first` comes before every step of `then`. Both hold indexes into the outline's steps.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Edge {
    pub first: Vec<usize>,
    pub then: Vec<usize>,
    pub rank: u8,
    pub reason: String,
}

/// An object that a plan does not delete.
#[derive(Clone, Debug, Serialize)]
pub struct Kept {
    pub object: Identified,
    /// A stable name for the reason.
    pub code: &'static str,
    pub reason: String,
    /// The setting that would have the object deleted.
    #[serde(rename = "takenBy")]
    pub overridden_by: Option<String>,
    #[serde(skip)]
    pub(super) is_container_of_others: bool,
}

impl Outline {
    /// The heading of what a plan destroys.
    pub const DESTROYED: &str = "Cannot be undone: these are destroyed";
    /// The heading of what it may destroy.
    pub const MAY_BE_DESTROYED: &str = "May also be destroyed";

    #[doc(hidden)]
    pub fn new(plan: &Plan, header: PlanHeader, wording: &Wording) -> Self {
        let to_suspend = plan.suspensions.iter().filter(|suspension| !suspension.is_done);
        let backup_warning = header.backup_warning.clone().filter(|_| plan.nodes.iter().any(Node::is_deletion));
        let warnings = plan.warnings.iter().chain(&backup_warning);
        Self {
            context: printable(&header.context).into(),
            server: printable(&header.server).into(),
            cluster: header.cluster_line(),
            title: header.title.unwrap_or_else(|| source::title(plan)),
            suspends: to_suspend.map(|suspension| suspension.object.id.clone()).collect(),
            steps: steps(plan),
            orderings: plan.orderings.iter().map(Edge::new).collect(),
            kept: plan.kept.iter().map(|kept| Kept::new(kept, wording)).collect(),
            not_checked: plan.skipped_checks.iter().map(NotChecked::new).collect(),
            warnings: warnings.clone().map(|each| warning(each, wording)).collect(),
            warning_codes: warnings.map(Warning::code).collect(),
            risks: plan.risks().map(|stake| WordedStake::new(stake, wording)).collect(),
            outlives: plan.outliving().map(|stake| WordedStake::new(stake, wording)).collect(),
            has_backup: header.has_backup,
            empties_cluster: plan.empties_cluster(),
            how_to_avoid_risks: how_to_avoid_risks(plan, wording),
        }
    }

    /// What is deleted, and in which context.
    pub fn summary(&self) -> String {
        format!("{} in {}", self.title, self.context)
    }

    /// The kubeconfig context, if the plan empties its cluster. Ask the user with more care then.
    pub fn emptied_context(&self) -> Option<&str> {
        self.empties_cluster.then_some(&self.context)
    }

    /// The disks and external resources that the plan destroys, or may.
    pub fn risks(&self) -> &[WordedStake] {
        &self.risks
    }

    /// The external resources that remain.
    pub fn outlives(&self) -> &[WordedStake] {
        &self.outlives
    }

    pub fn kept(&self) -> &[Kept] {
        &self.kept
    }

    /// The objects that will be deleted.
    pub fn deletions(&self) -> impl Iterator<Item = &ObjectRef> {
        self.steps.iter().filter(|step| !matches!(step.action, Verb::RunHooks | Verb::Edit)).map(|step| &step.object.id)
    }
}

fn how_to_avoid_risks(plan: &Plan, wording: &Wording) -> Vec<String> {
    let mut lines = Vec::new();
    let hold = wording.spell(&Setting::HoldVolumes).filter(|_| plan.risks().any(Stake::can_be_held));
    if let Some(hold) = &hold {
        lines.push(format!("A backup does not hold a disk's data. To keep the disks, add {hold}"));
    }
    let mut advised = BTreeSet::new();
    for risk in plan.risks().filter(|risk| risk.footprint.on_deletion == OnDeletion::Destroyed) {
        if (hold.is_none() || !risk.can_be_held()) && advised.insert(risk.footprint.nature) {
            lines.extend(how_to_keep(plan, risk, wording));
        }
    }
    lines
}

fn how_to_keep(plan: &Plan, risk: &Stake, wording: &Wording) -> Option<String> {
    let is_only_one = plan.risks().filter(|other| other.footprint.nature == risk.footprint.nature).count() == 1;
    let noun = stake::noun(risk.footprint.nature);
    let noun = if is_only_one { noun.to_owned() } else { format!("first {noun}") };
    let keep = wording.spell(&Setting::Keep(Pattern::naming(&risk.object)))?;
    let namespace = risk.object.containing_namespace().map(Source::Object);
    if namespace.is_some_and(|namespace| plan.sources.contains(&namespace)) {
        return Some(format!("To keep the {noun}, remove its namespace from the targets, and add {keep}"));
    }
    Some(format!("To keep the {noun}, add {keep}"))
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
            object: Identified::new(&kept.id, &kept.uid),
            code: kept.reason.code(),
            is_container_of_others: matches!(kept.reason, KeepReason::Contains { .. }),
            reason: keep::reason(&kept.reason),
            overridden_by: kept.reason.overridden_by().and_then(|include| wording.spell(&Setting::Include(include))),
        }
    }
}

impl NotChecked {
    fn new(check: &SkippedCheck) -> Self {
        Self {
            code: check.check.code(),
            check: skipped::subject(check.check),
            reason: skipped::cause(check),
            is_usual: check.failure.is_forbidden() && check.groups.is_empty() && check.check != Check::Search,
        }
    }
}
