//! Something that the user named would be kept. Reporting success for that would be a false "done".

use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::NAMESPACE;
use crate::model::inventory::MemberRole;
use crate::model::keep::KeepReason;
use crate::model::origin::Origin;
use crate::model::refusal::{RefusalCause, Resolution};
use crate::model::target::Source;
use crate::teardown::checks::Objections;
use crate::teardown::scope::{self, KeptEntry, Scope};

pub(super) fn check(scope: &Scope, objections: &mut Objections) {
    for kept in scope.kept.values().filter(|kept| has_to_be_deleted(scope, kept)) {
        // What is kept only since the run began is reported as that.
        if scope.context.progress.was_planned(&kept.entry.object) {
            continue;
        }
        let objects = match &kept.reason {
            KeepReason::Requested | KeepReason::NotOurs(_) if kept.entry.is_target() => continue,
            KeepReason::Contains { objects, .. } => objects.clone(),
            _ => Vec::new(),
        };
        let resolutions = Vec::from_iter(way_to_delete(&kept.reason));
        objections.refuse(RefusalCause::TargetIsKept(kept.to_kept_object()), objects, resolutions);
    }

    if scope.context.progress.has_begun || scope.context.platform.is_some() {
        return;
    }
    for inventory in &scope.context.targets {
        let target = &inventory.source;
        if let (Source::Release(_) | Source::Named(_), Some(name)) = (target, target.namespace()) {
            let namespace = ObjectRef::cluster_scoped(NAMESPACE, name);
            if scope::keeps_contents(scope, &namespace, target) {
                let resolutions = vec![Resolution::KeepOnlyNamespace(namespace.clone())];
                objections.refuse(
                    RefusalCause::InKeptNamespace { target: target.clone(), namespace },
                    Vec::new(),
                    resolutions,
                );
            }
        }
    }
}

/// Whether the request cannot be met while the object exists.
fn has_to_be_deleted(scope: &Scope, kept: &KeptEntry) -> bool {
    let entry = &kept.entry;
    let is_marked_record = entry.root.role == Some(MemberRole::Record) && matches!(kept.reason, KeepReason::Marked(_));
    let is_to_be_replaced = scope.context.options.is_replacement && kept.reason == KeepReason::Requested;
    entry.is_target() || (entry.origin == Origin::Member && (is_marked_record || is_to_be_replaced))
}

pub(super) fn way_to_delete(reason: &KeepReason) -> Option<Resolution> {
    match reason {
        KeepReason::Shared(_) => Some(Resolution::DeleteHoldersFirst),
        _ => reason.overridden_by().map(Resolution::Include),
    }
}
