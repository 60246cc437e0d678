//! Flux's HelmRelease: the Helm release that it made, and its HelmChart.

use super::marks::{Claimant, Installer, Mark};
use super::{flux, flux_ids, helm};
use crate::k8s::identity::{ObjectRef, sha256_hex};
use crate::k8s::kinds::{CRD, KnownKind};
use crate::k8s::object::{Depth, Object};
use crate::model::error::Result;
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::policy::Policy;
use crate::snapshot::view::View;
use crate::util::json::Lookup;

const HELM_CHART: KnownKind = ("source.toolkit.fluxcd.io", "HelmChart");
const LONGEST_NAME: usize = 53;

/// The Helm release as its members' marks name it. The status knows best, since the spec may have changed.
pub fn release(object: &Object) -> Claimant {
    let body = object.body();
    let target = body.text("/spec/targetNamespace");
    let namespace = target.unwrap_or(object.id.ns());
    if let Some(latest) = body.items("/status/history").iter().max_by_key(|snapshot| snapshot.number("/version")) {
        return Claimant::new(Installer::Helm, latest.text("/namespace").unwrap_or(namespace), latest.str("/name"));
    }
    let derived = target.map_or(object.id.name.to_string(), |target| format!("{target}-{}", object.id.name));
    let mut name = body.text("/spec/releaseName").map_or(derived, Into::into);
    if name.len() > LONGEST_NAME {
        name = format!("{}-{}", &name[..name.floor_char_boundary(40)], &sha256_hex(name.as_bytes())[..12]);
    }
    Claimant::new(Installer::Helm, namespace, &name)
}

pub fn storage_namespace(object: &Object) -> &str {
    let body = object.body();
    body.text("/status/storageNamespace").or(body.text("/spec/storageNamespace")).unwrap_or(object.id.ns())
}

pub fn is_remote(object: &Object) -> bool {
    !object.body().at("/spec/kubeConfig").is_null()
}

pub fn read(view: &View, object: &Object) -> Result<Inventory> {
    if is_remote(object) {
        return Ok(Inventory::remote(object, "spec.kubeConfig is set"));
    }
    let body = object.body();
    let ours = Mark::Claim(Claimant::new(Installer::HelmRelease, object.id.ns(), &object.id.name));
    let labelled = |id: &ObjectRef| view.peek(id, Depth::Metadata).filter(|found| ours.is_on(found));
    let mut inventory =
        Inventory { depends_on: flux::depends_on(object), ..Inventory::held_by(object, None, Vec::new()) };
    if let Some(found) = helm::read(view, storage_namespace(object), &release(object).name)? {
        // With no history, a release of the same name may be one that somebody installed by hand.
        let made_it = !body.items("/status/history").is_empty()
            || found.members.iter().filter(|member| labelled(&member.id).is_some()).count() > 0;
        if made_it {
            (inventory.mark, inventory.members, inventory.hooks) = (found.mark, found.members, found.hooks);
        }
    }
    if body.is_true("/spec/uninstall/disableHooks") {
        inventory.hooks.clear();
    }
    let propagation = body.str("/spec/uninstall/deletionPropagation").parse().ok();
    for member in inventory.members.iter_mut().filter(|member| member.role == MemberRole::Member) {
        member.policy.propagation = member.policy.propagation.or(propagation);
    }
    // Only this list has the crds/ of subcharts.
    let mut crds = flux_ids::entries(&object.id, body.at("/status/inventory"), &Policy::default())?;
    crds.retain(|crd| crd.id.is(CRD) && !inventory.members.iter().any(|known| known.id == crd.id));
    inventory.members.extend(crds.into_iter().map(|crd| Member { role: MemberRole::LeftCrd, ..crd }));
    let chart = body.str("/status/helmChart").split_once('/');
    let chart = chart.and_then(|(namespace, name)| labelled(&ObjectRef::new(HELM_CHART, namespace, name)));
    inventory.members.extend(chart.map(|chart| Member::live(&chart, MemberRole::Pinned)));
    Ok(inventory)
}
