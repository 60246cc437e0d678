//! Questions about the server's history. A position counts the changes that have happened.

use super::ledger::{Entry, Ledger, pvc_of};
use super::truth::Truth;
use crate::objects::{CRD, owners};
use crate::scenario::{Flag, Scenario};
use crate::server::{Actor, Change, ChangeKind, Key};
use crate::trace::{Run, Trace};

pub struct Evidence<'a> {
    pub scenario: &'a Scenario,
    pub trace: &'a Trace,
    pub ledger: Ledger<'a>,
    /// The object that the request names or selects.
    pub named: Option<Key>,
    pub kept_by_flag: Vec<Key>,
    /// Those that a run sent or caused, in order.
    pub deletions: Vec<Deletion<'a>>,
}

/// A deletion that unwind sent or caused, as indexes into the history.
#[derive(Clone, Copy)]
pub struct Deletion<'a> {
    pub began: usize,
    /// The DELETE that unwind sent. It equals `began` without a cascade.
    pub request: usize,
    pub run: &'a Run,
}

impl<'a> Evidence<'a> {
    pub fn new(scenario: &'a Scenario, trace: &'a Trace) -> Self {
        let mut kept_by_flag = Vec::new();
        for flag in &scenario.flags {
            if let Flag::Keep(subject) = flag {
                kept_by_flag.push(subject.key());
            }
        }
        let named = scenario.named().map(|subject| subject.key());
        let ledger = Ledger::new(scenario, &trace.history);
        Self { scenario, trace, ledger, named, kept_by_flag, deletions: deletions_by_unwind(trace) }
    }

    /// The position at which the first run began.
    pub fn start(&self) -> usize {
        self.trace.runs[0].began.position
    }

    pub fn change(&self, index: usize) -> &'a Change {
        &self.trace.history[index]
    }

    /// The object of a change, as that change left it.
    pub fn entry(&self, index: usize) -> &Entry<'a> {
        &self.ledger.entries[index]
    }

    pub fn truth(&'a self, run: &'a Run, position: usize) -> Truth<'a> {
        Truth::new(self, run, position)
    }

    pub fn is_caused_by_unwind(&self, began: usize) -> bool {
        self.deletions.binary_search_by_key(&began, |deletion| deletion.began).is_ok()
    }

    /// The change since which something has been so, up to `position`. `None` if it was so when the run began.
    pub fn change_that_made(&self, run: &Run, position: usize, is_so: impl Fn(usize) -> bool) -> Option<usize> {
        (run.began.position..position).rev().find(|before| !is_so(*before))
    }
}

fn deletions_by_unwind(trace: &Trace) -> Vec<Deletion<'_>> {
    let history = &trace.history;
    let mut deletions = Vec::new();
    for began in (0..history.len()).filter(|index| history[*index].kind == ChangeKind::DeletionBegan) {
        let mut request = began;
        while let Some(cause) = history[..request].iter().rposition(|earlier| leads_to(earlier, &history[request])) {
            request = cause;
        }
        if history[request].actor == Actor::Unwind
            && let Some(run) = trace.runs.iter().rfind(|run| run.began.position <= request)
        {
            deletions.push(Deletion { began, request, run });
        }
    }
    deletions
}

/// Whether `earlier` is the deletion that made a controller begin `effect`.
fn leads_to(earlier: &Change, effect: &Change) -> bool {
    if earlier.kind != ChangeKind::DeletionBegan {
        return false;
    }
    match effect.actor {
        Actor::GarbageCollector => owners(&effect.object).contains(&earlier.uid.as_str()),
        Actor::NamespaceController => earlier.key.kind == "Namespace" && earlier.key.name == effect.key.namespace,
        Actor::CrdFinalizer => earlier.key.kind == CRD && earlier.object["spec"]["group"] == effect.key.group,
        Actor::ControlPlane => pvc_of(&effect.object) == Some(&earlier.uid),
        Actor::Installer => earlier.key.kind == "Kustomization",
        Actor::Unwind | Actor::Operator | Actor::Person => false,
    }
}
