//! Keeps a run within what was approved.
//!
//! Only a verified plan can be approved, only [`Approval::check`] makes an [`ApprovedPlan`], and only that gives out the
//! [`Permit`] without which no object is deleted.

mod gaps;
mod growth;
mod permit;
mod saved;

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use self::gaps::Gaps;
pub use self::permit::Permit;
pub use self::saved::save;
use crate::k8s::identity::{ObjectRef, Uid};
use crate::model::error::Result as Planned;
use crate::model::keep::KeepReason;
use crate::model::progress::Progress;
use crate::model::refusal::Refusal;
use crate::model::request::Request;
use crate::model::target::Source;
use crate::snapshot::best_effort::SkippedCheck;
use crate::snapshot::coverage::Coverage;
use crate::snapshot::view::View;
use crate::teardown;
use crate::teardown::plan::{Action, Node, Plan};
use crate::verify::{Verified, verify};

/// Plans a teardown, and has the plan verified.
pub fn propose(view: &View, request: &Request, progress: &Progress) -> Planned<Verified> {
    verify(view, request, progress, teardown::plan(view, request, progress)?)
}

/// What the user has seen of one request, and agreed to.
#[derive(Clone, Debug, Default)]
pub struct Approval {
    /// The UID of the Namespace `kube-system`, if the caller may read it.
    cluster: Option<Uid>,
    /// The objects that were shown as deleted, and their descendants.
    objects: HashSet<Uid>,
    /// Those of them whose deletion was shown to destroy a disk or an external resource.
    destructive: HashSet<Uid>,
    /// The objects that were shown as kept for their other holders.
    shared: HashSet<Uid>,
    /// What was shown without a UID: hooks, and members that could not be read.
    names: BTreeSet<ObjectRef>,
    /// What was shown as kept.
    kept: BTreeSet<ObjectRef>,
    installations: BTreeSet<Source>,
    /// The components that were shown as deleted, or as deleted with their last user.
    components: BTreeSet<Source>,
    coverage: Coverage,
}

/// Why an approval does not cover a plan.
#[derive(Clone, Debug, PartialEq)]
pub enum NotCovered {
    /// The same address now leads to another cluster.
    OtherCluster,
    Refused(Vec<Refusal>),
    /// The plan would also delete these objects, or run them as hooks, or destroy what they stand for.
    Newcomers(Vec<ObjectRef>),
    /// This check was made for a saved plan, and cannot be made now.
    NotChecked(Box<SkippedCheck>),
}

/// A plan that may be carried out.
#[derive(Debug)]
pub struct ApprovedPlan {
    plan: Plan,
    gaps: Gaps,
    /// The position of each deletion among the nodes.
    deletions: HashMap<Uid, usize>,
}

impl Approval {
    /// Adds a plan that the user has seen and confirmed.
    pub fn grant(&mut self, plan: &Plan) {
        self.cluster.clone_from(&plan.cluster);
        self.coverage.clone_from(&plan.coverage);
        let releases = plan.releases.locked.iter().map(|release| Source::Release(release.clone()));
        self.components.extend(releases.filter(|source| !plan.sources.contains(source)));

        self.kept.clear();
        for kept in &plan.kept {
            if matches!(kept.reason, KeepReason::Shared(_)) {
                self.shared.insert(kept.uid.clone());
            } else {
                self.kept.insert(kept.id.clone());
            }
        }
        for node in &plan.nodes {
            self.grant_node(node);
        }
        self.destructive.extend(plan.risks().map(|risk| risk.uid.clone()));
    }

    fn grant_node(&mut self, node: &Node) {
        match &node.action {
            Action::Edit(_) => return,
            Action::Hooks(run) => self.names.extend(run.hooks.iter().map(|hook| hook.id.clone())),
            Action::Blocked(_) => {
                self.names.insert(node.object.id.clone());
            }
            Action::Delete | Action::Await(_) | Action::WithNamespace => {
                self.objects.insert(node.object.uid.clone());
                if node.may_destroy() {
                    self.destructive.insert(node.object.uid.clone());
                }
            }
        }
        if !self.installations.contains(node.source()) {
            self.installations.insert(node.source().clone());
        }
    }

    /// Returns the plan too if it is not covered, so that it can be shown.
    pub fn check(&mut self, plan: Verified, progress: &Progress) -> Result<ApprovedPlan, Box<Unapproved>> {
        if !plan.refusals.is_empty() {
            return Err(Box::new(Unapproved { cause: NotCovered::Refused(plan.refusals.clone()), plan }));
        }
        if let (Some(approved), Some(current)) = (&self.cluster, &plan.cluster)
            && approved != current
        {
            return Err(Box::new(Unapproved { plan, cause: NotCovered::OtherCluster }));
        }

        let newcomers = growth::newcomers(self, &plan, progress);
        if !newcomers.is_empty() {
            return Err(Box::new(Unapproved { plan, cause: NotCovered::Newcomers(newcomers) }));
        }
        let gaps = Gaps::of(self, &plan, progress);
        let nodes = plan.nodes.iter().enumerate().filter(|(_, node)| node.is_deletion());
        let deletions = nodes.map(|(index, node)| (node.object.uid.clone(), index)).collect();
        Ok(ApprovedPlan { plan: plan.into_plan(), gaps, deletions })
    }
}

#[derive(Debug)]
pub struct Unapproved {
    pub plan: Verified,
    pub cause: NotCovered,
}

impl ApprovedPlan {
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn into_plan(self) -> Plan {
        self.plan
    }

    /// The checks that were made for the plan that was shown, and could not be made for this one.
    pub fn new_gaps(&self) -> &[SkippedCheck] {
        &self.gaps.checks
    }

    /// The failed check because of which a node may not start under this plan.
    pub fn hold_on(&self, node: &Node) -> Option<&SkippedCheck> {
        self.gaps.hold_on(node)
    }
}
