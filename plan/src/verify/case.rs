//! A plan with all that it was made from, and the questions that every statement asks of it.

use foldhash::{HashMap, HashSet};

use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::object::{Depth, Object};
use crate::model::flaw::{Flaw, Problem};
use crate::model::keep::KeepReason;
use crate::model::progress::Progress;
use crate::model::request::Request;
use crate::model::target::Source;
use crate::snapshot::view::View;
use crate::teardown::plan::{Action, Node, Plan};

pub(super) type Verdict = std::result::Result<(), Box<Flaw>>;

pub(super) fn flaw(object: &ObjectRef, problem: Problem) -> Verdict {
    Err(Box::new(Flaw { object: object.clone(), problem }))
}

/// Whether the user named this very object.
pub(super) fn is_named(node: &Node) -> bool {
    matches!(node.source(), Source::Object(id) if *id == node.object.id)
}

pub(super) struct Case<'a> {
    pub view: &'a View<'a>,
    pub request: &'a Request,
    pub progress: &'a Progress,
    pub plan: &'a Plan,
    /// The positions of the nodes that stand for an object.
    pub by_id: HashMap<&'a ObjectRef, usize>,
    pub by_uid: HashMap<&'a Uid, usize>,
    pub kept: HashMap<&'a ObjectRef, &'a KeepReason>,
}

impl<'a> Case<'a> {
    pub fn new(view: &'a View<'a>, request: &'a Request, progress: &'a Progress, plan: &'a Plan) -> Self {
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

    pub fn check_members(&self) -> Verdict {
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

    pub fn deletions(&self) -> impl Iterator<Item = &'a Node> + use<'a> {
        self.plan.nodes.iter().filter(|node| node.is_deletion())
    }

    /// The position of the node that deletes the object of this name.
    pub fn deletion(&self, id: &ObjectRef) -> Option<usize> {
        self.by_id.get(id).copied().filter(|index| self.plan.nodes[*index].is_deletion())
    }

    /// Whether the plan deletes the object, now or as soon as it can be read.
    pub fn removes(&self, id: &ObjectRef) -> bool {
        self.by_id.get(id).is_some_and(|index| !matches!(self.plan.nodes[*index].action, Action::Edit(_)))
    }

    /// Whether the plan deletes the object, or nothing shows that it still exists.
    pub fn is_leaving(&self, id: &ObjectRef) -> bool {
        self.removes(id) || !matches!(self.view.get(id, Depth::Metadata), Ok(Some(_)))
    }

    /// Whether the control plane removes the object whatever the plan says. This may cost a read, so it is asked last.
    pub fn is_doomed(&self, object: &Object) -> bool {
        self.view.is_being_deleted(object) || self.progress.is_gone(&object.uid)
    }
}
