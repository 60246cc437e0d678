//! Pulumi's annotations. Pulumi keeps its state outside the cluster, so it is not an installer that unwind can read.

use std::time::Duration;

use crate::k8s::labels::StringMap;
use crate::k8s::propagation::Propagation;
use crate::model::policy::Policy;

pub fn policy(annotations: &StringMap) -> Policy {
    let mut policy = Policy::default();
    if let Some(text) = annotations.get("pulumi.com/deletionPropagationPolicy") {
        policy.propagation = Some(text.to_lowercase().parse().unwrap_or(Propagation::Foreground));
    }
    if annotations.has("pulumi.com/skipAwait", "true") {
        policy.wait_ready = Some(false);
    }
    if let Some(text) = annotations.get("pulumi.com/timeoutSeconds")
        && let Ok(seconds) = text.parse::<u32>()
    {
        policy.timeout = Some(Duration::from_secs(seconds.into()));
    }
    policy
}
