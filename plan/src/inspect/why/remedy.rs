//! What a user can do about a cause.

use serde_json::Value;

use crate::k8s::identity::{Name, ObjectRef};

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
