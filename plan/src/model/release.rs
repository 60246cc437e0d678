//! The name of a release of unwind's own, and the marks that its members carry.
//!
//! Marks and field managers are stored on objects, so their spelling never changes.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::k8s::identity::{Name, is_dns_label, is_dns_subdomain};
use crate::k8s::object::Object;
use crate::util::digest::digest;
use crate::util::text::printable;

/// The annotation that names the release of an object that is not shared.
pub const RELEASE_MARK: &str = "unwind.dev/release";
/// Each holder of a shared object writes an annotation of its own, so that holders never contend for one field.
pub const HOLDER_PREFIX: &str = "holders.unwind.dev/";
/// The annotation that lists the other installers' marks that an object had when a release applied it.
pub const ADOPTED_FROM: &str = "unwind.dev/adopted-from";
pub const MANAGER_PREFIX: &str = "unwind/";

/// Leaves room for a prefix and a shard suffix in an object name of 253 bytes.
const LONGEST_NAME: usize = 200;
const LONGEST_MANAGER: usize = 128;
/// The field manager of all that unwind writes, other than the members of a release.
pub const MANAGER: &str = "unwind";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ReleaseId {
    pub namespace: Name,
    pub name: Name,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error(
    "\"{}\" is not a release name: use up to {LONGEST_NAME} lower-case letters, digits, '-' and '.', with a letter or digit at each end",
    printable(.0)
)]
pub struct BadReleaseName(String);

impl ReleaseId {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn checked(namespace: &str, name: &str) -> Result<Self, BadReleaseName> {
        if name.len() > LONGEST_NAME || !is_dns_subdomain(name) {
            return Err(BadReleaseName(name.into()));
        }
        Ok(Self::new(namespace, name))
    }

    /// Another release in the same namespace.
    pub fn sibling(&self, name: &str) -> Self {
        Self { namespace: self.namespace.clone(), name: name.into() }
    }

    /// The value of the annotation that marks a member.
    pub fn mark(&self) -> String {
        format!("{}/{}", self.namespace, self.name)
    }

    fn from_mark(mark: &str) -> Option<Self> {
        let (namespace, name) = mark.split_once('/')?;
        if !is_dns_label(namespace) || !is_dns_subdomain(name) {
            return None;
        }
        Some(Self::new(namespace, name))
    }

    /// The key of the annotation by which this release holds a shared object.
    pub fn holder_key(&self) -> String {
        format!("{HOLDER_PREFIX}{}", digest(self.mark().as_bytes()))
    }

    /// The field manager under which this release applies.
    pub fn manager(&self) -> String {
        let mut manager = format!("{MANAGER_PREFIX}{}", self.mark());
        if manager.len() > LONGEST_MANAGER {
            let suffix = format!("-{}", digest(manager.as_bytes()));
            manager.truncate(manager.floor_char_boundary(LONGEST_MANAGER - suffix.len()));
            manager.push_str(&suffix);
        }
        manager
    }

    /// Whether the object has this release's mark and was written by it.
    pub fn has_applied(&self, object: &Object) -> bool {
        object.is_managed_by(&self.manager()) && marked_by(object).any(|marked| marked == *self)
    }
}

impl fmt::Display for ReleaseId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", printable(&self.namespace), printable(&self.name))
    }
}

/// The releases whose marks an object carries. Operators copy annotations, so a mark alone proves nothing.
pub fn marked_by(object: &Object) -> impl Iterator<Item = ReleaseId> {
    let marks = object.annotations.iter().filter(|(key, _)| *key == RELEASE_MARK || key.starts_with(HOLDER_PREFIX));
    marks.filter_map(|(_, value)| ReleaseId::from_mark(value))
}
