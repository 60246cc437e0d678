//! Decides whether a round that has nothing to start sleeps or ends, and how it ends.

use std::time::Duration;

use kube_unwind_plan::inspect::why::{self, StalledNode};
use kube_unwind_plan::snapshot::earlier_search::Glance;
use kube_unwind_plan::teardown::plan::Node;
use tokio::time::Instant;

use super::{Round, Step};
use crate::delete::outcome::{Objection, ObjectionKind};
use crate::delete::tracker::state::State;

/// A timeout limits waiting. Past it, a run that is still making progress has this long to reach something that blocks.
pub const GRACE: Duration = Duration::from_secs(5);
/// An admission policy that was lifted a moment ago may still deny once.
const DENIALS_TOLERATED: u32 = 2;
const MOST_DENIALS_SHOWN: usize = 20;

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

impl Round<'_> {
    pub(super) fn sleep_or_end(&self, now: Instant, deadline: Instant) -> Step {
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
