//! What Argo CD's controller does when an Application is deleted, and what keeps it from doing so.

use serde_json::{Value, json};

use crate::k8s::kinds::CRD;
use crate::k8s::object::Object;
use crate::model::inventory::HookPhase;
use crate::util::json::Lookup;

pub const SYNC_OPTIONS: &str = "argocd.argoproj.io/sync-options";
/// Keeps a sync hook until the controller has read its result.
pub const HOOK_FINALIZER: &str = "argocd.argoproj.io/hook-finalizer";
const CASCADE_FINALIZER: &str = "resources-finalizer.argocd.argoproj.io";

/// A finalizer may have a variant after a slash, such as `/background` or `/cleanup`.
fn without_variant(finalizer: &str) -> &str {
    finalizer.split_once('/').map_or(finalizer, |(name, _)| name)
}

pub fn is_cascade_finalizer(finalizer: &str) -> bool {
    without_variant(finalizer) == CASCADE_FINALIZER
}

pub fn enable_cascade(application: &Object) -> Value {
    let mut finalizers = application.finalizers.clone();
    finalizers.push(CASCADE_FINALIZER.into());
    json!({"metadata": {"finalizers": finalizers}})
}

/// Whether a cascade leaves the object alone, although it has the Application's mark.
pub fn is_spared_by_cascade(object: &Object) -> bool {
    object.is(CRD) || lists(object, SYNC_OPTIONS, "Delete=false") || lists(object, "helm.sh/resource-policy", "keep")
}

/// A hook has the Application's mark, but is no member.
pub fn is_hook(object: &Object) -> bool {
    object.annotations.get("argocd.argoproj.io/hook").is_some_and(|phases| phases != "Skip")
        || object.annotations.get("helm.sh/hook").is_some()
}

/// The controller calls the repo-server and Redis, and reads its settings and credentials through the API.
pub fn is_needed_by_controller(object: &Object) -> bool {
    object.labels.has("app.kubernetes.io/part-of", "argocd")
        || object.labels.get("argocd.argoproj.io/secret-type").is_some()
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

pub fn abandon_operation(application: &Value) -> Option<Value> {
    if application["operation"].is_null() {
        return None;
    }
    Some(match application.str("/status/operationState/phase") {
        // With an unfinished phase, the controller would take the next sync for this one.
        "Running" | "Terminating" => json!({"operation": null, "status": {"operationState": {"phase": "Failed"}}}),
        _ => json!({"operation": null}),
    })
}
