//! What an installation's record lists: members and hooks.

use serde::{Deserialize, Serialize};

use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::object::Object;
use crate::model::manifest::Manifest;
use crate::model::policy::Policy;

/// What an object is to its installation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum MemberRole {
    /// It belongs while it carries the installer's mark.
    #[default]
    Member,
    /// The user named it, or a selector found it. It belongs while it has the same UID.
    Pinned,
    /// An unmarked CRD that the installer would leave.
    LeftCrd,
    /// An unmarked object that a hook may have left.
    HookLeftover,
    /// The installer's own record, deleted after the members.
    Record,
    /// A record that the installer's controller frees, deleted after the installer's object.
    #[serde(rename = "remnant")]
    ControllerOwnedRecord,
    /// A part of the installer itself, deleted after all that it ran.
    #[serde(rename = "machinery")]
    InstallerComponent,
}

impl MemberRole {
    /// Whether the installation's author or the user listed it, as opposed to the installer's own bookkeeping.
    pub fn is_declared(self) -> bool {
        matches!(self, Self::Member | Self::Pinned)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Member {
    pub id: ObjectRef,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub uid: Option<Uid>,
    #[serde(default)]
    pub policy: Policy,
    #[serde(default)]
    pub role: MemberRole,
}

impl Member {
    /// A member that a record lists by name.
    pub fn listed(id: ObjectRef, policy: Policy) -> Self {
        Self { id, uid: None, policy, role: MemberRole::Member }
    }

    /// A member that is this very object.
    pub fn live(object: &Object, role: MemberRole) -> Self {
        Self { id: object.id.clone(), uid: Some(object.uid.clone()), policy: Policy::default(), role }
    }

    /// Whether this is a CRD that was found in the cluster. One that a record lists is known only by its name.
    pub fn is_inferred_crd(&self) -> bool {
        self.role == MemberRole::LeftCrd && self.uid.is_some()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HookPhase {
    PreDelete,
    PostDelete,
}

impl HookPhase {
    /// Helm's name for the phase.
    pub fn word(self) -> &'static str {
        match self {
            Self::PreDelete => "pre-delete",
            Self::PostDelete => "post-delete",
        }
    }
}

#[derive(Clone, Debug)]
pub struct Hook {
    pub id: ObjectRef,
    pub manifest: Manifest,
    pub delete_on_success: bool,
    pub delete_on_failure: bool,
}

/// One phase of the hooks in one record. It is run at most once.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HookRunId {
    pub record: Uid,
    pub phase: HookPhase,
}

/// The hooks of one phase, in the order in which they run. There is at least one.
#[derive(Clone, Debug)]
pub struct HookRun {
    pub id: HookRunId,
    pub hooks: Vec<Hook>,
}

/// Why an installation's members are not in this cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct OtherCluster {
    pub evidence: &'static str,
}
