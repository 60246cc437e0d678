//! What a teardown is asked to do.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::k8s::identity::{Name, ObjectRef, Uid};
use crate::k8s::selector::Selector;
use crate::model::marks::{Holder, InstallerId};
use crate::model::options::{Include, Options};
use crate::model::policy::Policy;
use crate::model::release::ReleaseId;
use crate::model::target::{Target, TargetKey};

/// One member in the record of a release.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct RecordEntry {
    pub id: ObjectRef,
    /// `None` until the object has been applied.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<Uid>,
    #[serde(default)]
    pub policy: Policy,
}

/// What a release that continues to exist no longer has.
#[derive(Clone, Debug)]
pub struct Prune {
    pub release: ReleaseId,
    pub members: Vec<RecordEntry>,
    /// The components that it no longer uses.
    pub dropped: BTreeSet<Name>,
    /// What the release still has. None of it is deleted, whatever else leads to it.
    pub input: Arc<BTreeSet<ObjectRef>>,
}

impl Prune {
    pub fn is_empty(&self) -> bool {
        self.members.is_empty() && self.dropped.is_empty()
    }
}

/// Chooses targets by label and age.
#[derive(Clone, Debug)]
pub struct Selection {
    pub among: Among,
    pub selector: Selector,
    pub older_than: Option<Duration>,
    /// When the run has chosen or confirmed its targets. Ages count up to then.
    pub made_at: Option<Timestamp>,
    /// `None` means all.
    pub namespace: Option<Name>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Among {
    /// The kind is a word that only the cluster can resolve.
    Objects(String),
    /// The labels and the age are those of an installation's records.
    Installations(InstallerId),
}

impl Among {
    /// As a command line has it.
    pub fn word(&self) -> String {
        match self {
            Self::Objects(kind) => kind.clone(),
            Self::Installations(installer) => format!("{}:", installer.word()),
        }
    }
}

impl Selection {
    /// A later run selects fewer targets, and must still find the journal.
    pub fn key(&self) -> TargetKey {
        TargetKey(format!("{} -l {} -n {}", self.among.word(), self.selector, self.namespace.as_deref().unwrap_or("*")))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub targets: Vec<Target>,
    pub prune: Option<Prune>,
    pub options: Options,
    /// The selector that chose the targets. It takes their place in the name of the journal.
    pub selection: Option<Selection>,
    /// The targets are leftovers of these, and are kept if one of them is installed again.
    pub uninstalled: BTreeSet<Holder>,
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
            return vec![selection.key()];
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
