//! The right to delete one particular object.

use super::ApprovedPlan;
use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::kinds::{LEASE, SECRET};
use crate::teardown::plan::Action;

/// The client sends DELETE only for one of these, and only with its UID as a precondition.
#[derive(Clone, Debug)]
pub struct Permit {
    id: ObjectRef,
    uid: Uid,
}

impl Permit {
    /// For unwind's own records and locks, which are in no plan. `None` for any other object.
    pub fn for_bookkeeping(id: &ObjectRef, uid: &Uid) -> Option<Self> {
        let is_ours = matches!(id.kind.parts(), SECRET | LEASE) && id.name.starts_with("unwind.");
        is_ours.then(|| Self { id: id.clone(), uid: uid.clone() })
    }

    pub fn id(&self) -> &ObjectRef {
        &self.id
    }

    pub fn uid(&self) -> &Uid {
        &self.uid
    }
}

impl ApprovedPlan {
    /// `None` unless the plan deletes this very object, and no failed check holds that back.
    pub fn permit(&self, uid: &Uid) -> Option<Permit> {
        let node = &self.plan.nodes[*self.deletions.get(uid)?];
        self.hold_on(node).is_none().then(|| Permit { id: node.object.id.clone(), uid: uid.clone() })
    }

    /// For cleaning up an object that the run has created. `None` unless that is one of the plan's hooks, and not kept.
    pub fn permit_for_hook(&self, id: &ObjectRef, uid: &Uid) -> Option<Permit> {
        let is_hook = self.plan.nodes.iter().any(|node| match &node.action {
            Action::Hooks(run) => run.hooks.iter().any(|hook| hook.id == *id),
            _ => false,
        });
        let is_kept = self.plan.kept.iter().any(|kept| kept.id == *id);
        (is_hook && !is_kept).then(|| Permit { id: id.clone(), uid: uid.clone() })
    }
}
