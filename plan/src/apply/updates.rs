//! What an update of an object destroys, although it deletes nothing.

use serde_json::Value;

use crate::external::{self, OnDeletion};
use crate::k8s::object::{Depth, Object};
use crate::model::rules::Rules;
use crate::snapshot::view::View;
use crate::util::json::Lookup;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Loss {
    /// It no longer stands for its external resource, as a Service that is no longer a load balancer.
    ExternalResource,
    /// A StatefulSet deletes the PVCs of the replicas that it loses.
    Claims,
    /// The same, and only because the manifest leaves its replicas out, so that they fall to one.
    ClaimsByOmission,
}

/// `is_replaced` says whether the fields of a field manager are removed if the manifest lacks them.
pub fn loss_by(
    view: &View,
    rules: &Rules,
    live: &Object,
    manifest: &Value,
    is_replaced: impl Fn(&str) -> bool,
) -> Option<Loss> {
    if let Some(pods) = live.workload().filter(|pods| !pods.claim_templates.is_empty())
        && manifest.str("/spec/persistentVolumeClaimRetentionPolicy/whenScaled") == "Delete"
    {
        let managers = &live.replicas_managers;
        let is_reset = !managers.is_empty() && managers.iter().all(|manager| is_replaced(manager));
        return match manifest.at("/spec/replicas").as_i64() {
            Some(replicas) => (Some(replicas) < pods.replicas).then_some(Loss::Claims),
            None => (is_reset && pods.replicas > Some(1)).then_some(Loss::ClaimsByOmission),
        };
    }

    external::footprint(view, rules, live).filter(|found| found.on_deletion == OnDeletion::Destroyed)?;
    let mut body = manifest.clone();
    body["metadata"]["finalizers"] = live.finalizers.iter().map(|finalizer| &**finalizer).collect();
    body["metadata"]["namespace"] = live.id.namespace.as_deref().into();
    let applied = Object::from_value(&body, Depth::for_planning(&live.id.kind)).ok()?;
    external::footprint(view, rules, &applied).is_none().then_some(Loss::ExternalResource)
}
