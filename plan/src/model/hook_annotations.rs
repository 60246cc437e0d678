//! The annotations by which a rendered manifest says that it must not run at install.

use crate::k8s::labels::StringMap;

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

/// The annotations that make an object such a hook, as they are shown. There are none if it is applied.
pub fn not_at_install(all: &StringMap) -> Vec<String> {
    let mut annotations = Vec::new();
    for HookAnnotation { key, other_events } in HOOK_ANNOTATIONS {
        let Some(value) = all.get(key) else { continue };
        let events: Vec<&str> = value.split(',').map(str::trim).filter(|event| !event.is_empty()).collect();
        for event in &events {
            if !other_events.iter().any(|other| other.eq_ignore_ascii_case(event)) {
                return Vec::new();
            }
        }
        if !events.is_empty() {
            annotations.push(format!("{key}: {}", events.join(",")));
        }
    }
    annotations
}
