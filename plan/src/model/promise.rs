//! A deletion that the guard has put off, and will make for whoever asked for it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::propagation::Propagation;

/// A request's `userInfo`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Requester {
    pub username: String,
    pub uid: String,
    pub groups: Vec<String>,
    pub extra: BTreeMap<String, Vec<String>>,
}

impl Requester {
    /// The garbage collector and the namespace controller, which repeat a deletion until it is made.
    pub fn is_control_plane(&self) -> bool {
        let controller = self.username.strip_prefix("system:serviceaccount:kube-system:");
        matches!(controller, Some("generic-garbage-collector" | "namespace-controller"))
            || self.username == "system:kube-controller-manager"
    }
}

/// Its serialised form is format 1. Times are in Unix seconds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Promise {
    pub object: ObjectRef,
    pub uid: Uid,
    pub propagation: Option<Propagation>,
    pub requester: Requester,
    /// The installations that had marked the object.
    pub holders: BTreeSet<String>,
    /// The Helm record that listed it, if that was not being uninstalled.
    pub record: Option<Uid>,
    /// One of the objects that it waits for.
    pub blocker: ObjectRef,
    pub made: i64,
    /// The requester takes the object for deleted, or will never stop asking. So waiting in vain does not save it.
    pub is_final: bool,
    /// Until when the requester is expected to ask again. It would take a missing object for an error.
    pub due_back: i64,
    pub lapsed: Option<i64>,
}
