//! Nothing is deleted while something that needs it is still to be deleted.

use super::Violation;
use super::evidence::{Deletion, Evidence};
use crate::objects::{CRD, PVC, STEP, WIDGET_FINALIZER, annotation, finalizers, is_operator_pod, items, owners};
use crate::server::Change;

pub fn check(evidence: &Evidence, deletion: Deletion) -> Option<Violation> {
    let deleted = evidence.change(deletion.began);

    for remaining in evidence.all_live(deletion.began) {
        let is_approved = evidence.as_approved(&remaining.uid, deletion.request).is_some();
        let is_out_of_order = if finalizes(deleted, remaining) {
            is_approved
        } else if mounts(remaining, deleted) {
            // A plan says so if it may not search for pods, and then it cannot wait for them.
            let is_hidden = !is_approved && (evidence.was_forbidden("pods") || evidence.was_forbidden("replicasets"));
            !is_hidden && is_to_be_deleted(evidence, remaining, deletion.request)
        } else if is_earlier_step(deleted, remaining) {
            is_approved && evidence.protection(remaining, deletion.request).is_none()
        } else {
            false
        };

        if is_out_of_order {
            return Some(Violation::OutOfOrder { deleted: deleted.key.clone(), remaining: remaining.key.clone() });
        }
    }
    None
}

/// A pod shares the fate of its topmost owner.
fn is_to_be_deleted(evidence: &Evidence, object: &Change, position: usize) -> bool {
    match owners(&object.object).first().and_then(|uid| evidence.latest(uid, position)) {
        Some(owner) => is_to_be_deleted(evidence, owner, position),
        None => {
            evidence.as_approved(&object.uid, position).is_some() && evidence.protection(object, position).is_none()
        }
    }
}

/// Whether the instance's finalizer cannot be removed without this object.
fn finalizes(object: &Change, instance: &Change) -> bool {
    (object.key.kind == CRD || is_operator_pod(&object.object))
        && finalizers(&instance.object).contains(&WIDGET_FINALIZER)
}

fn mounts(pod: &Change, object: &Change) -> bool {
    if pod.key.kind != "Pod" || pod.key.namespace != object.key.namespace {
        return false;
    }
    items(&pod.object["spec"]["volumes"]).iter().any(|volume| match object.key.kind.as_str() {
        "Secret" => volume["secret"]["secretName"] == object.key.name,
        PVC => volume["persistentVolumeClaim"]["claimName"] == object.key.name,
        _ => false,
    })
}

fn is_earlier_step(object: &Change, other: &Change) -> bool {
    matches!((step(object), step(other)), (Some(step), Some(other_step)) if step < other_step)
}

fn step(object: &Change) -> Option<i64> {
    annotation(&object.object, STEP)?.parse().ok()
}
