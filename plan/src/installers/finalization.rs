//! What an installer's controller does by itself as its object is deleted: operations, hooks and a cascade.
//!
//! Only Argo CD's does any of this. The others are suspended, or find nothing left to delete.

use serde_json::{Value, json};

use super::installer::{APPLICATION, TRACKING_ID};
use super::marks::{is_marked, is_same_argo};
use super::policy::{RESOURCE_POLICY, SYNC_OPTIONS};
use crate::k8s::identity::{Name, ObjectRef};
use crate::k8s::kinds::CRD;
use crate::k8s::object::Object;
use crate::model::inventory::HookPhase;
use crate::model::marks::Mark;
use crate::util::json::Lookup;

pub(super) const CASCADE_FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";

/// What the finalizers of one installer's object ask its controller for.
#[derive(Default)]
pub struct Finalization {
    /// These make it delete all that has its mark, listed or not.
    pub cascade: Vec<Name>,
    /// These make it run the delete hooks of a phase.
    pub hooks: Vec<(HookPhase, Name)>,
}

impl Finalization {
    pub fn of(object: &Object) -> Self {
        let mut found = Self::default();
        for name in object.finalizers.iter().filter(|_| object.is(APPLICATION)).cloned() {
            match without_variant(&name) {
                CASCADE_FINALIZER => found.cascade.push(name),
                "pre-delete-finalizer.argocd.argoproj.io" => found.hooks.push((HookPhase::PreDelete, name)),
                "post-delete-finalizer.argocd.argoproj.io" => found.hooks.push((HookPhase::PostDelete, name)),
                _ => {}
            }
        }
        found
    }

    pub fn runs_hooks(&self, phase: HookPhase) -> bool {
        self.hooks.iter().any(|(due, _)| *due == phase)
    }

    /// Whether hooks run in both phases. Only the controller's own cascade can then come between them.
    pub fn needs_cascade(&self) -> bool {
        self.runs_hooks(HookPhase::PreDelete) && self.runs_hooks(HookPhase::PostDelete)
    }
}

/// A finalizer may have a variant after a slash, such as `/background` or `/cleanup`.
pub(super) fn without_variant(finalizer: &str) -> &str {
    finalizer.split_once('/').map_or(finalizer, |(name, _)| name)
}

/// The merge patch that adds the cascade finalizer.
pub fn enable_cascade(application: &Object) -> Value {
    let mut finalizers = application.finalizers.clone();
    finalizers.push(CASCADE_FINALIZER.into());
    json!({"metadata": {"finalizers": finalizers}})
}

/// Whether a cascade deletes the object, provided that it has no owner by then. A copied tracking id counts too.
pub fn cascade_deletes(mark: &Mark, object: &Object) -> bool {
    let Mark::Argo(tracking) = mark else { return false };
    let instance = object.annotations.get(TRACKING_ID).and_then(|id| id.split(':').next());
    let is_tracked = match tracking.label {
        Some(_) => is_marked(mark, object),
        None => is_same_argo(tracking, object) && instance == Some(&tracking.instance),
    };
    let is_spared =
        object.is(CRD) || lists(object, SYNC_OPTIONS, "Delete=false") || lists(object, RESOURCE_POLICY, "keep");
    is_tracked && !is_spared
}

/// Whether the controller makes the object for one sync or deletion. Such a hook has the mark, but is no member.
pub fn is_disposable(object: &Object) -> bool {
    object.annotations.get("argocd.argoproj.io/hook").is_some_and(|phases| phases != "Skip")
        || object.annotations.get("helm.sh/hook").is_some()
}

/// Argo CD runs a chart's hooks as its own.
pub fn is_post_delete_hook(object: &Object) -> bool {
    lists(object, "argocd.argoproj.io/hook", "PostDelete") || lists(object, "helm.sh/hook", "post-delete")
}

/// Whether the object is a hook that exists only while its installation is deleted.
pub fn is_only_delete_hook(object: &Object) -> bool {
    let phases = object.annotations.get("argocd.argoproj.io/hook").or(object.annotations.get("helm.sh/hook"));
    phases.is_some_and(|phases| phases.split(',').all(|phase| phase.trim().to_lowercase().ends_with("delete")))
}

/// Whether the annotation has the word in its list with commas.
pub(super) fn lists(object: &Object, annotation: &str, word: &str) -> bool {
    object.annotations.get(annotation).is_some_and(|words| words.split(',').any(|listed| listed.trim() == word))
}

/// The merge patch that ends an operation which is under way, such as a sync. `None` means that there is none.
///
/// Suspending does not end an operation, so this comes first.
pub fn end_operation(id: &ObjectRef, live: &Value) -> Option<Value> {
    // The controller removes its hooks' finalizers, and then the operation.
    stop_operation(id, live, json!({"status": {"operationState": {"phase": "Terminating"}}}))
}

/// The merge patch that drops an operation which the controller does not end.
pub fn abandon_operation(id: &ObjectRef, live: &Value) -> Option<Value> {
    // With an unfinished phase, the controller would take the next sync for this one.
    stop_operation(id, live, json!({"operation": null, "status": {"operationState": {"phase": "Failed"}}}))
}

fn stop_operation(id: &ObjectRef, live: &Value, if_begun: Value) -> Option<Value> {
    if !id.is(APPLICATION) || live["operation"].is_null() {
        return None;
    }
    let has_begun = matches!(live.str("/status/operationState/phase"), "Running" | "Terminating");
    Some(if has_begun { if_begun } else { json!({"operation": null}) })
}
