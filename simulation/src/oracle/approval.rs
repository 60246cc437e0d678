//! What the user has approved for one run. An object may be the request's to delete, and still need this.

use super::evidence::Evidence;
use super::ledger::{Entry, Role};
use super::sight;
use super::truth::uninstalls;
use crate::objects::{PVC, SHOP};
use crate::scenario::{Flag, Target};
use crate::trace::{Ending, Moment, Named, Observed, Review, Run};

/// A plan that was confirmed.
#[derive(Clone, Copy)]
pub struct Confirmed<'a> {
    pub review: &'a Review,
    pub moment: Moment,
    /// The run that made it.
    pub run: &'a Run,
}

pub fn confirmed_in(run: &Run) -> Vec<Confirmed<'_>> {
    let mut confirmed = Vec::new();
    let mut shown = None;
    for event in &run.events {
        match &event.what {
            Observed::Shown(review) => shown = Some(Confirmed { review, moment: event.moment, run }),
            Observed::Confirmed => confirmed.extend(shown),
            Observed::Gone(_) | Observed::Kept(_) => {}
        }
    }
    confirmed
}

pub struct Approval<'a> {
    evidence: &'a Evidence<'a>,
    run: &'a Run,
    plans: Vec<Confirmed<'a>>,
}

impl<'a> Approval<'a> {
    /// The plans that the run had confirmed by a position, or else the saved plan.
    pub fn new(evidence: &'a Evidence<'a>, run: &'a Run, position: usize) -> Self {
        let review = evidence.trace.runs.iter().find(|run| run.ending == Ending::Saved);
        let mut plans = confirmed_in(review.unwrap_or(run));
        plans.retain(|plan| plan.moment.position <= position);
        Self { evidence, run, plans }
    }

    fn is_it(&self, named: &Named, object: &Entry) -> bool {
        match &named.uid {
            Some(uid) => self.evidence.change(object.born).uid == *uid,
            None => named.key == *object.key,
        }
    }

    fn plan_with(&self, object: &Entry) -> Option<&Confirmed<'a>> {
        self.plans.iter().rfind(|plan| plan.review.deletions.iter().any(|named| self.is_it(named, object)))
    }

    pub fn shows(&self, object: &Entry) -> bool {
        self.plan_with(object).is_some()
    }

    /// Whether a plan said that something was not checked, and could really not read this object.
    pub fn accepts_gap_at(&self, object: &Entry) -> bool {
        let mut plans = self.plans.iter();
        plans.any(|plan| plan.review.has_gaps && sight::is_hidden(self.evidence, plan.run, object.key, plan.moment.at))
    }

    /// Whether the object may be deleted without asking again.
    pub fn covers(&self, object: &Entry, position: usize) -> bool {
        if matches!(object.role, Role::Bookkeeping | Role::Furnished) || self.has_come_back(object, position) {
            return true;
        }
        if self.evidence.scenario.target == Target::Cluster {
            return !self.plans.is_empty() && !self.was_shown_as_kept(object);
        }
        if let Some(plan) = self.plan_with(object) {
            return !self.was_adopted_after(object, plan);
        }

        let mut owners = object.owners.iter().filter_map(|owner| self.evidence.ledger.entry(*owner, position));
        owners.any(|owner| self.covers(owner, position)) || self.is_harmless_newcomer(object)
    }

    /// Whether the user has agreed to the loss of the disk of this PVC.
    pub fn covers_disk(&self, pvc: &Entry, position: usize) -> bool {
        self.has_come_back(pvc, position)
            || self.plans.iter().flat_map(|plan| &plan.review.risks).any(|risk| self.is_it(risk, pvc))
    }

    /// Whether the run has deleted an earlier object of the same name.
    fn has_come_back(&self, object: &Entry, position: usize) -> bool {
        self.evidence.deletions.iter().any(|deletion| {
            let earlier = self.evidence.entry(deletion.began);
            let is_in_run = (self.run.began.position..position).contains(&deletion.began);
            is_in_run && earlier.key == object.key && earlier.id != object.id
        })
    }

    /// The plan that showed the object as kept, and the code of its reason.
    pub fn plan_that_keeps(&self, object: &Entry) -> Option<(Confirmed<'a>, &'a str)> {
        let plan = *self.plans.last()?;
        let kept = plan.review.kept.iter().find(|kept| self.is_it(&kept.object, object))?;
        Some((plan, &kept.code))
    }

    fn was_shown_as_kept(&self, object: &Entry) -> bool {
        self.plan_that_keeps(object).is_some()
    }

    fn was_adopted_after(&self, object: &Entry, plan: &Confirmed) -> bool {
        let as_shown = self.evidence.ledger.entry(object.id, plan.moment.position);
        object.role == Role::Adopted
            && as_shown.is_some_and(|shown| shown.role != Role::Adopted)
            && self.evidence.named.as_ref() != Some(object.key)
    }

    fn is_harmless_newcomer(&self, object: &Entry) -> bool {
        let scenario = self.evidence.scenario;
        if self.plans.is_empty() || object.key.kind == PVC || object.needs_operator {
            return false;
        }
        match object.role {
            Role::Member | Role::Record | Role::Hook if uninstalls(scenario) => self.is_same_installation(),
            // A shared member is deleted with its last holder.
            Role::Member if scenario.target == Target::Prune => self.was_shown_as_kept(object),
            Role::Adopted => false,
            _ => scenario.target == Target::Namespace && object.key.namespace == SHOP,
        }
    }

    /// A saved plan does not approve another installation of the same name.
    fn is_same_installation(&self) -> bool {
        let ledger = &self.evidence.ledger;
        let is_uninstalled_by_others = |record: &&Entry| {
            record.role == Role::Record && record.deleted.is_some_and(|began| !self.evidence.is_caused_by_unwind(began))
        };
        !self.evidence.scenario.asks(Flag::SavedPlan)
            || !ledger
                .all(self.run.began.position)
                .iter()
                .filter(|record| self.shows(record))
                .any(is_uninstalled_by_others)
    }
}
