//! What a pod, or anything with a pod template, runs as and depends on.

use serde_json::Value;

use crate::k8s::identity::{GroupKind, Name};
use crate::k8s::kinds::*;
use crate::k8s::labels::StringMap;
use crate::k8s::readiness::{self, Readiness};
use crate::util::json::Lookup;
use crate::util::text::excerpt;

#[derive(Debug)]
pub struct Workload {
    pub account: Name,
    pub pod_labels: StringMap,
    /// What the pod spec names, in its own namespace or cluster-wide.
    pub uses: Vec<(KnownKind, Box<str>)>,
    pub node: Option<Box<str>>,
    pub containers: Vec<Container>,
    pub claim_templates: Vec<Box<str>>,
    pub replicas: Option<i64>,
    /// Its controller has no pods left to make, so none can appear after it is deleted.
    pub settled: bool,
    /// A pod that has run to its end.
    pub finished: bool,
    /// Why a pod's containers are not running.
    pub trouble: Option<String>,
    pub readiness: Readiness,
}

#[derive(Debug)]
pub struct Container {
    pub image: Box<str>,
    pub arguments: Vec<Box<str>>,
    /// Only the variables that backend rules read, since others may hold secrets. No value means that it is indirect.
    pub environment: Vec<(Box<str>, Option<Box<str>>)>,
    pub imports_environment: bool,
}

const READ_VARIABLES: [&str; 2] = ["TERRAFORM_BACKEND_NAMESPACE", "DISABLE_TF_K8S_BACKEND"];

impl Workload {
    pub fn of(kind: &GroupKind, body: &Value) -> Self {
        let template = match kind.parts() {
            POD => body,
            CRON_JOB => body.at("/spec/jobTemplate/spec/template"),
            _ => body.at("/spec/template"),
        };
        let spec = &template["spec"];
        let templates = body.items("/spec/volumeClaimTemplates");
        let account = spec.text("/serviceAccountName").or(spec.text("/serviceAccount"));
        Self {
            account: account.unwrap_or("default").into(),
            pod_labels: template.pairs("/metadata/labels").collect(),
            uses: uses(spec),
            node: spec.text("/nodeName").map(Into::into),
            containers: spec.items("/containers").iter().map(Container::of).collect(),
            claim_templates: templates.iter().map(|claim| claim.str("/metadata/name").into()).collect(),
            replicas: body.number("/spec/replicas"),
            settled: is_settled(kind, body),
            finished: matches!(body.str("/status/phase"), "Succeeded" | "Failed"),
            trouble: trouble(body),
            readiness: readiness::of(kind, body),
        }
    }
}

impl Container {
    fn of(container: &Value) -> Self {
        let read = container.items("/env").iter().filter(|variable| READ_VARIABLES.contains(&variable.str("/name")));
        let literal = |variable: &Value| variable["valueFrom"].is_null().then(|| variable.str("/value").into());
        Self {
            image: container.str("/image").into(),
            arguments: container.texts("/command").chain(container.texts("/args")).map(Into::into).collect(),
            environment: read.map(|variable| (variable.str("/name").into(), literal(variable))).collect(),
            imports_environment: !container.items("/envFrom").is_empty(),
        }
    }
}

fn uses(spec: &Value) -> Vec<(KnownKind, Box<str>)> {
    let mut found = Vec::new();
    let mut take = |from: &Value, fields: &[(KnownKind, &str)]| {
        found.extend(fields.iter().filter_map(|(kind, pointer)| Some((*kind, from.text(pointer)?.into()))));
    };
    take(spec, &[(PRIORITY_CLASS, "/priorityClassName"), (RUNTIME_CLASS, "/runtimeClassName")]);
    for secret in spec.items("/imagePullSecrets") {
        take(secret, &[(SECRET, "/name")]);
    }
    for volume in spec.items("/volumes") {
        take(volume, &[(SECRET, "/secret/secretName"), (CONFIG_MAP, "/configMap/name")]);
        take(volume, &[(PVC, "/persistentVolumeClaim/claimName")]);
        take(volume, &[(CSI_DRIVER, "/csi/driver"), (SECRET, "/csi/nodePublishSecretRef/name")]);
        for source in volume.items("/projected/sources") {
            take(source, &[(SECRET, "/secret/name"), (CONFIG_MAP, "/configMap/name")]);
        }
    }
    for container in spec.items("/initContainers").iter().chain(spec.items("/containers")) {
        for variable in container.items("/env") {
            take(&variable["valueFrom"], &[(SECRET, "/secretKeyRef/name"), (CONFIG_MAP, "/configMapKeyRef/name")]);
        }
        for source in container.items("/envFrom") {
            take(source, &[(SECRET, "/secretRef/name"), (CONFIG_MAP, "/configMapRef/name")]);
        }
    }
    found.sort();
    found.dedup();
    found
}

fn is_settled(kind: &GroupKind, body: &Value) -> bool {
    let observed = body.number("/status/observedGeneration") >= body.number("/metadata/generation");
    let number = |pointer| body.number(pointer).unwrap_or(0);
    match kind.parts() {
        POD => true,
        CRON_JOB => false,
        JOB => body.has_condition("Complete") || body.has_condition("Failed"),
        DAEMON_SET => observed && number("/status/currentNumberScheduled") == number("/status/desiredNumberScheduled"),
        _ => observed && number("/status/replicas") == body.number("/spec/replicas").unwrap_or(1),
    }
}

fn trouble(pod: &Value) -> Option<String> {
    let statuses = pod.items("/status/initContainerStatuses").iter().chain(pod.items("/status/containerStatuses"));
    let waiting = statuses.map(|status| status.at("/state/waiting")).find(|state| state.text("/reason").is_some());
    let unscheduled = pod.condition("PodScheduled").filter(|condition| condition["status"] == "False");
    waiting.or(unscheduled).map(|state| excerpt(&format!("{} {}", state.str("/reason"), state.str("/message"))))
}
