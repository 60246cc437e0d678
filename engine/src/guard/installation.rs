//! The manifests that install the guard, with no more permissions than its rules need.

use std::collections::BTreeMap;

use kube_unwind_plan::external::guard::{GUARD_REASON, GUARDED};
use kube_unwind_plan::k8s::catalog::Catalog;
use kube_unwind_plan::model::rules::Rules;
use serde_json::{Value, json};

use crate::cluster::{Cluster, Operation};
use crate::util::to_yaml;

const NAME: &str = "unwind-guard";
const PORT: u16 = 8081;
const RBAC: &str = "rbac.authorization.k8s.io";
const ADMISSION: &str = "admissionregistration.k8s.io/v1";

/// The plural names of the guarded resources, by API group.
type Guarded = BTreeMap<String, Vec<String>>;
/// The text of each rules file, by file name.
type RulesFiles<'a> = BTreeMap<String, &'a str>;

/// Describes an installation of the guard.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GuardInstallation {
    /// The namespace to create and run in.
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
    pub fn to_yaml<'a>(&'a self, cluster: Option<&'a Cluster>) -> Operation<'a, String> {
        let Some(cluster) = cluster else { return Box::pin(async { Ok(manifests(self, None)) }) };
        cluster.operation("guard-manifests", async {
            let catalog = cluster.until_interrupted(cluster.api.catalog()).await?;
            Ok(manifests(self, Some(&catalog)))
        })
    }
}

fn manifests(installation: &GuardInstallation, catalog: Option<&Catalog>) -> String {
    let namespace = &installation.namespace;
    let rules = &installation.rules;
    let guarded = guarded_resources(rules, catalog);
    let files = rules_files(rules);

    let metadata = json!({"name": NAME, "namespace": namespace});
    let objects = [
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": files}),
        cluster_role(&guarded),
        cluster_role_binding(namespace),
        deployment(installation, &files),
        admission_policy(&guarded),
        admission_policy_binding(),
    ];
    objects.iter().map(|object| format!("---\n{}", to_yaml(object))).collect()
}

fn guarded_resources(rules: &Rules, catalog: Option<&Catalog>) -> Guarded {
    let mut guarded = Guarded::new();
    if let Some(catalog) = catalog {
        for resource in catalog.searchable() {
            if rules.all().iter().any(|rule| rule.covers(&resource.kind)) {
                guarded.entry(resource.kind.group.to_string()).or_default().push(resource.plural.to_string());
            }
        }
    }

    // A group that a rule names in full is covered even before it is served. RBAC cannot match a pattern.
    for rule in rules.all() {
        let plural = rule.plural.as_deref().unwrap_or("*");
        for group in rule.groups.iter().filter(|group| !group.starts_with('*')) {
            guarded.entry(group.clone()).or_insert_with(|| vec![plural.to_owned()]);
        }
    }
    guarded
}

/// The names keep the files in their order, because a later file wins.
fn rules_files(rules: &Rules) -> RulesFiles<'_> {
    let mut files = RulesFiles::new();
    for (number, text) in rules.files().iter().enumerate() {
        files.insert(format!("{number:03}.yaml"), text);
    }
    files
}

fn cluster_role(guarded: &Guarded) -> Value {
    let mut rules = vec![
        json!({"apiGroups": ["apiextensions.k8s.io"], "resources": ["customresourcedefinitions"], "verbs": ["list", "watch"]}),
        json!({"apiGroups": ["apps"], "resources": ["deployments"], "verbs": ["list"]}),
        json!({"apiGroups": [""], "resources": ["events"], "verbs": ["create"]}),
    ];
    for (group, resources) in guarded {
        rules.push(json!({"apiGroups": [group], "resources": resources, "verbs": ["list", "watch", "patch"]}));
    }

    json!({"apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRole", "metadata": {"name": NAME}, "rules": rules})
}

fn cluster_role_binding(namespace: &str) -> Value {
    json!({
        "apiVersion": format!("{RBAC}/v1"),
        "kind": "ClusterRoleBinding",
        "metadata": {"name": NAME},
        "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": NAME},
        "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": namespace}],
    })
}

fn deployment(installation: &GuardInstallation, files: &RulesFiles) -> Value {
    let mut arguments = vec!["guard".to_owned(), format!("--health-address=0.0.0.0:{PORT}")];
    for file in files.keys() {
        arguments.push(format!("--rules=/rules/{file}"));
    }

    let container = json!({
        "name": "guard",
        "image": installation.image,
        "args": arguments,
        "readinessProbe": {"httpGet": {"path": "/healthz", "port": PORT}},
        "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [{"name": "rules", "mountPath": "/rules", "readOnly": true}],
    });
    let pod = json!({
        "serviceAccountName": NAME,
        "securityContext": {"runAsNonRoot": true, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
        "volumes": [{"name": "rules", "configMap": {"name": NAME}}],
    });

    let labels = json!({"app.kubernetes.io/name": NAME});
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": NAME, "namespace": installation.namespace},
        "spec": {
            "replicas": 2,
            "selector": {"matchLabels": labels},
            "template": {"metadata": {"labels": labels}, "spec": pod},
        },
    })
}

/// Denies the deletion of every object that has the guard's label.
fn admission_policy(guarded: &Guarded) -> Value {
    let groups: Vec<&String> = guarded.keys().collect();
    json!({
        "apiVersion": ADMISSION,
        "kind": "ValidatingAdmissionPolicy",
        "metadata": {"name": NAME},
        "spec": {
            "failurePolicy": "Fail",
            "matchConstraints": {
                "resourceRules": [{"apiGroups": groups, "apiVersions": ["*"], "operations": ["DELETE"], "resources": ["*"]}],
                "objectSelector": {"matchLabels": {GUARDED: "true"}},
            },
            "validations": [{
                "expression": "false",
                "message": "unwind guard: this object shares an external resource that its deletion would destroy",
                "messageExpression": format!("'unwind guard: ' + oldObject.metadata.annotations['{GUARD_REASON}']"),
            }],
        },
    })
}

fn admission_policy_binding() -> Value {
    json!({
        "apiVersion": ADMISSION,
        "kind": "ValidatingAdmissionPolicyBinding",
        "metadata": {"name": NAME},
        "spec": {"policyName": NAME, "validationActions": ["Deny"]},
    })
}
