//! Checks a plan against the snapshot, with none of the planner's logic.
//!
//! 1. All that would disappear is in the plan, and nothing that has to be kept would disappear.
//! 2. Each deletion has a reason that holds in the snapshot.
//! 3. Each live member of a target is deleted, kept with a reason, or blocked.
//! 4. What would be destroyed outside the cluster is exactly what the plan lists as its risks.
//! 5. Holds and detachments come before the deletions that need them.
//!
//! What this folder knows of Kubernetes and of other tools is written a second time on purpose. A layer test keeps it
//! from calling the planner, whose mistakes it would then share.

mod cascades;
mod reasons;
mod risks;

use std::ops::Deref;

use foldhash::{HashMap, HashSet};

use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::object::{Depth, Object};
use crate::model::error::Result;
use crate::model::flaw::{Flaw, Problem};
use crate::model::keep::KeepReason;
use crate::model::progress::Progress;
use crate::model::request::Request;
use crate::model::target::Source;
use crate::snapshot::view::View;
use crate::teardown::plan::{Action, Node, Plan};

/// A plan that has passed, or that is refused and so changes nothing. Only [`verify`] makes one.
#[derive(Debug)]
pub struct Verified(Plan);

impl Verified {
    pub fn into_plan(self) -> Plan {
        self.0
    }
}

impl Deref for Verified {
    type Target = Plan;

    fn deref(&self) -> &Plan {
        &self.0
    }
}

pub fn verify(view: &View, request: &Request, progress: &Progress, mut plan: Plan) -> Result<Verified> {
    if plan.refusals.is_empty() {
        let verdict = Case::new(view, request, progress, &plan).check();
        view.settle()?;
        verdict?;
    }
    // Nothing else reads them, and a run holds on to its plan.
    plan.inventories = Vec::new();
    Ok(Verified(plan))
}

type Verdict = std::result::Result<(), Box<Flaw>>;

fn flaw(object: &ObjectRef, problem: Problem) -> Verdict {
    Err(Box::new(Flaw { object: object.clone(), problem }))
}

/// Whether the user named this very object.
fn is_named(node: &Node) -> bool {
    matches!(node.source(), Source::Object(id) if *id == node.object.id)
}

/// A plan, with all that it was made from.
struct Case<'a> {
    view: &'a View<'a>,
    request: &'a Request,
    progress: &'a Progress,
    plan: &'a Plan,
    /// The positions of the nodes that stand for an object.
    by_id: HashMap<&'a ObjectRef, usize>,
    by_uid: HashMap<&'a Uid, usize>,
    kept: HashMap<&'a ObjectRef, &'a KeepReason>,
}

impl<'a> Case<'a> {
    fn new(view: &'a View<'a>, request: &'a Request, progress: &'a Progress, plan: &'a Plan) -> Self {
        let objects = plan.nodes.iter().enumerate().filter(|(_, node)| !matches!(node.action, Action::Hooks(_)));
        Self {
            view,
            request,
            progress,
            plan,
            by_id: objects.clone().map(|(index, node)| (&node.object.id, index)).collect(),
            by_uid: objects.map(|(index, node)| (&node.object.uid, index)).collect(),
            kept: plan.kept.iter().map(|kept| (&kept.id, &kept.reason)).collect(),
        }
    }

    fn check(&self) -> Verdict {
        cascades::check(self)?;
        reasons::check(self)?;
        self.check_members()?;
        risks::check(self)
    }

    fn check_members(&self) -> Verdict {
        let unverified: HashSet<&ObjectRef> = self.plan.unverified.iter().collect();
        for member in self.plan.inventories.iter().flat_map(|inventory| &inventory.members) {
            let id = self.view.catalog().normalize(&member.id, "");
            if self.by_id.contains_key(&id) || self.kept.contains_key(&id) || unverified.contains(&id) {
                continue;
            }
            match self.view.get(&id, Depth::Metadata) {
                Ok(None) => {}
                _ if self.progress.is_name_gone(&id) => {}
                _ => return flaw(&id, Problem::Forgotten),
            }
        }
        Ok(())
    }

    fn deletions(&self) -> impl Iterator<Item = &'a Node> + use<'a> {
        self.plan.nodes.iter().filter(|node| node.is_deletion())
    }

    /// The position of the node that deletes the object of this name.
    fn deletion(&self, id: &ObjectRef) -> Option<usize> {
        self.by_id.get(id).copied().filter(|index| self.plan.nodes[*index].is_deletion())
    }

    /// Whether the plan deletes the object, now or as soon as it can be read.
    fn removes(&self, id: &ObjectRef) -> bool {
        self.by_id.get(id).is_some_and(|index| !matches!(self.plan.nodes[*index].action, Action::Edit(_)))
    }

    /// Whether the plan deletes the object, or nothing shows that it still exists.
    fn is_leaving(&self, id: &ObjectRef) -> bool {
        self.removes(id) || !matches!(self.view.get(id, Depth::Metadata), Ok(Some(_)))
    }

    /// Whether the control plane removes the object whatever the plan says. This may cost a read, so it is asked last.
    fn is_doomed(&self, object: &Object) -> bool {
        self.view.is_being_deleted(object) || self.progress.is_gone(&object.uid)
    }
}
