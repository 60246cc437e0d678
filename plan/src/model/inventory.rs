//! The one form that every target takes: a list of members, and how to tell that a live object is still one.

use foldhash::HashSet;

use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::object::Object;
use crate::model::manifest::Manifest;
use crate::model::marks::Mark;
use crate::model::policy::Policy;
use crate::model::target::Source;
use crate::model::warning::Warning;

/// What an object is to its installation.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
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
    ControllerOwnedRecord,
    /// A part of the installer itself, deleted after all that it ran.
    InstallerComponent,
}

impl MemberRole {
    /// Whether the installation's author or the user listed it, as opposed to the installer's own bookkeeping.
    pub fn is_declared(self) -> bool {
        matches!(self, Self::Member | Self::Pinned)
    }
}

#[derive(Clone, Debug)]
pub struct Member {
    pub id: ObjectRef,
    pub uid: Option<Uid>,
    pub policy: Policy,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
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

#[derive(Clone, Debug)]
pub struct Inventory {
    pub source: Source,
    pub mark: Option<Mark>,
    pub members: Vec<Member>,
    /// The installation that this one was found in.
    pub parent: Option<Source>,
    /// The UID of the installer's object, for a [`Source::InstallerObject`].
    pub installer_object: Option<Uid>,
    /// Installations that are part of this one, the newest first.
    pub includes: Vec<Source>,
    /// Installations that must outlive this one.
    pub depends_on: Vec<Source>,
    pub other_cluster: Option<OtherCluster>,
    /// These are never copied into a journal, because hook manifests may hold secrets.
    pub hooks: Vec<HookRun>,
    pub warnings: Vec<Warning>,
}

impl Inventory {
    pub fn new(source: Source, mark: Option<Mark>, members: Vec<Member>) -> Self {
        Self {
            source,
            mark,
            members,
            parent: None,
            installer_object: None,
            includes: Vec::new(),
            depends_on: Vec::new(),
            other_cluster: None,
            hooks: Vec::new(),
            warnings: Vec::new(),
        }
    }

    pub fn of_installer_object(object: &Object, mark: Option<Mark>, members: Vec<Member>) -> Self {
        let mut inventory = Self::new(Source::InstallerObject(object.id.clone()), mark, members);
        inventory.installer_object = Some(object.uid.clone());
        inventory
    }

    pub fn in_other_cluster(object: &Object, evidence: &'static str) -> Self {
        let mut inventory = Self::of_installer_object(object, None, Vec::new());
        inventory.other_cluster = Some(OtherCluster { evidence });
        inventory
    }

    /// Adds the members that an earlier reading had, since an installer may forget them before they are gone.
    pub fn remembering(mut self, earlier: &Self) -> Self {
        // A mark that was inferred from the members must not change as they are deleted.
        let is_same_object = self.installer_object.is_some() && self.installer_object == earlier.installer_object;
        if is_same_object && earlier.mark.is_some() {
            self.mark.clone_from(&earlier.mark);
        }

        let forgotten: Vec<_> = earlier.includes.iter().filter(|part| !self.includes.contains(part)).cloned().collect();
        self.includes.splice(..0, forgotten);

        if self.mark == earlier.mark {
            let listed: HashSet<ObjectRef> = self.members.iter().map(|member| member.id.clone()).collect();
            self.members.extend(earlier.members.iter().filter(|member| !listed.contains(&member.id)).cloned());
        }
        self
    }
}
