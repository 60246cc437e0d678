//! What each installer does with a member that has left its manifests. That is not what it does in an uninstall.

use super::installer::{ARGO, FLUX_HELM, HELM, K0S_CHART, K3S_CHART, KUSTOMIZATION, of_object};
use super::policy::{RESOURCE_POLICY, SYNC_OPTIONS, member_keep_marker, policy_of};
use crate::k8s::object::Object;
use crate::model::inventory::{Inventory, Member};
use crate::model::manifest::Manifest;
use crate::model::target::Source;
use crate::util::json::Lookup;

fn word_of<'i>(inventory: &'i Inventory, installer_object: Option<&Object>) -> &'i str {
    match &inventory.source {
        Source::Named(installation) => installation.installer.word(),
        _ => installer_object.and_then(of_object).map_or("", |installer| installer.word),
    }
}

fn is_helm(word: &str) -> bool {
    [HELM.word, FLUX_HELM.word, K3S_CHART.word, K0S_CHART.word].contains(&word)
}

/// A hook is no member, so a member that becomes one is deleted.
pub fn is_hook(inventory: &Inventory, installer_object: Option<&Object>, manifest: &Manifest) -> bool {
    let word = word_of(inventory, installer_object);
    let has = |key: &str| manifest.annotations.get(key).is_some_and(|value| value != "Skip");
    ((is_helm(word) || word == ARGO.word) && has("helm.sh/hook"))
        || (word == ARGO.word && has("argocd.argoproj.io/hook"))
}

/// Why the installer would not prune the member. `installer_object` stands for the installation, if anything does.
pub fn spares(
    inventory: &Inventory,
    installer_object: Option<&Object>,
    member: &Member,
    live: &Object,
) -> Option<String> {
    let word = word_of(inventory, installer_object);
    let has = |key: &str, value: &str| {
        (live.annotations.has(key, value) || live.labels.has(key, value)).then(|| format!("{key}: {value}"))
    };

    if is_helm(word) {
        has(RESOURCE_POLICY, "keep")
    } else if word == ARGO.word {
        let options = live.annotations.get(SYNC_OPTIONS)?;
        options.split(',').any(|option| option.trim() == "Prune=false").then(|| format!("{SYNC_OPTIONS}: Prune=false"))
    } else if word == KUSTOMIZATION.word {
        let is_off = installer_object.is_some_and(|object| *object.body_or_null().at("/spec/prune") == false);
        let marker = has("kustomize.toolkit.fluxcd.io/prune", "disabled")
            .or_else(|| member_keep_marker(inventory.mark.as_ref()?, live));
        marker.or(is_off.then(|| "prune: false".into()))
    } else if matches!(inventory.source, Source::Release(_)) {
        policy_of(&live.labels, &live.annotations).over(&member.policy).keep_marker().map(ToString::to_string)
    } else {
        let own = match word {
            "timoni" | "timoni-bundle" => has("action.timoni.sh/prune", "disabled"),
            "resourceset" | "fluxinstance" => has("fluxcd.controlplane.io/prune", "disabled"),
            "kapp" => has("kapp.k14s.io/delete-strategy", "orphan"),
            "kpt" => has("cli-utils.sigs.k8s.io/on-remove", "keep")
                .or(has("client.lifecycle.config.k8s.io/deletion", "detach")),
            _ => None,
        };
        own.or(member.policy.keep_marker().filter(|_| word == "kubevela").map(ToString::to_string))
    }
}

/// The namespace that the installer gives to every namespaced object, whatever its manifest says.
pub fn forced_namespace(installer_object: &Object) -> Option<&str> {
    let is_kustomization = of_object(installer_object).is_some_and(|installer| installer.word == KUSTOMIZATION.word);
    installer_object.body()?.text("/spec/targetNamespace").filter(|_| is_kustomization)
}
