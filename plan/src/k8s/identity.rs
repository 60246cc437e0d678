//! What objects are called. An identity has no API version.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use serde::{Deserialize, Serialize};

use crate::k8s::kinds::{BUILT_IN_GROUPS, KnownKind, NAMESPACE};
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
        match api_version.rsplit_once('/') {
            Some((group, _version)) => Self::new(group, kind),
            None => Self::new("", kind),
        }
    }

    /// The group and the kind, to match against the constants in [`crate::k8s::kinds`].
    pub fn parts(&self) -> (&str, &str) {
        (&self.group, &self.kind)
    }

    pub fn is_custom(&self) -> bool {
        !BUILT_IN_GROUPS.contains(&&*self.group)
    }

    /// An old record may name a kind in the group `extensions`. Its objects still exist, in the kind's own group.
    pub fn in_current_group(&self) -> Self {
        match self.parts() {
            ("extensions", kind @ ("Ingress" | "NetworkPolicy")) => Self::new("networking.k8s.io", kind),
            ("extensions", kind @ ("DaemonSet" | "Deployment" | "ReplicaSet")) => Self::new("apps", kind),
            _ => self.clone(),
        }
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
        if self.is_custom() {
            write!(f, ".{}", printable(&self.group))?;
        }
        Ok(())
    }
}

/// Where a list looks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Within<'a> {
    Cluster,
    Namespace(&'a str),
}

impl<'a> Within<'a> {
    pub fn namespace(self) -> Option<&'a str> {
        match self {
            Self::Cluster => None,
            Self::Namespace(namespace) => Some(namespace),
        }
    }
}

impl<'a> From<Option<&'a str>> for Within<'a> {
    fn from(namespace: Option<&'a str>) -> Self {
        namespace.map_or(Self::Cluster, Self::Namespace)
    }
}

/// One object, by kind, namespace and name.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ObjectRef {
    #[serde(flatten)]
    pub kind: GroupKind,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace: Option<Name>,
    pub name: Name,
}

/// Planning mostly looks objects up. Few of one name have kinds of one length, so the kind's text is not read for that.
impl Hash for ObjectRef {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_usize(self.kind.kind.len() << 8 | self.kind.group.len());
        state.write(self.ns().as_bytes());
        state.write(self.name.as_bytes());
    }
}

impl ObjectRef {
    /// An empty namespace means none, as it does in the Kubernetes API.
    pub fn new(kind: impl Into<GroupKind>, namespace: &str, name: &str) -> Self {
        let namespace = if namespace.is_empty() { None } else { Some(namespace.into()) };
        Self { kind: kind.into(), namespace, name: name.into() }
    }

    pub fn cluster_scoped(kind: impl Into<GroupKind>, name: &str) -> Self {
        Self { kind: kind.into(), namespace: None, name: name.into() }
    }

    /// The object of another kind that has the same namespace and name.
    pub fn with_kind(&self, kind: KnownKind) -> Self {
        Self { kind: kind.into(), ..self.clone() }
    }

    pub fn is(&self, kind: KnownKind) -> bool {
        self.kind.parts() == kind
    }

    /// The namespace, or the empty string.
    pub fn ns(&self) -> &str {
        self.namespace.as_deref().unwrap_or("")
    }

    /// The object's namespace, or the whole cluster for a cluster-scoped object.
    pub fn surroundings(&self) -> Within<'_> {
        self.namespace.as_deref().into()
    }

    /// The Namespace object that contains this one.
    pub fn containing_namespace(&self) -> Option<ObjectRef> {
        static KIND: LazyLock<GroupKind> = LazyLock::new(|| NAMESPACE.into());
        Some(Self { kind: KIND.clone(), namespace: None, name: self.namespace.clone()? })
    }

    /// The namespace that the object is in, or that it is.
    pub fn related_namespace(&self) -> Option<&Name> {
        if self.is(NAMESPACE) { Some(&self.name) } else { self.namespace.as_ref() }
    }

    /// `namespace/name`, or the name alone, safe to print.
    pub fn path(&self) -> String {
        match &self.namespace {
            Some(namespace) => format!("{}/{}", printable(namespace), printable(&self.name)),
            None => printable(&self.name).into_owned(),
        }
    }

    /// `KIND/NAME` as a command line names the object, not yet quoted.
    pub fn argument(&self) -> String {
        format!("{}/{}", self.kind.word(), self.name)
    }
}

impl fmt::Display for ObjectRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", printable(&self.kind.kind), self.path())
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Uid(pub Name);

impl fmt::Display for Uid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl From<&str> for Uid {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

fn is_dns_part(part: &str) -> bool {
    let is_allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-';
    !part.is_empty() && part.bytes().all(is_allowed) && !part.starts_with('-') && !part.ends_with('-')
}

/// Whether the text is a DNS label, as a namespace's name must be.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_dns_part(text)
}

pub fn is_dns_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_part)
}

/// Whether the API server could store an object under this name. An empty one would address the whole collection.
pub fn is_addressable(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains(['/', '%'])
}
