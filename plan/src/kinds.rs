//! The kinds that Kubernetes itself gives a meaning to.

/// Group and kind.
pub type Known = (&'static str, &'static str);

const RBAC: &str = "rbac.authorization.k8s.io";
const ADMISSION: &str = "admissionregistration.k8s.io";

pub const API_SERVICE: Known = ("apiregistration.k8s.io", "APIService");
pub const CLAIM: Known = ("", "PersistentVolumeClaim");
pub const CLUSTER_ROLE: Known = (RBAC, "ClusterRole");
pub const CLUSTER_ROLE_BINDING: Known = (RBAC, "ClusterRoleBinding");
pub const CONFIG_MAP: Known = ("", "ConfigMap");
pub const CONTROLLER_REVISION: Known = ("apps", "ControllerRevision");
pub const CRD: Known = ("apiextensions.k8s.io", "CustomResourceDefinition");
pub const CRON_JOB: Known = ("batch", "CronJob");
pub const CSI_DRIVER: Known = ("storage.k8s.io", "CSIDriver");
pub const DAEMON_SET: Known = ("apps", "DaemonSet");
pub const DEPLOYMENT: Known = ("apps", "Deployment");
pub const ENDPOINTS: Known = ("", "Endpoints");
pub const ENDPOINT_SLICE: Known = ("discovery.k8s.io", "EndpointSlice");
pub const EVENT: Known = ("", "Event");
pub const EVENT_V1: Known = ("events.k8s.io", "Event");
pub const JOB: Known = ("batch", "Job");
pub const LEASE: Known = ("coordination.k8s.io", "Lease");
pub const MUTATING_WEBHOOK: Known = (ADMISSION, "MutatingWebhookConfiguration");
pub const NAMESPACE: Known = ("", "Namespace");
pub const NETWORK_POLICY: Known = ("networking.k8s.io", "NetworkPolicy");
pub const NODE: Known = ("", "Node");
pub const POD: Known = ("", "Pod");
pub const PRIORITY_CLASS: Known = ("scheduling.k8s.io", "PriorityClass");
pub const REPLICATION_CONTROLLER: Known = ("", "ReplicationController");
pub const REPLICA_SET: Known = ("apps", "ReplicaSet");
pub const ROLE: Known = (RBAC, "Role");
pub const ROLE_BINDING: Known = (RBAC, "RoleBinding");
pub const RUNTIME_CLASS: Known = ("node.k8s.io", "RuntimeClass");
pub const SECRET: Known = ("", "Secret");
pub const SERVICE: Known = ("", "Service");
pub const SERVICE_ACCOUNT: Known = ("", "ServiceAccount");
pub const STATEFUL_SET: Known = ("apps", "StatefulSet");
pub const STORAGE_CLASS: Known = ("storage.k8s.io", "StorageClass");
pub const VALIDATING_WEBHOOK: Known = (ADMISSION, "ValidatingWebhookConfiguration");
pub const VOLUME: Known = ("", "PersistentVolume");

pub const WEBHOOKS: [Known; 2] = [MUTATING_WEBHOOK, VALIDATING_WEBHOOK];
pub const WORKLOADS: [Known; 8] =
    [DEPLOYMENT, STATEFUL_SET, DAEMON_SET, CRON_JOB, JOB, REPLICA_SET, REPLICATION_CONTROLLER, POD];
/// What the control plane makes for workloads and Services.
pub const PLUMBING: [Known; 5] = [POD, REPLICA_SET, CONTROLLER_REVISION, ENDPOINTS, ENDPOINT_SLICE];
/// Making one of these again does not bring back what it held.
pub const IRREPLACEABLE: [Known; 4] = [NAMESPACE, CRD, CLAIM, VOLUME];
pub const SYSTEM_NAMESPACES: [&str; 4] = ["default", "kube-system", "kube-public", "kube-node-lease"];

pub const BUILT_IN_GROUPS: [&str; 24] = [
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
    "networking.k8s.io",
    "node.k8s.io",
    "policy",
    "resource.k8s.io",
    "scheduling.k8s.io",
    "storage.k8s.io",
    "storagemigration.k8s.io",
];

/// Whether the API server or the controller manager clears this finalizer, so that no workload has to.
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
    )
}
