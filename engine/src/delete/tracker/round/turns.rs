//! Decides what happens to a node whose turn has come: it waits, or its requests are sent.

use std::time::Duration;

use kube_unwind_plan::render::skipped;
use kube_unwind_plan::snapshot::earlier_search::Glance;
use kube_unwind_plan::teardown::plan::{Action, Node};
use kube_unwind_plan::util::duration;
use tokio::time::Instant;

use super::{RETRY_AFTER, Round, SWEEP_AT_LEAST_EVERY, Step};
use crate::client::watch::Since;
use crate::delete::outcome::{Objection, ObjectionKind};
use crate::delete::tracker::state::State;

impl Round<'_> {
    /// A node's turn has come.
    pub(super) fn enter(&mut self, index: usize, now: Instant) {
        let node = &self.nodes[index];
        if matches!(node.action, Action::WithNamespace) {
            return;
        }
        self.active.insert(index);

        if let Some(check) = self.approved.hold_on(node) {
            self.report_wait(node, format!("cannot check {}", skipped::describe(check)));
            self.replan_by(now + RETRY_AFTER);
            return;
        }
        if let Some(remaining) = self.remaining_linger(node, now) {
            let linger = duration::show(self.tracker.tracked(node).linger);
            self.report_wait(node, format!("it is given {linger} to notice what has been deleted"));
            self.replan_by(now + remaining.min(SWEEP_AT_LEAST_EVERY));
            return;
        }
        if let Some(opens_at) = self.closed_gate(node) {
            self.await_new_plan(opens_at);
            return;
        }
        if self.is_stale(now) && !node.object.terminating {
            self.await_new_plan(now);
            return;
        }

        let tracked = self.tracker.tracked(node);
        let began = *tracked.began.get_or_insert(now);
        if let Some(timeout) = node.timeout {
            self.steps.push_back(Step::Allow { began, timeout });
        }
        match tracked.state {
            State::Objected { objection: Objection { kind: ObjectionKind::Final, .. }, .. } => {}
            State::Objected { at, .. } if now < at + RETRY_AFTER => self.replan_by(at + RETRY_AFTER),
            // The plan was made from a read that lags behind the proof.
            State::Gone => self.replan_by(now + RETRY_AFTER),
            _ => self.queue.push_back(index),
        }
    }

    /// How much longer a controller that polls has to keep running, if at all.
    fn remaining_linger(&mut self, node: &Node, now: Instant) -> Option<Duration> {
        let tracked = self.tracker.tracked(node);
        if tracked.linger.is_zero() || node.object.terminating || !matches!(node.action, Action::Delete) {
            return None;
        }
        let since = *tracked.lingering_since.get_or_insert(now);
        let remaining = tracked.linger.saturating_sub(now - since);
        if remaining.is_zero() { None } else { Some(remaining) }
    }

    /// When a plan has to be observed for the node to start under it, if this plan is too old.
    fn closed_gate(&mut self, node: &Node) -> Option<Instant> {
        let quiet_until = self.tracker.quiet_until;
        let tracked = self.tracker.tracked(node);
        if !tracked.is_gated || node.object.terminating {
            return None;
        }

        let opens_at = match tracked.state {
            State::Terminating | State::Unknown | State::Gone => return None,
            State::Gated { opens_at } => opens_at,
            State::Waiting => {
                tracked.state = State::Gated { opens_at: quiet_until };
                quiet_until
            }
            _ => quiet_until,
        };
        let is_current = !self.has_changed && self.look.glance.is_none() && self.look.at >= opens_at;
        if is_current { None } else { Some(opens_at) }
    }

    pub(super) fn start(&mut self, index: usize, now: Instant) {
        let node = &self.nodes[index];
        let tracked = self.tracker.tracked(node);
        let waited = now - tracked.began.unwrap_or(now);
        let is_under_way = node.object.terminating || matches!(tracked.state, State::Terminating);

        let needs_request = match &node.action {
            Action::Blocked(failure) => {
                self.report_wait(node, format!("it cannot be read: {failure}"));
                return;
            }
            Action::Await(patience) => patience.is_some_and(|patience| waited >= patience),
            Action::Delete => !is_under_way || node.needs_resuming(),
            Action::Edit(_) | Action::Hooks(_) | Action::WithNamespace => true,
        };
        if !needs_request {
            self.await_absence(index, Since { version: None, at: self.look.at }, now);
            return;
        }

        if self.look.glance == Some(Glance::WhileWaiting) {
            self.await_new_plan(now);
            return;
        }

        match tracked.state {
            State::Objected { times, .. } => tracked.state = State::Requested { objections: times },
            // That it is kept is still true while it is edited.
            State::Kept | State::Obstructed(_) => {}
            _ => tracked.state = State::Requested { objections: 0 },
        }
        self.performing += 1;
        self.steps.push_back(Step::Perform(index));
    }
}
