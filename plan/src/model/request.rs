//! What a teardown is asked to do.

use std::collections::BTreeSet;

use crate::k8s::identity::{Name, ObjectRef, Uid};
use crate::model::options::{Include, Options};
use crate::model::policy::Policy;
use crate::model::release::ReleaseId;
use crate::model::target::{Target, TargetKey};

/// One member in the record of a release.
#[derive(Clone, Debug, PartialEq)]
pub struct RecordEntry {
    pub id: ObjectRef,
    /// `None` until the object has been applied.
    pub uid: Option<Uid>,
    pub policy: Policy,
}

/// What a release that continues to exist no longer has.
#[derive(Clone, Debug)]
pub struct Prune {
    pub release: ReleaseId,
    pub members: Vec<RecordEntry>,
    /// The components that it no longer uses.
    pub dropped: BTreeSet<Name>,
}

impl Prune {
    pub fn is_empty(&self) -> bool {
        self.members.is_empty() && self.dropped.is_empty()
    }
}

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub targets: Vec<Target>,
    pub prune: Option<Prune>,
    pub options: Options,
    /// The selector that chose the targets. It takes their place in the name of the journal.
    pub selection: Option<TargetKey>,
}

impl Request {
    pub fn new(targets: Vec<Target>, options: Options) -> Self {
        let mut request = Self { targets, options, ..Self::default() };
        if request.empties_cluster() && !request.options.include.contains(&Include::All) {
            request.options.include.push(Include::All);
        }
        request
    }

    pub fn empties_cluster(&self) -> bool {
        self.targets.iter().any(|target| matches!(target, Target::Cluster { .. }))
    }

    pub fn keys(&self) -> Vec<TargetKey> {
        if let Some(selection) = &self.selection {
            return vec![selection.clone()];
        }
        let mut keys: Vec<TargetKey> = self.targets.iter().map(Target::key).collect();
        if let Some(prune) = &self.prune {
            keys.push(TargetKey::of_prune(&prune.release));
        }
        keys
    }

    pub fn pruned_members(&self) -> &[RecordEntry] {
        self.prune.as_ref().map_or(&[], |prune| &prune.members)
    }

    /// Whether this is a prune by which `user` stops using `component`.
    pub fn drops_component(&self, user: &ReleaseId, component: &ReleaseId) -> bool {
        self.prune.as_ref().is_some_and(|prune| prune.release == *user && prune.dropped.contains(&component.name))
    }
}
