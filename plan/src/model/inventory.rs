//! The one form that every target takes: a list of members, and how to tell that a live object is still one.

use foldhash::HashSet;
use serde::{Deserialize, Serialize};

use crate::installers::marks::Mark;
use crate::k8s::identity::{Name, ObjectRef, Uid};
use crate::k8s::object::Object;
use crate::model::manifest::Manifest;
use crate::model::policy::Policy;
use crate::model::target::Source;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum MemberRole {
    /// Belongs while it carries the installer's mark.
    #[default]
    Member,
    /// Named by the user, or found by a selector: belongs while it has the same UID.
    Pinned,
    /// An unmarked CRD that the installer would leave.
    LeftCrd,
    /// An unmarked object that a hook may have left.
    HookLeftover,
    /// The installer's own record, removed after the members.
    Record,
    /// A record that the installer's controller frees, removed after the installer's object.
    #[serde(rename = "remnant")]
    ControllerOwnedRecord,
    /// A part of the installer itself, removed after all that it ran.
    #[serde(rename = "machinery")]
    InstallerComponent,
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
    pub fn listed(id: ObjectRef, policy: Policy) -> Self {
        Self { id, uid: None, policy, role: MemberRole::Member }
    }

    pub fn live(object: &Object, role: MemberRole) -> Self {
        Self { id: object.id.clone(), uid: Some(object.uid.clone()), policy: Policy::default(), role }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum HookPhase {
    PreDelete,
    PostDelete,
}

impl HookPhase {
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

/// The hooks of one phase, in the order in which they run.
#[derive(Clone, Debug)]
pub struct HookRun {
    /// The record that they were read from.
    pub record: Uid,
    pub phase: HookPhase,
    pub hooks: Vec<Hook>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Inventory {
    pub source: Source,
    pub mark: Option<Mark>,
    pub members: Vec<Member>,
    /// The installation that this one was found in.
    #[serde(default)]
    pub parent: Option<Source>,
    /// The UID of the installer's object, for a [`Source::Holder`].
    #[serde(default)]
    pub holder: Option<Uid>,
    /// Installations that are part of this one, the last made first.
    #[serde(default)]
    pub includes: Vec<Source>,
    /// Installations that must outlive this one.
    #[serde(default)]
    pub depends_on: Vec<Source>,
    /// Why the members are not in this cluster.
    #[serde(skip)]
    pub remote: Option<Name>,
    /// Never copied into a journal: hook manifests may hold secrets.
    #[serde(skip)]
    pub hooks: Vec<HookRun>,
    #[serde(skip)]
    pub warnings: Vec<String>,
}

impl Inventory {
    pub fn new(source: Source, mark: Option<Mark>, members: Vec<Member>) -> Self {
        let (includes, depends_on, hooks, warnings) = Default::default();
        Self { source, mark, members, parent: None, holder: None, includes, depends_on, remote: None, hooks, warnings }
    }

    pub fn held_by(holder: &Object, mark: Option<Mark>, members: Vec<Member>) -> Self {
        Self { holder: Some(holder.uid.clone()), ..Self::new(Source::Holder(holder.id.clone()), mark, members) }
    }

    pub fn remote(holder: &Object, why: &str) -> Self {
        Self { remote: Some(why.into()), ..Self::held_by(holder, None, Vec::new()) }
    }

    /// Adds the members that an earlier reading had, since an installer may forget them before they are gone.
    pub fn remembering(mut self, earlier: &Self) -> Self {
        // A mark that was inferred from the members must not change as they go.
        if self.holder.is_some() && self.holder == earlier.holder && earlier.mark.is_some() {
            self.mark.clone_from(&earlier.mark);
        }
        let forgotten: Vec<_> = earlier.includes.iter().filter(|part| !self.includes.contains(part)).cloned().collect();
        self.includes.splice(..0, forgotten);
        if self.mark == earlier.mark {
            let listed: HashSet<_> = self.members.iter().map(|member| member.id.clone()).collect();
            self.members.extend(earlier.members.iter().filter(|member| !listed.contains(&member.id)).cloned());
        }
        self
    }
}
