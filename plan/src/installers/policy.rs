//! What an object's labels and annotations ask for, in the words of any tool. They count whoever installed the object.

use std::time::Duration;

use super::installer::{
    FLUX_KEEP, FLUX_OPERATOR_KEEP, KAPP_KEEP, KPT_DETACH, KPT_KEEP, KUSTOMIZATION, Marker, TIMONI_KEEP,
};
use crate::k8s::labels::StringMap;
use crate::k8s::object::Object;
use crate::k8s::propagation::Propagation;
use crate::model::inventory::Member;
use crate::model::manifest::Manifest;
use crate::model::marks::Mark;
use crate::model::policy::{GroupRule, KEEP, Keep, PROTECTED, Policy};
use crate::util::text::printable;

pub(super) const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";
pub(super) const RESOURCE_POLICY: &str = "helm.sh/resource-policy";

const KEEP_MARKERS: [Marker; 6] = [FLUX_KEEP, FLUX_OPERATOR_KEEP, TIMONI_KEEP, KAPP_KEEP, KPT_KEEP, KPT_DETACH];
/// These keep only a member of a Kustomization.
const KUSTOMIZATION_MARKERS: [Marker; 2] =
    [("kustomize.toolkit.fluxcd.io/reconcile", "disabled"), ("kustomize.toolkit.fluxcd.io/ssa", "Ignore")];

/// unwind's own annotations take precedence over those of other tools.
pub fn policy_of(labels: &StringMap, annotations: &StringMap) -> Policy {
    let mut theirs = Policy::default();
    let mut markers = Vec::new();
    for (key, value) in annotations.iter() {
        match key {
            // Helm keeps the object whatever the value is.
            RESOURCE_POLICY => markers.push(format!("{key}: {value}")),
            SYNC_OPTIONS => {
                let keeps = |option: &&str| prevents_deletion(option) || *option == "Prune=false";
                markers.extend(value.split(',').map(str::trim).find(keeps).map(|option| format!("{key}: {option}")));
            }
            "argocd.argoproj.io/sync-wave" => theirs.wave = value.trim().parse().ok(),
            "pulumi.com/deletionPropagationPolicy" => {
                theirs.propagation = Some(value.to_lowercase().parse().unwrap_or(Propagation::Foreground));
            }
            "pulumi.com/skipAwait" if value == "true" => theirs.wait_ready = Some(false),
            "pulumi.com/timeoutSeconds" => {
                theirs.timeout = value.parse::<u32>().ok().map(|seconds| Duration::from_secs(seconds.into()));
            }
            _ => theirs.groups.extend(kapp_rule(key, value)),
        }
    }
    markers.extend(find_marker(&KEEP_MARKERS, labels, annotations));
    markers.extend(labels.has(PROTECTED, "true").then(|| PROTECTED.into()));
    // It is meant as an annotation, but whoever makes it a label hardly means "delete".
    markers.extend(labels.get(KEEP).filter(|value| *value != "false").map(|_| KEEP.into()));

    theirs.keep = markers.first().map(|marker| Keep::Marked(printable(marker).into()));
    Policy::from_annotations(annotations).over(&theirs)
}

/// The first label or annotation that is one of the markers, as it is shown to the user.
fn find_marker(markers: &[Marker], labels: &StringMap, annotations: &StringMap) -> Option<String> {
    labels.iter().chain(annotations.iter()).find_map(|(key, value)| {
        let (_, keeping) = markers.iter().find(|(known, _)| *known == key)?;
        value.eq_ignore_ascii_case(keeping).then(|| format!("{key}: {keeping}"))
    })
}

/// The marker that keeps an object only as a member of the inventory with this mark.
pub fn member_keep_marker(mark: &Mark, member: &Object) -> Option<String> {
    if !matches!(mark, Mark::Installation(installation) if KUSTOMIZATION.has(installation)) {
        return None;
    }
    find_marker(&KUSTOMIZATION_MARKERS, &member.labels, &member.annotations)
}

pub(super) fn prevents_deletion(sync_option: &str) -> bool {
    matches!(sync_option, "Delete=false" | "Delete=confirm")
}

/// Reads kapp's `change-group` or `change-rule`. Either key may have a suffix, so that an object can have several.
fn kapp_rule(key: &str, value: &str) -> Option<GroupRule> {
    let name = key.strip_prefix("kapp.k14s.io/change-")?.split('.').next()?;
    let words: Vec<&str> = value.split(' ').collect();
    match (name, words.as_slice()) {
        ("group", &[group]) => Some(GroupRule::In(group.into())),
        ("rule", &["delete", "before", "deleting", group]) => Some(GroupRule::Before(group.into())),
        ("rule", &["delete", "after", "deleting", group]) => Some(GroupRule::After(group.into())),
        _ => None,
    }
}

pub(super) fn member_of(manifest: &Manifest) -> Member {
    Member::listed(manifest.id.clone(), policy_of(&manifest.labels, &manifest.annotations))
}
