//! One object that a teardown has reached.

use std::sync::Arc;

use crate::installers;
use crate::k8s::identity::ObjectRef;
use crate::k8s::object::LiveObject;
use crate::model::inventory::MemberRole;
use crate::model::keep::{KeepReason, KeptObject};
use crate::model::marks::Mark;
use crate::model::origin::{Origin, Root};
use crate::model::policy::Policy;
use crate::model::target::Source;
use crate::snapshot::read::Failure;

#[derive(Clone)]
pub struct ScopeEntry {
    pub object: LiveObject,
    pub origin: Origin,
    pub root: Arc<Root>,
    pub policy: Policy,
    /// The mark of the inventory that lists it.
    pub mark: Option<Arc<Mark>>,
    /// If this is set, `object` is only a placeholder.
    pub unreadable: Option<Failure>,
}

impl ScopeEntry {
    /// An object that comes along with a root. It inherits only how long it is waited for.
    pub fn under(root: &Arc<Root>, object: &LiveObject, origin: Origin) -> Self {
        let inherited =
            Policy { wait_deleted: root.policy.wait_deleted, timeout: root.policy.timeout, ..Policy::default() };
        let policy = installers::policy_of(&object.labels, &object.annotations).over(&inherited);
        Self { object: object.clone(), origin, root: root.clone(), policy, mark: None, unreadable: None }
    }

    /// An object that is a root itself.
    pub fn rooted(
        object: &LiveObject,
        origin: Origin,
        source: &Source,
        role: Option<MemberRole>,
        recorded: &Policy,
    ) -> Self {
        let policy = installers::policy_of(&object.labels, &object.annotations).over(recorded);
        let root = Arc::new(Root { id: object.id.clone(), source: source.clone(), policy: policy.clone(), role });
        Self { object: object.clone(), origin, root, policy, mark: None, unreadable: None }
    }

    /// A root that no inventory lists.
    pub fn unlisted(object: &LiveObject, origin: Origin, source: &Source) -> Self {
        Self::rooted(object, origin, source, None, &Policy::default())
    }

    pub fn id(&self) -> &ObjectRef {
        &self.object.id
    }

    /// Whether the user named this very object.
    pub fn is_target(&self) -> bool {
        matches!(&self.root.source, Source::Object(id) if id == self.id())
    }
}

pub struct KeptEntry {
    pub entry: ScopeEntry,
    pub reason: KeepReason,
}

impl KeptEntry {
    pub fn to_kept_object(&self) -> KeptObject {
        KeptObject { id: self.entry.id().clone(), uid: self.entry.object.uid.clone(), reason: self.reason.clone() }
    }
}
