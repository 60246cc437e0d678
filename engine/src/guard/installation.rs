//! The manifests that install the guard.

use std::collections::BTreeMap;

use kube_unwind_plan::external::guard::{GUARD_REASON, GUARDED};
use kube_unwind_plan::k8s::catalog::Catalog;
use kube_unwind_plan::k8s::kinds::ADMISSION;
use kube_unwind_plan::model::rules::Rules;
use kube_unwind_plan::store::promise::GUARD as NAME;
use kube_unwind_plan::util::duration;
use serde_json::{Value, json};

use super::registration;
use super::settings::Webhook;
use crate::cluster::{Cluster, Operation};
use crate::error::Error;
use crate::util::to_yaml;

const WEBHOOK_PORT: u16 = 8443;
const PORT: u16 = 8081;
const RBAC: &str = "rbac.authorization.k8s.io";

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
    /// What its webhook does.
    pub webhook: Webhook,
}

impl Default for GuardInstallation {
    fn default() -> Self {
        Self {
            namespace: "unwind-system".into(),
            image: concat!("unwind:", env!("CARGO_PKG_VERSION")).into(),
            rules: Rules::default(),
            webhook: Webhook::default(),
        }
    }
}

impl GuardInstallation {
    /// The manifests as YAML. RBAC cannot match groups by pattern, so those are covered only as far as `cluster`
    /// serves them now.
    pub fn to_yaml<'a>(&'a self, cluster: Option<&'a Cluster>) -> Operation<'a, String> {
        if let Err(error) = super::bin::check_recipients(&self.webhook) {
            return Box::pin(async { Err(Error::with_default_wording(error)) });
        }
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
    let mut objects = vec![
        json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}}),
        json!({"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata}),
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": files}),
        json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata}),
        cluster_role(&guarded),
        binding("ClusterRole", json!({"name": NAME}), namespace),
        role(&metadata),
        binding("Role", metadata.clone(), namespace),
        service(&metadata),
        registration::configuration(),
        deployment(installation, &files),
    ];
    objects.extend(sharing_policy(&guarded));
    objects.extend(registration::protection_policy());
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
        json!({"apiGroups": ["*"], "resources": ["*"], "verbs": ["get", "list", "watch", "delete"]}),
        json!({"apiGroups": [""], "resources": ["users", "groups", "serviceaccounts"], "verbs": ["impersonate"]}),
        json!({"apiGroups": ["authentication.k8s.io"], "resources": ["*"], "verbs": ["impersonate"]}),
        json!({"apiGroups": [""], "resources": ["events"], "verbs": ["create"]}),
        json!({"apiGroups": [""], "resources": ["persistentvolumes"], "verbs": ["patch"]}),
        // It may not create its configuration, so it does not put that back while it is being uninstalled.
        json!({"apiGroups": [ADMISSION], "resources": ["validatingwebhookconfigurations"], "resourceNames": [NAME], "verbs": ["patch"]}),
    ];
    for (group, resources) in guarded {
        rules.push(json!({"apiGroups": [group], "resources": resources, "verbs": ["patch"]}));
    }

    json!({"apiVersion": format!("{RBAC}/v1"), "kind": "ClusterRole", "metadata": {"name": NAME}, "rules": rules})
}

fn role(metadata: &Value) -> Value {
    let rules = json!([{"apiGroups": [""], "resources": ["configmaps", "secrets"], "verbs": ["create", "patch"]}]);
    json!({"apiVersion": format!("{RBAC}/v1"), "kind": "Role", "metadata": metadata, "rules": rules})
}

fn binding(role_kind: &str, metadata: Value, namespace: &str) -> Value {
    json!({
        "apiVersion": format!("{RBAC}/v1"),
        "kind": format!("{role_kind}Binding"),
        "metadata": metadata,
        "roleRef": {"apiGroup": RBAC, "kind": role_kind, "name": NAME},
        "subjects": [{"kind": "ServiceAccount", "name": NAME, "namespace": namespace}],
    })
}

fn service(metadata: &Value) -> Value {
    let ports =
        json!([{"name": "webhook", "port": 443, "targetPort": WEBHOOK_PORT}, {"name": "metrics", "port": PORT}]);
    json!({"apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": {"selector": {"app.kubernetes.io/name": NAME}, "ports": ports}})
}

/// The flags for the settings that are not the default ones.
fn webhook_flags(webhook: &Webhook) -> Vec<String> {
    let usual = Webhook::default();
    let times = [
        ("lapse-after", Some(webhook.lapse_after).filter(|time| *time != usual.lapse_after)),
        ("longest-wait", Some(webhook.longest_wait).filter(|time| *time != usual.longest_wait)),
        ("hold-volumes", webhook.hold_volumes),
    ];
    let mut flags: Vec<String> =
        times.into_iter().filter_map(|(flag, time)| Some(format!("--{flag}={}", duration::show(time?)))).collect();
    flags.extend(webhook.strict.then(|| "--strict".into()));
    flags.extend(webhook.recipients.iter().map(|key| format!("--backup-recipient={}", key.trim())));
    flags
}

fn deployment(installation: &GuardInstallation, files: &RulesFiles) -> Value {
    let mut arguments = vec![
        "guard".to_owned(),
        format!("--health-address=0.0.0.0:{PORT}"),
        format!("--listen=0.0.0.0:{WEBHOOK_PORT}"),
    ];
    arguments.extend(webhook_flags(&installation.webhook));
    for file in files.keys() {
        arguments.push(format!("--rules=/rules/{file}"));
    }

    let container = json!({
        "name": "guard",
        "image": installation.image,
        "args": arguments,
        "readinessProbe": {"httpGet": {"path": "/readyz", "port": PORT}, "periodSeconds": 2},
        "resources": {"requests": {"cpu": "10m", "memory": "64Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "readOnlyRootFilesystem": true,
            "capabilities": {"drop": ["ALL"]},
        },
        "volumeMounts": [{"name": "rules", "mountPath": "/rules", "readOnly": true}, {"name": "tmp", "mountPath": "/tmp"}],
    });
    let pod = json!({
        "serviceAccountName": NAME,
        "securityContext": {"runAsNonRoot": true, "runAsUser": 65532, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": [container],
        "volumes": [{"name": "rules", "configMap": {"name": NAME}}, {"name": "tmp", "emptyDir": {}}],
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
fn sharing_policy(guarded: &Guarded) -> [Value; 2] {
    let validation = json!({
        "expression": "false",
        "message": "unwind guard: this object shares an external resource that its deletion would destroy",
        "messageExpression": format!("'unwind guard: ' + oldObject.metadata.annotations['{GUARD_REASON}']"),
    });
    registration::denying_deletion(NAME, GUARDED, json!(Vec::from_iter(guarded.keys())), validation)
}
