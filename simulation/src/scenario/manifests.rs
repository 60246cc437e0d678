//! The objects of each part.

use serde_json::{Value, json};

use super::{Addition, Part, Scenario};
use crate::objects::{CRD, KEEP, OPERATOR, PVC, SHARED, SHOP, SLOW_FINALIZER, STEP, WIDGET_GROUP, plural};

const RBAC: &str = "rbac.authorization.k8s.io";

/// The release's members, in an order in which they can be created.
pub fn members(scenario: &Scenario) -> Vec<Value> {
    let mut members = lasting_members(scenario);
    for part in &scenario.parts {
        members.extend(members_of(scenario, *part));
    }
    members
}

/// The members that a prune keeps.
pub fn lasting_members(scenario: &Scenario) -> Vec<Value> {
    let mut members = Vec::new();
    if scenario.has(Part::MemberNamespace) {
        members.push(namespace(SHOP));
    }
    members.push(config_map(SHOP, "anchor"));
    members
}

fn members_of(scenario: &Scenario, part: Part) -> Vec<Value> {
    match part {
        Part::Steps => vec![annotated("early", STEP, "1"), annotated("late", STEP, "2")],
        Part::SlowFinalizer => {
            let mut slow = annotated("slow", STEP, "3");
            slow["metadata"]["finalizers"] = json!([SLOW_FINALIZER]);
            vec![slow]
        }
        Part::Web => web(),
        Part::Operator => operator(),
        Part::Parent => vec![config_map(SHOP, "parent")],
        Part::KeptMember => vec![annotated("precious", KEEP, "true")],
        Part::Database => vec![database(scenario)],
        Part::SharedObject => vec![annotated("common", SHARED, "true")],
        Part::SharedPvc => {
            let mut common = pvc("common");
            common["metadata"]["annotations"] = json!({SHARED: "true"});
            vec![common]
        }
        Part::MemberNamespace
        | Part::DatabaseOwnsPvcs
        | Part::Hooks
        | Part::BystanderPvc
        | Part::BystanderObject
        | Part::BystanderInstance
        | Part::BystanderRelease => Vec::new(),
    }
}

/// The members that the peer has too.
pub fn shared_members(scenario: &Scenario) -> Vec<Value> {
    let parts = scenario.parts.iter().filter(|part| matches!(part, Part::SharedObject | Part::SharedPvc));
    parts.flat_map(|part| members_of(scenario, *part)).collect()
}

pub struct Hook {
    pub object: Value,
    pub events: &'static [&'static str],
    pub delete_policies: &'static [&'static str],
}

pub const PRE_DELETE_JOB: &str = "drain";
pub const POST_DELETE_JOB: &str = "sweep";

pub fn hooks(scenario: &Scenario) -> Vec<Hook> {
    if !scenario.has(Part::Hooks) {
        return Vec::new();
    }
    let cleaned_up = &["before-hook-creation", "hook-succeeded"];
    vec![
        hook(config_map(SHOP, "hook-config"), &["pre-install", "pre-delete"], cleaned_up),
        hook(job(SHOP, PRE_DELETE_JOB), &["pre-delete"], cleaned_up),
        hook(job(scenario.home(), POST_DELETE_JOB), &["post-delete"], &[]),
    ]
}

fn hook(mut object: Value, events: &'static [&'static str], delete_policies: &'static [&'static str]) -> Hook {
    object["metadata"]["annotations"] = json!({"helm.sh/hook": events.join(",")});
    Hook { object, events, delete_policies }
}

fn job(namespace: &str, name: &str) -> Value {
    let mut job = object("batch/v1", "Job", namespace, name);
    let pod_spec = json!({"restartPolicy": "Never", "containers": [{"name": "main", "image": name}]});
    job["spec"] = json!({"template": {"metadata": {"labels": {"job-name": name}}, "spec": pod_spec}});
    job
}

fn database(scenario: &Scenario) -> Value {
    let mut set = deployment("db", json!({}));
    set["kind"] = json!("StatefulSet");
    set["spec"]["volumeClaimTemplates"] = json!([{"metadata": {"name": "data"}, "spec": pvc("data")["spec"]}]);
    if scenario.has(Part::DatabaseOwnsPvcs) {
        set["spec"]["persistentVolumeClaimRetentionPolicy"] = json!({"whenDeleted": "Delete"});
    }
    set
}

pub fn crd(group: &str, kind: &str) -> Value {
    let mut crd = object("apiextensions.k8s.io/v1", CRD, "", &format!("{}.{group}", plural(kind)));
    crd["spec"] = json!({
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": kind, "plural": plural(kind), "singular": kind.to_lowercase()},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
    });
    crd
}

fn web() -> Vec<Value> {
    let volumes = json!([
        {"name": "password", "secret": {"secretName": "web"}},
        {"name": "data", "persistentVolumeClaim": {"claimName": "web"}},
    ]);
    vec![object("v1", "Secret", SHOP, "web"), pvc("web"), deployment("web", json!({"volumes": volumes}))]
}

fn operator() -> Vec<Value> {
    let crd = crd(WIDGET_GROUP, "Widget");

    let mut role = object(&format!("{RBAC}/v1"), "ClusterRole", "", OPERATOR);
    let verbs = ["get", "list", "watch", "update", "patch"];
    role["rules"] = json!([{"apiGroups": [WIDGET_GROUP], "resources": ["widgets"], "verbs": verbs}]);

    let mut binding = object(&format!("{RBAC}/v1"), "ClusterRoleBinding", "", OPERATOR);
    binding["roleRef"] = json!({"apiGroup": RBAC, "kind": "ClusterRole", "name": OPERATOR});
    binding["subjects"] = json!([{"kind": "ServiceAccount", "namespace": SHOP, "name": OPERATOR}]);

    let service_account = object("v1", "ServiceAccount", SHOP, OPERATOR);
    let workload = deployment(OPERATOR, json!({"serviceAccountName": OPERATOR}));
    vec![crd, service_account, role, binding, workload, widget(SHOP, "one"), widget(SHOP, "two")]
}

fn deployment(name: &str, mut pod_spec: Value) -> Value {
    pod_spec["containers"] = json!([{"name": "main", "image": name}]);

    let mut deployment = object("apps/v1", "Deployment", SHOP, name);
    deployment["spec"] = json!({
        "replicas": 1,
        "selector": {"matchLabels": {"app": name}},
        "template": {"metadata": {"labels": {"app": name}}, "spec": pod_spec},
    });
    deployment
}

pub fn pvc(name: &str) -> Value {
    let mut pvc = object("v1", PVC, SHOP, name);
    pvc["spec"] = json!({
        "storageClassName": "standard",
        "accessModes": ["ReadWriteOnce"],
        "resources": {"requests": {"storage": "1Gi"}},
    });
    pvc
}

fn annotated(name: &str, annotation: &str, value: &str) -> Value {
    let mut config_map = config_map(SHOP, name);
    config_map["metadata"]["annotations"] = json!({annotation: value});
    config_map
}

pub fn addition(addition: Addition, name: &str) -> Value {
    match addition {
        Addition::ConfigMap => config_map(SHOP, name),
        Addition::Pvc => pvc(name),
    }
}

pub fn namespace(name: &str) -> Value {
    object("v1", "Namespace", "", name)
}

pub fn config_map(namespace: &str, name: &str) -> Value {
    object("v1", "ConfigMap", namespace, name)
}

pub fn widget(namespace: &str, name: &str) -> Value {
    object(&format!("{WIDGET_GROUP}/v1"), "Widget", namespace, name)
}

pub fn object(api_version: &str, kind: &str, namespace: &str, name: &str) -> Value {
    let mut object = json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}});
    if !namespace.is_empty() {
        object["metadata"]["namespace"] = json!(namespace);
    }
    object
}

/// The objects as one YAML file.
pub fn to_yaml(objects: &[Value]) -> String {
    objects.iter().map(Value::to_string).collect::<Vec<_>>().join("\n---\n")
}
