//! A request and its approval, kept for a later run.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::k8s::identity::{Name, ObjectRef, Uid};
use crate::model::request::Request;
use crate::model::target::Source;

/// Tells one cluster from another.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClusterIdentity {
    /// The UID of the Namespace `kube-system`, if the caller may read it.
    pub uid: Option<Uid>,
    pub server: String,
    /// It is only shown. Two people may have different names for one cluster.
    pub context: String,
}

impl ClusterIdentity {
    /// An address can be reused, and a cluster can have several, so it counts only if a UID is not known.
    pub fn is_same_as(&self, other: &Self) -> bool {
        match (&self.uid, &other.uid) {
            (Some(ours), Some(theirs)) => ours == theirs,
            _ => self.server == other.server,
        }
    }
}

#[derive(Clone, Debug)]
pub struct SavedPlan {
    pub cluster: ClusterIdentity,
    pub request: Request,
    pub objects: Vec<ApprovedObject>,
    /// What was shown without a UID: hooks, and members that could not be read.
    pub names: BTreeSet<ObjectRef>,
    pub kept: BTreeSet<ObjectRef>,
    pub installations: BTreeSet<Source>,
    pub components: BTreeSet<Source>,
    /// The codes of the checks that could not be made, and `CODE/GROUP` for each API group that was down for one.
    pub not_checked: BTreeSet<String>,
    /// It is set if the objects were chosen for being leftovers. They are deleted only if they still are.
    pub leftovers: Option<LeftoverSearch>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LeftoverSearch {
    /// `None` means the whole cluster.
    pub namespace: Option<Name>,
}

/// An object that was shown as deleted, or as deleted with its last holder.
#[derive(Clone, Debug, PartialEq)]
pub struct ApprovedObject {
    pub id: ObjectRef,
    pub uid: Uid,
    /// Its deletion was shown to destroy a disk or an external resource, or to be able to.
    pub destroys: bool,
    /// It was shown as kept for its other holders.
    pub is_shared: bool,
    /// Its owners' UIDs and the installations that had marked it. Format 1 does not have these.
    pub holders: Option<BTreeSet<String>>,
}
