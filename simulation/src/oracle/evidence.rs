//! Questions about the server's history. A position counts the changes that have happened.

use std::collections::BTreeMap;

use serde_json::Value;

use super::approval::{Approved, approvals};
use crate::objects::{CRD, PV, owners};
use crate::scenario::{Action, Fault, Scenario};
use crate::server::{Actor, Change, ChangeKind, Key};
use crate::trace::{Run, Trace};

pub struct Evidence<'a> {
    pub scenario: &'a Scenario,
    pub trace: &'a Trace,
    /// What every run's prompts approved, in order.
    pub approved: Vec<Approved<'a>>,
}

/// A deletion that unwind sent or caused, as indexes into the history.
#[derive(Clone, Copy)]
pub struct Deletion {
    pub began: usize,
    /// The DELETE that unwind sent. It equals `began` without a cascade.
    pub request: usize,
}

impl<'a> Evidence<'a> {
    pub fn new(scenario: &'a Scenario, trace: &'a Trace) -> Self {
        let mut evidence = Self { scenario, trace, approved: Vec::new() };
        evidence.approved = trace.runs.iter().flat_map(|run| approvals(&evidence, run)).collect();
        evidence
    }

    pub fn change(&self, index: usize) -> &'a Change {
        &self.trace.history[index]
    }

    pub fn before(&self, position: usize) -> &'a [Change] {
        &self.trace.history[..position]
    }

    /// The latest change of an object, which may be its removal.
    pub fn latest(&self, uid: &str, position: usize) -> Option<&'a Change> {
        self.before(position).iter().rfind(|change| change.uid == uid)
    }

    pub fn live(&self, uid: &str, position: usize) -> Option<&'a Change> {
        self.latest(uid, position).filter(|change| change.kind != ChangeKind::Removed)
    }

    pub fn live_under_name(&self, key: &Key, position: usize) -> Option<&'a Change> {
        let latest = self.before(position).iter().rfind(|change| change.key == *key);
        latest.filter(|change| change.kind != ChangeKind::Removed)
    }

    pub fn all_live(&self, position: usize) -> Vec<&'a Change> {
        let latest: BTreeMap<&Key, &Change> =
            self.before(position).iter().map(|change| (&change.key, change)).collect();
        latest.into_values().filter(|change| change.kind != ChangeKind::Removed).collect()
    }

    /// The run that was at work when a change was made.
    pub fn run_at(&self, index: usize) -> Option<&'a Run> {
        self.trace.runs.iter().rfind(|run| run.began.position <= index)
    }

    /// Whether the calls about a resource were forbidden at some time.
    pub fn was_forbidden(&self, resource: &str) -> bool {
        self.trace.steps.iter().any(|step| {
            matches!(step.what, Action::Fault(Fault::Forbidden { resource: forbidden, .. }) if forbidden == resource)
        })
    }

    pub fn deletions_by_unwind(&self) -> Vec<Deletion> {
        let mut deletions = Vec::new();
        for (began, change) in self.trace.history.iter().enumerate() {
            if change.kind != ChangeKind::DeletionBegan {
                continue;
            }
            let request = self.first_cause(began);
            if self.change(request).actor == Actor::Unwind && self.run_at(request).is_some() {
                deletions.push(Deletion { began, request });
            }
        }
        deletions
    }

    fn first_cause(&self, mut index: usize) -> usize {
        while let Some(cause) = self.cause(index) {
            index = cause;
        }
        index
    }

    /// The deletion that made a controller begin the one at `index`.
    fn cause(&self, index: usize) -> Option<usize> {
        let effect = self.change(index);
        self.before(index)
            .iter()
            .rposition(|earlier| earlier.kind == ChangeKind::DeletionBegan && leads_to(earlier, effect))
    }
}

fn leads_to(earlier: &Change, effect: &Change) -> bool {
    match effect.actor {
        Actor::GarbageCollector => owners(&effect.object).contains(&earlier.uid.as_str()),
        Actor::NamespaceController => earlier.key.kind == "Namespace" && earlier.key.name == effect.key.namespace,
        Actor::CrdFinalizer => earlier.key.kind == CRD && earlier.object["spec"]["group"] == effect.key.group,
        Actor::ControlPlane => pvc_of(&effect.object) == Some(&earlier.uid),
        Actor::Unwind | Actor::Operator | Actor::Person => false,
    }
}

/// The UID of the PVC that a PersistentVolume is bound to.
pub fn pvc_of(object: &Value) -> Option<&str> {
    if object["kind"] == PV { object["spec"]["claimRef"]["uid"].as_str() } else { None }
}
