//! Plays the scheduler and the kubelets.
//!
//! Until a test adds a Node, pods run unbound, and the server deletes an unbound pod at once. So only the tests that
//! ask for it wait for pods to stop.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::Lab;
use crate::api::{Api, is_terminating, items, name_of, text, uid_of};
use crate::objects::{Build, NETWORK_AGENT, NODE_AGENT, STORAGE_AGENT, lease, object};
use crate::wait::wait_until;

const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(5);
/// Where the DaemonSet controller names the Node that a pod is meant for.
const REQUIRED_NODE: &str = "/spec/affinity/nodeAffinity/requiredDuringSchedulingIgnoredDuringExecution\
    /nodeSelectorTerms/0/matchFields/0/values/0";

/// The names of the Nodes that pods are bound to.
pub(super) type Nodes = Arc<Mutex<Vec<String>>>;

impl Lab {
    /// Adds a ready Node, and returns it. Pods that are created from now on are bound to a Node.
    ///
    /// A pod on it takes `stop_time` to stop. If the Node has ever run a node agent that the pod needs, the pod stops
    /// only while such an agent runs.
    pub fn add_node(&self, name: &str, stop_time: Duration) -> Value {
        let node = self.create_one(&object("v1", "Node", "", name));
        let ready = json!({"type": "Ready", "status": "True", "lastHeartbeatTime": now()});
        self.api.set_status(&node, json!({"conditions": [ready]})).expect("the Node exists");

        let mut kubelet = Kubelet {
            node: name.to_owned(),
            stop_time,
            last_heartbeat: None,
            installed_agents: BTreeSet::new(),
            terminating_since: HashMap::new(),
        };
        self.every(move |api| kubelet.reconcile(api));

        wait_until("the Node has no taints", || {
            self.api.get(&node).is_some_and(|live| items(&live["spec"], "taints").is_empty())
        });
        self.nodes.lock().unwrap().push(name.to_owned());
        node
    }

    /// Waits until exactly this many pods of a namespace are running.
    #[track_caller]
    pub fn await_running_pods(&self, namespace: &str, count: usize) {
        wait_until("the pods are running", || {
            self.api.select("v1", "Pod", namespace, "fieldSelector=status.phase%3DRunning").len() == count
        });
    }
}

struct Kubelet {
    node: String,
    stop_time: Duration,
    last_heartbeat: Option<Instant>,
    /// The roles of all node agents that were ever bound to the Node.
    installed_agents: BTreeSet<String>,
    /// By the pod's UID.
    terminating_since: HashMap<String, Instant>,
}

impl Kubelet {
    fn reconcile(&mut self, api: &Api) {
        self.send_heartbeat(api);

        let pods = api.select("v1", "Pod", "", &format!("fieldSelector=spec.nodeName%3D{}", self.node));
        let mut running_agents = BTreeSet::new();
        for pod in &pods {
            let Some(role) = pod["metadata"]["labels"][NODE_AGENT].as_str() else { continue };
            self.installed_agents.insert(role.to_owned());
            if !is_terminating(pod) && pod["status"]["phase"] == "Running" {
                running_agents.insert(role);
            }
        }

        for pod in pods.iter().filter(|pod| is_terminating(pod)) {
            let since = self.terminating_since.entry(uid_of(pod).to_owned()).or_insert_with(Instant::now);
            let has_exited = since.elapsed() >= self.stop_time;
            let lacks_agent = agents_needed_by(pod)
                .iter()
                .any(|role| self.installed_agents.contains(*role) && !running_agents.contains(role));
            if has_exited && !lacks_agent {
                api.delete_without_grace(pod);
            }
        }
    }

    /// Without heartbeats, the control plane marks the Node and its pods as not ready.
    fn send_heartbeat(&mut self, api: &Api) {
        if self.last_heartbeat.is_some_and(|sent| sent.elapsed() < HEARTBEAT_INTERVAL) {
            return;
        }
        let spec = json!({"holderIdentity": self.node, "leaseDurationSeconds": 40, "renewTime": now()});
        if api.apply(&lease("kube-node-lease", &self.node).with(json!({"spec": spec}))).is_ok() {
            self.last_heartbeat = Some(Instant::now());
        }
    }
}

/// A Lease takes a time only with exactly six decimals.
fn now() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}

/// The network agent removes a pod's interface, and the CSI node plugin unmounts its volumes.
fn agents_needed_by(pod: &Value) -> Vec<&'static str> {
    let mut roles = Vec::new();
    if pod["spec"]["hostNetwork"] != true {
        roles.push(NETWORK_AGENT);
    }

    let volumes = items(&pod["spec"], "volumes");
    if volumes.iter().any(|volume| volume["csi"].is_object() || volume["persistentVolumeClaim"].is_object()) {
        roles.push(STORAGE_AGENT);
    }
    roles
}

/// Pods become ready, and those that run once succeed. A pod whose image is called `failing` fails.
pub(super) fn start_pending_pods(api: &Api, nodes: &Nodes) {
    for pod in api.select("v1", "Pod", "", "fieldSelector=status.phase%3DPending") {
        let first_node = nodes.lock().unwrap().first().cloned();
        match first_node {
            Some(first_node) if text(&pod, "/spec/nodeName").is_empty() => bind(api, &pod, &first_node),
            _ => {
                api.set_status(&pod, status_once_started(&pod));
            }
        }
    }
}

fn bind(api: &Api, pod: &Value, default_node: &str) {
    let node = pod.pointer(REQUIRED_NODE).and_then(Value::as_str).unwrap_or(default_node);
    let binding = object("v1", "Binding", text(pod, "/metadata/namespace"), name_of(pod));
    api.create(&binding.with(json!({"target": {"kind": "Node", "name": node}})));
}

fn status_once_started(pod: &Value) -> Value {
    let is_failing = text(pod, "/spec/containers/0/image").contains("failing");
    let runs_once = pod["spec"]["restartPolicy"] != "Always";

    if runs_once {
        return json!({"phase": if is_failing { "Failed" } else { "Succeeded" }});
    }
    if is_failing {
        let container = json!({
            "name": "main",
            "image": "failing",
            "imageID": "",
            "ready": false,
            "restartCount": 5,
            "state": {"waiting": {"reason": "CrashLoopBackOff"}},
        });
        return json!({"phase": "Running", "containerStatuses": [container]});
    }
    json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]})
}
