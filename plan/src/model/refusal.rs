//! Reasons not to begin, and what the user can do about each. `render` has their wording.

use std::collections::BTreeSet;

use serde_json::Value;

use super::external::ExternalKey;
use super::keep::KeptObject;
use super::marks::Holder;
use super::member::OtherCluster;
use super::options::{Include, Pattern};
use super::release::ReleaseId;
use super::saved_plan::ClusterIdentity;
use super::target::Source;
use crate::k8s::identity::{Name, ObjectRef};
use crate::snapshot::best_effort::SkippedCheck;
use crate::snapshot::read::{Unreadable, Verb};

/// Continuing would do harm, so nothing is changed.
#[derive(Clone, Debug, PartialEq)]
pub struct Refusal {
    pub cause: RefusalCause,
    /// The objects at stake.
    pub objects: Vec<ObjectRef>,
    /// The least destructive first.
    pub resolutions: Vec<Resolution>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum RefusalCause {
    /// Objects outside the plan cannot work without `lost`.
    BreaksOthers {
        lost: ObjectRef,
        harm: Harm,
        /// Those of their finalizers that could not be removed any more.
        finalizers: BTreeSet<Name>,
    },
    /// The control plane made these objects for itself.
    ControlPlane,
    /// A kubelet runs these pods from files, whatever happens to their objects.
    StaticPods,
    /// The controllers of these objects would never finalize them.
    Paused,
    /// An object that the user named would be kept.
    TargetIsKept(KeptObject),
    /// Every object that some manifests name would be kept.
    ManifestsAreKept(Vec<KeptObject>),
    /// A pattern of what to keep names no object, and others of its kind are deleted.
    KeepNamesNothing(Pattern),
    /// The plan now has objects that the approved one did not.
    PlanGrew,
    /// The server is not the cluster for which the plan was approved.
    ClusterChanged,
    /// A saved plan was made for this other cluster.
    SavedForOtherCluster(ClusterIdentity),
    /// A check that was made for a saved plan cannot be made now.
    NoLongerChecked(Box<SkippedCheck>),
    /// The user asked to protect data, and these objects stand for disks or external resources.
    DestroysData,
    /// Applying these objects would destroy their disks or external resources.
    UpdateDestroys,
    /// A prune or a replacement would destroy the data that these objects stand for.
    PruneDestroysData,
    /// These objects may take others with them that cannot be read, so the promise cannot be kept.
    MayHideData {
        promise: Promise,
        read: Unreadable,
    },
    /// A namespace has the record of this installation, which has these members elsewhere, or delete hooks.
    StrandsInstallation(Source),
    /// The namespace of this target is kept, and with it all that it contains.
    InKeptNamespace {
        target: Source,
        namespace: ObjectRef,
    },
    /// The delete hooks of this installation cannot be run, because of these objects.
    HookCannotRun(Source),
    /// It is not known whether these objects stand for the same external resource as `object`.
    UncertainHolders {
        object: ObjectRef,
        resource: ExternalKey,
    },
    /// The selector of a saved plan no longer matches these targets.
    NoLongerSelected(Vec<Source>),
    /// The user asked to hold volumes, and these disks cannot be held.
    CannotHold,
    /// The cluster is emptied, and these kept objects stand for external resources.
    KeepsExternalResources,
    /// The cluster is emptied, and this read has failed.
    ClusterUnreadable(Box<SkippedCheck>),
    /// A target names one context, and another is in use.
    WrongContext {
        named: String,
        in_use: String,
    },
    TooManyTargets {
        found: usize,
        max: usize,
    },
    /// The backup was saved on this other cluster.
    BackupOfOtherCluster(ClusterIdentity),
    /// The installation of a backup has been installed anew, and these are its new records.
    InstalledAnew(Holder),
    /// These PVCs are new, and have the names of those whose disks still exist.
    PvcReplaced,
    /// The user asked to hold volumes, and the finalizers of these objects may delete what is on them.
    FinalizersReachHeldDisk,
    /// A namespace that the user named contains objects that must be kept.
    NamespaceContainsKept {
        namespace: ObjectRef,
        kept: Vec<KeptObject>,
    },
    ComponentInUse {
        component: ReleaseId,
        users: Vec<ReleaseId>,
    },
    OtherCluster {
        installer_object: ObjectRef,
        cluster: OtherCluster,
    },
    /// Hooks in both phases need the controller's own cascade between them, and that cannot be relied on.
    HooksNeedController {
        installer_object: ObjectRef,
        hazard: CascadeHazard,
    },
    /// Deleting one holder would destroy an external resource that others hold too.
    DestroysShared {
        object: ObjectRef,
        resource: ExternalKey,
        hazard: String,
    },
    /// An installer outside the plan would create the objects again.
    WouldBeRestored {
        installer_object: ObjectRef,
    },
    NotPermitted(Verb),
    /// Each component uses the next.
    ComponentCycle(Vec<Name>),
    /// With no other users, the component was applied in its own right.
    ComponentDiffers {
        component: ReleaseId,
        other_users: Vec<ReleaseId>,
    },
    /// With no holders, nobody's mark is on the objects.
    AlreadyExists {
        release: ReleaseId,
        holders: Vec<Holder>,
    },
    MustRemainShared,
    SharesByAccident {
        object: ObjectRef,
        resource: ExternalKey,
    },
    /// Each field is as the server describes it.
    FieldConflict {
        fields: Vec<String>,
    },
    CannotReplace {
        object: ObjectRef,
        reason: Irreplaceable,
        server_message: String,
    },
}

/// An option that holds only if certain reads work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Promise {
    Keep(Pattern),
    ProtectData,
    HoldVolumes,
    Backup,
}

/// What an object outside the plan suffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    FinalizerLosesController,
    /// An object with a finalizer loses the credentials, provider config or class that it names.
    FinalizerLosesConfiguration,
    /// A webhook that fails closed or an APIService loses its Service, or an admission policy its parameters.
    RequestsFail,
    VolumeLosesDriver,
    /// A running workload loses DNS, the network or the node plugin of its volumes.
    LosesNodeAgent,
    /// A custom resource loses the object that has made its CRD.
    LosesDefinition,
    /// Somebody's custom resource with no finalizer loses its operator.
    StopsWorking,
    /// A custom resource with no finalizer loses the last workload that may write it.
    LosesController,
    /// A webhook that fails open, or a CRD's conversion, loses its Service.
    LosesService,
}

impl Harm {
    /// Whether it is a refusal. Lesser harms are warnings.
    pub fn is_serious(self) -> bool {
        !matches!(self, Self::LosesController | Self::LosesService)
    }

    pub fn code(self) -> &'static str {
        match self {
            Self::FinalizerLosesController => "finalizer-loses-controller",
            Self::FinalizerLosesConfiguration => "finalizer-loses-configuration",
            Self::RequestsFail => "requests-would-fail",
            Self::VolumeLosesDriver => "volume-loses-driver",
            Self::LosesNodeAgent => "loses-node-agent",
            Self::LosesDefinition => "loses-definition",
            Self::StopsWorking => "loses-operator",
            Self::LosesController => "loses-controller",
            Self::LosesService => "loses-service",
        }
    }
}

/// Why an object may not be deleted in order to create it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Irreplaceable {
    NotOursYet,
    HoldsData,
    Kept,
    Shared,
}

impl RefusalCause {
    pub fn code(&self) -> &'static str {
        match self {
            Self::BreaksOthers { harm, .. } => harm.code(),
            Self::ControlPlane => "control-plane",
            Self::StaticPods => "static-pod",
            Self::Paused => "paused",
            Self::TargetIsKept(_) => "target-is-kept",
            Self::ManifestsAreKept(_) => "manifests-are-kept",
            Self::KeepNamesNothing(_) => "keep-names-nothing",
            Self::PlanGrew => "plan-grew",
            Self::SavedForOtherCluster(_) => "saved-for-other-cluster",
            Self::NoLongerChecked(_) => "no-longer-checked",
            Self::DestroysData | Self::UpdateDestroys | Self::PruneDestroysData => "destroys-data",
            Self::CannotHold | Self::MayHideData { promise: Promise::HoldVolumes, .. } => "cannot-hold",
            Self::MayHideData { .. } => "may-hide-data",
            Self::StrandsInstallation(_) => "strands-installation",
            Self::InKeptNamespace { .. } => "in-kept-namespace",
            Self::HookCannotRun(_) => "hook-cannot-run",
            Self::UncertainHolders { .. } => "uncertain-sharing",
            Self::NoLongerSelected(_) => "no-longer-selected",
            Self::KeepsExternalResources => "keeps-external-resources",
            Self::ClusterUnreadable(_) => "cluster-unreadable",
            Self::WrongContext { .. } => "wrong-context",
            Self::TooManyTargets { .. } => "too-many-targets",
            Self::BackupOfOtherCluster(_) => "backup-of-other-cluster",
            Self::InstalledAnew(_) => "installed-anew",
            Self::PvcReplaced => "pvc-replaced",
            Self::FinalizersReachHeldDisk => "finalizer-reaches-held-disk",
            Self::ClusterChanged => "cluster-changed",
            Self::NamespaceContainsKept { .. } => "namespace-contains-kept",
            Self::ComponentInUse { .. } => "component-in-use",
            Self::OtherCluster { .. } => "other-cluster",
            Self::HooksNeedController { .. } => "hooks-need-controller",
            Self::DestroysShared { .. } => "destroys-shared-resource",
            Self::WouldBeRestored { .. } => "would-be-restored",
            Self::NotPermitted(_) => "not-permitted",
            Self::ComponentCycle(_) => "component-cycle",
            Self::ComponentDiffers { .. } => "component-differs",
            Self::AlreadyExists { .. } => "already-exists",
            Self::MustRemainShared => "must-remain-shared",
            Self::SharesByAccident { .. } => "shares-by-accident",
            Self::FieldConflict { .. } => "field-conflict",
            Self::CannotReplace { .. } => "cannot-replace",
        }
    }
}

/// One way to get past a refusal.
#[derive(Clone, Debug, PartialEq)]
pub enum Resolution {
    /// Keep all of these.
    Keep(Vec<ObjectRef>),
    /// Keep the objects at stake, whichever they are.
    KeepThem,
    CorrectKeep,
    /// Do not ask to keep the objects at stake.
    RemoveKeep,
    /// Do not name the objects at stake as targets.
    RemoveTargets,
    /// Run the same request again, which shows the plan as it is now.
    ReviewAgain,
    SavePlanAgain,
    AllowDataLoss,
    DestroyData,
    HoldVolumes,
    /// Keep only this namespace, and delete the members in it.
    KeepOnlyNamespace(ObjectRef),
    MarkSeparate,
    RestoreHereAnyway,
    /// Delete what has taken the place of the saved objects, and restore this backup. That deletion saves a later one.
    DeleteReplacement {
        backup: String,
    },
    RestorePart,
    /// Tell their controller to keep what they stand for.
    RetainFirst,
    NarrowSelector,
    RaiseMax(usize),
    Include(Include),
    Abandon,
    /// Delete the objects at stake first. This is one of them.
    DeleteThemFirst(ObjectRef),
    DeleteHoldersFirst,
    KeepNamespace,
    StopUsingComponent(ReleaseId),
    /// Delete a component's users. This is one of them.
    DeleteUsers(ReleaseId),
    DeleteThroughController(ObjectRef),
    EnableCascade {
        installer_object: ObjectRef,
        patch: Value,
    },
    SkipHooks,
    UpgradeTerraformController,
    BypassController {
        finalizer: &'static str,
    },
    RemoveFromSource(ObjectRef),
    RemoveFromNode,
    Resume {
        object: ObjectRef,
        patch: Value,
    },
    Suspend {
        installer_object: ObjectRef,
        patch: Value,
    },
    DeleteInstallation(ObjectRef),
    RunAsAnotherUser,
    BreakComponentCycle,
    UseComponentAsItIs(ReleaseId),
    UpdateComponentFirst(ReleaseId),
    LeaveOutOfManifests,
    MarkShared,
    Adopt,
    WaitForOtherHolders,
    UseOwnExternalResource,
    MatchLiveFields,
    ForceConflicts,
    UndoChange,
    StateReplicas,
    UseAnotherName,
}

/// Why an installer's controller cannot be left to delete the members.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CascadeHazard {
    /// The installer's object lacks the finalizer that asks for a cascade.
    NoFinalizer,
    DeletesKept,
    /// A list failed, so it is not known what the cascade would delete.
    Unsearchable,
    IgnoresOrder,
}
