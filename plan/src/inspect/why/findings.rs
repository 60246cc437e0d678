//! Collects blockers into findings, one for each cause.

use jiff::{SignedDuration, Timestamp};

use super::cause::{Cause, FinalizerTrouble, Remedy};
use super::fields;
use crate::k8s::identity::ObjectRef;
use crate::k8s::object::LiveObject;
use crate::snapshot::view::View;
use crate::util::text::excerpt;

/// Findings past this many quote no Events, because reading an object's Events costs a request.
const MOST_FINDINGS_WITH_EVENTS: usize = 20;
/// How long after a grace period a kubelet may need to kill a pod and to report that.
const TIME_TO_KILL: SignedDuration = SignedDuration::from_secs(5);

/// One root cause.
#[derive(Clone, Debug, PartialEq)]
pub struct Finding {
    /// From what the user waits for down to the object with the cause. Each waits for the next.
    pub chain: Vec<ObjectRef>,
    pub cause: Cause,
    /// Quotes of the conditions and Events of the object with the cause.
    pub evidence: Vec<String>,
    /// What would fix it, least destructive first.
    pub remedies: Vec<Remedy>,
    /// Other objects with the same cause.
    pub likewise: Vec<ObjectRef>,
}

impl Finding {
    /// The same finding, once it is known what time it is.
    pub fn at(self, now: Timestamp) -> Self {
        match self.cause {
            Cause::PodStopping { grace, .. } if now.duration_since(grace.ends) < TIME_TO_KILL => {
                Self { cause: Cause::InGracePeriod { grace }, remedies: Vec::new(), ..self }
            }
            _ => self,
        }
    }
}

/// A cause that was found on one object.
pub(super) struct Blocker {
    object: LiveObject,
    cause: Cause,
    remedies: Vec<Remedy>,
}

impl Blocker {
    /// `remedies` come least destructive first.
    pub fn new(object: &LiveObject, cause: Cause, remedies: Vec<Remedy>) -> Self {
        Self { object: object.clone(), cause, remedies }
    }

    /// Whether this only says that the controller is running, which any other cause explains better.
    pub fn is_slow_controller(&self) -> bool {
        matches!(self.cause, Cause::Finalizers { trouble: FinalizerTrouble::ControllerRunning { .. }, .. })
    }

    /// For a cause with no better remedy than to look at the object.
    pub fn to_describe(object: &LiveObject, cause: Cause) -> Self {
        Self::new(object, cause, vec![Remedy::Describe { object: object.id.clone() }])
    }
}

pub(super) struct Findings<'v> {
    view: &'v View<'v>,
    found: Vec<Finding>,
}

impl<'v> Findings<'v> {
    pub fn new(view: &'v View<'v>) -> Self {
        Self { view, found: Vec::new() }
    }

    /// The number of different causes.
    pub fn len(&self) -> usize {
        self.found.len()
    }

    pub fn is_empty(&self) -> bool {
        self.found.is_empty()
    }

    pub fn into_vec(self) -> Vec<Finding> {
        self.found
    }

    /// `waiting` is the chain of objects that wait for the blocker's object, outermost first.
    pub fn add(&mut self, waiting: &[ObjectRef], blocker: Blocker) {
        let Blocker { object, cause, remedies } = blocker;
        if let Some(known) = self.found.iter_mut().find(|known| known.cause == cause) {
            add_likewise(known, waiting, &object.id);
            return;
        }

        let mut evidence = fields::problem_conditions(&object);
        if self.found.len() < MOST_FINDINGS_WITH_EVENTS {
            evidence.extend(
                self.view
                    .events(&object)
                    .iter()
                    .map(|event| excerpt(&format!("Event {}: {}", event.reason, event.message))),
            );
        }

        let chain = extend_chain(waiting, &object.id);
        self.found.push(Finding { chain, cause, evidence, remedies, likewise: Vec::new() });
    }

    /// Moves the findings from this index on to the front.
    pub fn promote_from(&mut self, index: usize) {
        self.found.rotate_left(index);
    }

    pub fn add_all(&mut self, waiting: &[ObjectRef], blockers: Vec<Blocker>) {
        for blocker in blockers {
            self.add(waiting, blocker);
        }
    }
}

pub(super) fn extend_chain(chain: &[ObjectRef], next: &ObjectRef) -> Vec<ObjectRef> {
    let mut extended = chain.to_vec();
    extended.push(next.clone());
    extended
}

fn add_likewise(finding: &mut Finding, waiting: &[ObjectRef], object: &ObjectRef) {
    // If two Namespaces wait for one APIService, the second Namespace is what the finding does not show yet.
    let affected = match waiting.first() {
        Some(outermost) if finding.chain.last() == Some(object) => outermost,
        _ => object,
    };
    if !finding.chain.contains(affected) && finding.likewise.last() != Some(affected) {
        finding.likewise.push(affected.clone());
    }
}
