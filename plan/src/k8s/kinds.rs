//! The kinds, API groups and finalizers that are built into Kubernetes.

/// An API group and a kind. The core group is the empty string. This is a tuple so that the constants can be patterns
/// in a `match` on `GroupKind::parts`.
pub type KnownKind = (&'static str, &'static str);

const RBAC: &str = "rbac.authorization.k8s.io";
pub const ADMISSION: &str = "admissionregistration.k8s.io";

pub const API_SERVICE: KnownKind = ("apiregistration.k8s.io", "APIService");
pub const CLUSTER_ROLE: KnownKind = (RBAC, "ClusterRole");
pub const CLUSTER_ROLE_BINDING: KnownKind = (RBAC, "ClusterRoleBinding");
pub const CONFIG_MAP: KnownKind = ("", "ConfigMap");
pub const CONTROLLER_REVISION: KnownKind = ("apps", "ControllerRevision");
pub const CRD: KnownKind = ("apiextensions.k8s.io", "CustomResourceDefinition");
pub const CRON_JOB: KnownKind = ("batch", "CronJob");
pub const CSI_DRIVER: KnownKind = ("storage.k8s.io", "CSIDriver");
pub const CSI_NODE: KnownKind = ("storage.k8s.io", "CSINode");
pub const DAEMON_SET: KnownKind = ("apps", "DaemonSet");
pub const DEPLOYMENT: KnownKind = ("apps", "Deployment");
pub const ENDPOINTS: KnownKind = ("", "Endpoints");
pub const ENDPOINT_SLICE: KnownKind = ("discovery.k8s.io", "EndpointSlice");
pub const EVENT: KnownKind = ("", "Event");
pub const EVENT_V1: KnownKind = ("events.k8s.io", "Event");
pub const JOB: KnownKind = ("batch", "Job");
pub const LEASE: KnownKind = ("coordination.k8s.io", "Lease");
pub const MUTATING_WEBHOOK: KnownKind = (ADMISSION, "MutatingWebhookConfiguration");
pub const NAMESPACE: KnownKind = ("", "Namespace");
pub const NETWORK_POLICY: KnownKind = ("networking.k8s.io", "NetworkPolicy");
pub const NODE: KnownKind = ("", "Node");
pub const POD: KnownKind = ("", "Pod");
pub const POD_GROUP: KnownKind = ("scheduling.k8s.io", "PodGroup");
pub const PRIORITY_CLASS: KnownKind = ("scheduling.k8s.io", "PriorityClass");
pub const PV: KnownKind = ("", "PersistentVolume");
pub const PVC: KnownKind = ("", "PersistentVolumeClaim");
pub const REPLICATION_CONTROLLER: KnownKind = ("", "ReplicationController");
pub const REPLICA_SET: KnownKind = ("apps", "ReplicaSet");
pub const RESOURCE_CLAIM: KnownKind = ("resource.k8s.io", "ResourceClaim");
pub const RESOURCE_CLAIM_TEMPLATE: KnownKind = ("resource.k8s.io", "ResourceClaimTemplate");
pub const ROLE: KnownKind = (RBAC, "Role");
pub const ROLE_BINDING: KnownKind = (RBAC, "RoleBinding");
pub const RUNTIME_CLASS: KnownKind = ("node.k8s.io", "RuntimeClass");
pub const SECRET: KnownKind = ("", "Secret");
pub const SERVICE: KnownKind = ("", "Service");
pub const SERVICE_ACCOUNT: KnownKind = ("", "ServiceAccount");
pub const STATEFUL_SET: KnownKind = ("apps", "StatefulSet");
pub const STORAGE_CLASS: KnownKind = ("storage.k8s.io", "StorageClass");
pub const VALIDATING_WEBHOOK: KnownKind = (ADMISSION, "ValidatingWebhookConfiguration");
pub const VOLUME_ATTACHMENT: KnownKind = ("storage.k8s.io", "VolumeAttachment");

/// The kinds that configure admission webhooks.
pub const WEBHOOKS: [KnownKind; 2] = [MUTATING_WEBHOOK, VALIDATING_WEBHOOK];

/// Pods, and the kinds that have a pod template.
pub const WORKLOADS: [KnownKind; 8] =
    [DEPLOYMENT, STATEFUL_SET, DAEMON_SET, CRON_JOB, JOB, REPLICA_SET, REPLICATION_CONTROLLER, POD];

/// The kinds that the control plane creates for workloads and Services.
pub const CONTROL_PLANE_CHILDREN: [KnownKind; 5] = [POD, REPLICA_SET, CONTROLLER_REVISION, ENDPOINTS, ENDPOINT_SLICE];

pub const VOLUME_SNAPSHOT: KnownKind = ("snapshot.storage.k8s.io", "VolumeSnapshot");
pub const VOLUME_SNAPSHOT_CONTENT: KnownKind = ("snapshot.storage.k8s.io", "VolumeSnapshotContent");

/// The kinds that stand for the contents of a disk.
pub const DATA: [KnownKind; 4] = [PVC, PV, VOLUME_SNAPSHOT, VOLUME_SNAPSHOT_CONTENT];

/// Creating one of these again does not bring back the objects or the data that it contained.
pub const IRREPLACEABLE: [KnownKind; 4] = [NAMESPACE, CRD, PVC, PV];

/// The namespaces that Kubernetes creates in every cluster.
pub const SYSTEM_NAMESPACES: [&str; 4] = ["default", "kube-system", "kube-public", "kube-node-lease"];

/// The API groups of Kubernetes itself. A kind in any other group counts as a custom resource.
pub const BUILT_IN_GROUPS: [&str; 25] = [
    "",
    "apps",
    "batch",
    RBAC,
    ADMISSION,
    "apiextensions.k8s.io",
    "apiregistration.k8s.io",
    "authentication.k8s.io",
    "authorization.k8s.io",
    "autoscaling",
    "certificates.k8s.io",
    "coordination.k8s.io",
    "discovery.k8s.io",
    "events.k8s.io",
    "extensions",
    "flowcontrol.apiserver.k8s.io",
    "internal.apiserver.k8s.io",
    "lifecycle.k8s.io",
    "networking.k8s.io",
    "node.k8s.io",
    "policy",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
    "storagemigration.k8s.io",
];

/// Whether the API server or the controller manager removes this finalizer, so that it depends on no workload.
pub fn is_control_plane_finalizer(finalizer: &str) -> bool {
    matches!(
        finalizer,
        "kubernetes"
            | "orphan"
            | "foregroundDeletion"
            | "kubernetes.io/pvc-protection"
            | "kubernetes.io/pv-protection"
            | "kubernetes.io/pv-controller"
            | "kubernetes.io/vac-protection"
            | "batch.kubernetes.io/job-tracking"
            | "customresourcecleanup.apiextensions.k8s.io"
            | "networking.k8s.io/service-cidr-finalizer"
            | "resource.kubernetes.io/delete-protection"
            | "scheduling.k8s.io/podgroup-protection"
    )
}
