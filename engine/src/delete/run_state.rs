//! What one run knows beyond a single round: what is gone, what was sent, and when things will be calm.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use kube_unwind_plan::k8s::identity::{ObjectRef, Uid};
use kube_unwind_plan::model::origin::Origin;
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::model::warning::Warning;
use kube_unwind_plan::teardown::plan::{Action, Plan};
use tokio::time::Instant;

use super::outcome::Objection;
use crate::public::event::Event;
use crate::run::Run;

const MOST_EXTRA_SWEEPS: usize = 3;

pub struct RunState {
    pub started: Instant,
    /// From then on, no controller can still be acting on what is gone.
    pub quiet_until: Instant,
    pub deleted: usize,
    /// What keeps coming back may be absent at the very moment of one sweep, so more must find nothing.
    pub extra_sweeps: usize,
    /// What has been in a plan and is not known to be gone, with its quiet period.
    outstanding: HashMap<Uid, (ObjectRef, Duration)>,
    pub gated: HashSet<ObjectRef>,
    /// A gated node may go in a round whose snapshot is at least this new.
    pub opens_at: HashMap<Uid, Instant>,
    pub began: HashMap<Uid, Instant>,
    pub sent: HashSet<Uid>,
    pub objections: HashMap<Uid, (Objection, u32, Instant)>,
}

impl RunState {
    pub fn new(quiet_until: Instant) -> Self {
        let (outstanding, gated, opens_at, began, sent, objections) = Default::default();
        Self {
            started: Instant::now(),
            quiet_until,
            deleted: 0,
            extra_sweeps: 0,
            outstanding,
            gated,
            opens_at,
            began,
            sent,
            objections,
        }
    }

    pub fn is_outstanding(&self, uid: &Uid) -> bool {
        self.outstanding.contains_key(uid)
    }

    pub fn was_sent(&self, uid: &Uid) -> bool {
        self.sent.contains(uid)
    }

    pub fn remaining(&self) -> usize {
        self.outstanding.len()
    }

    /// Takes note of what went, and what came, between two plans.
    pub fn reconcile(&mut self, run: &Run, plan: &Plan, progress: &mut Progress) {
        let planned: HashSet<_> =
            plan.nodes.iter().filter(|node| node.origin != Origin::Kept).map(|node| &node.object.uid).collect();
        let unread =
            plan.nodes.iter().filter(|node| matches!(node.action, Action::Blocked(_))).map(|node| &node.object.id);
        let unproven: HashSet<_> =
            plan.kept.iter().map(|kept| &kept.id).chain(&plan.unverified).chain(unread).collect();
        let mut vanished: Vec<_> = self
            .outstanding
            .iter()
            .filter(|(uid, _)| !planned.contains(uid))
            .map(|(uid, (id, _))| (id.clone(), uid.clone()))
            .collect();
        vanished.sort();
        for (id, uid) in vanished {
            if !unproven.contains(&id) {
                self.gone(run, &uid, progress);
                continue;
            }
            self.outstanding.remove(&uid);
            if let Some(kept) = plan.kept.iter().find(|kept| kept.id == id) {
                run.warn(Warning::KeptAfterAll(kept.clone()));
            }
        }
        for (node, is_gated) in plan.nodes.iter().zip(&plan.gated) {
            let (id, uid) = (&node.object.id, &node.object.uid);
            if *is_gated {
                self.gated.insert(id.clone());
            }
            if node.origin != Origin::Kept && !matches!(node.action, Action::Hooks(_) | Action::Blocked(_)) {
                if progress.gone.remove(id) {
                    progress.came_back(id);
                    self.extra_sweeps = self.extra_sweeps.max(progress.times_back(id).min(MOST_EXTRA_SWEEPS));
                }
                let (_, quiet) = self.outstanding.entry(uid.clone()).or_insert_with(|| (id.clone(), node.quiet_period));
                *quiet = node.quiet_period.max(*quiet);
            }
        }
    }

    /// Notes a change that a controller may act on for a while.
    pub fn extend_quiet_period(&mut self, quiet: Duration) {
        if !quiet.is_zero() {
            self.quiet_until = self.quiet_until.max(Instant::now() + quiet);
        }
    }

    pub fn gone(&mut self, run: &Run, uid: &Uid, progress: &mut Progress) {
        let Some((id, quiet)) = self.outstanding.remove(uid) else { return };
        self.extend_quiet_period(quiet);
        self.deleted += 1;
        progress.gone.insert(id.clone());
        run.emit(Event::Gone { object: (&id).into() });
    }
}
