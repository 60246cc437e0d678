//! Works through one plan: each node starts as soon as all that precede it have come far enough.

mod ending;
mod outcomes;
mod turns;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use kube_unwind_plan::approval::ApprovedPlan;
use kube_unwind_plan::model::origin::Origin;
use kube_unwind_plan::snapshot::earlier_search::Glance;
use kube_unwind_plan::teardown::plan::{Action, Node, Until};
use tokio::time::Instant;

pub use self::ending::{Ending, GRACE};
use super::Tracker;
use super::observation::Observation;
use super::schedule::Schedule;
use super::state::State;
use crate::client::IN_FLIGHT;
use crate::client::watch::Since;
use crate::event::Event;

/// While it waits, a run looks again this often for what has come back or come late. A long run looks less often.
const SWEEP_EVERY: Duration = Duration::from_secs(2);
const SWEEP_AT_LEAST_EVERY: Duration = Duration::from_secs(10);
/// While nothing happens, the pause between two looks doubles, up to this.
const GLANCE_AT_LEAST_EVERY: Duration = Duration::from_secs(15);
const RETRY_AFTER: Duration = Duration::from_secs(1);

/// What the driver is to do next. A node is named by its index in the plan.
pub enum Step {
    Report(Event),
    /// An object's own timeout may outlast the run's.
    Allow {
        began: Instant,
        timeout: Duration,
    },
    /// Send the node's requests, and bring the outcome to [`Round::performed`].
    Perform(usize),
    /// Wait for the object to be gone, and bring the outcome to [`Round::awaited`].
    AwaitAbsence {
        node: usize,
        since: Since,
        began: Instant,
    },
    /// Wait for an outcome, at most until then.
    Sleep(Instant),
    End(Ending),
}

pub struct Round<'r> {
    tracker: &'r mut Tracker,
    approved: &'r ApprovedPlan,
    nodes: &'r [Node],
    schedule: Schedule<'r>,
    look: Observation,
    /// When the run looks again if nothing calls for it.
    sweep_at: Instant,
    /// When something calls for a new plan.
    replan_at: Option<Instant>,
    steps: VecDeque<Step>,
    /// Nodes that wait only for a free place among the requests.
    queue: VecDeque<usize>,
    /// Nodes whose turn has come and that are not finished.
    active: BTreeSet<usize>,
    performing: usize,
    /// Something has happened that the plan's snapshot does not show.
    has_changed: bool,
    /// A node waits for nothing but a new plan.
    awaits_calm: bool,
}

impl<'r> Round<'r> {
    /// `had_outage` says that a read of the look had to wait for the end of an outage.
    pub fn new(
        tracker: &'r mut Tracker,
        approved: &'r ApprovedPlan,
        look: Observation,
        had_outage: bool,
        now: Instant,
    ) -> Self {
        if look.glance.is_none() {
            tracker.search = tracker.search.followed_by(look.at, look.planned_at, had_outage);
        }

        let sweep_at = now + pause_before_sweep(tracker, look, now);
        let mut round = Self {
            tracker,
            approved,
            nodes: &approved.plan().nodes,
            schedule: Schedule::new(approved.plan()),
            look,
            sweep_at,
            replan_at: None,
            steps: VecDeque::new(),
            queue: VecDeque::new(),
            active: BTreeSet::new(),
            performing: 0,
            has_changed: false,
            awaits_calm: false,
        };
        round.begin(now);
        round
    }

    fn begin(&mut self, now: Instant) {
        let free: Vec<usize> = (0..self.nodes.len()).filter(|index| self.schedule.is_free(*index)).collect();
        for (index, node) in self.nodes.iter().enumerate() {
            let is_removed_by_others =
                matches!(node.origin, Origin::Descendant | Origin::Companion | Origin::Reclaimed);
            if matches!(node.action, Action::WithNamespace) {
                self.reach(index, Until::Gone, now);
            } else if !node.wait && is_removed_by_others && node.is_deletion() {
                self.reach(index, Until::Released, now);
            }
        }
        for index in free {
            self.enter(index, now);
        }

        // A gate whose predecessors have come back needs a new quiet period, and a polling controller a new poll.
        for (index, node) in self.nodes.iter().enumerate() {
            if self.schedule.is_free(index) {
                continue;
            }
            let tracked = self.tracker.tracked(node);
            tracked.lingering_since = None;
            if matches!(tracked.state, State::Gated { .. }) {
                tracked.state = State::Waiting;
            }
        }
    }

    pub fn next(&mut self, now: Instant, deadline: Instant) -> Step {
        loop {
            if let Some(event) = self.tracker.next_event() {
                return Step::Report(event);
            }
            if let Some(step) = self.steps.pop_front() {
                return step;
            }
            if self.performing >= IN_FLIGHT {
                break;
            }
            let Some(index) = self.queue.pop_front() else { break };
            self.start(index, now);
        }
        self.sleep_or_end(now, deadline)
    }

    /// A node whose turn comes under a stale plan waits for a new one.
    fn is_stale(&self, now: Instant) -> bool {
        self.look.glance == Some(Glance::WhileWaiting) || self.tracker.search.is_stale(now)
    }

    fn await_absence(&mut self, index: usize, since: Since, now: Instant) {
        let node = &self.nodes[index];
        let began = self.tracker.tracked(node).began.unwrap_or(now);
        self.note_accepted(node);
        self.steps.push_back(Step::AwaitAbsence { node: index, since, began });
        self.reach(index, if node.wait { Until::Accepted } else { Until::Released }, now);
    }

    fn note_accepted(&mut self, node: &Node) {
        let progress = &mut self.tracker.progress;
        progress.accepted.insert(node.object.id.clone());
        progress.has_deleted_own_permissions |= node.ends_own_permissions;
    }

    fn finish(&mut self, index: usize, now: Instant) {
        self.active.remove(&index);
        self.reach(index, Until::Gone, now);
    }

    fn reach(&mut self, index: usize, milestone: Until, now: Instant) {
        for freed in self.schedule.reach(index, milestone) {
            self.enter(freed, now);
        }
    }

    fn await_new_plan(&mut self, when: Instant) {
        self.awaits_calm = true;
        self.replan_by(when);
    }

    fn replan_by(&mut self, when: Instant) {
        self.replan_at = Some(self.replan_at.map_or(when, |earlier| earlier.min(when)));
    }

    fn report_wait(&mut self, node: &Node, reason: String) {
        let uid = if node.is_deletion() { Some(node.object.uid.to_string()) } else { None };
        self.tracker.events.push_back(Event::Waiting { object: node.object.id.clone(), uid, reason });
    }
}

fn pause_before_sweep(tracker: &Tracker, look: Observation, now: Instant) -> Duration {
    let for_the_run = ((now - tracker.started) / 10).clamp(SWEEP_EVERY, SWEEP_AT_LEAST_EVERY);
    // Sweeps of a large cluster must take only a share of the time.
    let for_the_cluster = 5 * (now - look.at);
    let idle = if look.glance.is_some() { now - tracker.changed_at } else { Duration::ZERO };
    for_the_run.max(for_the_cluster).max(idle.min(GLANCE_AT_LEAST_EVERY))
}
