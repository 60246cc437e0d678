//! The identity of something outside the cluster that objects stand for.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::k8s::identity::{GroupKind, Name, ObjectRef};
use crate::k8s::kinds::LEASE;
use crate::util::digest::digest;
use crate::util::text::excerpt;

/// Objects with equal keys stand for the same external resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ExternalKey {
    pub kind: GroupKind,
    pub name: Name,
}

impl ExternalKey {
    /// The Lease under which runs in any namespace, and of any version, take turns. Its name never changes.
    pub fn lock(&self) -> ObjectRef {
        let text = format!("{}.{} {}", self.kind.kind, self.kind.group, self.name);
        ObjectRef::new(LEASE, "default", &format!("unwind.backend.{}", digest(text.as_bytes())))
    }
}

impl fmt::Display for ExternalKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&excerpt(&self.name))
    }
}
