//! Works through one plan: each node starts as soon as all that precede it have come far enough.

use std::collections::{HashSet, VecDeque};
use std::time::Duration;

use futures::future::BoxFuture;
use futures::stream::{FuturesUnordered, StreamExt};
use kube_unwind_plan::inspect::why::{self, StalledNode};
use kube_unwind_plan::model::options::Options;
use kube_unwind_plan::model::origin::Origin;
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::teardown::plan::{Action, Node, Plan, Until};
use tokio::time::{Instant, sleep_until};

use super::absence;
use super::outcome::{Objection, ObjectionKind, Outcome};
use super::requests;
use super::run_state::RunState;
use crate::client::IN_FLIGHT;
use crate::client::watch::Since;
use crate::error::Result;
use crate::public::event::Event;
use crate::run::Run;

/// While it waits, a run looks again this often for what has come back or come late.
const SWEEP_EVERY: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_secs(1);
/// A timeout limits waiting. Past it, a run that is still getting on has this long to reach something that blocks.
pub const GRACE: Duration = Duration::from_secs(5);
/// An admission policy that was lifted a moment ago may still deny once.
const DENIALS_TOLERATED: u32 = 2;

pub enum Ending {
    /// A calm sweep found nothing to do.
    Settled,
    Again(Instant),
    /// The nodes that were being waited for, each with the server's last objection.
    Stuck(Vec<StalledNode>),
    Denied(Vec<String>),
}

type Tasks<'a> = FuturesUnordered<BoxFuture<'a, (usize, Result<Outcome>)>>;

pub struct Round<'a, 'm> {
    run: &'a Run<'a>,
    plan: &'a Plan,
    options: &'a Options,
    state: &'m mut RunState,
    progress: &'m mut Progress,
    observed_at: Instant,
    reached: Vec<Option<Until>>,
    /// For each node, the orderings that it leads; and how many it still follows.
    leads: Vec<Vec<usize>>,
    follows: Vec<usize>,
    /// For each ordering, how many of its first nodes have not come far enough.
    lagging: Vec<usize>,
    unreleased: usize,
    queue: VecDeque<usize>,
    /// Nodes whose turn has come and that are not finished.
    active: HashSet<usize>,
    acting: Tasks<'a>,
    waiting: Tasks<'a>,
    replan_at: Instant,
    has_changed: bool,
    /// A node waits for nothing but a sweep.
    awaits_calm: bool,
}

impl<'a, 'm> Round<'a, 'm> {
    pub fn new(
        run: &'a Run<'a>,
        plan: &'a Plan,
        options: &'a Options,
        state: &'m mut RunState,
        progress: &'m mut Progress,
        observed_at: Instant,
    ) -> Self {
        let size = plan.nodes.len();
        let (mut leads, mut follows) = (vec![Vec::new(); size], vec![0; size]);
        for (index, ordering) in plan.orderings.iter().enumerate() {
            ordering.first.iter().for_each(|node| leads[*node].push(index));
            ordering.then.iter().for_each(|node| follows[*node] += 1);
        }
        Self {
            run,
            plan,
            options,
            state,
            progress,
            observed_at,
            reached: vec![None; size],
            leads,
            follows,
            lagging: plan.orderings.iter().map(|ordering| ordering.first.len()).collect(),
            unreleased: size,
            queue: VecDeque::new(),
            active: HashSet::new(),
            acting: Tasks::new(),
            waiting: Tasks::new(),
            replan_at: run.deadline(),
            has_changed: false,
            awaits_calm: false,
        }
    }

    /// `planning` is what the plan cost, so that sweeps of a large cluster take only a share of the time.
    pub async fn play(mut self, planning: Duration) -> Result<Ending> {
        let patience = (self.state.started.elapsed() / 10).min(5 * SWEEP_EVERY);
        self.replan_at = Instant::now() + SWEEP_EVERY.max(patience).max(5 * planning);
        self.begin();
        loop {
            self.dispatch();
            let (now, is_idle) = (Instant::now(), self.acting.is_empty());
            if is_idle && self.unreleased == 0 {
                let is_calm = !self.has_changed && self.observed_at >= self.state.quiet_until;
                return Ok(if is_calm { Ending::Settled } else { self.again(self.state.quiet_until) });
            }
            let is_making_progress = !is_idle || self.awaits_calm;
            let give_up_at = self.give_up_at() + if is_making_progress { GRACE } else { Duration::ZERO };
            if let Some(denials) = self.denials().filter(|_| is_idle) {
                return Ok(Ending::Denied(denials));
            }
            if now >= give_up_at {
                return Ok(self.stuck());
            }
            if is_idle && now >= self.replan_at {
                return Ok(Ending::Again(now));
            }
            let (index, outcome) = tokio::select! {
                Some(done) = self.acting.next() => done,
                Some(done) = self.waiting.next() => done,
                () = sleep_until(if is_idle { self.replan_at.min(give_up_at) } else { give_up_at }) => continue,
            };
            self.absorb(index, outcome?);
        }
    }

    /// Something that keeps coming back must not keep the run going for ever.
    fn again(&self, when: Instant) -> Ending {
        let is_looping =
            self.plan.nodes.iter().any(|node| self.progress.times_back(&node.object.id) > 0 || node.is_late);
        if is_looping && Instant::now() >= self.run.deadline() { self.stuck() } else { Ending::Again(when) }
    }

    fn begin(&mut self) {
        let free: Vec<_> = (0..self.plan.nodes.len()).filter(|index| self.follows[*index] == 0).collect();
        for (index, node) in self.plan.nodes.iter().enumerate() {
            if matches!(node.action, Action::WithNamespace) {
                self.reach(index, Until::Gone, true);
            } else if !node.wait && matches!(node.origin, Origin::Descendant | Origin::Companion | Origin::Reclaimed) {
                self.reach(index, Until::Released, true);
            }
        }
        free.into_iter().for_each(|index| self.enter(index, true));
        // A gate whose predecessors have come back needs a new quiet period.
        for (index, node) in self.plan.nodes.iter().enumerate() {
            if self.follows[index] > 0 && self.plan.gated[index] {
                self.state.opens_at.remove(&node.object.uid);
            }
        }
    }

    /// A node's turn has come. `is_observed` says that the snapshot itself shows so.
    fn enter(&mut self, index: usize, is_observed: bool) {
        let Node { object, action, timeout, .. } = &self.plan.nodes[index];
        if matches!(action, Action::WithNamespace) {
            return;
        }
        self.active.insert(index);
        let is_under_way =
            object.terminating && !matches!(action, Action::Hooks(_)) || self.state.was_sent(&object.uid);
        if self.state.gated.contains(&object.id) && !is_under_way {
            let opens_at = *self.state.opens_at.entry(object.uid.clone()).or_insert(self.state.quiet_until);
            if !is_observed || self.observed_at < opens_at {
                self.awaits_calm = true;
                return self.replan_by(opens_at);
            }
        }
        if timeout.is_some() || !self.options.remove_finalizers.is_empty() || matches!(action, Action::Await(_)) {
            let began = *self.state.began.entry(object.uid.clone()).or_insert_with(Instant::now);
            self.run.limit(began, *timeout);
        }
        match self.state.objections.get(&object.uid) {
            Some((Objection { kind: ObjectionKind::Final, .. }, ..)) => {}
            Some((_, _, at)) if at.elapsed() < RETRY_AFTER => self.replan_by(*at + RETRY_AFTER),
            _ => self.queue.push_back(index),
        }
    }

    fn replan_by(&mut self, when: Instant) {
        self.replan_at = self.replan_at.min(when);
    }

    fn dispatch(&mut self) {
        while self.acting.len() < IN_FLIGHT {
            let Some(index) = self.queue.pop_front() else { return };
            let (run, plan, options, node) = (self.run, self.plan, self.options, &self.plan.nodes[index]);
            let is_overdue = |grace: &Duration| self.began(node).elapsed() >= *grace;
            let is_waited_out = match &node.action {
                Action::Blocked(failure) => {
                    run.waiting(&node.object.id, format!("it cannot be read: {failure}"));
                    continue;
                }
                Action::Await(grace) => !grace.as_ref().is_some_and(is_overdue),
                Action::Delete => {
                    (node.object.terminating || self.state.was_sent(&node.object.uid)) && !node.needs_resuming()
                }
                _ => false,
            };
            if is_waited_out {
                self.await_absence(index, Since { version: None, at: self.observed_at });
            } else {
                self.acting.push(Box::pin(async move { (index, requests::perform(run, plan, options, node).await) }));
            }
        }
    }

    fn began(&self, node: &Node) -> Instant {
        self.state.began.get(&node.object.uid).copied().unwrap_or(self.observed_at)
    }

    fn await_absence(&mut self, index: usize, since: Since) {
        let (run, options, node) = (self.run, self.options, &self.plan.nodes[index]);
        let began = self.began(node);
        self.progress.accepted.insert(node.object.id.clone());
        self.waiting.push(Box::pin(async move { (index, absence::wait(run, options, node, since, began).await) }));
        self.reach(index, if node.wait { Until::Accepted } else { Until::Released }, !self.has_changed);
    }

    fn absorb(&mut self, index: usize, outcome: Outcome) {
        let node = &self.plan.nodes[index];
        let (id, uid) = (&node.object.id, &node.object.uid);
        self.has_changed = true;
        let earlier = self.state.objections.remove(uid);
        match outcome {
            Outcome::Accepted(since) => {
                self.state.sent.insert(uid.clone());
                self.run.emit(Event::Terminating { object: id.into() });
                return self.await_absence(index, since);
            }
            Outcome::Gone => {
                self.progress.accepted.insert(id.clone());
                self.state.gone(self.run, uid, self.progress);
            }
            Outcome::Edited => {
                self.state.extend_quiet_period(node.quiet_period);
                self.state.opens_at.remove(uid);
                if self.progress.edited.insert(uid.clone()) {
                    self.run.emit(Event::LetGo { object: id.into() });
                }
            }
            Outcome::HooksRan { run, created } => {
                self.progress.journal.hooks_run.insert(run);
                for hook in created {
                    self.progress.journal.add_hook_object(&hook.id, hook.uid, node.source());
                }
                self.state.extend_quiet_period(node.quiet_period);
            }
            Outcome::Replan => return self.replan_by(Instant::now() + Duration::from_millis(20)),
            Outcome::Objected(objection) => {
                self.run.waiting(id, &objection.message);
                self.state
                    .objections
                    .insert(uid.clone(), (objection, earlier.map_or(1, |(_, times, _)| times + 1), Instant::now()));
                return self.replan_by(Instant::now() + RETRY_AFTER);
            }
        }
        self.active.remove(&index);
        self.reach(index, Until::Gone, false);
    }

    fn reach(&mut self, index: usize, milestone: Until, is_observed: bool) {
        let before = self.reached[index];
        self.reached[index] = before.max(Some(milestone));
        let passes = |until: Until| before < Some(until) && until <= milestone;
        self.unreleased -= usize::from(passes(Until::Released));
        for place in 0..self.leads[index].len() {
            let (number, plan) = (self.leads[index][place], self.plan);
            if !passes(plan.orderings[number].until) {
                continue;
            }
            self.lagging[number] -= 1;
            for next in if self.lagging[number] == 0 { &plan.orderings[number].then[..] } else { &[] } {
                self.follows[*next] -= 1;
                if self.follows[*next] == 0 {
                    self.enter(*next, is_observed);
                }
            }
        }
    }

    /// The run's deadline, or sooner if all that it waits for have timeouts of their own.
    fn give_up_at(&self) -> Instant {
        let own_limit = |index: &usize| {
            let node = &self.plan.nodes[*index];
            Some(*self.state.began.get(&node.object.uid)? + node.timeout?)
        };
        let limits: Option<Vec<_>> = self.active.iter().map(own_limit).collect();
        limits.and_then(|limits| limits.into_iter().max()).unwrap_or(self.run.deadline())
    }

    /// Nothing is left but what the server keeps denying, and what waits for that.
    fn denials(&self) -> Option<Vec<String>> {
        let denial = |index: &usize| {
            let object = &self.plan.nodes[*index].object;
            match self.state.objections.get(&object.uid)? {
                (Objection { kind: ObjectionKind::Final, message: why }, ..) => Some(why.clone()),
                (Objection { kind: ObjectionKind::Denied, message: why }, times, _) if *times > DENIALS_TOLERATED => {
                    Some(format!("cannot delete or change {}: {why}", object.id))
                }
                _ => None,
            }
        };
        let awaited = self.active.iter().filter(|index| self.reached[**index] < Some(Until::Released));
        let mut denials = awaited.map(denial).collect::<Option<Vec<_>>>().filter(|denials| !denials.is_empty())?;
        denials.sort();
        denials.truncate(20);
        Some(denials)
    }

    fn stuck(&self) -> Ending {
        let mut stalled = Vec::new();
        for &index in &self.active {
            let last = self.state.objections.get(&self.plan.nodes[index].object.uid);
            let objection = last.map(|(objection, ..)| why::Objection {
                message: objection.message.clone(),
                is_webhook_failure: objection.kind == ObjectionKind::WebhookFailed,
            });
            stalled.push(StalledNode { index, objection });
        }
        stalled.sort_by_key(|node| node.index);
        Ending::Stuck(stalled)
    }
}
