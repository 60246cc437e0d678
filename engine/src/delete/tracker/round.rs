//! Works through one plan: each node starts as soon as all that precede it have come far enough.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use kube_unwind_plan::inspect::why::{self, StalledNode};
use kube_unwind_plan::model::origin::Origin;
use kube_unwind_plan::render::skipped;
use kube_unwind_plan::snapshot::earlier_search::Glance;
use kube_unwind_plan::snapshot::presence::Proof;
use kube_unwind_plan::teardown::approval::ApprovedPlan;
use kube_unwind_plan::teardown::plan::{Action, Node, Until};
use kube_unwind_plan::util::duration;
use tokio::time::Instant;

use super::Tracker;
use super::observation::{CompleteSearch, Observation};
use super::schedule::Schedule;
use super::state::State;
use crate::client::IN_FLIGHT;
use crate::client::watch::Since;
use crate::delete::outcome::{Objection, ObjectionKind, Outcome};
use crate::public::event::Event;

/// While it waits, a run looks again this often for what has come back or come late. A long run looks less often.
const SWEEP_EVERY: Duration = Duration::from_secs(2);
const SWEEP_AT_LEAST_EVERY: Duration = Duration::from_secs(10);
/// While nothing happens, the pause between two looks doubles, up to this.
const GLANCE_AT_LEAST_EVERY: Duration = Duration::from_secs(15);
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// Lets several outcomes that call for a new plan share one.
const REPLAN_AFTER: Duration = Duration::from_millis(20);
/// A timeout limits waiting. Past it, a run that is still making progress has this long to reach something that blocks.
pub const GRACE: Duration = Duration::from_secs(5);
/// An admission policy that was lifted a moment ago may still deny once.
const DENIALS_TOLERATED: u32 = 2;
const MOST_DENIALS_SHOWN: usize = 20;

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

pub enum Ending {
    /// A calm sweep found nothing to do.
    Settled,
    Again(Instant),
    /// Plan again at once. The last complete search may be reused.
    Glance(Glance),
    /// The nodes that were being waited for, each with the server's last objection.
    Stuck(Vec<StalledNode>),
    Denied(Vec<String>),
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
    pub fn new(tracker: &'r mut Tracker, approved: &'r ApprovedPlan, look: Observation, now: Instant) -> Self {
        if look.glance.is_none() {
            tracker.search = CompleteSearch::new(look.at, now);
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

    fn sleep_or_end(&self, now: Instant, deadline: Instant) -> Step {
        let is_idle = self.performing == 0;
        if is_idle && self.schedule.are_all_released() {
            return Step::End(self.after_last_node(now, deadline));
        }
        if is_idle && let Some(denials) = self.denials() {
            return Step::End(Ending::Denied(denials));
        }

        let mut give_up_at = self.own_limit().unwrap_or(deadline);
        if !is_idle || self.awaits_calm {
            give_up_at += GRACE;
        }
        let look_at = self.replan_at.map_or(self.sweep_at, |replan_at| replan_at.min(self.sweep_at));
        if now >= give_up_at {
            Step::End(self.stuck())
        } else if !is_idle {
            Step::Sleep(give_up_at)
        } else if now < look_at {
            Step::Sleep(look_at.min(give_up_at))
        } else if self.only_waits() {
            Step::End(Ending::Glance(Glance::WhileWaiting))
        } else {
            Step::End(Ending::Again(now))
        }
    }

    /// Whether all that the run can do is to wait for objects that the plan shows as terminating, or that it has deleted.
    fn only_waits(&self) -> bool {
        let is_terminating = |index: &usize| {
            self.tracker.is_terminating(&self.nodes[*index].object.uid) || self.nodes[*index].object.terminating
        };
        self.replan_at.is_none() && self.active.iter().all(is_terminating)
    }

    /// A node whose turn comes under a stale plan waits for a new one.
    fn is_stale(&self, now: Instant) -> bool {
        self.look.glance == Some(Glance::WhileWaiting) || self.tracker.search.is_stale(now)
    }

    fn after_last_node(&self, now: Instant, deadline: Instant) -> Ending {
        let is_calm = !self.has_changed && self.look.at >= self.tracker.quiet_until;
        if is_calm && self.look.glance != Some(Glance::WhileWaiting) {
            return Ending::Settled;
        }
        // Something that keeps coming back must not keep the run going for ever.
        let has_come_back = |node: &Node| node.is_late || self.tracker.progress.times_back(&node.object) > 0;
        if now >= deadline && self.nodes.iter().any(has_come_back) {
            return self.stuck();
        }

        let has_had_controller = self.tracker.quiet_until > self.tracker.search.began
            || self.nodes.iter().any(|node| node.object.needs_finalizing() || has_come_back(node));
        if has_had_controller || self.is_stale(now) || self.approved.plan().empties_cluster() {
            return Ending::Again(self.tracker.quiet_until);
        }
        Ending::Glance(Glance::LastLook)
    }

    /// A node's turn has come.
    fn enter(&mut self, index: usize, now: Instant) {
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

    fn start(&mut self, index: usize, now: Instant) {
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
                    .push_back(Event::Terminating { object: id.into(), uid: node.object.uid.to_string() });
                self.await_absence(index, since, now);
            }
            Outcome::Objected(objection) => {
                let message = objection.message.clone();
                tracked.state = State::Objected { objection, times: earlier_objections + 1, at: now };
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
                    self.tracker.events.push_back(Event::LetGo { object: id.into(), uid: node.object.uid.to_string() });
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
        self.tracker.events.push_back(Event::Waiting { object: (&node.object.id).into(), uid, reason });
    }

    /// When the last wait ends, if all that the run waits for have timeouts of their own.
    fn own_limit(&self) -> Option<Instant> {
        let mut latest = None;
        for index in &self.active {
            let node = &self.nodes[*index];
            let timeout = node.timeout?;
            let began = self.tracker.objects.get(&node.object.uid)?.began?;
            latest = latest.max(Some(began + timeout));
        }
        latest
    }

    fn objection_to(&self, index: usize) -> Option<(&Objection, u32)> {
        match &self.tracker.objects.get(&self.nodes[index].object.uid)?.state {
            State::Objected { objection, times, .. } => Some((objection, *times)),
            _ => None,
        }
    }

    /// The server's denials, if nothing is left but what it keeps denying and what waits for that.
    fn denials(&self) -> Option<Vec<String>> {
        let mut denials = Vec::new();
        for &index in self.active.iter().filter(|index| !self.schedule.is_released(**index)) {
            let (objection, times) = self.objection_to(index)?;
            match objection.kind {
                ObjectionKind::Final => denials.push(objection.message.clone()),
                ObjectionKind::Denied if times > DENIALS_TOLERATED => {
                    let id = &self.nodes[index].object.id;
                    denials.push(format!("cannot delete or change {id}: {}", objection.message));
                }
                _ => return None,
            }
        }
        denials.sort();
        denials.truncate(MOST_DENIALS_SHOWN);
        if denials.is_empty() { None } else { Some(denials) }
    }

    fn stuck(&self) -> Ending {
        let mut stalled = Vec::new();
        for &index in &self.active {
            let objection = self.objection_to(index).map(|(objection, _)| why::Objection {
                message: objection.message.clone(),
                is_webhook_failure: objection.kind == ObjectionKind::WebhookFailed,
            });
            stalled.push(StalledNode { index, objection });
        }
        Ending::Stuck(stalled)
    }
}

fn pause_before_sweep(tracker: &Tracker, look: Observation, now: Instant) -> Duration {
    let for_the_run = ((now - tracker.started) / 10).clamp(SWEEP_EVERY, SWEEP_AT_LEAST_EVERY);
    // Sweeps of a large cluster must take only a share of the time.
    let for_the_cluster = 5 * (now - look.at);
    let idle = if look.glance.is_some() { now - tracker.changed_at } else { Duration::ZERO };
    for_the_run.max(for_the_cluster).max(idle.min(GLANCE_AT_LEAST_EVERY))
}
