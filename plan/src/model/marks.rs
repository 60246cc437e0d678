//! The labels and annotations by which installers say that an object is theirs.

use std::borrow::Cow;
use std::fmt;

use crate::k8s::identity::Name;
use crate::model::release::ReleaseId;
use crate::util::text::printable;

/// Names an installer in targets, annotations and journals, so it never changes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InstallerId(Cow<'static, str>);

impl InstallerId {
    pub const fn new(word: &'static str) -> Self {
        Self(Cow::Borrowed(word))
    }

    pub fn from_stored(word: &str) -> Self {
        Self(Cow::Owned(word.to_owned()))
    }

    pub fn word(&self) -> &str {
        &self.0
    }
}

/// An installation of another installer, as a target or a member's mark names it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct InstallationRef {
    pub installer: InstallerId,
    /// `None` where the installer's names are not within a namespace.
    pub namespace: Option<Name>,
    pub name: Name,
}

impl InstallationRef {
    /// An empty namespace means none, as it does in labels.
    pub fn new(installer: InstallerId, namespace: &str, name: &str) -> Self {
        let namespace = if namespace.is_empty() { None } else { Some(namespace.into()) };
        Self { installer, namespace, name: name.into() }
    }

    pub fn unqualified(installer: InstallerId, name: &str) -> Self {
        Self { installer, namespace: None, name: name.into() }
    }

    /// The namespace, or the empty string.
    pub fn ns(&self) -> &str {
        self.namespace.as_deref().unwrap_or("")
    }

    /// `INSTALLER:[NAMESPACE/]NAME`. This is stored in `unwind.dev/adopted-from` and in journals, so it never changes.
    pub fn key(&self) -> String {
        let installer = self.installer.word();
        match &self.namespace {
            Some(namespace) => format!("{installer}:{}/{}", printable(namespace), printable(&self.name)),
            None => format!("{installer}:{}", printable(&self.name)),
        }
    }
}

impl fmt::Display for InstallationRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.key())
    }
}

/// An installation that has an object among its members.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Holder {
    Release(ReleaseId),
    Installation(InstallationRef),
}

impl Holder {
    /// This is stored in saved plans, so it never changes.
    pub fn key(&self) -> String {
        match self {
            Self::Release(release) => format!("unwind:{}", release.mark()),
            Self::Installation(installation) => installation.key(),
        }
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Release(release) => write!(f, "release {release}"),
            Self::Installation(installation) => installation.fmt(f),
        }
    }
}

/// How to tell that a live object is still a member of an installation.
#[derive(Clone, Debug, PartialEq)]
pub enum Mark {
    Release(ReleaseId),
    /// The installer's usual labels or annotations name this installation.
    Installation(InstallationRef),
    Label {
        key: Name,
        value: Name,
    },
    Argo(ArgoTracking),
}

/// Argo CD marks objects in one of several ways, which its settings choose.
#[derive(Clone, Debug, PartialEq)]
pub struct ArgoTracking {
    pub instance: Name,
    /// The key of the label that tracks members. With `None`, the tracking annotation does.
    pub label: Option<Name>,
    /// Tells several Argo CDs on one cluster apart.
    pub installation_id: Option<Name>,
}
