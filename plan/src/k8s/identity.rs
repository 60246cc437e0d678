//! What objects and releases are called. An identity has no API version.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::k8s::kinds::{self, KnownKind};
use crate::util::text::printable;

pub type Name = Arc<str>;

/// A kind of object. The core group is the empty string.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct GroupKind {
    pub group: Name,
    pub kind: Name,
}

impl GroupKind {
    pub fn new(group: &str, kind: &str) -> Self {
        Self { group: group.into(), kind: kind.into() }
    }

    pub fn from_api_version(api_version: &str, kind: &str) -> Self {
        Self::new(api_version.rsplit_once('/').map_or("", |(group, _)| group), kind)
    }

    pub fn parts(&self) -> (&str, &str) {
        (&self.group, &self.kind)
    }

    pub fn is_custom(&self) -> bool {
        !kinds::BUILT_IN_GROUPS.contains(&&*self.group)
    }

    /// The kind as a command line names it without ambiguity.
    pub fn word(&self) -> String {
        let kind = self.kind.to_lowercase();
        if self.is_custom() { format!("{kind}.{}", self.group) } else { kind }
    }
}

impl From<KnownKind> for GroupKind {
    fn from((group, kind): KnownKind) -> Self {
        Self::new(group, kind)
    }
}

impl fmt::Display for GroupKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&printable(&self.kind))?;
        if self.is_custom() { write!(f, ".{}", printable(&self.group)) } else { Ok(()) }
    }
}

/// One object, by kind, namespace and name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ObjectRef {
    #[serde(flatten)]
    pub kind: GroupKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Name>,
    pub name: Name,
}

impl ObjectRef {
    /// An empty namespace means none.
    pub fn new(kind: impl Into<GroupKind>, namespace: &str, name: &str) -> Self {
        Self { kind: kind.into(), namespace: (!namespace.is_empty()).then(|| namespace.into()), name: name.into() }
    }

    pub fn is(&self, kind: KnownKind) -> bool {
        self.kind.parts() == kind
    }

    /// The namespace, or the empty string.
    pub fn ns(&self) -> &str {
        self.namespace.as_deref().unwrap_or("")
    }

    /// `namespace/name`, or the name alone, safe to print.
    pub fn path(&self) -> String {
        match &self.namespace {
            Some(namespace) => format!("{}/{}", printable(namespace), printable(&self.name)),
            None => printable(&self.name).into_owned(),
        }
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", printable(&self.kind.kind), self.path())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Uid(pub Name);

impl From<&str> for Uid {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

/// A release of ours.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct ReleaseId {
    pub namespace: Name,
    pub name: Name,
}

impl ReleaseId {
    /// Leaves room for a prefix and a shard suffix in an object name of 253 bytes.
    const MAX_NAME: usize = 200;
    const MAX_MANAGER: usize = 128;

    pub fn new(namespace: &str, name: &str) -> Self {
        Self { namespace: namespace.into(), name: name.into() }
    }

    pub fn checked(namespace: &str, name: &str) -> Result<Self, String> {
        if name.len() <= Self::MAX_NAME && is_subdomain(name) {
            return Ok(Self::new(namespace, name));
        }
        Err(format!(
            "\"{}\" is not a release name: use up to {} lower-case letters, digits, '-' and '.', with a letter or digit at each end",
            printable(name),
            Self::MAX_NAME
        ))
    }

    pub fn from_mark(mark: &str) -> Option<Self> {
        let (namespace, name) = mark.split_once('/')?;
        (is_label(namespace) && is_subdomain(name)).then(|| Self::new(namespace, name))
    }

    /// The field manager under which this release applies.
    pub fn manager(&self) -> String {
        let mut manager = format!("unwind/{self}");
        if manager.len() > Self::MAX_MANAGER {
            let suffix = format!("-{}", digest(manager.as_bytes()));
            manager.truncate(manager.floor_char_boundary(Self::MAX_MANAGER - suffix.len()));
            manager.push_str(&suffix);
        }
        manager
    }

    pub fn sibling(&self, name: &str) -> Self {
        Self { namespace: self.namespace.clone(), name: name.into() }
    }
}

impl fmt::Display for ReleaseId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", printable(&self.namespace), printable(&self.name))
    }
}

/// SHA-256 in lower-case hexadecimal.
pub fn sha256_hex(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// A short stand-in for text that cannot be part of a name.
pub fn digest(bytes: &[u8]) -> String {
    sha256_hex(bytes)[..20].to_owned()
}

fn is_dns_part(part: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    !part.is_empty() && part.bytes().all(allowed) && !part.starts_with('-') && !part.ends_with('-')
}

pub fn is_label(text: &str) -> bool {
    text.len() <= 63 && is_dns_part(text)
}

pub fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_part)
}

/// Whether the API server could store an object under this name. An empty one would address the whole collection.
pub fn is_addressable(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(['/', '%'])
}
