//! What each installer does with a member that has left its manifests. That is not what it does in an uninstall.

use super::finalization::lists;
use super::installer::{FLUX_KEEP, KUSTOMIZATION, Marker, Pruning, installer_of, of_object};
use super::policy::{RESOURCE_POLICY, SYNC_OPTIONS, member_keep_marker, policy_of};
use crate::k8s::object::Object;
use crate::model::inventory::{Inventory, Member};
use crate::model::manifest::Manifest;
use crate::model::target::Source;
use crate::util::json::Lookup;

fn pruning_of(inventory: &Inventory, installer_object: Option<&Object>) -> Option<Pruning> {
    let installer = match &inventory.source {
        Source::Named(installation) => installer_of(installation),
        _ => installer_object.and_then(of_object),
    };
    installer.map(|installer| installer.pruning)
}

/// A hook is no member, so a member that becomes one is deleted.
pub fn is_hook(inventory: &Inventory, installer_object: Option<&Object>, manifest: &Manifest) -> bool {
    let has = |key: &str| manifest.annotations.get(key).is_some_and(|value| value != "Skip");
    match pruning_of(inventory, installer_object) {
        Some(Pruning::AsHelm) => has("helm.sh/hook"),
        Some(Pruning::AsArgo) => has("helm.sh/hook") || has("argocd.argoproj.io/hook"),
        _ => false,
    }
}

/// Whether the installer prunes a member that has lost its mark.
pub fn is_by_name(inventory: &Inventory, installer_object: Option<&Object>) -> bool {
    matches!(inventory.source, Source::Named(_))
        || matches!(pruning_of(inventory, installer_object), Some(Pruning::AsHelm))
}

/// Why the installer would not prune the member. `installer_object` stands for the installation, if anything does.
pub fn spares(
    inventory: &Inventory,
    installer_object: Option<&Object>,
    member: &Member,
    live: &Object,
) -> Option<String> {
    if matches!(inventory.source, Source::Release(_)) {
        return policy_of(&live.labels, &live.annotations).over(&member.policy).keep_marker().map(ToString::to_string);
    }
    let has = |(key, value): Marker| {
        (live.annotations.has(key, value) || live.labels.has(key, value)).then(|| format!("{key}: {value}"))
    };
    match pruning_of(inventory, installer_object)? {
        Pruning::Unless(markers) => markers.iter().copied().find_map(has),
        Pruning::UnlessKept => member.policy.keep_marker().map(ToString::to_string),
        Pruning::AsHelm => has((RESOURCE_POLICY, "keep")),
        Pruning::AsArgo => lists(live, SYNC_OPTIONS, "Prune=false").then(|| format!("{SYNC_OPTIONS}: Prune=false")),
        Pruning::AsKustomization => {
            let is_off = installer_object.is_some_and(|object| *object.body_or_null().at("/spec/prune") == false);
            let marker = has(FLUX_KEEP).or_else(|| member_keep_marker(inventory.mark.as_ref()?, live));
            marker.or(is_off.then(|| "prune: false".into()))
        }
    }
}

/// The namespace that the installer gives to every namespaced object, whatever its manifest says.
pub fn forced_namespace(installer_object: &Object) -> Option<&str> {
    let is_kustomization = of_object(installer_object).is_some_and(|installer| installer.word == KUSTOMIZATION.word);
    installer_object.body()?.text("/spec/targetNamespace").filter(|_| is_kustomization)
}
