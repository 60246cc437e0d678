//! What the user should know, although it stops nothing. `render` has the wording.

use crate::k8s::identity::{GroupKind, Name, ObjectRef};
use crate::k8s::rollout::FailingObject;
use crate::model::external::ExternalKey;
use crate::model::manifest::Place;
use crate::model::marks::{Holder, InstallationRef};
use crate::model::member::{HookPhase, OtherCluster};
use crate::model::options::Pattern;
use crate::model::refusal::Harm;
use crate::model::release::ReleaseId;
use crate::model::target::Source;
use crate::snapshot::best_effort::SkippedCheck;

#[derive(Clone, Debug, PartialEq)]
pub enum Warning {
    UnusedKeep(Pattern),
    ComponentStillUsed(ReleaseId),
    /// Objects outside the plan suffer once `lost` is gone.
    HarmsOthers {
        lost: ObjectRef,
        harm: Harm,
        objects: Vec<ObjectRef>,
    },
    /// `lost` may belong to the controller of this finalizer, which objects outside the plan have.
    MayLoseController {
        lost: ObjectRef,
        finalizer: Name,
        objects: Vec<ObjectRef>,
    },
    /// Objects outside the plan use an object in it.
    UsedByOthers {
        used: ObjectRef,
        users: Vec<ObjectRef>,
    },
    PvcInUse {
        pvc: ObjectRef,
        user: ObjectRef,
    },
    /// The plan deletes members or records of these installations, but not all of them.
    PartOfOthers(Vec<Holder>),
    /// An installer has written and marked these objects, and its record does not list them.
    Unlisted {
        source: Source,
        objects: Vec<ObjectRef>,
    },
    /// An installer outside the plan lists these objects, but is not reconciling now.
    IdleInstaller {
        installer_object: ObjectRef,
        members: Vec<ObjectRef>,
    },
    /// These owners are deleted with `orphan` propagation, to protect one of their children.
    OrphansChildren {
        owners: Vec<ObjectRef>,
    },
    HooksSkipped {
        source: Source,
        phase: HookPhase,
    },
    /// A check that was made for the approved plan could not be made at the end of the run.
    NotChecked(SkippedCheck),
    /// A stronger rule overrides the rule with this reason.
    OrderOverridden {
        reason: &'static str,
        pairs: Vec<OrderedPair>,
    },
    UncertainSharing {
        objects: Vec<ObjectRef>,
        doubt: String,
    },
    UndeclaredSharing {
        object: ObjectRef,
        resource: ExternalKey,
        others: Vec<ObjectRef>,
    },
    DifferingInputs {
        object: ObjectRef,
        other: ObjectRef,
        fields: Vec<String>,
    },
    OtherCluster {
        source: Source,
        cluster: OtherCluster,
    },
    /// Installations of these kinds could not be listed.
    IncompleteList(Vec<GroupKind>),
    /// Something that only one installer has to say. Its module gives the code and the text.
    FromInstaller {
        code: &'static str,
        text: String,
    },
    /// The selector matches it, and it has a keep marker.
    SelectedButKept {
        target: String,
        marker: Name,
    },
    /// Another installation still lists objects that an apply adopts.
    AdoptedFromInstaller(InstallationRef),
    /// Something odd in a manifest file that still has one clear meaning.
    OddManifest {
        place: Place,
        problem: String,
    },
    /// The input has a hook that runs neither at install nor at upgrade. `annotations` say when it does run.
    HookNotApplied {
        object: ObjectRef,
        annotations: Vec<String>,
    },
    /// An earlier apply made this hook a member of the release.
    SkippedHookIsMember(ObjectRef),
    /// An apply is waiting for a workload whose current revision does not run.
    WorkloadFailing {
        workload: ObjectRef,
        failing: Box<FailingObject>,
    },
    FinalizerRemoved {
        object: ObjectRef,
        finalizer: String,
    },
    LeftSuspended(Vec<ObjectRef>),
    /// The backup goes to the home folder of a CI job or a pod.
    BackupInTemporaryHome {
        folder: String,
        /// The file of the key that opens it. `None` if it is encrypted only for recipients.
        key: Option<String>,
    },
    /// A selected target cannot be deleted, and the others are. Both texts are safe to print.
    TargetSetAside {
        target: String,
        cause: String,
    },
    NothingSelected,
    Throttled,
    /// An earlier run began to delete it.
    NoLongerSelected(Source),
    /// A saved plan of leftovers has these, and the evidence against them no longer holds.
    NoLongerLeftOver(Vec<ObjectRef>),
    /// Earlier runs deleted these, and their backup was not found.
    BackupIncomplete(Vec<ObjectRef>),
    /// An earlier backup had the path that was asked for.
    BackupRenamed {
        path: String,
    },
    /// The PVC for which the volume is held is not restored, or another one has its name.
    StillHeld {
        volume: ObjectRef,
        pvc: ObjectRef,
    },
    /// A restored release uses a component that is neither in the backup nor in the cluster.
    ComponentMissing {
        release: ReleaseId,
        component: ReleaseId,
    },
    /// These volumes are destroyed as soon as their PVCs, which are being deleted, are gone.
    DisksStillThere(Vec<ObjectRef>),
    /// The caller may not read the volume that a PVC had, so that gets a new one.
    DiskNotChecked {
        volume: ObjectRef,
        pvc: ObjectRef,
    },
    /// The text is safe to print.
    StatusNotRestored {
        object: ObjectRef,
        cause: String,
    },
    /// The deleted objects of these CRDs can be read only once those are back.
    CrdsComeFirst(Vec<ObjectRef>),
    NoLock {
        server_message: String,
    },
    NoJournal {
        cause: String,
    },
    ConnectionSecretReserved {
        secret: ObjectRef,
        cause: String,
    },
    Unguarded {
        kind: GroupKind,
        cause: String,
    },
    GuardCannotPatch {
        object: ObjectRef,
        cause: String,
    },
    GuardPassFailed {
        cause: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct OrderedPair {
    pub first: ObjectRef,
    pub then: ObjectRef,
}

impl Warning {
    pub fn code(&self) -> &'static str {
        match self {
            Self::UnusedKeep(_) => "unused-keep",
            Self::ComponentStillUsed(_) => "component-still-used",
            Self::HarmsOthers { harm, .. } => harm.code(),
            Self::MayLoseController { .. } => "may-lose-controller",
            Self::UsedByOthers { .. } => "used-by-others",
            Self::PvcInUse { .. } => "pvc-in-use",
            Self::PartOfOthers(_) => "part-of-other-installations",
            Self::Unlisted { .. } => "unlisted",
            Self::IdleInstaller { .. } => "idle-installer",
            Self::OrphansChildren { .. } => "orphans-children",
            Self::HooksSkipped { .. } => "hooks-skipped",
            Self::NotChecked(_) => "not-checked",
            Self::OrderOverridden { .. } => "order-overridden",
            Self::UncertainSharing { .. } => "uncertain-sharing",
            Self::UndeclaredSharing { .. } => "undeclared-sharing",
            Self::DifferingInputs { .. } => "differing-inputs",
            Self::OtherCluster { .. } => "other-cluster",
            Self::IncompleteList(_) => "incomplete-list",
            Self::FromInstaller { code, .. } => code,
            Self::SelectedButKept { .. } => "selected-but-kept",
            Self::AdoptedFromInstaller(_) => "adopted-from-installer",
            Self::OddManifest { .. } => "odd-manifest",
            Self::HookNotApplied { .. } => "hook-not-applied",
            Self::SkippedHookIsMember(_) => "skipped-hook-is-member",
            Self::WorkloadFailing { .. } => "workload-failing",
            Self::FinalizerRemoved { .. } => "finalizer-removed",
            Self::LeftSuspended(_) => "left-suspended",
            Self::NoLongerLeftOver(_) => "no-longer-left-over",
            Self::NoLongerSelected(_) => "no-longer-selected",
            Self::Throttled => "throttled",
            Self::NothingSelected => "nothing-selected",
            Self::TargetSetAside { .. } => "target-refused",
            Self::BackupInTemporaryHome { .. } => "backup-in-temporary-home",
            Self::BackupIncomplete(_) => "backup-incomplete",
            Self::BackupRenamed { .. } => "backup-renamed",
            Self::StillHeld { .. } => "still-held",
            Self::ComponentMissing { .. } => "component-missing",
            Self::DiskNotChecked { .. } => "disk-not-checked",
            Self::DisksStillThere(_) => "disks-still-there",
            Self::StatusNotRestored { .. } => "status-not-restored",
            Self::CrdsComeFirst(_) => "crds-come-first",
            Self::NoLock { .. } => "no-lock",
            Self::NoJournal { .. } => "no-journal",
            Self::ConnectionSecretReserved { .. } => "connection-secret-reserved",
            Self::Unguarded { .. } => "unguarded",
            Self::GuardCannotPatch { .. } => "guard-cannot-patch",
            Self::GuardPassFailed { .. } => "guard-pass-failed",
        }
    }
}
