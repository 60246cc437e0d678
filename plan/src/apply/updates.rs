//! What an update of an object destroys, although it deletes nothing.

use serde_json::Value;

use crate::external::{self, OnDeletion};
use crate::k8s::kinds::PVC;
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::shapes::PvPhase;
use crate::k8s::workload::{WHEN_SCALED, Workload};
use crate::model::rules::Rules;
use crate::snapshot::read::Unreadable;
use crate::snapshot::view::View;
use crate::util::json::Lookup;

pub enum Loss {
    /// A Service is no longer a load balancer, for example, or a released volume is no longer retained.
    ExternalResource,
    /// A StatefulSet deletes the PVCs of the replicas that it loses.
    Claims {
        claims: Result<Vec<LiveObject>, Unreadable>,
        /// The manifest leaves the replicas out, so that they fall to one.
        is_by_omission: bool,
    },
}

/// `is_replaced` says whether the fields of a field manager are removed if the manifest lacks them.
pub fn loss_by(
    view: &View,
    rules: &Rules,
    live: &Object,
    manifest: &Value,
    is_replaced: impl Fn(&str) -> bool,
) -> Option<Loss> {
    if let Some(pods) = live.workload().filter(|pods| !pods.claim_templates.is_empty()) {
        return lost_claims(view, live, pods, manifest, is_replaced);
    }
    if let Some(volume) = live.as_pv() {
        let is_reclaimed = manifest.str("/spec/persistentVolumeReclaimPolicy") == "Delete";
        return (is_reclaimed && volume.status.phase == PvPhase::Released).then_some(Loss::ExternalResource);
    }

    external::footprint(view, rules, live).filter(|found| found.on_deletion == OnDeletion::Destroyed)?;
    let mut body = manifest.clone();
    body["metadata"]["finalizers"] = live.finalizers.iter().map(|finalizer| &**finalizer).collect();
    body["metadata"]["namespace"] = live.id.namespace.as_deref().into();
    let applied = Object::from_value(&body, Depth::for_planning(&live.id.kind)).ok()?;
    external::footprint(view, rules, &applied).is_none().then_some(Loss::ExternalResource)
}

fn lost_claims(
    view: &View,
    live: &Object,
    pods: &Workload,
    manifest: &Value,
    is_replaced: impl Fn(&str) -> bool,
) -> Option<Loss> {
    if !manifest.text(WHEN_SCALED).map_or(pods.deletes_scaled_claims, |policy| policy == "Delete") {
        return None;
    }
    let managers = &live.replicas_managers;
    let is_reset = !managers.is_empty() && managers.iter().all(|manager| is_replaced(manager));
    let stated = manifest.number("/spec/replicas");
    let replicas = stated.or(is_reset.then_some(1)).or(pods.replicas)?;
    let first = manifest.number("/spec/ordinals/start").unwrap_or(0);
    let ordinals = |first: i64, replicas: i64| first..first.saturating_add(replicas);
    let (before, after) = (ordinals(pods.first_ordinal, pods.replicas?), ordinals(first, replicas));
    if before.is_empty() || (after.start <= before.start && before.end <= after.end) {
        return None;
    }

    let is_lost = |claim: &LiveObject| {
        let prefixes = pods.claim_templates.iter().map(|template| format!("{template}-{}-", live.id.name));
        let mut found = prefixes.filter_map(|prefix| claim.id.name.strip_prefix(&prefix)?.parse().ok());
        found.any(|ordinal| !after.contains(&ordinal))
    };
    let all = view.require_selected(PVC, live.id.surroundings(), "", Depth::Metadata);
    let claims = all.map(|all| all.into_iter().filter(is_lost).collect());
    Some(Loss::Claims { claims, is_by_omission: stated.is_none() && Some(replicas) < pods.replicas })
}
