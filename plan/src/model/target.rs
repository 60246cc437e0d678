//! What a user can ask to delete.

use std::fmt;
use std::hash::Hash;
use std::sync::Arc;

use super::marks::InstallationRef;
use super::member::Member;
use super::release::ReleaseId;
use super::state::State;
use crate::k8s::identity::{Name, ObjectRef};
use crate::util::digest::digest;
use crate::util::text::printable;

/// Where an inventory comes from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Source {
    Release(ReleaseId),
    /// An installation that is named with a prefix, such as `helm:shop`.
    Named(InstallationRef),
    /// What an installer's object, such as a Kustomization, installed.
    InstallerObject(ObjectRef),
    Object(ObjectRef),
    /// The objects that some manifests name, by a digest of their identities.
    Manifests(Name),
    /// All that is in the cluster, but for its platform and for what other sources list.
    Cluster,
}

impl Source {
    pub fn release(&self) -> Option<&ReleaseId> {
        if let Self::Release(release) = self { Some(release) } else { None }
    }

    /// The namespace that it is in, or that it is.
    pub fn namespace(&self) -> Option<&Name> {
        match self {
            Self::Release(release) => Some(&release.namespace),
            Self::Named(installation) => installation.namespace.as_ref(),
            Self::InstallerObject(id) | Self::Object(id) => id.related_namespace(),
            Self::Manifests(_) | Self::Cluster => None,
        }
    }

    pub fn to_target(&self) -> Option<Target> {
        match self {
            Self::Release(release) => Some(Target::Release(release.clone())),
            Self::Named(installation) => Some(Target::Named(installation.clone())),
            Self::InstallerObject(id) | Self::Object(id) => Some(Target::naming(id)),
            Self::Manifests(_) | Self::Cluster => None,
        }
    }

    pub fn installer_object(&self) -> Option<&ObjectRef> {
        if let Self::InstallerObject(id) = self { Some(id) } else { None }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Release(release) => write!(f, "release {release}"),
            Self::Named(installation) => installation.fmt(f),
            Self::InstallerObject(object) | Self::Object(object) => object.fmt(f),
            Self::Manifests(_) => f.write_str("the objects in the manifests"),
            Self::Cluster => f.write_str("everything in the cluster but its platform"),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Target {
    Release(ReleaseId),
    Named(InstallationRef),
    /// The kind is a word that only the cluster can resolve.
    Object {
        kind: String,
        namespace: Name,
        name: Name,
        /// Whether it was written as `KIND/NAMESPACE/NAME`.
        is_qualified: bool,
    },
    /// Each object is as its manifest names it, so its namespace may be missing or stray.
    Manifests {
        objects: Vec<Member>,
        namespace: Name,
    },
    /// `pulumi:FILE` or `terraform:FILE`. The state is empty until the file has been read.
    State {
        file: InstallationRef,
        state: Arc<State>,
    },
    /// The name is that of the kubeconfig context which the user believes to be in use.
    Cluster {
        context: Option<String>,
    },
}

/// Recognises the same target in a later run, even when its kind is no longer served.
///
/// Journals are named after these keys and hold them, so their spelling never changes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct TargetKey(pub String);

impl TargetKey {
    pub fn of_prune(release: &ReleaseId) -> Self {
        Self(format!("prune {}", release.mark()))
    }

    pub fn digest(&self) -> String {
        digest(self.0.as_bytes())
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Release(release) => write!(f, "unwind:{release}"),
            Self::Named(installation) | Self::State { file: installation, .. } => installation.fmt(f),
            Self::Object { kind, namespace, name, is_qualified: true } => {
                f.write_str(&printable(&format!("{kind}/{namespace}/{name}")))
            }
            Self::Object { kind, name, .. } => f.write_str(&printable(&format!("{kind}/{name}"))),
            Self::Manifests { .. } => f.write_str("the objects in the manifests"),
            Self::Cluster { context } => write!(f, "cluster:{}", printable(context.as_deref().unwrap_or(""))),
        }
    }
}

impl Target {
    pub fn naming(id: &ObjectRef) -> Self {
        Self::Object {
            kind: id.kind.word(),
            namespace: id.namespace.clone().unwrap_or_else(|| "default".into()),
            name: id.name.clone(),
            is_qualified: id.namespace.is_some(),
        }
    }

    /// The namespace that it was named in.
    pub fn namespace(&self) -> Option<&str> {
        match self {
            Self::Release(release) => Some(&release.namespace),
            Self::Named(installation) => installation.namespace.as_deref(),
            Self::Object { namespace, .. } | Self::Manifests { namespace, .. } => Some(namespace),
            Self::State { .. } | Self::Cluster { .. } => None,
        }
    }

    pub fn key(&self) -> TargetKey {
        TargetKey(match self {
            Self::Release(release) => format!("release {}", release.mark()),
            Self::Named(installation) => installation.key(),
            Self::Cluster { .. } => "cluster".into(),
            Self::State { file, state } => format!("{} {}", file.installer.word(), printable(&state.id)),
            Self::Object { kind, namespace, name, .. } => format!("{kind}/{name} -n {namespace}"),
            Self::Manifests { objects, namespace } => {
                let mut lines: Vec<String> = objects.iter().map(|object| key_line(&object.id)).collect();
                lines.sort();
                let text = format!("{namespace}\n{}", lines.join("\n"));
                format!("manifests {}", digest(text.as_bytes()))
            }
        })
    }
}

fn key_line(id: &ObjectRef) -> String {
    match &id.namespace {
        Some(namespace) => format!("{} {} {namespace}/{}", id.kind.group, id.kind.kind, id.name),
        None => format!("{} {} {}", id.kind.group, id.kind.kind, id.name),
    }
}
