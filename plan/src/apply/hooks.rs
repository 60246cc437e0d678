//! The hooks in rendered manifests that must not run at install.

use super::ApplyPlan;
use crate::model::manifest::Manifest;
use crate::model::warning::Warning;
use crate::snapshot::view::View;

/// An annotation that lists when a hook runs.
struct HookAnnotation {
    key: &'static str,
    /// The events that are neither an install nor an upgrade.
    other_events: &'static [&'static str],
}

const HOOK_ANNOTATIONS: [HookAnnotation; 2] = [
    HookAnnotation {
        key: "helm.sh/hook",
        other_events: &[
            "pre-delete",
            "post-delete",
            "pre-rollback",
            "post-rollback",
            "test",
            "test-success",
            "test-failure",
        ],
    },
    HookAnnotation { key: "argocd.argoproj.io/hook", other_events: &["PreDelete", "PostDelete", "SyncFail", "Skip"] },
];

/// The warning for a hook that is not applied. Returns `None` if the manifest is applied.
pub fn skipped_hook(manifest: &Manifest) -> Option<Warning> {
    let mut annotations = Vec::new();
    for HookAnnotation { key, other_events } in HOOK_ANNOTATIONS {
        let Some(value) = manifest.annotations.get(key) else { continue };
        let events: Vec<&str> = value.split(',').map(str::trim).filter(|event| !event.is_empty()).collect();

        for event in &events {
            if !other_events.iter().any(|other| other.eq_ignore_ascii_case(event)) {
                return None;
            }
        }
        if !events.is_empty() {
            annotations.push(format!("{key}: {}", events.join(",")));
        }
    }

    if annotations.is_empty() {
        return None;
    }
    Some(Warning::HookNotApplied { object: manifest.id.clone(), annotations })
}

impl ApplyPlan {
    /// Keeps the members that are now skipped hooks out of the prune.
    ///
    /// The user has not removed them from the input, so the user has not asked for their deletion.
    pub fn keep_skipped_hooks(&mut self, view: &View, hooks: &[Manifest]) {
        for hook in hooks {
            let id = view.catalog().normalize(&hook.id, &self.release.namespace);
            let Some(index) = self.prune.members.iter().position(|member| member.id == id) else { continue };

            self.skipped_members.push(self.prune.members.remove(index));
            self.warnings.push(Warning::SkippedHookIsMember(id));
        }
    }
}
