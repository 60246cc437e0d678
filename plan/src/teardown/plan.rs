//! A teardown as a graph: what to do to each object, and what must be gone first.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::external::ExternalKey;
use crate::k8s::identity::{Name, ObjectRef, ReleaseId};
use crate::k8s::object::LiveObject;
use crate::model::inventory::{HookRun, MemberRole};
use crate::model::keep::KeepReason;
use crate::model::policy::{Policy, Propagation};
use crate::model::progress::Progress;
use crate::model::refusal::Refusal;
use crate::model::target::Source;
use crate::snapshot::Failure;
use crate::teardown::edit::Edit;
use crate::util::text::printable;

/// How an object came into the scope.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Origin {
    Member,
    Descendant,
    /// It is in a namespace, or of a CRD, that takes it along.
    Contents,
    /// Nobody's data, and remade if deleted, so it goes with its namespace.
    Housekeeping,
    /// A claim made from a StatefulSet's template.
    Volume,
    /// A volume whose claim is in the scope.
    Reclaimed,
    Dependent,
    /// Somebody else's, and already on its way out, but in need of a controller in the scope.
    #[serde(rename = "doomed")]
    AlreadyTerminating,
    /// Made for its root without an owner reference, as Endpoints are for a Service.
    Companion,
    /// It stays, and is only edited.
    #[serde(rename = "staying")]
    Kept,
}

/// The member at the top of an object's tree of owners.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Root {
    pub id: ObjectRef,
    pub source: Source,
    pub policy: Policy,
    /// None for an object that no inventory lists.
    pub role: Option<MemberRole>,
}

#[derive(Clone, Debug)]
pub enum Action {
    Delete,
    /// Somebody else deletes it; we do only if they have not after this long.
    Await(Option<Duration>),
    WithNamespace,
    Edit(Vec<Edit>),
    Hooks(HookRun),
    /// A recorded member that cannot be read, and so cannot be proven gone.
    Blocked(Failure),
}

#[derive(Clone, Debug)]
pub struct Node {
    /// For hooks, the record that they come from.
    pub object: LiveObject,
    pub action: Action,
    pub origin: Origin,
    pub source: Source,
    pub propagation: Propagation,
    /// Children to detach just before it is deleted, as for a [`Pause`].
    pub orphans: Vec<LiveObject>,
    /// Whether the run waits for it even when nothing else has to.
    pub wait: bool,
    pub timeout: Option<Duration>,
    /// How long after it is gone a controller might still act on it.
    pub quiet: Duration,
    /// It appeared after the run began.
    pub is_late: bool,
    /// It may go only after a sweep that follows the quiet period of what precedes it.
    pub gated: bool,
    /// The merge patch to send once it is terminating.
    pub resume: Option<Value>,
    pub backend: Option<ExternalKey>,
    /// Whether a workload could clear its finalizers. Worked out only for `--remove-finalizer`.
    pub controller_lives: bool,
    pub notes: Vec<Note>,
}

impl Node {
    /// Whether it is paused in a way that keeps its controller from finalizing it.
    pub fn needs_resuming(&self) -> bool {
        self.resume.as_ref().is_some_and(|resume| !crate::util::json::satisfies(self.object.body(), resume))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Note {
    HoldsData,
    /// It has a controller's finalizer or a cloud load balancer.
    StandsForSomethingOutside,
    LeavesBackend(ObjectRef),
    LastOfBackend,
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::HoldsData => f.write_str("holds data"),
            Self::StandsForSomethingOutside => f.write_str("may stand for something outside the cluster"),
            Self::LeavesBackend(other) => write!(f, "leaves its backend standing for {other}"),
            Self::LastOfBackend => f.write_str("destroys what it stands for outside the cluster"),
        }
    }
}

/// How far the first objects of an ordering must have come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Until {
    Accepted,
    /// Gone, or accepted if the user chose not to wait for it.
    Released,
    Gone,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Reason {
    Instances,
    Contents,
    Storage,
    Discovery,
    Owner,
    Detached,
    InstallerObject,
    Hooks,
    CallerRights,
    RecordLast,
    Step,
    DependsOn,
    ChangeRule(Name),
    InstallerLast,
    Controller,
    Needs,
    Backend,
    RewrittenWebhook,
    Named,
    Installed,
    WildcardController,
    Installation,
    OwnedMember,
}

impl Reason {
    /// 1 is the strongest.
    pub fn rank(&self) -> u8 {
        match self {
            Self::Step | Self::DependsOn | Self::ChangeRule(_) | Self::InstallerLast => 2,
            Self::Controller | Self::Needs | Self::Backend | Self::RewrittenWebhook => 3,
            Self::Named | Self::Installed => 4,
            Self::WildcardController => 5,
            Self::Installation | Self::OwnedMember => 6,
            _ => 1,
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Instances => "instances go before what defines their kind",
            Self::Contents => "a namespace is emptied first",
            Self::Storage => "storage outlives what uses it",
            Self::Discovery => "a dead APIService keeps namespaces Terminating",
            Self::Owner => "an owner would remake its children",
            Self::Detached => "what stays is let go first",
            Self::InstallerObject => "an installer's controller must finalize its objects",
            Self::Hooks => "delete hooks run in their turn",
            Self::CallerRights => "your own rights go last",
            Self::RecordLast => "a record outlives what it lists",
            Self::Step => "a later step goes first",
            Self::DependsOn => "a declared dependency",
            Self::ChangeRule(group) => return write!(f, "a kapp change rule for {}", printable(group)),
            Self::InstallerLast => "an installer outlives what it ran",
            Self::Controller => "a controller outlives what it may finalize",
            Self::Needs => "a workload keeps what it runs on",
            Self::Backend => "a backend outlives what calls it",
            Self::RewrittenWebhook => "its backend would write the webhook again",
            Self::Named => "what an object names outlives it",
            Self::Installed => "an installer's object outlives what it installed",
            Self::WildcardController => "a workload with broad rights may be the controller",
            Self::Installation => "a workload or finalizer may read the rest of its installation",
            Self::OwnedMember => "an owner may remake what it owns",
        })
    }
}

/// Every node of `first` goes before every node of `then`, at a cost of their sum and not their product.
#[derive(Clone, Debug)]
pub struct Ordering {
    pub first: Vec<usize>,
    pub then: Vec<usize>,
    pub reason: Reason,
    pub until: Until,
}

/// Stops an installer from putting things back.
#[derive(Clone, Debug)]
pub struct Suspension {
    pub object: LiveObject,
    /// With no patch, the object is deleted and its children are orphaned.
    pub patch: Option<Value>,
    /// The children to orphan. The garbage collector may delete them instead if it has only just learned of their kind.
    pub orphans: Vec<LiveObject>,
    /// Parents have smaller depths, and are stopped first.
    pub depth: usize,
    pub done: bool,
}

#[derive(Debug, Default)]
pub struct Plan {
    pub sources: Vec<Source>,
    pub nodes: Vec<Node>,
    pub orderings: Vec<Ordering>,
    pub suspensions: Vec<Suspension>,
    pub stays: Vec<(ObjectRef, KeepReason)>,
    pub refusals: Vec<Refusal>,
    pub warnings: Vec<String>,
    /// Accepted deletions that the caller can no longer look at.
    pub unverified: Vec<ObjectRef>,
    /// Releases whose records go once everything else has, in that order.
    pub releases: Vec<ReleaseId>,
    /// Those releases and the components that they use.
    pub locks: Vec<ReleaseId>,
    /// A run killed halfway could not work all of this out again from the records.
    pub needs_journal: bool,
    /// An earlier run has begun on one of the releases.
    pub resumes: bool,
    pub learned: Progress,
}

impl Plan {
    /// What goes in its own right, and not merely because of something else.
    pub fn roots(&self) -> impl Iterator<Item = &ObjectRef> {
        let is_root = |node: &&Node| {
            matches!(node.origin, Origin::Member | Origin::Contents | Origin::Dependent | Origin::Volume)
        };
        let may_go =
            |node: &&Node| matches!(&node.action, Action::Edit(edits) if edits.iter().any(Edit::may_become_deletion));
        self.nodes.iter().filter(move |node| is_root(node) || may_go(node)).map(|node| &node.object.id)
    }

    pub fn deletes(&self, id: &ObjectRef) -> bool {
        self.nodes.iter().any(|node| node.object.id == *id && node.origin != Origin::Kept)
    }
}
