//! The Lease object, as we read it and as we write it.

use std::time::Duration;

use jiff::Timestamp;
use kube_unwind_plan::k8s::identity::{ObjectRef, Uid};
use kube_unwind_plan::k8s::kinds::LEASE;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::client::ClientError;

/// How long our own Leases last without a renewal.
pub const LEASE_DURATION: Duration = Duration::from_secs(10);

#[derive(Clone, Deserialize)]
pub struct Lease {
    metadata: Metadata,
    #[serde(default)]
    spec: Spec,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    uid: String,
    resource_version: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    holder_identity: Option<String>,
    lease_duration_seconds: Option<u64>,
}

impl Lease {
    pub fn parse(object: Value) -> Result<Self, ClientError> {
        serde_json::from_value(object)
            .map_err(|source| ClientError::MalformedObjects { kind: LEASE.into(), source: source.into() })
    }

    pub fn uid(&self) -> Uid {
        self.metadata.uid.as_str().into()
    }

    pub fn version(&self) -> &str {
        &self.metadata.resource_version
    }

    /// Empty if nobody holds it.
    pub fn holder(&self) -> &str {
        self.spec.holder_identity.as_deref().unwrap_or_default()
    }

    /// How long its holder counts on it after each renewal.
    pub fn duration(&self) -> Duration {
        self.spec.lease_duration_seconds.map_or(LEASE_DURATION, Duration::from_secs)
    }

    /// A patch that gives the Lease to `holder` from `now`, unless it has changed since it was read.
    pub fn patch_for(&self, holder: &str, now: Timestamp) -> Value {
        json!({
            "metadata": {"uid": self.metadata.uid, "resourceVersion": self.metadata.resource_version},
            "spec": spec(holder, now),
        })
    }
}

pub fn new_lease(id: &ObjectRef, holder: &str, now: Timestamp) -> Value {
    json!({"metadata": {"name": id.name}, "spec": spec(holder, now)})
}

fn spec(holder: &str, now: Timestamp) -> Value {
    json!({
        "holderIdentity": holder,
        "leaseDurationSeconds": LEASE_DURATION.as_secs(),
        "renewTime": format!("{now:.6}"),
    })
}
