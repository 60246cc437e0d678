//! The reasons for which a deletion does not finish, and what a user can do about them.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;

use crate::k8s::identity::{GroupKind, Name, ObjectRef};
use crate::k8s::rollout::FailingObject;
use crate::model::inventory::HookPhase;
use crate::model::promise::Promise;
use crate::model::target::Source;
use crate::snapshot::read::Failure;

/// Objects with equal causes share one finding. So a cause names what is at fault, and not the object that waits.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// A controller has to remove these finalizers, and does not.
    Finalizers {
        names: Vec<Name>,
        trouble: FinalizerTrouble,
    },

    /// The API server rejects a dry run of the finalizers' removal. These mutating webhooks may change that update.
    FinalizerRemovalRejected {
        message: String,
        changed_by: Vec<ObjectRef>,
    },
    /// In a dry run of their removal, admission puts these finalizers back.
    FinalizersRestored {
        names: Vec<Name>,
        changed_by: Vec<ObjectRef>,
    },
    /// These objects name a terminating class, and are not terminating themselves.
    ClassInUse {
        users: Vec<ObjectRef>,
    },
    /// A PodDisruptionBudget forbids the eviction of a pod from a Node that is being drained.
    EvictionBlocked {
        budget: ObjectRef,
    },

    /// An admission webhook that fails closed must admit the operation, and its Service does not answer.
    WebhookUnavailable {
        configuration: ObjectRef,
        webhook: String,
        operation: Operation,
        trouble: ServiceTrouble,
    },
    /// The API server answered the request with an error.
    DeletionRejected {
        message: String,
    },

    /// `trouble` is `None` if nothing is visibly wrong with its Service.
    ApiServiceUnavailable {
        api_service: ObjectRef,
        trouble: Option<ServiceTrouble>,
    },
    /// Discovery fails for a group, and the caller cannot list APIServices to learn more.
    ApiGroupUnavailable {
        group: Name,
    },
    /// `trouble` is `None` if nothing is visibly wrong with the Service.
    ConversionWebhookFails {
        crd: ObjectRef,
        service: ObjectRef,
        trouble: Option<ServiceTrouble>,
    },
    ReadFails {
        failure: Failure,
    },

    /// The Namespace's `spec.finalizers` has entries besides `kubernetes`.
    NamespaceFinalizers {
        names: Vec<Name>,
    },
    /// The Namespace reports a problem, and the caller may not list every kind in it.
    NamespaceContentsHidden,

    /// A foreground deletion waits for a child that is not terminating.
    ChildNotDeleted {
        child: ObjectRef,
    },
    ForegroundDeletionPending,
    OrphaningPending,
    GarbageCollectionPending,
    PutOff(Box<Promise>),

    PvcInUse {
        pod: ObjectRef,
    },
    VolumeBound {
        pvc: ObjectRef,
    },
    VolumeNotReclaimed,

    NodeMissing {
        node: ObjectRef,
    },
    /// `ready_condition` quotes the Node's Ready condition, if it ever reported one.
    NodeNotReady {
        node: ObjectRef,
        ready_condition: Option<String>,
    },
    PodStopping {
        node: ObjectRef,
        grace: Grace,
    },
    /// Nothing is wrong yet.
    InGracePeriod {
        grace: Grace,
    },
    /// The kubelet cannot unmount a volume of this CSI driver.
    NodePluginMissing {
        node: ObjectRef,
        driver: Name,
    },

    RecreatedByInstaller {
        installer: ObjectRef,
    },
    Recreated {
        times: usize,
        field_managers: BTreeSet<Box<str>>,
    },

    /// `message` is the last problem of the hooks, if they had one.
    HooksUnfinished {
        source: Source,
        phase: HookPhase,
        message: Option<String>,
        failing: Option<Box<FailingObject>>,
    },
}

/// The time that a terminating pod is given to stop by itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Grace {
    pub ends: Timestamp,
    pub has_pre_stop_hook: bool,
}

/// Why no controller removes a finalizer.
#[derive(Clone, Debug, PartialEq)]
pub enum FinalizerTrouble {
    /// It is an installer's object, whose controller is known to remove no finalizer while it is suspended.
    InstallerSuspended,
    /// It is suspended by a common convention, so its controller probably skips it.
    Suspended,
    /// `service_accounts` have rules that name the kind, but no workload runs as them.
    ControllerMissing {
        kind: GroupKind,
        service_accounts: Vec<ObjectRef>,
    },
    ControllerForbidden {
        controller: ObjectRef,
        kind: GroupKind,
    },
    ControllerDown {
        controller: ObjectRef,
        is_guess: bool,
        trouble: WorkloadTrouble,
    },
    ControllerRunning {
        controller: ObjectRef,
        is_guess: bool,
    },
}

/// Why a Service does not answer.
#[derive(Clone, Debug, PartialEq)]
pub enum ServiceTrouble {
    Missing { service: ObjectRef },
    NoWorkload { service: ObjectRef },
    WorkloadDown { service: ObjectRef, workload: ObjectRef, trouble: WorkloadTrouble },
}

/// Why a workload does not run. Each `status` is one printable line.
#[derive(Clone, Debug, PartialEq)]
pub enum WorkloadTrouble {
    ScaledToZero,
    ServiceAccountMissing { service_account: ObjectRef },
    PodCrashing { pod: ObjectRef, status: String },
    PodNotRunning { pod: ObjectRef, status: String },
    NotReady { status: String },
}

/// A request that a deletion needs the API server to admit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    Delete,
    RemoveFinalizer,
}

impl Cause {
    /// Scripts match on these, so a code never changes.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Finalizers { trouble, .. } => trouble.code(),
            Self::FinalizerRemovalRejected { .. } => "finalizer-removal-rejected",
            Self::FinalizersRestored { .. } => "finalizers-restored",
            Self::ClassInUse { .. } => "class-in-use",
            Self::EvictionBlocked { .. } => "eviction-blocked",
            Self::WebhookUnavailable { .. } => "webhook-unavailable",
            Self::DeletionRejected { .. } => "deletion-rejected",
            Self::ApiServiceUnavailable { .. } => "api-service-unavailable",
            Self::ApiGroupUnavailable { .. } => "api-group-unavailable",
            Self::ConversionWebhookFails { .. } => "conversion-webhook-fails",
            Self::ReadFails { .. } => "read-fails",
            Self::NamespaceFinalizers { .. } => "namespace-finalizers",
            Self::NamespaceContentsHidden => "namespace-contents-hidden",
            Self::ChildNotDeleted { .. } => "child-not-deleted",
            Self::ForegroundDeletionPending => "foreground-deletion-pending",
            Self::OrphaningPending => "orphaning-pending",
            Self::GarbageCollectionPending => "garbage-collection-pending",
            Self::PvcInUse { .. } => "pvc-in-use",
            Self::VolumeBound { .. } => "volume-bound",
            Self::VolumeNotReclaimed => "volume-not-reclaimed",
            Self::NodeMissing { .. } => "node-missing",
            Self::NodeNotReady { .. } => "node-not-ready",
            Self::PodStopping { .. } => "pod-stopping",
            Self::PutOff(_) => "put-off",
            Self::InGracePeriod { .. } => "in-grace-period",
            Self::NodePluginMissing { .. } => "node-plugin-missing",
            Self::RecreatedByInstaller { .. } => "recreated-by-installer",
            Self::Recreated { .. } => "recreated",
            Self::HooksUnfinished { .. } => "hooks-unfinished",
        }
    }
}

impl FinalizerTrouble {
    fn code(&self) -> &'static str {
        match self {
            Self::InstallerSuspended => "installer-suspended",
            Self::Suspended => "suspended",
            Self::ControllerMissing { .. } => "controller-missing",
            Self::ControllerForbidden { .. } => "controller-forbidden",
            Self::ControllerDown { .. } => "controller-down",
            Self::ControllerRunning { .. } => "controller-running",
        }
    }
}

/// Each `patch` is a JSON merge patch.
#[derive(Clone, Debug, PartialEq)]
pub enum Remedy {
    // These only read.
    Describe { object: ObjectRef },
    DescribeNode { node: ObjectRef },
    DescribeWorkload { workload: ObjectRef },
    RetryRead { object: ObjectRef },
    ReadLog { workload: ObjectRef },
    ReadCrashLog { pod: ObjectRef },
    FindWriter { object: ObjectRef },
    ListApiServices,
    ListWebhooks,
    DescribeBudget { budget: ObjectRef },

    // These repair something.
    Resume { object: ObjectRef, patch: Value },
    SuspendInstaller { installer: ObjectRef, patch: Value },
    ScaleUp { workload: ObjectRef },
    CreateServiceAccount { service_account: ObjectRef },
    RestorePermissions { service_account: ObjectRef, resource: String, namespace: Option<Name> },
    ReinstallController,
    ReinstallDriver,

    // These delete something, or skip a safeguard.
    DeleteInstaller { installer: ObjectRef },
    DeleteApiService { api_service: ObjectRef },
    DeleteWebhookConfiguration { configuration: ObjectRef },
    DisableConversion { crd: ObjectRef },
    DeletePvc { pvc: ObjectRef },
    DeletePvcUser { workload: ObjectRef },
    DeleteClassUser { user: ObjectRef },
    DeletePodWithoutEviction { pod: ObjectRef },
    DeleteInBackground { owner: ObjectRef },
    ForceDeletePod { pod: ObjectRef },
    RemoveFinalizers { object: ObjectRef, names: Vec<Name> },
}

impl Remedy {
    /// Scripts match on these, so a code never changes.
    pub fn code(&self) -> &'static str {
        match self {
            Self::Describe { .. } => "describe",
            Self::DescribeNode { .. } => "describe-node",
            Self::DescribeWorkload { .. } => "describe-workload",
            Self::RetryRead { .. } => "retry-read",
            Self::ReadLog { .. } => "read-log",
            Self::ReadCrashLog { .. } => "read-crash-log",
            Self::FindWriter { .. } => "find-writer",
            Self::ListApiServices => "list-api-services",
            Self::ListWebhooks => "list-webhooks",
            Self::DescribeBudget { .. } => "describe-budget",
            Self::Resume { .. } => "resume",
            Self::SuspendInstaller { .. } => "suspend-installer",
            Self::ScaleUp { .. } => "scale-up",
            Self::CreateServiceAccount { .. } => "create-service-account",
            Self::RestorePermissions { .. } => "restore-permissions",
            Self::ReinstallController => "reinstall-controller",
            Self::ReinstallDriver => "reinstall-driver",
            Self::DeleteInstaller { .. } => "delete-installer",
            Self::DeleteApiService { .. } => "delete-api-service",
            Self::DeleteWebhookConfiguration { .. } => "delete-webhook-configuration",
            Self::DisableConversion { .. } => "disable-conversion",
            Self::DeletePvc { .. } => "delete-pvc",
            Self::DeletePvcUser { .. } => "delete-pvc-user",
            Self::DeleteClassUser { .. } => "delete-class-user",
            Self::DeletePodWithoutEviction { .. } => "delete-pod-without-eviction",
            Self::DeleteInBackground { .. } => "delete-in-background",
            Self::ForceDeletePod { .. } => "force-delete-pod",
            Self::RemoveFinalizers { .. } => "remove-finalizers",
        }
    }
}
