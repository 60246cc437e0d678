//! Controllers that have no finalizer, and notice a deletion only at their next poll.

use std::time::Duration;

use crate::k8s::kinds::{POD, REPLICA_SET};
use crate::k8s::object::Object;
use crate::k8s::workload::{Container, VariableValue};
use crate::model::policy::LINGER;
use crate::util::duration;

const EXTERNAL_DNS_INTERVAL: Duration = Duration::from_secs(60);

/// How long a workload has to keep running after what it watches is gone. For most, that is zero.
pub fn linger(object: &Object) -> Duration {
    let Some(pods) = object.workload() else { return Duration::ZERO };
    let copies_its_owner = matches!(object.id.kind.parts(), POD | REPLICA_SET) && !object.owners.is_empty();
    if copies_its_owner || object.terminating || pods.finished || pods.replicas == Some(0) {
        return Duration::ZERO;
    }
    if let Some(declared) = object.annotations.get(LINGER)
        && let Ok(linger) = duration::parse(declared)
    {
        return linger;
    }

    let interval = pods.containers.iter().filter_map(external_dns_interval).max().unwrap_or_default();
    // The poll itself takes time too.
    interval.saturating_add(interval / 4)
}

/// `None` unless the container is an external-dns that removes records.
fn external_dns_interval(container: &Container) -> Option<Duration> {
    let program = container.image.rsplit('/').next()?.split([':', '@']).next()?;
    if program != "external-dns" || setting(container, "policy").is_some_and(|policy| policy != "sync") {
        return None;
    }
    if container.arguments.iter().any(|argument| matches!(&**argument, "--once" | "--dry-run")) {
        return None;
    }
    let interval = setting(container, "interval").and_then(|text| duration::parse(text).ok());
    Some(interval.unwrap_or(EXTERNAL_DNS_INTERVAL))
}

/// The value of a flag of external-dns, or of the environment variable that stands for it.
fn setting<'c>(container: &'c Container, name: &str) -> Option<&'c str> {
    let flag = format!("--{name}");
    for (position, argument) in container.arguments.iter().enumerate() {
        if **argument == *flag {
            return container.arguments.get(position + 1).map(|value| &**value);
        }
        if let Some((key, value)) = argument.split_once('=')
            && key == flag
        {
            return Some(value);
        }
    }
    match container.variable(&format!("EXTERNAL_DNS_{}", name.to_uppercase())) {
        VariableValue::Literal(value) => Some(value),
        VariableValue::NotListed | VariableValue::FromAnotherObject => None,
    }
}
