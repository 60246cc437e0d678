//! The objects with which k3s, RKE2 and k0s install Helm releases.
//!
//! Their finalizers run `helm uninstall`, which finds nothing to do once the release's records are gone.

use serde_json::Value;

use super::helm::{self, Helm};
use super::installer::{HELM, Installer, K0S_CHART, K3S_CHART, of_object};
use super::reader::Reader;
use crate::k8s::identity::Within;
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::Result;
use crate::model::inventory::Inventory;
use crate::model::marks::InstallationRef;
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;
use crate::util::json::Lookup;

pub struct Chart;

impl Reader for Chart {
    fn read_object(&self, view: &View, object: &Object) -> Result<Inventory> {
        let mut inventory = Inventory::of_installer_object(object, None, Vec::new());
        let Some(release) = release_of(object) else { return Ok(inventory) };
        if let Some(release) = Helm.read_named(view, &release)? {
            helm::add_release(&mut inventory, release);
        }
        Ok(inventory)
    }
}

/// The Helm release that an object of these kinds installs.
pub fn helm_release_of(view: &View, object: &LiveObject) -> Option<InstallationRef> {
    of_object(object)?;
    release_of(&view.best_effort(Check::Installers).detailed(object))
}

fn release_of(object: &Object) -> Option<InstallationRef> {
    let body = object.body()?;
    if object.is(K3S_CHART.object_kind()?) && object.annotations.get("helmcharts.helm.cattle.io/unmanaged").is_none() {
        return Some(HELM.installation(body.text("/spec/targetNamespace").unwrap_or(object.id.ns()), &object.id.name));
    }

    // An install that has failed may have failed on somebody else's release of that name.
    let spec = if body.text("/status/error").is_some() { &Value::Null } else { &body["spec"] };
    let field = |name: &str| body["status"][name].as_str().or(spec[name].as_str()).filter(|text| !text.is_empty());
    object.is(K0S_CHART.object_kind()?).then_some(HELM.installation(field("namespace")?, field("releaseName")?))
}

/// The objects that install a Helm release.
pub(super) fn installing(view: &View, release: &InstallationRef) -> Vec<(LiveObject, &'static Installer)> {
    let mut found = Vec::new();
    for installer in [&K3S_CHART, &K0S_CHART] {
        let list = |kind| view.best_effort(Check::Installers).list_if_served(kind, Within::Cluster, Depth::Full);
        for chart in installer.object_kind().map(list).unwrap_or_default() {
            if release_of(&chart).as_ref() == Some(release) {
                found.push((chart, installer));
            }
        }
    }
    found
}
