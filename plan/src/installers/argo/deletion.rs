//! What Argo CD's controller does when an Application is deleted, and what keeps it from doing so.

use serde_json::{Value, json};

use crate::k8s::object::Object;
use crate::model::inventory::HookPhase;
use crate::util::json::Lookup;

/// A finalizer may have a variant after a slash, such as `/background` or `/cleanup`.
fn without_variant(finalizer: &str) -> &str {
    finalizer.split_once('/').map_or(finalizer, |(name, _)| name)
}

pub fn is_cascade_finalizer(finalizer: &str) -> bool {
    without_variant(finalizer) == "resources-finalizer.argocd.argoproj.io"
}

pub fn hook_phase_of(finalizer: &str) -> Option<HookPhase> {
    match without_variant(finalizer) {
        "pre-delete-finalizer.argocd.argoproj.io" => Some(HookPhase::PreDelete),
        "post-delete-finalizer.argocd.argoproj.io" => Some(HookPhase::PostDelete),
        _ => None,
    }
}

/// Argo CD runs a chart's hooks as its own.
pub fn is_post_delete_hook(object: &Object) -> bool {
    lists(object, "argocd.argoproj.io/hook", "PostDelete") || lists(object, "helm.sh/hook", "post-delete")
}

fn lists(object: &Object, annotation: &str, word: &str) -> bool {
    object.annotations.get(annotation).is_some_and(|words| words.split(',').any(|listed| listed.trim() == word))
}

pub fn end_operation(application: &Value) -> Option<Value> {
    if application["operation"].is_null() {
        return None;
    }
    Some(match application.str("/status/operationState/phase") {
        // The controller removes its hooks' finalizers, and then the operation.
        "Running" | "Terminating" => json!({"status": {"operationState": {"phase": "Terminating"}}}),
        // It has not begun, so there is nothing to clean up.
        _ => json!({"operation": null}),
    })
}
