//! Works through one plan: each node starts as soon as all that precede it have come far enough.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use kube_unwind_plan::approval::ApprovedPlan;
use kube_unwind_plan::inspect::why::{self, StalledNode};
use kube_unwind_plan::k8s::kinds::DATA;
use kube_unwind_plan::model::origin::Origin;
use kube_unwind_plan::model::progress::{Progress, State};
use kube_unwind_plan::render::skipped;
use kube_unwind_plan::snapshot::presence::Proof;
use kube_unwind_plan::teardown::departures::Fate;
use kube_unwind_plan::teardown::plan::{Action, Node, Plan, Until};
use kube_unwind_plan::util::duration;
use tokio::time::Instant;

use super::OPERATORS_PAUSE;
use super::{Age, FRESH_FOR, Objected, Tracker};
use crate::client::IN_FLIGHT;
use crate::client::watch::Since;
use crate::delete::outcome::{ObjectionKind, Outcome};
use crate::event::Event;

/// While it waits for something that no watch would show, a run plans again this often. A long run does so less often.
const POLL_EVERY: Duration = Duration::from_secs(2);
const POLL_AT_LEAST_EVERY: Duration = Duration::from_secs(10);
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// Lets several outcomes that call for a new plan share one.
const REPLAN_AFTER: Duration = Duration::from_millis(20);
/// A timeout limits waiting. Past it, a run that is still making progress has this long to reach something that blocks.
pub const GRACE: Duration = Duration::from_secs(5);
/// An admission policy that was lifted a moment ago may still deny once, and a new plan may find another way.
const DENIALS_TOLERATED: u32 = 2;
const MOST_DENIALS_SHOWN: usize = 20;

/// What the caller is to do next. A node is named by its index in the plan.
pub enum Step {
    Report(Event),
    /// An object's own timeout may outlast the run's.
    Allow {
        began: Instant,
        timeout: Duration,
    },
    /// Send the node's requests, and bring the outcome to [`Round::performed`].
    Perform {
        node: usize,
        fresh_until: Instant,
    },
    /// Wait for the object to be gone, and bring the outcome to [`Round::take_outcome`].
    AwaitAbsence {
        node: usize,
        since: Since,
        began: Instant,
    },
    /// Wait for an outcome, at most until then.
    Sleep(Instant),
    /// The same, but keep the snapshot current meanwhile, and bring its plans to [`Round::watched`].
    Watch(Instant),
    End(Ending),
}

pub enum Ending {
    /// The plan is from after the last change and its quiet period, and has nothing left to do.
    Settled,
    /// Plan again from new reads, at this time or later.
    Again(Instant),
    /// All is done, the reads are still fresh, and no controller was involved that could have changed anything since.
    LastLook,
    /// The nodes that were being waited for, each with the server's last objection.
    Stuck(Vec<StalledNode>),
    Denied(Vec<String>),
}

pub struct Round<'r> {
    tracker: &'r mut Tracker,
    approved: &'r ApprovedPlan,
    nodes: &'r [Node],
    schedule: Schedule<'r>,
    age: Age,
    began: Instant,
    /// The earliest time for a new plan that no node is waiting for.
    poll_at: Instant,
    /// When something calls for a new plan.
    replan_at: Option<Instant>,
    steps: VecDeque<Step>,
    /// Nodes that wait only for a free place among the requests.
    queue: VecDeque<usize>,
    /// Nodes whose turn has come and that are not finished.
    active: BTreeSet<usize>,
    performing: usize,
    /// Something has happened that the plan does not show.
    has_changed: bool,
    /// A node waits for nothing but a new plan.
    awaits_new_plan: bool,
    /// A watch has shown that the plan no longer holds.
    is_contradicted: bool,
}

impl<'r> Round<'r> {
    pub fn new(tracker: &'r mut Tracker, approved: &'r ApprovedPlan, age: Age, now: Instant) -> Self {
        let pause = ((now - tracker.started) / 10).clamp(POLL_EVERY, POLL_AT_LEAST_EVERY);
        let mut round = Self {
            tracker,
            approved,
            nodes: &approved.plan().nodes,
            schedule: Schedule::new(approved.plan()),
            age,
            began: now,
            poll_at: now + pause.max(age.span()),
            replan_at: None,
            steps: VecDeque::new(),
            queue: VecDeque::new(),
            active: BTreeSet::new(),
            performing: 0,
            has_changed: false,
            awaits_new_plan: false,
            is_contradicted: false,
        };
        round.begin(now);
        round
    }

    fn begin(&mut self, now: Instant) {
        let free: Vec<usize> = (0..self.nodes.len()).filter(|index| self.schedule.is_free(*index)).collect();
        for (index, node) in self.nodes.iter().enumerate() {
            let is_removed_by_others =
                matches!(node.origin, Origin::Descendant | Origin::Companion | Origin::MadeFor | Origin::Reclaimed);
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
            if !self.schedule.is_free(index) {
                let timers = self.tracker.timers(node);
                (timers.gate_opens_at, timers.lingering_since) = (None, None);
            }
        }
    }

    pub fn progress(&self) -> &Progress {
        &self.tracker.progress
    }

    pub fn next(&mut self, now: Instant, deadline: Instant) -> Step {
        loop {
            if let Some(event) = self.tracker.events.pop_front() {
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

    /// A node's turn has come. It waits, or joins the queue.
    fn enter(&mut self, index: usize, now: Instant) {
        let node = &self.nodes[index];
        if matches!(node.action, Action::WithNamespace) {
            return;
        }
        self.active.insert(index);

        if let Some(check) = self.approved.hold_on(node) {
            self.report_wait(node, format!("cannot check {}", skipped::describe(check)));
            return self.replan_by(now + RETRY_AFTER);
        }
        if let Some(remaining) = self.remaining_linger(node, now) {
            let linger = duration::show(self.tracker.timers(node).linger);
            self.report_wait(node, format!("it is given {linger} to notice what has been deleted"));
            return self.replan_by(now + remaining.min(POLL_AT_LEAST_EVERY));
        }
        // No backup brings a disk back, so that gets no allowance for a slow search.
        let has_disk_waited = DATA.contains(&node.object.id.kind.parts()) && now > self.began + FRESH_FOR;
        let is_stale = (self.age.is_stale(now) || has_disk_waited || self.is_contradicted) && !node.object.terminating;
        if let Some(when) = self.closed_gate(node).or(is_stale.then_some(now)) {
            self.awaits_new_plan = true;
            return self.replan_by(when);
        }

        // The plan was made from a read that lags behind the proof.
        let is_gone = self.tracker.progress.is_gone(&node.object.uid);
        let timers = self.tracker.timers(node);
        let began = *timers.began.get_or_insert(now);
        if let Some(timeout) = node.timeout {
            self.steps.push_back(Step::Allow { began, timeout });
        }
        match timers.objected.as_deref() {
            _ if is_gone => self.replan_by(now + RETRY_AFTER),
            Some(Objected { objection, .. }) if objection.kind == ObjectionKind::Final => {}
            Some(&Objected { at, .. }) if now < at + RETRY_AFTER => self.replan_by(at + RETRY_AFTER),
            _ => self.queue.push_back(index),
        }
    }

    /// How much longer a controller that polls has to keep running, if at all.
    fn remaining_linger(&mut self, node: &Node, now: Instant) -> Option<Duration> {
        let timers = self.tracker.timers(node);
        if timers.linger.is_zero() || node.object.terminating || !matches!(node.action, Action::Delete) {
            return None;
        }
        let since = *timers.lingering_since.get_or_insert(now);
        Some(timers.linger.saturating_sub(now - since)).filter(|remaining| !remaining.is_zero())
    }

    /// When the reads of a plan have to begin for the node to start under it, if this plan is too old.
    fn closed_gate(&mut self, node: &Node) -> Option<Instant> {
        let quiet_until = self.tracker.quiet_until;
        let has_passed = matches!(self.tracker.tracked(node).state, State::Terminating | State::Unknown | State::Gone);
        let timers = self.tracker.timers(node);
        if !timers.is_gated || has_passed || node.object.terminating {
            return None;
        }
        let opens_at = *timers.gate_opens_at.get_or_insert(quiet_until);
        if !self.has_changed && self.age.began >= opens_at { None } else { Some(opens_at) }
    }

    fn start(&mut self, index: usize, now: Instant) {
        let node = &self.nodes[index];
        let waited = now - self.tracker.timers(node).began.unwrap_or(now);
        if node.origin == Origin::MadeFor && !node.object.terminating {
            if self.age.began >= self.tracker.last_progress + OPERATORS_PAUSE {
                self.tracker.tracked(node).is_left = true;
                return self.replan_by(now + REPLAN_AFTER);
            }
            self.replan_by(self.tracker.last_progress + OPERATORS_PAUSE);
        }

        let needs_request = match &node.action {
            Action::Blocked(failure) => return self.report_wait(node, format!("it cannot be read: {failure}")),
            Action::Await(patience) => patience.is_some_and(|patience| waited >= patience),
            _ => self.needs_request(node),
        };
        if !needs_request {
            return self.await_absence(index, Since::planned(&node.object, self.age.began), now);
        }

        self.tracker.timers(node).gate_opens_at = None;
        self.performing += 1;
        // However long it has queued, there is time to repeat a request whose reply is lost.
        let fresh_until = (self.age.ended + self.age.span()).max(now + FRESH_FOR);
        self.steps.push_back(Step::Perform { node: index, fresh_until });
    }

    fn needs_request(&self, node: &Node) -> bool {
        match node.action {
            Action::Delete => !self.is_terminating(node) || node.needs_resuming(),
            Action::Edit(_) | Action::Hooks(_) => true,
            Action::Await(_) | Action::Blocked(_) | Action::WithNamespace => false,
        }
    }

    fn is_terminating(&self, node: &Node) -> bool {
        node.object.terminating || self.tracker.is_terminating(&node.object.uid)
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
        self.tracker.tracked(node).is_deleted |= node.is_deletion() && is_our_doing;
        self.take_outcome(index, outcome, now);
    }

    pub fn take_outcome(&mut self, index: usize, outcome: Outcome, now: Instant) {
        let node = &self.nodes[index];
        let (object, uid) = (node.object.id.clone(), node.object.uid.to_string());
        let earlier = self.tracker.timers(node).objected.take();
        self.has_changed = true;

        match outcome {
            Outcome::Accepted(since) => {
                self.tracker.tracked(node).state = State::Terminating;
                self.tracker.events.push_back(Event::Terminating { object, uid });
                self.await_absence(index, since, now);
            }
            Outcome::Objected(objection) => {
                self.tracker.tracked(node).is_denied |= objection.is_deletion_denied;
                self.report_wait(node, objection.message.clone());
                let times_in_a_row = earlier.map_or(1, |earlier| earlier.times_in_a_row + 1);
                self.tracker.timers(node).objected = Some(Box::new(Objected { objection, at: now, times_in_a_row }));
                self.replan_by(now + RETRY_AFTER);
            }
            Outcome::Replan => self.replan_by(now + REPLAN_AFTER),
            Outcome::Gone(proof) => {
                self.note_accepted(node);
                self.tracker.prove_gone(&node.object.uid, proof, now);
                self.finish(index, now);
            }
            Outcome::Edited => {
                if !std::mem::replace(&mut self.tracker.tracked(node).is_edited, true) {
                    self.tracker.events.push_back(Event::LetGo { object, uid });
                }
                self.tracker.extend_quiet_period(node.quiet_period, now);
                self.finish(index, now);
            }
            Outcome::HooksRan { run, created } => {
                let progress = &mut self.tracker.progress;
                progress.is_journal_dirty = true;
                progress.journal.hooks_run.insert(run);
                for hook in created {
                    progress.journal.add_hook_object(&hook.id, hook.uid, node.source());
                }
                self.tracker.extend_quiet_period(node.quiet_period, now);
                self.finish(index, now);
            }
        }
    }

    /// Takes in a plan of the snapshot that watches keep current, or `None` if none could be made. No request is sent
    /// under such a plan. If it shows anything but progress, the run plans again from new reads.
    pub fn watched(&mut self, plan: Option<&Plan>, now: Instant) {
        let plan = plan.filter(|plan| plan.only_continues(self.approved.plan()));
        self.is_contradicted |= plan.is_none();
        let Some(plan) = plan.filter(|plan| !self.has_work(plan)) else {
            return self.replan_by(self.poll_at);
        };
        for departure in &plan.departures {
            if let Fate::Gone(proof) = departure.fate {
                self.has_changed = true;
                self.tracker.prove_gone(&departure.uid, proof, now);
            }
        }
    }

    /// Whether a node of another plan could start at once.
    fn has_work(&self, plan: &Plan) -> bool {
        let schedule = Schedule::new(plan);
        let mut free = plan.nodes.iter().enumerate().filter(|(index, _)| schedule.is_free(*index));
        free.any(|(_, node)| self.needs_request(node) && !self.tracker.progress.is_gone(&node.object.uid))
    }

    fn await_absence(&mut self, index: usize, since: Since, now: Instant) {
        let node = &self.nodes[index];
        let began = *self.tracker.timers(node).awaited_since.get_or_insert(now);
        self.note_accepted(node);
        self.steps.push_back(Step::AwaitAbsence { node: index, since, began });
        self.reach(index, if node.wait { Until::Accepted } else { Until::Released }, now);
    }

    fn note_accepted(&mut self, node: &Node) {
        self.tracker.tracked(node).is_accepted = true;
        self.tracker.progress.has_deleted_own_permissions |= node.ends_own_permissions;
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

    fn replan_by(&mut self, when: Instant) {
        self.replan_at = Some(self.replan_at.map_or(when, |earlier| earlier.min(when)));
    }

    fn report_wait(&mut self, node: &Node, reason: String) {
        let uid = node.is_deletion().then(|| node.object.uid.to_string());
        self.tracker.events.push_back(Event::Waiting { object: node.object.id.clone(), uid, reason });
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
        if !is_idle || self.awaits_new_plan {
            give_up_at += GRACE;
        }
        if now >= give_up_at {
            return Step::End(self.stuck());
        }
        if !is_idle {
            return Step::Sleep(give_up_at);
        }

        let only_waits =
            self.replan_at.is_none() && self.active.iter().all(|index| self.is_terminating(&self.nodes[*index]));
        let look_at = match self.replan_at {
            Some(replan_at) => replan_at.min(self.poll_at),
            None if only_waits => self.age.trusts_watches_until().max(self.poll_at),
            None => self.poll_at,
        };
        if now >= look_at {
            Step::End(Ending::Again(now))
        } else if only_waits {
            Step::Watch(look_at.min(give_up_at))
        } else {
            Step::Sleep(look_at.min(give_up_at))
        }
    }

    fn after_last_node(&self, now: Instant, deadline: Instant) -> Ending {
        if !self.has_changed && self.age.began >= self.tracker.quiet_until && !self.age.is_stale(now) {
            return Ending::Settled;
        }
        // Something that keeps coming back must not keep the run going for ever.
        let has_come_back = |node: &Node| node.is_late || self.tracker.progress.times_back(&node.object) > 0;
        if now >= deadline && self.nodes.iter().any(has_come_back) {
            return self.stuck();
        }

        let has_had_controller = self.tracker.quiet_until > self.age.began
            || self.nodes.iter().any(|node| node.object.needs_finalizing() || has_come_back(node));
        if has_had_controller || self.age.is_stale(now) || self.approved.plan().empties_cluster() {
            return Ending::Again(self.tracker.quiet_until);
        }
        Ending::LastLook
    }

    /// When the last wait ends, if all that the run waits for have timeouts of their own.
    fn own_limit(&self) -> Option<Instant> {
        let mut latest = None;
        for index in &self.active {
            let node = &self.nodes[*index];
            let timeout = node.timeout?;
            latest = latest.max(Some(self.tracker.timers.get(&node.object.uid)?.began? + timeout));
        }
        latest
    }

    fn objection_to(&self, index: usize) -> Option<&Objected> {
        self.tracker.timers.get(&self.nodes[index].object.uid)?.objected.as_deref()
    }

    /// The server's denials, if nothing is left but what it keeps denying and what waits for that.
    fn denials(&self) -> Option<Vec<String>> {
        let mut denials = Vec::new();
        for &index in self.active.iter().filter(|index| !self.schedule.is_released(**index)) {
            let Objected { objection, times_in_a_row, .. } = self.objection_to(index)?;
            match objection.kind {
                ObjectionKind::Final => denials.push(objection.message.clone()),
                ObjectionKind::Denied if *times_in_a_row > DENIALS_TOLERATED => {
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
            let objection = self.objection_to(index).map(|Objected { objection, .. }| why::Objection {
                message: objection.message.clone(),
                is_webhook_failure: objection.kind == ObjectionKind::WebhookFailed,
            });
            stalled.push(StalledNode { index, objection });
        }
        Ending::Stuck(stalled)
    }
}

/// Counts which nodes of a plan have come how far, and so whose turn it is.
struct Schedule<'p> {
    plan: &'p Plan,
    reached: Vec<Option<Until>>,
    /// For each node, the orderings in which it is among the first.
    leads: Vec<Vec<usize>>,
    /// For each node, how many orderings still hold it back.
    held_by: Vec<usize>,
    /// For each ordering, how many of its first nodes have not come far enough.
    lagging: Vec<usize>,
    unreleased: usize,
}

impl<'p> Schedule<'p> {
    fn new(plan: &'p Plan) -> Self {
        let size = plan.nodes.len();
        let mut leads = vec![Vec::new(); size];
        let mut held_by = vec![0; size];
        for (number, ordering) in plan.orderings.iter().enumerate() {
            for node in &ordering.first {
                leads[*node].push(number);
            }
            for node in &ordering.then {
                held_by[*node] += 1;
            }
        }
        let lagging = plan.orderings.iter().map(|ordering| ordering.first.len()).collect();
        Self { plan, reached: vec![None; size], leads, held_by, lagging, unreleased: size }
    }

    fn is_free(&self, node: usize) -> bool {
        self.held_by[node] == 0
    }

    /// Whether the run no longer waits for the node.
    fn is_released(&self, node: usize) -> bool {
        self.reached[node] >= Some(Until::Released)
    }

    fn are_all_released(&self) -> bool {
        self.unreleased == 0
    }

    /// Returns the nodes whose turn has come because of this.
    fn reach(&mut self, node: usize, milestone: Until) -> Vec<usize> {
        let before = self.reached[node];
        self.reached[node] = before.max(Some(milestone));
        let is_passed_now = |until: Until| before < Some(until) && until <= milestone;
        if is_passed_now(Until::Released) {
            self.unreleased -= 1;
        }

        let mut freed = Vec::new();
        for &number in &self.leads[node] {
            let ordering = &self.plan.orderings[number];
            if !is_passed_now(ordering.until) {
                continue;
            }
            self.lagging[number] -= 1;
            if self.lagging[number] > 0 {
                continue;
            }
            for &next in &ordering.then {
                self.held_by[next] -= 1;
                if self.held_by[next] == 0 {
                    freed.push(next);
                }
            }
        }
        freed
    }
}
