//! What the status of a workload or a pod says about a rollout that is failing.

use jiff::{SignedDuration, Timestamp};
use serde_json::Value;

use super::identity::ObjectRef;
use crate::util::json::Lookup;
use crate::util::text::excerpt;

/// A container waits for these reasons during every normal start.
const NORMAL_WAITS: [&str; 2] = ["ContainerCreating", "PodInitializing"];
/// A container that has run for longer than this is in no crash loop.
const LONGEST_LOOP: SignedDuration = SignedDuration::from_secs(60);
/// Times have whole seconds, and the kubelet reports an exit a moment later.
const REPORT_DELAY: SignedDuration = SignedDuration::from_secs(6);

#[derive(Debug)]
pub struct Rollout {
    /// The controller has seen the current spec.
    pub is_observed: bool,
    /// The revision that a StatefulSet's new pods get.
    pub update_revision: Option<Box<str>>,
    pub failure: Option<Box<Failure>>,
    pub restart: Option<Box<Restart>>,
}

/// Why a pod does not run, or why a controller cannot create one. The texts are safe to print.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    /// Kubernetes' own word for it, such as `ImagePullBackOff`.
    pub reason: String,
    pub message: String,
    pub evidence: Evidence,
}

/// A container that runs again after it has crashed soon after its start. It is ready in every moment for which it runs.
#[derive(Clone, Debug)]
pub struct Restart {
    pub failure: Failure,
    /// If it still runs then, it has lasted clearly longer than before.
    pub has_recovered_at: Timestamp,
}

/// Where the user can learn more.
#[derive(Clone, Debug, PartialEq)]
pub enum Evidence {
    /// No container has run, so there is no log.
    Events,
    /// The pod has failed, and its status does not say in which container.
    AllLogs,
    Log {
        container: String,
    },
    /// The container is waiting to restart.
    PreviousLog {
        container: String,
    },
}

/// A failure, and the pod or the controller that has it.
#[derive(Clone, Debug, PartialEq)]
pub struct FailingObject {
    pub object: ObjectRef,
    pub failure: Failure,
}

impl Rollout {
    pub fn parse(body: &Value) -> Self {
        Self {
            is_observed: body.number("/status/observedGeneration") >= body.number("/metadata/generation"),
            update_revision: body.text("/status/updateRevision").map(Into::into),
            failure: failure_of(body).map(Box::new),
            restart: body.items("/status/containerStatuses").iter().find_map(restart_of).map(Box::new),
        }
    }
}

impl Failure {
    fn without_log(state: &Value) -> Self {
        Self {
            reason: excerpt(state.str("/reason")),
            message: excerpt(state.str("/message")),
            evidence: Evidence::Events,
        }
    }
}

fn failure_of(body: &Value) -> Option<Failure> {
    if let Some(condition) = body.condition("ReplicaFailure")
        && condition["status"] == "True"
    {
        return Some(Failure::without_log(condition));
    }
    if let Some(condition) = body.condition("PodScheduled")
        && condition["status"] == "False"
    {
        return Some(Failure::without_log(condition));
    }

    let has_failed = body.str("/status/phase") == "Failed";
    if has_failed && body.text("/status/reason").is_some() {
        // The kubelet has evicted or rejected the pod, which explains whatever its containers report.
        return Some(Failure::without_log(&body["status"]));
    }

    let containers = body.items("/status/initContainerStatuses").iter().chain(body.items("/status/containerStatuses"));
    for container in containers {
        if let Some(failure) = container_failure(container) {
            return Some(failure);
        }
    }

    if has_failed {
        return Some(Failure { reason: "Failed".into(), message: String::new(), evidence: Evidence::AllLogs });
    }
    None
}

fn container_failure(status: &Value) -> Option<Failure> {
    let container = status.str("/name").to_owned();

    let terminated = status.at("/state/terminated");
    if let Some(message) = describe_exit(&container, terminated) {
        let reason = excerpt(terminated.text("/reason").unwrap_or("Error"));
        return Some(Failure { reason, message, evidence: Evidence::Log { container } });
    }

    let waiting = status.at("/state/waiting");
    match waiting.text("/reason")? {
        reason if NORMAL_WAITS.contains(&reason) => None,
        reason @ "CrashLoopBackOff" => Some(Failure {
            reason: reason.into(),
            message: describe_exit(&container, status.at("/lastState/terminated")).unwrap_or_default(),
            evidence: Evidence::PreviousLog { container },
        }),
        _ => Some(Failure::without_log(waiting)),
    }
}

fn restart_of(status: &Value) -> Option<Restart> {
    let time = |pointer| status.text(pointer)?.parse::<Timestamp>().ok();
    let container = status.str("/name").to_owned();
    let message = describe_exit(&container, status.at("/lastState/terminated"))?;
    let lasted = time("/lastState/terminated/finishedAt")?.duration_since(time("/lastState/terminated/startedAt")?);
    if lasted > LONGEST_LOOP {
        return None;
    }

    let has_recovered_at =
        time("/state/running/startedAt")?.checked_add(lasted.max(SignedDuration::ZERO) * 2 + REPORT_DELAY).ok()?;
    let failure = Failure { reason: "Restarted".into(), message, evidence: Evidence::PreviousLog { container } };
    Some(Restart { failure, has_recovered_at })
}

/// Returns `None` unless the container has exited with an error. Its own message is left out, as it may hold a secret.
fn describe_exit(container: &str, terminated: &Value) -> Option<String> {
    let code = terminated.number("/exitCode").filter(|code| *code != 0)?;
    let suffix = if terminated["reason"] == "OOMKilled" { " because it ran out of memory" } else { "" };
    Some(excerpt(&format!("container {container} exited with code {code}{suffix}")))
}
