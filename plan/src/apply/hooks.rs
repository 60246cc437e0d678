//! The hooks in rendered manifests that must not run at install.

use super::ApplyPlan;
use crate::model::hook_annotations;
use crate::model::manifest::Manifest;
use crate::model::warning::Warning;
use crate::snapshot::view::View;

/// The warning for a hook that is not applied. Returns `None` if the manifest is applied.
pub fn skipped_hook(manifest: &Manifest) -> Option<Warning> {
    let annotations = hook_annotations::not_at_install(&manifest.annotations);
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
