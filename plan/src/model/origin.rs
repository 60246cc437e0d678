//! How an object came into a teardown.

use super::inventory::MemberRole;
use super::policy::Policy;
use super::target::Source;
use crate::k8s::identity::ObjectRef;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// An inventory lists it.
    Member,
    /// Its owners are deleted.
    Descendant,
    /// It is in a namespace, or of a CRD, that is deleted.
    Contents,
    /// It is nobody's data and would be created again, so it is deleted with its namespace.
    Housekeeping,
    /// A PVC made from a StatefulSet's template.
    TemplatePvc,
    /// A PersistentVolume that its storage driver deletes once its PVC is gone.
    Reclaimed,
    /// Somebody else's object that cannot work without what is deleted.
    Dependent,
    /// Somebody else's object that is terminating, and still needs a controller that is deleted.
    AlreadyTerminating,
    /// It was made for its root without an owner reference, as Endpoints are for a Service.
    Companion,
    /// The operator of its root has made it, and may delete it. The run only waits for that, and only for a while.
    MadeFor,
    /// It is kept, and only edited.
    Kept,
}

/// The member at the top of an object's tree of owners.
#[derive(Clone, Debug)]
pub struct Root {
    pub id: ObjectRef,
    pub source: Source,
    pub policy: Policy,
    /// `None` for an object that no inventory lists.
    pub role: Option<MemberRole>,
}

impl Root {
    /// The same root, moved down to one of the objects under it.
    pub fn moved_to(&self, id: &ObjectRef) -> Self {
        Self { id: id.clone(), ..self.clone() }
    }
}
