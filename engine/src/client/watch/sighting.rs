//! What a wait knows about an object.

use std::sync::Arc;

use kube_unwind_plan::k8s::identity::{GroupKind, Uid};
use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::k8s::readiness::{self, Readiness};
use kube_unwind_plan::util::json::Lookup;
use serde_json::Value;
use tokio::time::Instant;

use crate::client::missing_uid;
use crate::client::objects::{is_terminating, uid_of};

/// One state of an object.
#[derive(Clone)]
pub struct Sighting {
    pub uid: Uid,
    pub terminating: bool,
    /// Always ready when only the metadata is watched.
    pub readiness: Readiness,
    /// A custom resource with only its status.
    pub status: Arc<Value>,
    /// Whether it is a Job or a pod that has succeeded.
    pub has_completed: bool,
}

impl Sighting {
    pub(super) fn of(kind: &GroupKind, object: &Value, depth: Depth) -> Self {
        Self {
            uid: missing_uid::substitute_for(kind, object).unwrap_or_else(|| uid_of(object)),
            terminating: is_terminating(object),
            readiness: if depth == Depth::Full { readiness::of(kind, object) } else { Readiness::Ready },
            status: Arc::new(readiness::only_status(kind, object)),
            has_completed: object.has_condition("Complete") || object.str("/status/phase") == "Succeeded",
        }
    }
}

/// When the caller last saw an object.
#[derive(Clone, Copy)]
pub struct Since {
    /// Its resourceVersion, if a request has only just returned it.
    pub version: Option<u64>,
    /// A moment at which the object had not changed yet.
    pub at: Instant,
}

impl Since {
    /// For an object that the server returned to a request that was sent at `sent`.
    pub fn written(object: &Value, sent: Instant) -> Self {
        Self { version: version_of(object), at: sent }
    }
}

/// Returns `None` if the resourceVersion is not a number, which an aggregated API server is free to do.
pub(super) fn version_of(object: &Value) -> Option<u64> {
    object.str("/metadata/resourceVersion").parse().ok()
}
