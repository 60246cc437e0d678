//! The labels and annotations by which installers claim objects.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{argo, vela};
use crate::k8s::identity::{Name, ReleaseId};
use crate::k8s::labels::StringMap;
use crate::k8s::object::Object;
use crate::store::record::{self, ADOPTED_FROM};
use crate::util::text::printable;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Installer {
    Helm,
    Kustomization,
    HelmRelease,
    ResourceSet,
    FluxInstance,
    Timoni,
    Argo,
    Vela,
    Kapp,
    ApplySet,
    Kpt,
}

impl Installer {
    pub fn word(self) -> &'static str {
        match self {
            Self::Helm => "helm",
            Self::Kustomization => "kustomization",
            Self::HelmRelease => "helmrelease",
            Self::ResourceSet => "resourceset",
            Self::FluxInstance => "fluxinstance",
            Self::Timoni => "timoni",
            Self::Argo => "argocd",
            Self::Vela => "kubevela",
            Self::Kapp => "kapp",
            Self::ApplySet => "applyset",
            Self::Kpt => "kpt",
        }
    }
}

/// An installation, as a member's marks name it. Some marks have no namespace.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Claimant {
    pub by: Installer,
    pub namespace: Name,
    pub name: Name,
}

impl Claimant {
    pub fn new(by: Installer, namespace: &str, name: &str) -> Self {
        Self { by, namespace: namespace.into(), name: name.into() }
    }
}

/// This form is stored in the `unwind.dev/adopted-from` annotation.
impl fmt::Display for Claimant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if self.namespace.is_empty() { "" } else { "/" };
        write!(f, "{}:{}{separator}{}", self.by.word(), printable(&self.namespace), printable(&self.name))
    }
}

const LABEL_PAIRS: [(Installer, &str, &str); 6] = [
    (Installer::Kustomization, "kustomize.toolkit.fluxcd.io/namespace", "kustomize.toolkit.fluxcd.io/name"),
    (Installer::HelmRelease, "helm.toolkit.fluxcd.io/namespace", "helm.toolkit.fluxcd.io/name"),
    (Installer::ResourceSet, "resourceset.fluxcd.controlplane.io/namespace", "resourceset.fluxcd.controlplane.io/name"),
    (Installer::FluxInstance, "fluxcd.controlplane.io/namespace", "fluxcd.controlplane.io/name"),
    (Installer::Timoni, "instance.timoni.sh/namespace", "instance.timoni.sh/name"),
    (Installer::Vela, vela::NAMESPACE_LABEL, vela::NAME_LABEL),
];

pub(crate) fn claimants(labels: &StringMap, annotations: &StringMap) -> Vec<Claimant> {
    let pair = |from: &StringMap, (by, namespace, name)| Some(Claimant::new(by, from.get(namespace)?, from.get(name)?));
    let helm = pair(annotations, (Installer::Helm, "meta.helm.sh/release-namespace", "meta.helm.sh/release-name"));
    let single = [
        (Installer::Argo, annotations.get(argo::TRACKING_ID).and_then(|id| id.split(':').next())),
        (Installer::Kapp, labels.get("kapp.k14s.io/app")),
        (Installer::ApplySet, labels.get("applyset.kubernetes.io/part-of")),
        (Installer::Kpt, annotations.get("config.k8s.io/owning-inventory")),
    ];
    let mut found: Vec<_> = LABEL_PAIRS.into_iter().filter_map(|keys| pair(labels, keys)).collect();
    found.extend(helm.filter(|_| labels.has("app.kubernetes.io/managed-by", "Helm")));
    found.extend(single.into_iter().filter_map(|(by, name)| Some(Claimant::new(by, "", name?))));
    found.extend(vela::sharers(annotations.get(vela::SHARED_BY).unwrap_or("")));
    found.sort();
    found.dedup();
    found
}

pub(crate) fn claimants_of(object: &Object) -> Vec<Claimant> {
    claimants(&object.labels, &object.annotations)
}

/// The installers that have marked an object since a release of ours last applied it.
pub(crate) fn later_claimants(object: &Object) -> Vec<Claimant> {
    let earlier = object.annotations.get(ADOPTED_FROM).unwrap_or("");
    let is_new = |claimant: &Claimant| !earlier.split(',').any(|known| known == claimant.to_string());
    claimants_of(object).into_iter().filter(is_new).collect()
}

/// How to tell that a live object is still a member of an installation.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Mark {
    Release(ReleaseId),
    Claim(Claimant),
    Label { key: Name, value: Name },
    Argo(argo::Tracking),
}

impl Mark {
    pub fn claim(by: Installer, namespace: &str, name: &str) -> Option<Self> {
        Some(Self::Claim(Claimant::new(by, namespace, name)))
    }

    pub fn is_on(&self, object: &Object) -> bool {
        match self {
            Self::Release(release) => {
                object.is_managed_by(&release.manager()) && record::marked_by(object).any(|marked| marked == *release)
            }
            Self::Claim(claimant) => claimants_of(object).contains(claimant),
            Self::Label { key, value } => object.labels.has(key, value),
            Self::Argo(tracking) => tracking.is_on(object),
        }
    }

    /// Whether the installer's controller would delete a member that stays, unless its mark is taken off.
    pub(crate) fn endangers_kept_members(&self) -> bool {
        matches!(self, Self::Argo(_) | Self::Claim(Claimant { by: Installer::Vela, .. }))
    }

    /// The merge patch that takes the mark off, for the installers that would otherwise delete the object.
    pub(crate) fn removal(&self, object: &Value) -> Option<Value> {
        match self {
            Self::Argo(tracking) => Some(tracking.removal()),
            Self::Claim(claimant) if claimant.by == Installer::Vela => Some(vela::leave(claimant, object)),
            _ => None,
        }
    }
}
