//! A scenario is plain data, so that pieces of it can be dropped.

mod generate;
pub mod manifests;
mod schedule;

pub use self::schedule::{Act, Action, Addition, Calls, Fault, Step, Subject, Trigger};
use crate::objects::SHOP;

#[derive(Clone, Debug, PartialEq)]
pub struct Scenario {
    /// Decides every delay.
    pub seed: u64,
    pub parts: Vec<Part>,
    pub installer: Installer,
    pub target: Target,
    pub flags: Vec<Flag>,
    pub schedule: Vec<Step>,
}

/// A piece of the cluster. The release always has one ConfigMap, `anchor`, besides these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The release has its namespace as a member.
    MemberNamespace,
    /// The ConfigMaps `early` and `late`, in steps 1 and 2.
    Steps,
    /// The ConfigMap `slow`, in step 3, whose finalizer takes some seconds.
    SlowFinalizer,
    /// A Deployment that mounts a Secret and a PVC.
    Web,
    /// A CRD, its operator with RBAC, and two instances with finalizers.
    Operator,
    /// The ConfigMap `parent`. A controller gives it a child, and makes the child again.
    Parent,
    /// A ConfigMap with a keep marker.
    KeptMember,
    /// Somebody's ConfigMap in the release's namespace.
    BystanderObject,
    /// Somebody's instance of the CRD, in another namespace.
    BystanderInstance,
    /// Somebody's Helm release, in another namespace.
    BystanderRelease,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Installer {
    Unwind,
    Helm,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Release,
    Namespace,
    Object(Subject),
    /// An apply that drops every member but `anchor` and the namespace.
    Prune,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    Keep(Subject),
    IncludeDependents,
    IncludeKept,
}

impl Scenario {
    pub fn has(&self, part: Part) -> bool {
        self.parts.contains(&part)
    }

    /// The namespace of the release's record.
    pub fn home(&self) -> &'static str {
        if self.has(Part::MemberNamespace) { "default" } else { SHOP }
    }

    /// Whether everything that the request and the parts refer to is installed.
    pub fn is_complete(&self) -> bool {
        if let Target::Object(subject) = self.target
            && !subject.is_in(&self.parts)
        {
            return false;
        }
        if self.has(Part::BystanderInstance) && !self.has(Part::Operator) {
            return false;
        }
        self.flags.iter().all(|flag| match flag {
            Flag::Keep(subject) => subject.is_in(&self.parts),
            Flag::IncludeDependents | Flag::IncludeKept => true,
        })
    }

    /// Whether the request may be refused even if nothing else happens.
    pub fn invites_refusal(&self) -> bool {
        let keeps = self.has(Part::KeptMember) || self.flags.iter().any(|flag| matches!(flag, Flag::Keep(_)));
        match self.target {
            Target::Object(_) => keeps,
            Target::Namespace => keeps || self.has(Part::BystanderInstance),
            Target::Release | Target::Prune => self.has(Part::BystanderInstance),
        }
    }

    /// Whether the schedule has only what must never stop a run.
    pub fn has_only_churn(&self) -> bool {
        self.schedule.iter().all(|step| match step.action {
            Action::Hesitate | Action::Person(Act::RollOut(_)) => true,
            Action::Person(Act::Upgrade(Addition::ConfigMap)) => self.target == Target::Release,
            Action::Person(Act::Create(Addition::ConfigMap)) => self.target == Target::Namespace,
            _ => false,
        })
    }
}
