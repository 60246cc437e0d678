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
    /// A StatefulSet with a claim template.
    Database,
    /// The StatefulSet's retention policy deletes its PVCs with it.
    DatabaseOwnsPvcs,
    /// Helm's pre-delete and post-delete Jobs, and a ConfigMap that is a hook at installation too.
    Hooks,
    /// A ConfigMap that another release of unwind's holds too.
    SharedObject,
    /// Likewise, a PVC.
    SharedPvc,
    /// Somebody's PVC that is named like those of the StatefulSet.
    BystanderPvc,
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
    /// A Kustomization, which puts back what is deleted until it is suspended.
    Flux,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Target {
    Release,
    Namespace,
    Object(Subject),
    /// An apply that drops every member but `anchor` and the namespace.
    Prune,
    Cluster,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flag {
    Keep(Subject),
    IncludeDependents,
    IncludeKept,
    IncludeVolumes,
    IncludeReleases,
    ProtectData,
    HoldVolumes,
    DestroyData,
    /// A selector chooses the target. Something that it must not choose has a similar label.
    ByLabel,
    /// The plan is saved and reviewed, and every run takes that file as its approval.
    SavedPlan,
}

impl Scenario {
    pub fn has(&self, part: Part) -> bool {
        self.parts.contains(&part)
    }

    pub fn asks(&self, flag: Flag) -> bool {
        self.flags.contains(&flag)
    }

    /// The object that the request names, or selects.
    pub fn named(&self) -> Option<Subject> {
        match self.target {
            Target::Namespace => Some(Subject::Namespace),
            Target::Object(subject) => Some(subject),
            Target::Release | Target::Prune | Target::Cluster => None,
        }
    }

    /// The namespace of the release's record.
    pub fn home(&self) -> &'static str {
        if self.has(Part::MemberNamespace) { "default" } else { SHOP }
    }

    /// Whether everything that the request and the parts refer to is installed.
    pub fn is_complete(&self) -> bool {
        self.named().is_none_or(|subject| subject.is_in(&self.parts))
            && self.parts.iter().all(|part| self.allows_part(*part))
            && self.flags.iter().all(|flag| self.allows_flag(*flag))
    }

    fn allows_part(&self, part: Part) -> bool {
        match part {
            Part::BystanderInstance => self.has(Part::Operator),
            Part::DatabaseOwnsPvcs | Part::BystanderPvc => self.has(Part::Database),
            Part::Hooks => self.installer == Installer::Helm,
            Part::SharedObject | Part::SharedPvc => self.installer == Installer::Unwind,
            _ => true,
        }
    }

    fn allows_flag(&self, flag: Flag) -> bool {
        match flag {
            Flag::Keep(subject) => subject.is_in(&self.parts),
            Flag::IncludeReleases => self.target == Target::Namespace,
            Flag::DestroyData => {
                self.target == Target::Prune && !self.asks(Flag::ProtectData) && !self.asks(Flag::HoldVolumes)
            }
            Flag::ByLabel => {
                self.named().is_some() || (self.target == Target::Release && self.installer == Installer::Helm)
            }
            Flag::SavedPlan => self.target != Target::Prune,
            _ => true,
        }
    }

    /// Whether an action must never stop a run.
    pub fn is_churn(&self, action: Action) -> bool {
        match action {
            Action::Hesitate | Action::Person(Act::RollOut(_)) => true,
            // A new revision has its hooks still to run, and their namespace may be gone by then.
            Action::Person(Act::Upgrade(_)) if self.has(Part::Hooks) && self.has(Part::MemberNamespace) => false,
            Action::Person(Act::Upgrade(Addition::ConfigMap)) => self.target == Target::Release,
            Action::Person(Act::Create(Addition::ConfigMap)) => {
                matches!(self.target, Target::Namespace | Target::Cluster)
            }
            _ => false,
        }
    }
}
