//! What a user can ask to delete.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::k8s::identity::{Name, ObjectRef, ReleaseId, digest, is_addressable, is_label};
use crate::model::manifest::Manifest;
use crate::util::text::printable;

/// The installers whose installations are named with a prefix.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Prefix {
    Helm,
    Timoni,
    TimoniBundle,
    Kapp,
    Applyset,
}

impl Prefix {
    const ALL: [Self; 5] = [Self::Helm, Self::Timoni, Self::TimoniBundle, Self::Kapp, Self::Applyset];

    pub fn word(self) -> &'static str {
        match self {
            Self::Helm => "helm",
            Self::Timoni => "timoni",
            Self::TimoniBundle => "timoni-bundle",
            Self::Kapp => "kapp",
            Self::Applyset => "applyset",
        }
    }
}

/// Where an inventory comes from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Source {
    Release(ReleaseId),
    /// A Timoni bundle that was named without a namespace has an empty one, which means all.
    Installed {
        by: Prefix,
        namespace: Name,
        name: Name,
    },
    Flux(Name),
    /// What an installer's object, such as a Kustomization, installed.
    Holder(ObjectRef),
    Object(ObjectRef),
    /// The objects that some manifests name, by a digest of their identities.
    Manifests(Name),
}

impl Source {
    pub fn installed(by: Prefix, namespace: &str, name: &str) -> Self {
        Self::Installed { by, namespace: namespace.into(), name: name.into() }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Release(release) => write!(f, "release {release}"),
            Self::Installed { by, namespace, name } if namespace.is_empty() => {
                write!(f, "{}:{}", by.word(), printable(name))
            }
            Self::Installed { by, namespace, name } => {
                write!(f, "{}:{}/{}", by.word(), printable(namespace), printable(name))
            }
            Self::Flux(namespace) => write!(f, "flux:{}", printable(namespace)),
            Self::Holder(object) | Self::Object(object) => object.fmt(f),
            Self::Manifests(_) => f.write_str("what the manifests name"),
        }
    }
}

#[derive(Clone, Debug)]
pub enum Target {
    Source(Source),
    /// The kind is a word that only the cluster can resolve.
    Object {
        kind: String,
        namespace: Name,
        name: Name,
    },
    Manifests {
        manifests: Vec<Manifest>,
        namespace: Name,
    },
}

impl Target {
    pub fn parse(text: &str, namespace: &str) -> Result<Self, String> {
        let bad = |expected: &str| format!("\"{}\" is not a target: {expected}", printable(text));
        match text.split_once(':').filter(|(prefix, _)| !prefix.contains('/')) {
            Some(("flux", namespace)) if is_label(namespace) => Ok(Self::Source(Source::Flux(namespace.into()))),
            Some(("flux", _)) => Err(bad("write flux:NAMESPACE")),
            Some((prefix, rest)) => {
                let by = Prefix::ALL.into_iter().find(|known| known.word() == prefix);
                let by =
                    by.ok_or_else(|| bad("the prefixes are helm, timoni, timoni-bundle, kapp, applyset and flux"))?;
                let (named, name) = rest.split_once('/').map_or((None, rest), |(named, name)| (Some(named), name));
                if !named.is_none_or(is_label) || !crate::k8s::labels::is_label_text(name) || !is_addressable(name) {
                    return Err(bad(&format!("write {prefix}:[NAMESPACE/]NAME")));
                }
                let namespace = named.unwrap_or(if by == Prefix::TimoniBundle { "" } else { namespace });
                Ok(Self::Source(Source::installed(by, namespace, name)))
            }
            None => match text.split_once('/') {
                Some((kind, name)) if !kind.is_empty() && is_addressable(name) => {
                    Ok(Self::Object { kind: kind.to_lowercase(), namespace: namespace.into(), name: name.into() })
                }
                Some(_) => Err(bad("write KIND/NAME, and give the namespace with -n")),
                None => ReleaseId::checked(namespace, text).map(|release| Self::Source(Source::Release(release))),
            },
        }
    }

    /// Recognises the same target in a later run, even when its kind is no longer served.
    pub fn key(&self) -> String {
        match self {
            Self::Source(source) => source.to_string(),
            Self::Object { kind, namespace, name } => format!("{kind}/{name} -n {namespace}"),
            Self::Manifests { manifests, namespace } => {
                let mut ids: Vec<_> = manifests.iter().map(|m| format!("{} {}", m.id.kind.group, m.id)).collect();
                ids.sort();
                format!("manifests {}", digest(format!("{namespace}\n{}", ids.join("\n")).as_bytes()))
            }
        }
    }
}
