//! What a rules file says about the objects that particular products make.

use serde::Deserialize;

use crate::k8s::catalog::Catalog;
use crate::k8s::object::Object;
use crate::k8s::workload::{Provides, Workload};
use crate::model::external_kinds::ExternalKind;
use crate::model::platform_marks::PlatformMark;
use crate::model::pollers::Poller;

/// Objects that a platform puts into every namespace. An object must match every field that is set.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PlatformObjects {
    /// The API group. The default is the core group.
    #[serde(default)]
    group: String,
    kinds: Vec<String>,
    #[serde(default)]
    names: Vec<String>,
    /// The key of a label.
    label: Option<String>,
    /// An API group that only this platform serves. It is for names that people also choose.
    #[serde(rename = "ifServed")]
    if_served: Option<String>,
}

impl PlatformObjects {
    pub(super) const KEYS: &[&str] = &["group", "kinds", "names", "label", "ifServed"];

    pub(super) fn validate(&self) -> Result<(), &'static str> {
        if self.kinds.is_empty() || (self.names.is_empty() && self.label.is_none()) {
            return Err("an entry of inEveryNamespace needs kinds, and names or a label");
        }
        Ok(())
    }

    fn matches(&self, object: &Object, catalog: &Catalog) -> bool {
        let id = &object.id;
        *self.group == *id.kind.group
            && self.kinds.iter().any(|kind| **kind == *id.kind.kind)
            && (self.names.is_empty() || self.names.iter().any(|name| **name == *id.name))
            && self.label.as_ref().is_none_or(|key| object.labels.get(key).is_some())
            && self.if_served.as_ref().is_none_or(|group| catalog.all().any(|served| *served.kind.group == **group))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Habits {
    pub(super) in_every_namespace: Vec<PlatformObjects>,
    /// How the field managers of installers and of people's tools begin.
    pub(super) author_managers: Vec<String>,
    /// The field managers under which distributions run Kubernetes' own controllers.
    pub(super) control_plane_managers: Vec<String>,
    /// The first entry that applies wins.
    pub(super) external_kinds: Vec<ExternalKind>,
    pub(super) pollers: Vec<Poller>,
    pub(super) platform: Vec<PlatformMark>,
    /// Selectors of the form `key=value,key` for the pods that every other pod needs, such as those of DNS.
    pub(super) cluster_services: Vec<String>,
}

impl Habits {
    pub(super) fn is_empty(&self) -> bool {
        self.in_every_namespace.is_empty()
            && self.author_managers.is_empty()
            && self.control_plane_managers.is_empty()
            && self.external_kinds.is_empty()
            && self.pollers.is_empty()
            && self.platform.is_empty()
            && self.cluster_services.is_empty()
    }

    pub(super) fn extend(&mut self, more: &Self) {
        self.in_every_namespace.extend_from_slice(&more.in_every_namespace);
        self.author_managers.extend_from_slice(&more.author_managers);
        self.control_plane_managers.extend_from_slice(&more.control_plane_managers);
        self.external_kinds.extend_from_slice(&more.external_kinds);
        self.platform.extend_from_slice(&more.platform);
        self.pollers.extend_from_slice(&more.pollers);
        self.cluster_services.extend_from_slice(&more.cluster_services);
    }

    pub(crate) fn external_kind(&self, object: &Object) -> Option<&ExternalKind> {
        self.external_kinds.iter().find(|kind| kind.applies_to(object))
    }

    pub(crate) fn pollers(&self) -> &[Poller] {
        &self.pollers
    }

    /// What a workload gives to pods that do not name it.
    pub(crate) fn provided_by(&self, pods: &Workload) -> Provides {
        if self.cluster_services.iter().any(|selector| pods.pod_labels.match_query(selector)) {
            return pods.provides.max(Provides::NodeService);
        }
        pods.provides
    }

    pub(crate) fn is_network_or_dns(&self, object: &Object) -> bool {
        let Some(pods) = object.workload() else { return false };
        let is_selected =
            |selector: &String| pods.pod_labels.match_query(selector) || object.labels.match_query(selector);
        pods.provides == Provides::Network || self.cluster_services.iter().any(is_selected)
    }

    pub(crate) fn is_managed_by_platform(&self, object: &Object) -> bool {
        self.platform.iter().any(|mark| !mark.unless_installed && mark.matches(object))
    }

    /// Whether the object has a mark that counts only if no installation has the object.
    pub(crate) fn may_be_platforms(&self, object: &Object) -> bool {
        self.platform.iter().any(|mark| mark.unless_installed && mark.matches(object))
    }

    pub(crate) fn is_in_every_namespace(&self, object: &Object, catalog: &Catalog) -> bool {
        self.in_every_namespace.iter().any(|objects| objects.matches(object, catalog))
    }

    pub(crate) fn is_author(&self, manager: &str) -> bool {
        self.author_managers.iter().any(|start| manager.starts_with(start))
    }

    pub(crate) fn is_control_plane(&self, manager: &str) -> bool {
        self.control_plane_managers.iter().any(|known| known == manager)
    }
}
