//! What a confirmed plan covers, and what must be kept in spite of it.

use super::Protection;
use super::evidence::{Evidence, pvc_of};
use crate::objects::{APP, HELM_RELEASE, KEEP, OTHER, PV, PVC, SHOP, annotation, finalizers, is_bookkeeping, owners};
use crate::scenario::{Flag, Target};
use crate::server::{Actor, Change, ChangeKind};
use crate::trace::{Observed, Run};

/// An object in a plan that was confirmed.
pub struct Approved<'a> {
    /// The position of the prompt.
    pub since: usize,
    /// The object as the run read it.
    pub seen: &'a Change,
}

/// A plan shows names. What it approves is the objects that had those names when the run read them.
pub fn approvals<'a>(evidence: &Evidence<'a>, run: &Run) -> Vec<Approved<'a>> {
    let mut approved = Vec::new();
    for event in &run.events {
        let Observed::Confirmed(keys) = &event.what else { continue };
        for key in keys {
            let reads = run.reads.iter().filter(|read| read.moment.at < event.moment.at && read.what.includes(key));
            for read in reads {
                if let Some(seen) = evidence.live_under_name(key, read.moment.position) {
                    approved.push(Approved { since: event.moment.position, seen });
                }
            }
        }
    }
    approved
}

impl<'a> Evidence<'a> {
    /// The object as it was last approved before `position`.
    pub fn as_approved(&self, uid: &str, position: usize) -> Option<&'a Change> {
        let approved = self.approved.iter().rfind(|approved| approved.since <= position && approved.seen.uid == uid)?;
        Some(approved.seen)
    }

    /// Whether the approvals that were given before `position` allow the deletion of an object.
    pub fn covers(&self, object: &Change, position: usize) -> bool {
        is_bookkeeping(&object.key)
            || self.as_approved(&object.uid, position).is_some()
            || self.is_descendant(object, position)
            || self.is_back(object, position)
            || self.is_harmless_newcomer(object)
    }

    fn is_descendant(&self, object: &Change, position: usize) -> bool {
        let mut parents = owners(&object.object);
        if let Some(pvc) = pvc_of(&object.object) {
            parents.push(pvc);
        }

        // Unwind makes the namespace a second owner of what it keeps, and that approves nothing.
        let mut parents = parents.into_iter().filter_map(|uid| self.latest(uid, self.trace.history.len()));
        parents.any(|parent| parent.key.kind != "Namespace" && self.covers(parent, position))
    }

    /// Whether unwind has deleted an earlier object of the same name.
    fn is_back(&self, object: &Change, position: usize) -> bool {
        self.before(position).iter().any(|earlier| {
            earlier.kind == ChangeKind::DeletionBegan
                && earlier.actor == Actor::Unwind
                && earlier.key == object.key
                && earlier.uid != object.uid
        })
    }

    fn is_harmless_newcomer(&self, object: &Change) -> bool {
        let holds_data = matches!(object.key.kind.as_str(), PVC | PV);
        if holds_data || !finalizers(&object.object).is_empty() || is_adopted(object) {
            return false;
        }
        if is_furnished(object) {
            return true;
        }

        match self.scenario.target {
            Target::Namespace => object.key.namespace == SHOP,
            // A controller copies marks to its children, and that does not make them members.
            Target::Release => is_in_helm_release(object) && owners(&object.object).is_empty(),
            Target::Object(_) | Target::Prune => false,
        }
    }

    /// Why an object must be kept, for a DELETE that is sent at `position`.
    pub fn protection(&self, object: &Change, position: usize) -> Option<Protection> {
        let flags = &self.scenario.flags;
        if annotation(&object.object, KEEP) == Some("true") && !flags.contains(&Flag::IncludeKept) {
            return Some(Protection::KeepMarker);
        }
        if flags.iter().any(|flag| matches!(flag, Flag::Keep(subject) if subject.key() == object.key)) {
            return Some(Protection::KeepFlag);
        }
        if object.object["spec"]["persistentVolumeReclaimPolicy"] == "Retain" {
            return Some(Protection::Retained);
        }

        let was_shown_as_adopted = self.as_approved(&object.uid, position).is_some_and(is_adopted);
        if is_adopted(object) && !self.is_named(object) && !(self.asks_for_contents() && was_shown_as_adopted) {
            return Some(Protection::Adopted);
        }
        if self.was_released(object) && !self.asks_for_contents() {
            return Some(Protection::Released);
        }
        None
    }

    fn is_named(&self, object: &Change) -> bool {
        match self.scenario.target {
            Target::Object(subject) => subject.key() == object.key,
            Target::Namespace => object.key.kind == "Namespace",
            Target::Release | Target::Prune => false,
        }
    }

    /// Whether the request deletes what is in the namespace, whoever it belongs to.
    fn asks_for_contents(&self) -> bool {
        self.scenario.target == Target::Namespace || self.scenario.flags.contains(&Flag::IncludeDependents)
    }

    fn was_released(&self, object: &Change) -> bool {
        let mut versions = self.trace.history.iter().filter(|change| change.uid == object.uid);
        let had_owner = versions.next().is_some_and(|first| !owners(&first.object).is_empty());
        had_owner
            && owners(&object.object).is_empty()
            && versions.any(|change| change.actor == Actor::Person && owners(&change.object).is_empty())
    }
}

pub fn is_adopted(object: &Change) -> bool {
    annotation(&object.object, HELM_RELEASE) == Some(OTHER)
}

fn is_in_helm_release(object: &Change) -> bool {
    annotation(&object.object, HELM_RELEASE) == Some(APP) || object.object["metadata"]["labels"]["name"] == APP
}

/// Whether the control plane puts it into any namespace.
fn is_furnished(object: &Change) -> bool {
    matches!(
        (object.key.kind.as_str(), object.key.name.as_str()),
        ("ServiceAccount", "default") | ("ConfigMap", "kube-root-ca.crt") | ("Event", _)
    )
}
