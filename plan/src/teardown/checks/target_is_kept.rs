//! Something that the user named would be kept. Reporting success for that would be a false "done".

use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::NAMESPACE;
use crate::model::keep::KeepReason;
use crate::model::refusal::{RefusalCause, Resolution};
use crate::model::target::Source;
use crate::teardown::checks::Objections;
use crate::teardown::scope::{self, Scope};

pub(super) fn check(scope: &Scope, objections: &mut Objections) {
    for kept in scope.kept.values().filter(|kept| kept.entry.is_target()) {
        // What is kept only since the run began is reported as that.
        if scope.context.progress.was_planned(&kept.entry.object) {
            continue;
        }
        let objects = match &kept.reason {
            KeepReason::Requested | KeepReason::NotOurs(_) => continue,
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

pub(super) fn way_to_delete(reason: &KeepReason) -> Option<Resolution> {
    match reason {
        KeepReason::Shared(_) => Some(Resolution::DeleteHoldersFirst),
        _ => reason.overridden_by().map(Resolution::Include),
    }
}
