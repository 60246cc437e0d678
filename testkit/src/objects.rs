//! Builders for manifests. An empty namespace leaves the field out.

use serde_json::{Value, json};

pub use crate::api::plural;

/// The API version of the custom kinds that stand for cloud resources.
pub const CLOUD: &str = "cloud.unwind.test/v1";
pub const CLOUD_GROUP: &str = "cloud.unwind.test";
/// The finalizer of the stand-in operators.
pub const CLEAN_UP: &str = "cloud.unwind.test/clean-up";
/// A finalizer that only the test itself clears.
pub const HOLD: &str = "unwind.test/hold";
/// The pod label by which the stand-in kubelet knows a node agent's role. It means nothing to the product.
pub(crate) const NODE_AGENT: &str = "unwind.test/node-agent";
pub(crate) const NETWORK_AGENT: &str = "network";
pub(crate) const STORAGE_AGENT: &str = "storage";
pub const RBAC: &str = "rbac.authorization.k8s.io/v1";

pub trait Build: Sized {
    /// Merges fields in. Maps are merged key by key, and any other value is replaced.
    fn with(self, fields: Value) -> Self;

    /// Adds an annotation.
    fn noted(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }

    fn labelled(self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"labels": {key: value}}}))
    }

    /// Makes this the only finalizer.
    fn held(self, finalizer: &str) -> Self {
        self.with(json!({"metadata": {"finalizers": [finalizer]}}))
    }

    fn step(self, step: i32) -> Self {
        self.noted("unwind.dev/step", &step.to_string())
    }

    fn shared(self) -> Self {
        self.noted("unwind.dev/shared", "true")
    }

    fn kept(self) -> Self {
        self.noted("unwind.dev/keep", "true")
    }

    /// The owner must have its UID, as a live object does.
    fn owned_by(self, owner: &Value) -> Self {
        let reference = json!({
            "apiVersion": owner["apiVersion"],
            "kind": owner["kind"],
            "name": owner["metadata"]["name"],
            "uid": owner["metadata"]["uid"],
            "controller": true,
            "blockOwnerDeletion": true,
        });
        self.with(json!({"metadata": {"ownerReferences": [reference]}}))
    }

    /// Merges fields into the pod template's spec.
    fn pods(self, fields: Value) -> Self {
        self.with(json!({"spec": {"template": {"spec": fields}}}))
    }
}

impl Build for Value {
    fn with(mut self, fields: Value) -> Self {
        let Some(own) = self.as_object_mut() else { return fields };
        let Some(more) = fields.as_object() else { return fields };

        for (key, value) in more {
            let merged = own.remove(key).unwrap_or_default().with(value.clone());
            own.insert(key.clone(), merged);
        }
        self
    }
}

pub fn object(api_version: &str, kind: &str, namespace: &str, name: &str) -> Value {
    let object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    if namespace.is_empty() { object } else { object.with(json!({"metadata": {"namespace": namespace}})) }
}

pub fn namespace(name: &str) -> Value {
    object("v1", "Namespace", "", name)
}

pub fn config_map(namespace: &str, name: &str) -> Value {
    object("v1", "ConfigMap", namespace, name).with(json!({"data": {"colour": "green"}}))
}

pub fn secret(namespace: &str, name: &str) -> Value {
    object("v1", "Secret", namespace, name).with(json!({"stringData": {"password": "opensesame"}}))
}

pub fn service(namespace: &str, name: &str) -> Value {
    object("v1", "Service", namespace, name)
        .with(json!({"spec": {"selector": {"app": name}, "ports": [{"port": 443, "protocol": "TCP"}]}}))
}

fn pod_spec(name: &str) -> Value {
    json!({"containers": [{"name": "main", "image": format!("unwind.test/{name}:1")}]})
}

pub fn pod(namespace: &str, name: &str) -> Value {
    object("v1", "Pod", namespace, name).with(json!({"spec": pod_spec(name)}))
}

pub fn workload(kind: &str, namespace: &str, name: &str) -> Value {
    let labels = json!({"app": name});
    let template = json!({"metadata": {"labels": labels}, "spec": pod_spec(name)});
    object("apps/v1", kind, namespace, name)
        .with(json!({"spec": {"selector": {"matchLabels": labels}, "template": template}}))
}

pub fn deployment(namespace: &str, name: &str) -> Value {
    workload("Deployment", namespace, name)
}

fn node_agent(namespace: &str, name: &str, role: &str, host_path: &str) -> Value {
    workload("DaemonSet", namespace, name)
        .with(json!({"spec": {"template": {"metadata": {"labels": {NODE_AGENT: role}}}}}))
        .pods(json!({"volumes": [{"name": "host", "hostPath": {"path": host_path}}]}))
}

/// A DaemonSet without which no pod stops, unless the pod is on the host's network.
pub fn network_agent(namespace: &str, name: &str) -> Value {
    node_agent(namespace, name, NETWORK_AGENT, "/etc/cni/net.d").pods(json!({"hostNetwork": true}))
}

/// A DaemonSet without which no pod with a PVC or a CSI volume stops.
pub fn csi_node_plugin(namespace: &str, name: &str) -> Value {
    node_agent(namespace, name, STORAGE_AGENT, "/var/lib/kubelet/plugins_registry")
}

pub fn job(namespace: &str, name: &str) -> Value {
    object("batch/v1", "Job", namespace, name)
        .with(json!({"spec": {"backoffLimit": 0}}))
        .pods(pod_spec(name))
        .pods(json!({"restartPolicy": "Never"}))
}

/// A PersistentVolumeClaim.
pub fn claim(namespace: &str, name: &str) -> Value {
    let spec = json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    object("v1", "PersistentVolumeClaim", namespace, name).with(json!({"spec": spec}))
}

/// Its PVC is `data-NAME-0`.
pub fn stateful_set(namespace: &str, name: &str) -> Value {
    workload("StatefulSet", namespace, name)
        .with(json!({"spec": {"serviceName": name, "volumeClaimTemplates": [claim("", "data")]}}))
}

/// A PersistentVolume that is reserved for one PVC.
pub fn volume(name: &str, pvc: &Value, reclaim_policy: &str) -> Value {
    let spec = json!({
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "persistentVolumeReclaimPolicy": reclaim_policy,
        "csi": {"driver": "disks.unwind.test", "volumeHandle": name},
        "claimRef": {"namespace": pvc["metadata"]["namespace"], "name": pvc["metadata"]["name"]},
    });
    object("v1", "PersistentVolume", "", name)
        .noted("pv.kubernetes.io/provisioned-by", "disks.unwind.test")
        .with(json!({"spec": spec}))
}

/// The CRD of a namespaced kind that accepts any fields.
pub fn crd(api_version: &str, kind: &str) -> Value {
    let (group, version) = api_version.split_once('/').expect("a custom kind has a group and a version");
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let spec = json!({
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural(kind)},
        "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
    });

    let name = format!("{}.{group}", plural(kind));
    object("apiextensions.k8s.io/v1", "CustomResourceDefinition", "", &name).with(json!({"spec": spec}))
}

pub fn lease(namespace: &str, name: &str) -> Value {
    object("coordination.k8s.io/v1", "Lease", namespace, name)
}

pub fn bucket(namespace: &str, name: &str) -> Value {
    object(CLOUD, "Bucket", namespace, name)
}

/// A ClusterRoleBinding, or a RoleBinding if a namespace is given.
pub fn binding(namespace: &str, name: &str, role: &Value, subject: Value) -> Value {
    let kind = if namespace.is_empty() { "ClusterRoleBinding" } else { "RoleBinding" };
    let role = json!({"apiGroup": "rbac.authorization.k8s.io", "kind": role["kind"], "name": role["metadata"]["name"]});
    object(RBAC, kind, namespace, name).with(json!({"roleRef": role, "subjects": [subject]}))
}

/// A ServiceAccount, a ClusterRole for an API group and for Secrets and ConfigMaps, their binding, and a Deployment.
pub fn operator(namespace: &str, name: &str, group: &str) -> [Value; 4] {
    let rules = json!([
        {"apiGroups": [group], "resources": ["*"], "verbs": ["*"]},
        {"apiGroups": [""], "resources": ["secrets", "configmaps"], "verbs": ["get", "list", "create"]},
    ]);

    let service_account = object("v1", "ServiceAccount", namespace, name);
    let role = object(RBAC, "ClusterRole", "", name).with(json!({"rules": rules}));
    let binding = binding("", name, &role, json!({"kind": "ServiceAccount", "namespace": namespace, "name": name}));
    let deployment = deployment(namespace, name).pods(json!({"serviceAccountName": name}));
    [service_account, role, binding, deployment]
}

pub fn api_service(group: &str, namespace: &str, service: &str) -> Value {
    let spec = json!({
        "group": group,
        "version": "v1",
        "groupPriorityMinimum": 100,
        "versionPriority": 100,
        "insecureSkipTLSVerify": true,
        "service": {"namespace": namespace, "name": service},
    });
    object("apiregistration.k8s.io/v1", "APIService", "", &format!("v1.{group}")).with(json!({"spec": spec}))
}

/// A fail-closed webhook for one operation on objects labelled `checked: "true"`.
pub fn webhook(name: &str, namespace: &str, service: &str, operation: &str) -> Value {
    let webhook = json!({
        "name": "check.unwind.test",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "timeoutSeconds": 1,
        "clientConfig": {"service": {"namespace": namespace, "name": service}},
        "objectSelector": {"matchLabels": {"checked": "true"}},
        "rules": [{"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["*"], "operations": [operation]}],
    });
    object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", name)
        .with(json!({"webhooks": [webhook]}))
}
