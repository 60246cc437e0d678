//! Every object that some manifests name would be kept. Reporting success for that would be a false "done".

use crate::model::keep::KeptObject;
use crate::model::refusal::RefusalCause;
use crate::model::target::Source;
use crate::teardown::checks::Objections;
use crate::teardown::checks::target_is_kept::way_to_delete;
use crate::teardown::scope::{KeptEntry, Scope};

pub(super) fn check(scope: &Scope, objections: &mut Objections) {
    let context = scope.context;
    // Once the rest is deleted, only what is kept remains.
    if context.progress.is_under_way() {
        return;
    }

    for inventory in context.targets.iter().filter(|inventory| matches!(inventory.source, Source::Manifests(_))) {
        if inventory.members.iter().any(|member| scope.has(&member.id)) {
            continue;
        }
        let entries = inventory.members.iter().filter_map(|member| scope.kept.get(&member.id));
        let kept: Vec<KeptObject> = entries.map(KeptEntry::to_kept_object).collect();
        if kept.is_empty() {
            continue;
        }

        let mut resolutions = Vec::new();
        for resolution in kept.iter().filter_map(|kept| way_to_delete(&kept.reason)) {
            if !resolutions.contains(&resolution) {
                resolutions.push(resolution);
            }
        }
        let objects = kept.iter().map(|kept| kept.id.clone()).collect();
        objections.refuse(RefusalCause::ManifestsAreKept(kept), objects, resolutions);
    }
}
