//! Takes note of what came of a node's requests, or of the wait for its object.

use std::time::Duration;

use kube_unwind_plan::snapshot::presence::Proof;
use tokio::time::Instant;

use super::{RETRY_AFTER, Round};
use crate::delete::outcome::Outcome;
use crate::delete::tracker::state::State;
use crate::event::Event;

/// Lets several outcomes that call for a new plan share one.
const REPLAN_AFTER: Duration = Duration::from_millis(20);

impl Round<'_> {
    pub fn performed(&mut self, index: usize, outcome: Outcome, now: Instant) {
        self.performing -= 1;
        let node = &self.nodes[index];
        self.tracker.hoping_since = None;

        let is_our_doing = match outcome {
            Outcome::Accepted(_) | Outcome::Gone(Proof::DeleteReply) => true,
            // The reply to a first try may have been lost. For data, that guess is not good enough.
            Outcome::Gone(Proof::NotFound) => node.notes.is_empty(),
            _ => false,
        };
        if node.is_deletion() && is_our_doing {
            self.tracker.progress.deleted.insert(node.object.id.clone());
        }
        self.absorb(index, outcome, now);
    }

    pub fn awaited(&mut self, index: usize, outcome: Outcome, now: Instant) {
        self.absorb(index, outcome, now);
    }

    fn absorb(&mut self, index: usize, outcome: Outcome, now: Instant) {
        let node = &self.nodes[index];
        let id = &node.object.id;
        self.has_changed = true;
        self.tracker.changed_at = now;

        let tracked = self.tracker.tracked(node);
        let earlier_objections = match tracked.state {
            State::Requested { objections } => {
                tracked.state = State::Waiting;
                objections
            }
            State::Objected { times, .. } => times,
            _ => 0,
        };

        match outcome {
            Outcome::Accepted(since) => {
                tracked.state = State::Terminating;
                self.tracker
                    .events
                    .push_back(Event::Terminating { object: id.clone(), uid: node.object.uid.to_string() });
                self.await_absence(index, since, now);
            }
            Outcome::Objected(objection) => {
                let (message, is_denied) = (objection.message.clone(), objection.is_deletion_denied);
                tracked.state = State::Objected { objection, times: earlier_objections + 1, at: now };
                if is_denied {
                    self.tracker.progress.note_denied(&node.object);
                }
                self.report_wait(node, message);
                self.replan_by(now + RETRY_AFTER);
            }
            Outcome::Replan => self.replan_by(now + REPLAN_AFTER),
            Outcome::Gone(proof) => {
                self.note_accepted(node);
                self.tracker.prove_gone(&node.object.uid, proof, now);
                self.finish(index, now);
            }
            Outcome::Edited => {
                self.tracker.extend_quiet_period(node.quiet_period, now);
                if self.tracker.progress.edited.insert(node.object.uid.clone()) {
                    self.tracker
                        .events
                        .push_back(Event::LetGo { object: id.clone(), uid: node.object.uid.to_string() });
                }
                self.finish(index, now);
            }
            Outcome::HooksRan { run, created } => {
                let journal = &mut self.tracker.progress.journal;
                journal.hooks_run.insert(run);
                for hook in created {
                    journal.add_hook_object(&hook.id, hook.uid, node.source());
                }
                self.tracker.extend_quiet_period(node.quiet_period, now);
                self.finish(index, now);
            }
        }
    }
}
