//! What a pod, or anything with a pod template, runs as and depends on.

use std::fmt;

use jiff::Timestamp;
use serde_json::Value;

use super::identity::{GroupKind, Name};
use super::image::Image;
use super::kinds::{CRON_JOB, DAEMON_SET, JOB, POD, PVC, REPLICA_SET, SERVICE, STORAGE_CLASS};
use super::labels::StringMap;
use super::pod_spec::{ContainerSpec, PodSpec, UsedObject};
use super::readiness::{self, Readiness};
use super::rollout::Rollout;
use crate::util::decode::{self, JsonError};
use crate::util::json::Lookup;
use crate::util::text::excerpt;

pub const WHEN_SCALED: &str = "/spec/persistentVolumeClaimRetentionPolicy/whenScaled";

#[derive(Debug)]
pub struct Workload {
    pub service_account: Name,
    pub pod_labels: StringMap,
    pub uses: Vec<UsedObject>,
    pub node: Option<Box<str>>,
    pub containers: Vec<Container>,
    /// The names of a StatefulSet's `volumeClaimTemplates`.
    pub claim_templates: Vec<Box<str>>,
    pub replicas: Option<i64>,
    /// The first ordinal of a StatefulSet.
    pub first_ordinal: i64,
    /// A StatefulSet deletes the PVCs of the replicas that it loses.
    pub deletes_scaled_claims: bool,
    /// Its controller has no pods left to make, so none can appear after it is deleted.
    pub settled: bool,
    /// It is a pod that has run to its end.
    pub finished: bool,
    pub trouble: Option<PodTrouble>,
    pub readiness: Readiness,
    pub rollout: Rollout,
    /// What its pod spec shows. A rules file knows of more.
    pub provides: Provides,
    pub is_on_host_network: bool,
    /// It mounts its node's network configuration.
    pub sets_up_network: bool,
    /// It registers a CSI driver with the kubelet.
    pub is_node_plugin: bool,
    pub has_pre_stop_hook: bool,
    /// When the kubelet kills a terminating pod.
    pub grace_ends: Option<Timestamp>,
}

/// What a workload gives to pods that do not name it. Each variant needs the later ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Provides {
    Nothing,
    /// DNS, a CSI node plugin, or another critical agent such as the one for pod identity.
    NodeService,
    /// The network agent or kube-proxy.
    Network,
}

/// Why a pod's containers are not running, in the kubelet's or the scheduler's words.
#[derive(Clone, Debug, PartialEq)]
pub struct PodTrouble {
    pub reason: Box<str>,
    pub message: Box<str>,
}

pub struct Container {
    pub image: Box<str>,
    /// The command and its arguments.
    pub arguments: Vec<Box<str>>,
    /// Empty for pods and ReplicaSets, which are many and only copy their owner's.
    environment: Vec<Variable>,
    /// It has `envFrom`, so any variable may be set.
    pub imports_environment: bool,
}

struct Variable {
    name: Box<str>,
    /// `None` if the value comes from another object.
    literal: Option<Box<str>>,
}

/// How a container sets one environment variable.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum VariableValue<'c> {
    NotListed,
    Literal(&'c str),
    FromAnotherObject,
}

/// Leaves out the arguments and the environment, which may hold secrets.
impl fmt::Debug for Container {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Container").field("image", &self.image).finish_non_exhaustive()
    }
}

impl Workload {
    pub fn parse(kind: &GroupKind, body: &Value) -> Result<Self, JsonError> {
        let template = match kind.parts() {
            POD => body,
            CRON_JOB => body.at("/spec/jobTemplate/spec/template"),
            _ => body.at("/spec/template"),
        };
        let spec: Option<PodSpec> = decode::from_value(&template["spec"])?;
        let spec = spec.unwrap_or_default();

        let mut uses = spec.used_objects();
        uses.extend(body.text("/spec/serviceName").map(|name| UsedObject { kind: SERVICE, name: name.into() }));
        let pod_labels: StringMap = template.pairs("/metadata/labels").collect();
        let provides = provides(kind, &spec);
        let sets_up_network = spec.mounts_from_host("cni");
        let is_node_plugin = spec.mounts_from_host("plugins_registry");
        let has_pre_stop_hook = spec.containers.iter().any(|container| container.lifecycle["preStop"].is_object());
        let service_account = spec.service_account_name.or(spec.service_account);
        let containers = spec.containers.into_iter().map(|container| Container::new(kind, container));
        let claim_templates = body.items("/spec/volumeClaimTemplates");
        let classes = claim_templates.iter().filter_map(|template| template.text("/spec/storageClassName"));
        uses.extend(classes.map(|name| UsedObject { kind: STORAGE_CLASS, name: name.into() }));
        Ok(Self {
            service_account: service_account.as_deref().unwrap_or("default").into(),
            pod_labels,
            provides,
            is_on_host_network: spec.host_network == Some(true),
            sets_up_network,
            is_node_plugin,
            has_pre_stop_hook,
            grace_ends: body.text("/metadata/deletionTimestamp").and_then(|time| time.parse().ok()),
            uses,
            node: spec.node_name.map(Into::into),
            containers: containers.collect(),
            claim_templates: claim_templates.iter().map(|template| template.str("/metadata/name").into()).collect(),
            replicas: body.number("/spec/replicas"),
            first_ordinal: body.number("/spec/ordinals/start").unwrap_or(0),
            deletes_scaled_claims: body.str(WHEN_SCALED) == "Delete",
            settled: is_settled(kind, body),
            finished: matches!(body.str("/status/phase"), "Succeeded" | "Failed"),
            trouble: trouble(body),
            rollout: Rollout::parse(body),
            readiness: readiness::of(kind, body),
        })
    }

    pub fn mounted_pvcs(&self) -> impl Iterator<Item = &str> {
        self.uses.iter().filter(|used| used.kind == PVC).map(|used| &*used.name)
    }
}

impl Container {
    fn new(kind: &GroupKind, spec: ContainerSpec) -> Self {
        let mut environment = Vec::new();
        if !matches!(kind.parts(), POD | REPLICA_SET) {
            for variable in spec.env {
                let literal = if variable.value_from.is_none() { Some(variable.value) } else { None };
                environment.push(Variable { name: variable.name, literal });
            }
        }
        Self {
            image: spec.image,
            arguments: spec.command.into_iter().chain(spec.args).collect(),
            environment,
            imports_environment: !spec.env_from.is_empty(),
        }
    }

    /// Whether its image or its command has this name.
    pub fn runs(&self, program: &str) -> bool {
        let command = self.arguments.first().and_then(|path| path.rsplit('/').next());
        Image::parse(&self.image).name == program || command == Some(program)
    }

    /// Whether an argument or the value of a variable has this name as a word, or as a part of a path.
    pub fn mentions(&self, name: &str) -> bool {
        let values = self.environment.iter().filter_map(|variable| variable.literal.as_ref());
        self.arguments.iter().chain(values).any(|value| value.split(['=', '/', ' ']).any(|word| word == name))
    }

    pub fn variable(&self, name: &str) -> VariableValue<'_> {
        match self.environment.iter().find(|variable| *variable.name == *name) {
            None => VariableValue::NotListed,
            Some(Variable { literal: Some(value), .. }) => VariableValue::Literal(value),
            Some(_) => VariableValue::FromAnotherObject,
        }
    }
}

fn provides(kind: &GroupKind, spec: &PodSpec) -> Provides {
    if !matches!(kind.parts(), DAEMON_SET | POD) {
        return Provides::Nothing;
    }

    let is_on_host_network = spec.host_network == Some(true);
    if spec.mounts_from_host("cni") || (is_on_host_network && spec.mounts_from_host("xtables.lock")) {
        return Provides::Network;
    }
    let is_critical = spec.priority_class_name.as_deref() == Some("system-node-critical");
    if spec.mounts_from_host("plugins_registry") || (is_on_host_network && is_critical) {
        return Provides::NodeService;
    }
    Provides::Nothing
}

fn is_settled(kind: &GroupKind, body: &Value) -> bool {
    let is_observed = body.number("/status/observedGeneration") >= body.number("/metadata/generation");
    let number = |pointer| body.number(pointer).unwrap_or(0);
    match kind.parts() {
        POD => true,
        CRON_JOB => false,
        JOB => body.has_condition("Complete") || body.has_condition("Failed"),
        DAEMON_SET => {
            is_observed && number("/status/currentNumberScheduled") == number("/status/desiredNumberScheduled")
        }
        _ => is_observed && number("/status/replicas") == body.number("/spec/replicas").unwrap_or(1),
    }
}

fn trouble(pod: &Value) -> Option<PodTrouble> {
    let statuses = pod.items("/status/initContainerStatuses").iter().chain(pod.items("/status/containerStatuses"));
    let waiting = statuses.map(|status| status.at("/state/waiting")).find(|state| state.text("/reason").is_some());
    let unscheduled = pod.condition("PodScheduled").filter(|condition| condition["status"] == "False");

    let state = waiting.or(unscheduled)?;
    Some(PodTrouble { reason: excerpt(state.str("/reason")).into(), message: excerpt(state.str("/message")).into() })
}
