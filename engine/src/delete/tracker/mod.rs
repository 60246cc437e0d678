//! Follows every object of a teardown, and decides what to do next.
//!
//! Nothing here sends a request or reads a clock. The caller brings plans, outcomes and the time.

mod age;
mod round;
#[cfg(test)]
mod tests;

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use kube_unwind_plan::approval::ApprovedPlan;
use kube_unwind_plan::k8s::identity::{ObjectRef, Uid};
use kube_unwind_plan::model::keep::{KeepReason, KeptObject};
use kube_unwind_plan::model::origin::Origin;
use kube_unwind_plan::model::progress::{Progress, State, Tracked};
use kube_unwind_plan::snapshot::best_effort::SkippedCheck;
use kube_unwind_plan::snapshot::presence::Proof;
use kube_unwind_plan::teardown::departures::{Departure, Fate};
use kube_unwind_plan::teardown::plan::Poll;
use kube_unwind_plan::teardown::plan::{Action, Node, Plan, QUIET_PERIOD};
use tokio::time::Instant;

pub use self::age::{Age, FRESH_FOR};
pub use self::round::{Ending, GRACE, Round, Step};
use super::outcome::Objection;
use crate::event::Event;

/// What keeps coming back may be absent for a while. A run waits one more quiet period for each return, up to so many.
const MOST_RETURNS_AWAITED: u32 = 3;
/// How long a run that has nothing else to do waits for a failed read, or for what is in a namespace's way, to pass.
const PATIENCE: Duration = Duration::from_secs(5);

/// How long an operator may do nothing before what it has made counts as left behind.
const OPERATORS_PAUSE: Duration = Duration::from_secs(15);

pub struct Tracker {
    /// Where each object stands. The planner reads it too.
    pub progress: Progress,
    pub started: Instant,
    /// How many outstanding objects were proven gone.
    pub count_gone: usize,
    pub events: VecDeque<Event>,
    timers: HashMap<Uid, Timers>,
    /// From then on, no controller can still be acting on what is gone.
    quiet_until: Instant,
    /// Until then, something that has come back before may come back again.
    may_return_until: Instant,
    /// Since when there has been nothing to do but to hope for something to pass.
    hoping_since: Option<Instant>,
    /// When an object was last proven gone, or an operator was last seen to be deleting one.
    last_progress: Instant,
    /// A workload that is kept, and when it will have noticed all that is gone.
    last_poll: Option<(ObjectRef, Instant)>,
}

/// What decides when the requests for one object may be sent.
#[derive(Default)]
struct Timers {
    /// The longest that any plan has given it.
    quiet_period: Duration,
    /// Some plan has gated it. A later plan may no longer have the object that was the reason.
    is_gated: bool,
    /// Its turn has come. It may start under a plan whose reads began at this time or later.
    gate_opens_at: Option<Instant>,
    /// How long it waits once its turn has come, for its own sake or for that of a workload that it owns.
    linger: Duration,
    lingering_since: Option<Instant>,
    noticed_by: Option<Arc<Poll>>,
    /// When its turn first came.
    began: Option<Instant>,
    /// When the run first waited for it to be gone.
    awaited_since: Option<Instant>,
    objected: Option<Box<Objected>>,
}

/// The server's answer to the last requests for an object.
struct Objected {
    objection: Objection,
    at: Instant,
    times_in_a_row: u32,
}

/// What follows when a plan from after the last change has nothing left to do.
pub enum Conclusion {
    LookAgain(Instant),
    /// This check concerns a kind that the run has deleted, and cannot be made any more.
    Unchecked(SkippedCheck),
    /// This workload will have polled by then.
    Unnoticed(ObjectRef, Instant),
    Met,
    /// These approved objects still exist, and are still the request's to delete.
    NotMet(Vec<KeptObject>),
}

impl Tracker {
    pub fn new(progress: Progress, started: Instant, quiet_until: Instant) -> Self {
        Self {
            progress,
            started,
            count_gone: 0,
            events: VecDeque::new(),
            timers: HashMap::new(),
            quiet_until,
            may_return_until: quiet_until,
            hoping_since: None,
            last_progress: started,
            last_poll: None,
        }
    }

    /// Takes note of what has left the plan since the last one, and of what has joined it.
    pub fn take_in(&mut self, approved: &ApprovedPlan, now: Instant) {
        let plan = approved.plan();
        for departure in &plan.departures {
            self.depart(departure, approved, now);
        }
        self.timers.reserve(plan.nodes.len().saturating_sub(self.timers.len()));
        for (node, is_gated) in plan.nodes.iter().zip(&plan.gated) {
            self.track(node);
            self.timers(node).is_gated |= is_gated;
            if node.origin == Origin::MadeFor && node.object.terminating {
                self.last_progress = now;
            }
        }
        self.assign_lingering(plan);
        if let Some(poll) = &plan.earlier_poll {
            self.last_poll = Some((poll.workload.clone(), now + poll.takes));
        }

        // Somebody else's object under a name that was reported gone would otherwise make that report look false.
        for kept in &plan.kept {
            if self.progress.is_name_gone(&kept.id) && self.progress.state(&kept.uid).is_none() {
                self.report_kept(kept);
            }
        }
        self.progress.learn(plan.learned.clone());
    }

    /// The garbage collector deletes a workload with its owner, so it is the root that has to wait.
    fn assign_lingering(&mut self, plan: &Plan) {
        let mut by_root: HashMap<&ObjectRef, Duration> = HashMap::new();
        for node in plan.nodes.iter().filter(|node| !node.linger.is_zero()) {
            let longest = by_root.entry(&node.root.id).or_default();
            *longest = node.linger.max(*longest);
        }
        for node in &plan.nodes {
            self.timers(node).linger = by_root.get(&node.object.id).copied().unwrap_or_default();
        }
    }

    fn depart(&mut self, Departure { id, uid, fate }: &Departure, approved: &ApprovedPlan, now: Instant) {
        match fate {
            Fate::Gone(proof) => self.prove_gone(uid, *proof, now),
            Fate::Unverified => self.set_state(id, uid, State::Unverified),
            Fate::Kept(reason) if may_pass(id, reason, approved) => {
                self.set_state(id, uid, State::Obstructed(Box::new(reason.clone())))
            }
            Fate::Kept(reason) => {
                self.report_kept(&KeptObject { id: id.clone(), uid: uid.clone(), reason: reason.clone() })
            }
        }
    }

    fn track(&mut self, node: &Node) {
        let (id, uid) = (&node.object.id, &node.object.uid);
        let timers = self.timers(node);
        timers.quiet_period = timers.quiet_period.max(node.quiet_period);
        timers.noticed_by.clone_from(&node.noticed_by);
        if matches!(node.action, Action::WithNamespace) {
            timers.objected = None;
        }

        match (&self.tracked(node).state, &node.action) {
            // A read that lags behind the proof.
            (State::Gone, _) => return,
            (_, Action::Blocked(_)) => self.set_state(id, uid, State::Unknown),
            (State::Waiting | State::Terminating, _) | (State::Kept | State::Obstructed(_), Action::Edit(_)) => {}
            _ => self.set_state(id, uid, State::Waiting),
        }
        if node.is_deletion() {
            self.progress.note_planned(node.to_outstanding());
        }
    }

    /// The only place where an object becomes gone, and where that is reported.
    fn prove_gone(&mut self, uid: &Uid, proof: Proof, now: Instant) {
        if self.progress.is_gone(uid) {
            return;
        }
        let quiet_period = self.timers.get(uid).map_or(Duration::ZERO, |timers| timers.quiet_period);
        self.extend_quiet_period(quiet_period, now);
        self.last_progress = now;
        if let Some(poll) = self.timers.get(uid).and_then(|timers| timers.noticed_by.as_ref()) {
            self.last_poll = Some((poll.workload.clone(), now + poll.takes));
        }
        let Some(object) = self.progress.note_gone(uid) else { return };

        let returns = u32::try_from(self.progress.times_back(&object)).unwrap_or(u32::MAX).min(MOST_RETURNS_AWAITED);
        if returns > 0 {
            self.may_return_until = self.may_return_until.max(now + quiet_period + returns * QUIET_PERIOD);
        }
        self.count_gone += 1;
        tracing::debug!(object = %object.id, ?proof, "gone");
        self.events.push_back(Event::gone(&object.id, uid));
    }

    fn report_kept(&mut self, kept: &KeptObject) {
        self.events.push_back(Event::kept(kept));
        self.set_state(&kept.id, &kept.uid, State::Kept);
    }

    /// What the object was waiting for no longer applies.
    fn set_state(&mut self, id: &ObjectRef, uid: &Uid, state: State) {
        self.progress.entry(id, uid).state = state;
        if let Some(timers) = self.timers.get_mut(uid) {
            (timers.gate_opens_at, timers.objected) = (None, None);
        }
    }

    fn tracked(&mut self, node: &Node) -> &mut Tracked {
        self.progress.entry(&node.object.id, &node.object.uid)
    }

    fn timers(&mut self, node: &Node) -> &mut Timers {
        self.timers.entry(node.object.uid.clone()).or_default()
    }

    /// Notes a change that a controller may act on for a while. Returns when all such changes will have settled.
    pub fn extend_quiet_period(&mut self, quiet_period: Duration, now: Instant) -> Instant {
        if !quiet_period.is_zero() {
            self.quiet_until = self.quiet_until.max(now + quiet_period);
        }
        self.quiet_until
    }

    /// The only place that decides that a request is met.
    pub fn conclude(&mut self, approved: &ApprovedPlan, age: Age, now: Instant, deadline: Instant) -> Conclusion {
        if age.began < self.may_return_until {
            return Conclusion::LookAgain(self.may_return_until);
        }

        if let Some((workload, when)) = self.last_poll.clone().filter(|(_, when)| now < *when) {
            return Conclusion::Unnoticed(workload, when);
        }

        let gone = || self.progress.objects().filter(|(_, tracked)| matches!(tracked.state, State::Gone));
        let concerns_the_run = |check: &&SkippedCheck| {
            approved.plan().empties_cluster() || gone().any(|(_, tracked)| check.concerns(&tracked.id.kind))
        };
        if let Some(check) = approved.new_gaps().iter().find(concerns_the_run) {
            return Conclusion::Unchecked(check.clone());
        }

        let mut unmet = self.obstructed();
        if !unmet.is_empty() || !approved.new_gaps().is_empty() {
            let since = *self.hoping_since.get_or_insert(now);
            if now < deadline.min(since + PATIENCE) {
                return Conclusion::LookAgain(now + QUIET_PERIOD);
            }
        }

        unmet.retain(|kept| kept.reason != KeepReason::InKeptNamespace);
        if unmet.is_empty() { Conclusion::Met } else { Conclusion::NotMet(unmet) }
    }

    fn obstructed(&self) -> Vec<KeptObject> {
        let mut found = Vec::new();
        for (uid, tracked) in self.progress.objects() {
            if let State::Obstructed(reason) = &tracked.state {
                found.push(KeptObject { id: tracked.id.clone(), uid: uid.clone(), reason: KeepReason::clone(reason) });
            }
        }
        found.sort_by(|a, b| a.id.cmp(&b.id));
        found
    }

    /// Reports what was still in doubt. Call it however the run ends.
    pub fn finish(&mut self) {
        for kept in self.obstructed() {
            self.report_kept(&kept);
        }
    }

    /// Whether the run has had its deletion accepted.
    pub fn is_terminating(&self, uid: &Uid) -> bool {
        matches!(self.progress.state(uid), Some(State::Terminating))
    }

    pub fn kept(&self) -> Vec<ObjectRef> {
        let kept = self.progress.objects().filter(|(_, tracked)| matches!(tracked.state, State::Kept));
        let mut ids: Vec<ObjectRef> = kept.map(|(_, tracked)| tracked.id.clone()).collect();
        ids.sort();
        ids
    }
}

fn may_pass(id: &ObjectRef, reason: &KeepReason, approved: &ApprovedPlan) -> bool {
    let is_in_doubt = match reason {
        KeepReason::InKeptNamespace => true,
        // An owner that cannot be read counts as one that is kept, which may be wrong.
        KeepReason::OtherOwner(other) | KeepReason::FollowsKept(other) => {
            approved.new_gaps().iter().any(|check| check.concerns(&other.kind))
        }
        _ => false,
    };
    is_in_doubt || reason.fails_the_request(id)
}
