//! Knows the state of every object of a teardown, and decides what to do next.
//!
//! Nothing here sends a request or reads a clock. The driver brings plans, outcomes and the time.

mod observation;
mod round;
mod schedule;
mod state;

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use kube_unwind_plan::approval::ApprovedPlan;
use kube_unwind_plan::k8s::identity::{ObjectRef, Uid};
use kube_unwind_plan::model::keep::{KeepReason, KeptObject};
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::snapshot::best_effort::SkippedCheck;
use kube_unwind_plan::snapshot::presence::Proof;
use kube_unwind_plan::teardown::departures::{Departure, Fate};
use kube_unwind_plan::teardown::plan::{Action, Node, Plan, QUIET_PERIOD};
use tokio::time::Instant;

use self::observation::CompleteSearch;
pub use self::observation::Observation;
pub use self::round::{Ending, GRACE, Round, Step};
use self::state::{State, Tracked};
use crate::event::Event;

const MOST_EXTRA_SWEEPS: usize = 3;
/// How long a run that has nothing else to do waits for a failed read, or for what is in a namespace's way, to pass.
const PATIENCE: Duration = Duration::from_secs(5);

pub struct Tracker {
    /// What the planner has to know of all this.
    pub progress: Progress,
    pub started: Instant,
    pub search: CompleteSearch,
    /// When a request or a wait last had an outcome.
    changed_at: Instant,
    objects: HashMap<Uid, Tracked>,
    /// From then on, no controller can still be acting on what is gone.
    quiet_until: Instant,
    /// What keeps coming back may be absent at the very moment of one sweep, so more must find nothing.
    extra_sweeps: usize,
    /// Since when there has been nothing to do but to hope for something to pass.
    hoping_since: Option<Instant>,
    /// How many outstanding objects were proven gone.
    deleted: usize,
    events: VecDeque<Event>,
}

/// What follows when a calm sweep has found nothing to do.
pub enum Conclusion {
    LookAgain(Instant),
    /// This check concerns a kind that the run has deleted, and cannot be made any more.
    Unchecked(SkippedCheck),
    Met,
    /// These approved objects still exist, and are still the request's to delete.
    NotMet(Vec<KeptObject>),
}

impl Tracker {
    pub fn new(progress: Progress, started: Instant, quiet_until: Instant) -> Self {
        Self {
            progress,
            started,
            search: CompleteSearch::new(started, started),
            changed_at: started,
            objects: HashMap::new(),
            quiet_until,
            extra_sweeps: 0,
            hoping_since: None,
            deleted: 0,
            events: VecDeque::new(),
        }
    }

    /// Takes note of what has left the plan since the last one, and of what has joined it.
    pub fn take_in(&mut self, approved: &ApprovedPlan, now: Instant) {
        let plan = approved.plan();
        for departure in &plan.departures {
            self.depart(departure, approved, now);
        }
        for (node, is_gated) in plan.nodes.iter().zip(&plan.gated) {
            self.track(node);
            self.tracked(node).is_gated |= is_gated;
        }
        self.assign_lingering(plan);
        self.report_replacements(plan);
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
            self.tracked(node).linger = by_root.get(&node.object.id).copied().unwrap_or_default();
        }
    }

    fn depart(&mut self, departure: &Departure, approved: &ApprovedPlan, now: Instant) {
        let Departure { id, uid, fate } = departure;
        self.objects.entry(uid.clone()).or_insert_with(|| Tracked::new(id));
        match fate {
            Fate::Gone(proof) => self.prove_gone(uid, *proof, now),
            Fate::Unverified => self.set_state(uid, State::Unverified),
            Fate::Kept(reason) => {
                let kept = KeptObject { id: id.clone(), uid: uid.clone(), reason: reason.clone() };
                let may_pass = reason.fails_the_request(id)
                    || *reason == KeepReason::InKeptNamespace
                    || is_in_doubt(reason, approved);
                if may_pass {
                    self.set_state(uid, State::Obstructed(kept));
                } else {
                    self.report_kept(&kept);
                }
            }
        }
    }

    fn track(&mut self, node: &Node) {
        let id = &node.object.id;
        let tracked = self.objects.entry(node.object.uid.clone()).or_insert_with(|| Tracked::new(id));
        tracked.quiet_period = tracked.quiet_period.max(node.quiet_period);
        match (&tracked.state, &node.action) {
            // A read that lags behind the proof.
            (State::Gone, _) => return,
            (_, Action::Blocked(_)) => tracked.state = State::Unknown,
            (State::Kept | State::Obstructed(_), Action::Edit(_)) => {}
            (State::Kept | State::Obstructed(_) | State::Unknown | State::Unverified, _)
            | (State::Objected { .. }, Action::WithNamespace) => {
                tracked.state = State::Waiting;
            }
            _ => {}
        }
        if !node.is_deletion() {
            return;
        }

        let is_new = self.progress.outstanding.insert(id.clone(), node.to_outstanding()).is_none();
        if is_new {
            self.progress.note_new(&node.object);
            self.extra_sweeps = self.extra_sweeps.max(self.progress.times_back(&node.object).min(MOST_EXTRA_SWEEPS));
        }
    }

    /// Somebody else's object under a name that was reported gone would otherwise make that report look false.
    fn report_replacements(&mut self, plan: &Plan) {
        for kept in &plan.kept {
            if self.progress.gone.contains(&kept.id) && !self.objects.contains_key(&kept.uid) {
                self.objects.insert(kept.uid.clone(), Tracked::new(&kept.id));
                self.report_kept(kept);
            }
        }
    }

    /// The only place where an object becomes gone, and where that is reported.
    fn prove_gone(&mut self, uid: &Uid, proof: Proof, now: Instant) {
        let Some(tracked) = self.objects.get_mut(uid) else { return };
        if matches!(tracked.state, State::Gone) {
            return;
        }
        tracked.state = State::Gone;
        let id = tracked.id.clone();
        let quiet_period = tracked.quiet_period;

        self.extend_quiet_period(quiet_period, now);
        self.progress.gone_uids.insert(uid.clone());
        // A kept object that somebody deletes while we edit it is none of our doing.
        if let Some(outstanding) = self.progress.outstanding.remove(&id) {
            self.progress.note_gone(&outstanding.object);
            self.deleted += 1;
            tracing::debug!(object = %id, ?proof, "gone");
            self.events.push_back(Event::gone(&id, uid));
        }
    }

    fn report_kept(&mut self, kept: &KeptObject) {
        self.progress.outstanding.remove(&kept.id);
        self.progress.reported_kept.insert(kept.uid.clone());
        self.events.push_back(Event::kept(kept));
        self.set_state(&kept.uid, State::Kept);
    }

    fn set_state(&mut self, uid: &Uid, state: State) {
        if let Some(tracked) = self.objects.get_mut(uid) {
            tracked.state = state;
        }
    }

    fn tracked(&mut self, node: &Node) -> &mut Tracked {
        self.objects.entry(node.object.uid.clone()).or_insert_with(|| Tracked::new(&node.object.id))
    }

    /// Notes a change that a controller may act on for a while. Returns when all such changes will have settled.
    pub fn extend_quiet_period(&mut self, quiet_period: Duration, now: Instant) -> Instant {
        if !quiet_period.is_zero() {
            self.quiet_until = self.quiet_until.max(now + quiet_period);
        }
        self.quiet_until
    }

    /// The only place that decides that a request is met.
    pub fn conclude(&mut self, approved: &ApprovedPlan, now: Instant, deadline: Instant) -> Conclusion {
        if self.extra_sweeps > 0 {
            self.extra_sweeps -= 1;
            return Conclusion::LookAgain(now + QUIET_PERIOD);
        }

        let concerns_the_run = |check: &&SkippedCheck| {
            approved.plan().empties_cluster() || self.progress.gone.iter().any(|id| check.concerns(&id.kind))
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
        for tracked in self.objects.values() {
            if let State::Obstructed(kept) = &tracked.state {
                found.push(kept.clone());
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

    pub fn next_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    pub fn is_gone(&self, uid: &Uid) -> bool {
        self.progress.gone_uids.contains(uid)
    }

    /// Whether the run has had its deletion accepted.
    pub fn is_terminating(&self, uid: &Uid) -> bool {
        self.objects.get(uid).is_some_and(|tracked| matches!(tracked.state, State::Terminating))
    }

    pub fn count_gone(&self) -> usize {
        self.deleted
    }

    pub fn count_outstanding(&self) -> usize {
        self.progress.outstanding.len()
    }

    pub fn kept(&self) -> Vec<ObjectRef> {
        let kept = self.objects.values().filter(|tracked| matches!(tracked.state, State::Kept));
        let mut ids: Vec<ObjectRef> = kept.map(|tracked| tracked.id.clone()).collect();
        ids.sort();
        ids
    }
}

/// An owner that cannot be read counts as one that is kept, which may be wrong.
fn is_in_doubt(reason: &KeepReason, approved: &ApprovedPlan) -> bool {
    let (KeepReason::OtherOwner(other) | KeepReason::FollowsKept(other)) = reason else { return false };
    approved.new_gaps().iter().any(|check| check.concerns(&other.kind))
}
