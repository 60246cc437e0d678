//! A teardown as a graph: what to do to each object, and what must be gone first.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::departures::{Departure, Fate};
use super::edit::Edit;
use crate::external::{Footprint, OnDeletion};
use crate::installers;
use crate::k8s::identity::{GroupKind, Name, ObjectRef, Uid};
use crate::k8s::kinds::PVC;
use crate::k8s::object::LiveObject;
use crate::k8s::propagation::Propagation;
use crate::k8s::storage;
use crate::model::external::ExternalKey;
use crate::model::external_kinds::Nature;
use crate::model::inventory::{HookRun, Inventory};
use crate::model::keep::KeptObject;
use crate::model::origin::{Origin, Root};
use crate::model::progress::{Learned, Outstanding, OutstandingObjects, Shown};
use crate::model::refusal::{Refusal, RefusalCause, Resolution};
use crate::model::release::ReleaseId;
use crate::model::target::Source;
use crate::model::warning::Warning;
use crate::snapshot::best_effort::SkippedCheck;
use crate::snapshot::coverage::Coverage;
use crate::snapshot::read::Failure;
use crate::util::json::satisfies;

/// Long enough for a reconcile that was in flight to land its writes.
pub const QUIET_PERIOD: Duration = Duration::from_secs(1);

#[derive(Debug, Default)]
pub struct Plan {
    /// The UID of the Namespace `kube-system`, which tells one cluster from another.
    pub cluster: Option<Uid>,
    /// What the targets resolved to.
    pub sources: Vec<Source>,
    /// Every inventory that the plan follows, for the verifier.
    pub inventories: Vec<Inventory>,
    pub nodes: Vec<Node>,
    pub orderings: Vec<Ordering>,
    /// For each node, whether it may start only after a fresh look that follows the quiet period of what precedes it.
    pub gated: Vec<bool>,
    pub suspensions: Vec<Suspension>,
    /// A workload that is kept may not have noticed what an earlier run deleted.
    pub earlier_poll: Option<Poll>,
    pub kept: Vec<KeptObject>,
    /// The external resources of what is deleted.
    pub stakes: Vec<Stake>,
    pub refusals: Vec<Refusal>,
    /// A prune would destroy data. It is refused like this, unless the user is asked and agrees.
    pub data_loss: Option<Refusal>,
    pub warnings: Vec<Warning>,
    pub skipped_checks: Vec<SkippedCheck>,
    pub coverage: Coverage,
    /// What became of the outstanding objects that are no longer in the plan.
    pub departures: Vec<Departure>,
    /// Accepted deletions that the caller can no longer look at.
    pub unverified: Vec<ObjectRef>,
    pub releases: Releases,
    /// A run that is killed halfway could not work all of this out again from the records.
    pub needs_journal: bool,
    pub learned: Learned,
}

impl Plan {
    /// What is deleted in its own right, and not merely because of something else.
    pub fn roots(&self) -> impl Iterator<Item = &ObjectRef> {
        self.nodes.iter().filter(|node| node.is_root()).map(|node| &node.object.id)
    }

    /// Whether all that has happened since an earlier plan is that some of its objects are gone.
    pub fn only_continues(&self, earlier: &Self) -> bool {
        let planned: foldhash::HashSet<_> = earlier.nodes.iter().map(|node| &node.object.uid).collect();
        let kept: foldhash::HashSet<_> = earlier.kept.iter().map(|kept| &kept.uid).collect();
        self.refusals.is_empty()
            && self.departures.iter().all(|departure| matches!(departure.fate, Fate::Gone(_)))
            && self.nodes.iter().all(|node| planned.contains(&node.object.uid))
            && self.kept.iter().all(|object| kept.contains(&object.uid))
            && self.suspensions.iter().all(|suspension| suspension.is_done || suspension.object.terminating)
    }

    pub fn empties_cluster(&self) -> bool {
        self.sources.contains(&Source::Cluster)
    }

    /// The disks and external resources that the plan destroys, or may.
    pub fn risks(&self) -> impl Iterator<Item = &Stake> {
        self.stakes.iter().filter(|stake| stake.is_risk())
    }

    /// The external resources that are left behind by policy.
    pub fn outliving(&self) -> impl Iterator<Item = &Stake> {
        self.stakes.iter().filter(|stake| !stake.is_risk())
    }

    /// The objects that later plans have to account for.
    pub fn outstanding(&self) -> OutstandingObjects {
        let deleted = self.nodes.iter().filter(|node| node.is_deletion());
        deleted.map(|node| (node.object.id.clone(), node.to_outstanding())).collect()
    }

    /// Notes what this plan showed, if it has to be made again before anything is done.
    pub fn add_to(&self, shown: &mut Shown) {
        shown.outstanding.extend(self.outstanding());
        shown.promised.extend(self.learned.promised.clone());
        shown.lineage.extend(self.learned.journal.lineage.clone());
        shown.pins.extend(self.learned.journal.pins.clone());
    }

    pub fn deletes(&self, id: &ObjectRef) -> bool {
        self.nodes.iter().any(|node| node.object.id == *id && node.origin != Origin::Kept)
    }
}

/// The releases of unwind's own that a plan deletes whole.
#[derive(Debug, Default)]
pub struct Releases {
    /// Their records are deleted once everything else is gone, in this order.
    pub deleted: Vec<ReleaseId>,
    /// These are kept with their contents, and so with the records of any releases that an earlier plan deleted.
    pub kept_namespaces: Vec<Name>,
    /// Those releases and the components that they use.
    pub locked: Vec<ReleaseId>,
    /// The Secrets that hold the records of the deleted ones.
    pub records: Vec<LiveObject>,
    /// An earlier run has begun to delete one of them.
    pub is_resumed: bool,
    /// The members of such releases that are gone, and that no journal knows.
    pub gone: Vec<ObjectRef>,
}

#[derive(Clone, Debug)]
pub enum Action {
    Delete,
    /// Somebody else deletes it. If a time is given, we do so ourselves once they have not for that long.
    Await(Option<Duration>),
    /// The namespace controller deletes it with its namespace.
    WithNamespace,
    Edit(Vec<Edit>),
    Hooks(HookRun),
    /// A recorded member that cannot be read, and so cannot be proven gone.
    Blocked(Failure),
}

#[derive(Clone, Debug)]
pub struct Node {
    /// For hooks, a placeholder with the name of the first hook.
    pub object: LiveObject,
    pub action: Action,
    pub origin: Origin,
    pub root: Arc<Root>,
    pub propagation: Propagation,
    /// Children to detach just before it is deleted, as for a [`Suspension`].
    pub orphans: Vec<LiveObject>,
    /// Whether the run waits for it even when nothing else has to.
    pub wait: bool,
    pub timeout: Option<Duration>,
    /// How long after it is gone a controller might still act on it.
    pub quiet_period: Duration,
    /// How long it has to keep running once its turn has come, so that it polls once more.
    pub linger: Duration,
    /// The run does not end until a workload that it keeps has noticed that this is gone.
    pub noticed_by: Option<Arc<Poll>>,
    /// It appeared after the run began.
    pub is_late: bool,
    /// The control plane deletes it whatever the run does, since its namespace is terminating.
    pub is_doomed: bool,
    /// Its deletion may remove the caller's own permissions.
    pub ends_own_permissions: bool,
    /// The merge patch that lets its controller finalize it, to send once it is terminating.
    pub resume: Option<Value>,
    /// The finalizers that are removed as it is resumed, so that its controller does not act on them.
    pub skipped_finalizers: Vec<Name>,
    /// The external resource whose lock it is deleted under.
    pub external: Option<ExternalKey>,
    /// Whether a workload could clear its finalizers. This is worked out only if one of them is to be removed.
    pub has_live_controller: bool,
    pub notes: Vec<Note>,
    /// The kinds that it is likely to take with it, and that cannot be listed.
    pub unseen: Vec<GroupKind>,
}

impl Node {
    pub(super) fn new(object: &LiveObject, action: Action, origin: Origin, root: &Arc<Root>) -> Self {
        Self {
            object: object.clone(),
            action,
            origin,
            root: root.clone(),
            propagation: Propagation::Background,
            orphans: Vec::new(),
            wait: true,
            timeout: None,
            quiet_period: Duration::ZERO,
            linger: Duration::ZERO,
            noticed_by: None,
            is_late: false,
            is_doomed: false,
            ends_own_permissions: false,
            resume: None,
            skipped_finalizers: Vec::new(),
            external: None,
            has_live_controller: false,
            notes: Vec::new(),
            unseen: Vec::new(),
        }
    }

    /// The installation that it is deleted with.
    pub fn source(&self) -> &Source {
        &self.root.source
    }

    /// Whether it is an object that was seen, and that is to be gone in the end.
    pub fn is_deletion(&self) -> bool {
        matches!(self.action, Action::Delete | Action::Await(_) | Action::WithNamespace)
    }

    /// Whether its deletion may destroy a disk or an external resource, by the policy that it has now.
    pub fn may_destroy(&self) -> bool {
        self.notes.iter().any(|note| matches!(note, Note::DestroysExternalResource | Note::LastHolderDestroys))
            || self.ends_hold()
            || storage::is_deleted_with_its_claim(&self.object)
    }

    /// Whether it is deleted in such a way that other holders keep its external resource.
    pub fn keeps_external_resource(&self) -> bool {
        self.notes.iter().any(|note| matches!(note, Note::KeepsExternalResource(_)))
    }

    pub fn ends_hold(&self) -> bool {
        self.notes.contains(&Note::EndsHold)
    }

    pub fn holds_volume(&self) -> bool {
        self.edits().contains(&Edit::HoldVolume)
    }

    pub fn to_outstanding(&self) -> Outstanding {
        Outstanding { object: self.object.clone(), origin: self.origin, root: self.root.clone() }
    }

    pub fn detaches(&self) -> bool {
        self.edits().iter().any(|edit| matches!(edit, Edit::Detach { .. }))
    }

    pub fn edits(&self) -> &[Edit] {
        if let Action::Edit(edits) = &self.action { edits } else { &[] }
    }

    /// Whether it is kept for other holders, and is deleted instead if they leave first.
    pub fn may_become_deletion(&self) -> bool {
        self.edits().iter().any(Edit::may_become_deletion)
    }

    fn is_root(&self) -> bool {
        matches!(self.origin, Origin::Member | Origin::Contents | Origin::Dependent | Origin::TemplatePvc)
            || self.may_become_deletion()
    }

    /// Whether it is suspended in a way that keeps its controller from finalizing it.
    pub fn needs_resuming(&self) -> bool {
        self.object.body().is_some_and(|body| self.resume_patch(body).is_some())
    }

    /// The merge patch that resumes the object as it is now. `None` means that there is nothing to change.
    pub fn resume_patch(&self, live: &Value) -> Option<Value> {
        let patch = installers::removing_finalizers(self.resume.clone()?, &self.skipped_finalizers, live);
        if satisfies(live, &patch) { None } else { Some(patch) }
    }
}

#[derive(Clone, Debug)]
pub struct Poll {
    pub workload: ObjectRef,
    pub takes: Duration,
}

/// What the reader of a plan should check about one object.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Note {
    HoldsData,
    /// It has a controller's finalizer or a cloud load balancer.
    MayBeExternal,
    /// Its external resource is kept for this other holder.
    KeepsExternalResource(ObjectRef),
    DestroysExternalResource,
    /// The plan deletes several holders of its external resource. Which is the last is decided as they are deleted.
    LastHolderDestroys,
    /// Somebody suspended it, and its controller finalizes it only once it is resumed.
    IsResumed,
    /// It is a held volume. It is set back to `Delete`, so that its driver destroys the disk.
    EndsHold,
}

/// How far the first objects of an ordering must have come.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Until {
    Accepted,
    /// Gone, or accepted if the user chose not to wait for it.
    Released,
    Gone,
}

/// The part of an ordering rule that a plan shows.
#[derive(Debug, PartialEq, Eq)]
pub struct Reason {
    pub code: &'static str,
    /// 1 is the strongest.
    pub rank: u8,
    /// What the later objects wait for, as in "after the pods have stopped".
    pub text: &'static str,
}

/// Every node of `first` comes before every node of `then`, at a cost of their sum and not their product.
#[derive(Clone, Debug)]
pub struct Ordering {
    pub first: Vec<usize>,
    pub then: Vec<usize>,
    pub reason: &'static Reason,
    /// A name that tells this use of the rule from others, shown after the reason.
    pub detail: Option<Name>,
    pub until: Until,
}

/// Keeps an installer from putting things back.
#[derive(Clone, Debug)]
pub struct Suspension {
    pub object: LiveObject,
    pub method: SuspensionMethod,
    /// Parents have smaller depths, and are suspended first.
    pub depth: usize,
    pub is_done: bool,
}

#[derive(Clone, Debug)]
pub enum SuspensionMethod {
    /// Send this merge patch.
    Patch(Value),
    /// Delete the object and orphan these children. They are detached first, because the garbage collector may delete
    /// them if it has only just learned of their kind.
    DeleteAndOrphan(Vec<LiveObject>),
}

/// What the checks have found.
#[derive(Default)]
pub struct Objections {
    pub refusals: Vec<Refusal>,
    pub warnings: Vec<Warning>,
}

impl Objections {
    pub(super) fn refuse(&mut self, cause: RefusalCause, objects: Vec<ObjectRef>, resolutions: Vec<Resolution>) {
        self.refusals.push(Refusal { cause, objects, resolutions });
    }

    pub(super) fn warn(&mut self, warning: Warning) {
        self.warnings.push(warning);
    }
}

/// An external resource, and the deleted object that stands for it.
#[derive(Clone, Debug, PartialEq)]
pub struct Stake {
    pub object: ObjectRef,
    pub uid: Uid,
    pub footprint: Footprint,
    /// The PersistentVolume, if this is a disk that unwind holds.
    pub held_volume: Option<ObjectRef>,
}

impl Stake {
    /// Whether the plan destroys the resource, or may.
    pub fn is_risk(&self) -> bool {
        self.footprint.on_deletion != OnDeletion::Outlives
    }

    /// Whether nothing but a finalizer suggests that there is such a resource.
    pub fn is_guess(&self) -> bool {
        self.footprint.is_guess()
    }

    /// Whether the plan destroys something that applying the same manifests again would not bring back.
    pub fn loses_data(&self) -> bool {
        let is_made_again = matches!(self.footprint.nature, Nature::LoadBalancer | Nature::Node | Nature::DnsRecord);
        self.is_risk() && !self.is_guess() && !is_made_again
    }

    /// A disk is named after its PVC, and after its PersistentVolume once the PVC is gone.
    pub fn is_same_resource(&self, other: &Self) -> bool {
        let is_same_disk = self.footprint.nature == Nature::Disk && self.footprint.id.is_some();
        let has_same_id = self.footprint.id == other.footprint.id;
        has_same_id && self.footprint.nature == other.footprint.nature && (is_same_disk || self.uid == other.uid)
    }

    /// Whether this is a disk that the plan destroys, and that holding volumes would keep.
    pub fn can_be_held(&self) -> bool {
        self.object.is(PVC) && self.footprint.on_deletion == OnDeletion::Destroyed
    }
}
