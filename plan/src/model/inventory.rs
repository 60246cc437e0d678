//! The one form that every target takes: a list of members, and how to tell that a live object is still one.

use foldhash::HashSet;

use super::marks::Mark;
use super::target::Source;
use super::warning::Warning;
use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::object::Object;
pub use crate::model::member::{Hook, HookPhase, HookRun, HookRunId, Member, MemberRole, OtherCluster};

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
    /// The order among its members and the installations that it includes. A journal does not store it.
    pub dependencies: Vec<Dependency>,
    pub other_cluster: Option<OtherCluster>,
    /// These are never copied into a journal, because hook manifests may hold secrets.
    pub hooks: Vec<HookRun>,
    pub warnings: Vec<Warning>,
}

/// Each part is an object or an installation.
#[derive(Clone, Debug)]
pub struct Dependency {
    pub part: Source,
    pub needs: Vec<Source>,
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
            dependencies: Vec::new(),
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
