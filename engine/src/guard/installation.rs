//! The manifests that install the guard, with no more rights than its rules need.

use std::collections::BTreeMap;

use kube_unwind_plan::external::Rules;
use kube_unwind_plan::external::guard::{GUARD_REASON, GUARDED};
use serde_json::{Value, json};

use crate::apply::diff::to_yaml;
use crate::public::cluster::Cluster;
use crate::public::error::Error;

const NAME: &str = "unwind-guard";
const PORT: u16 = 8081;
const RBAC: &str = "rbac.authorization.k8s.io";

/// Describes an installation of the guard.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GuardInstallation {
    /// The namespace to make and run in.
    pub namespace: String,
    /// An image whose entry point is `unwind`.
    pub image: String,
    /// The kinds to guard.
    pub rules: Rules,
}

impl Default for GuardInstallation {
    fn default() -> Self {
        Self {
            namespace: "unwind-system".into(),
            image: concat!("unwind:", env!("CARGO_PKG_VERSION")).into(),
            rules: Rules::default(),
        }
    }
}

impl GuardInstallation {
    /// The manifests as YAML. RBAC cannot match groups by pattern, so those are covered only as far as `cluster`
    /// serves them now.
    pub async fn to_yaml(&self, cluster: Option<&Cluster>) -> Result<String, Error> {
        let mut guarded: BTreeMap<String, Vec<String>> = BTreeMap::new();
        if let Some(cluster) = cluster {
            let catalog = cluster.until_interrupted(cluster.api.catalog()).await?;
            for resource in
                catalog.searchable().filter(|resource| self.rules.all().iter().any(|rule| rule.covers(&resource.kind)))
            {
                guarded.entry(resource.kind.group.to_string()).or_default().push(resource.plural.to_string());
            }
        }
        for rule in self.rules.all() {
            for group in rule.groups.iter().filter(|group| !group.starts_with('*')) {
                guarded.entry(group.clone()).or_insert_with(|| vec![rule.plural.clone().unwrap_or("*".into())]);
            }
        }
        Ok(self.objects(&guarded).iter().map(|object| format!("---\n{}", to_yaml(object))).collect())
    }

    fn objects(&self, guarded: &BTreeMap<String, Vec<String>>) -> Vec<Value> {
        let (global, local) = (json!({"name": NAME}), json!({"name": NAME, "namespace": self.namespace}));
        let mut rules = vec![
            json!({"apiGroups": ["apiextensions.k8s.io"], "resources": ["customresourcedefinitions"], "verbs": ["list", "watch"]}),
            json!({"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["list"]}),
            json!({"apiGroups": [""], "resources": ["events"], "verbs": ["create"]}),
        ];
        rules.extend(guarded.iter().map(|(group, resources)| json!({"apiGroups": [group], "resources": resources, "verbs": ["list", "watch", "patch"]})));
        let files: BTreeMap<_, _> =
            self.rules.files().iter().enumerate().map(|(number, text)| (format!("{number:03}.yaml"), text)).collect();
        let flags = files.keys().map(|file| format!("--rules=/rules/{file}"));
        let arguments: Vec<_> =
            ["guard".into(), format!("--health-address=0.0.0.0:{PORT}")].into_iter().chain(flags).collect();
        let (labels, probe) =
            (json!({"app.kubernetes.io/name": NAME}), json!({"httpGet": {"path": "/healthz", "port": PORT}}));
        let pod = json!({
            "serviceAccountName": NAME,
            "securityContext": {"runAsNonRoot": true, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [{
                "name": "guard", "image": self.image, "args": arguments, "readinessProbe": probe,
                "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}},
                "securityContext": {"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}},
                "volumeMounts": [{"name": "rules", "mountPath": "/rules", "readOnly": true}],
            }],
            "volumes": [{"name": "rules", "configMap": {"name": NAME}}],
        });
        let policy = json!({
            "failurePolicy": "Fail",
            "matchConstraints": {
                "resourceRules": [{"apiGroups": guarded.keys().collect::<Vec<_>>(), "apiVersions": ["*"], "operations": ["DELETE"], "resources": ["*"]}],
                "objectSelector": {"matchLabels": {GUARDED: "true"}},
            },
            "validations": [{
                "expression": "false",
                "message": "unwind guard: this object shares a backend that its deletion would destroy",
                "messageExpression": format!("'unwind guard: ' + oldObject.metadata.annotations['{GUARD_REASON}']"),
            }],
        });
        let admission = "admissionregistration.k8s.io/v1";
        vec![
            json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}}),
            json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": local}),
            json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": local, "data": files}),
            json!({"apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRole", "metadata": global, "rules": rules}),
            json!({
                "apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRoleBinding", "metadata": global,
                "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": NAME},
                "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": self.namespace}],
            }),
            json!({
                "apiVersion": "apps/v1", "kind": "Deployment", "metadata": local,
                "spec": {"replicas": 2, "selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
            }),
            json!({"apiVersion": admission, "kind": "ValidatingAdmissionPolicy", "metadata": global, "spec": policy}),
            json!({
                "apiVersion": admission, "kind": "ValidatingAdmissionPolicyBinding", "metadata": global,
                "spec": {"policyName": NAME, "validationActions": ["Deny"]},
            }),
        ]
    }
}
