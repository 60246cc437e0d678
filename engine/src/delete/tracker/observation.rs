//! How old and how complete the reads behind a plan are.

use std::time::Duration;

use kube_unwind_plan::snapshot::earlier_search::Glance;
use tokio::time::Instant;

const FRESH_FOR: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Observation {
    /// When its reads began.
    pub at: Instant,
    /// When they had ended. Saving a backup or a journal can take long after that, and makes no answer fresher.
    pub planned_at: Instant,
    /// `None` means that it searched every kind.
    pub glance: Option<Glance>,
}

/// The last look that searched every kind. Nothing is changed on the strength of one that is stale.
#[derive(Clone, Copy)]
pub struct CompleteSearch {
    pub began: Instant,
    /// `None` if it was stale from the start.
    stale_at: Option<Instant>,
    had_outage: bool,
}

impl CompleteSearch {
    /// Searches of a large cluster must take only a share of the time.
    pub fn new(began: Instant, ended: Instant) -> Self {
        Self { began, stale_at: Some(ended + FRESH_FOR.max(5 * (ended - began))), had_outage: false }
    }

    /// What a search read before an outage is old when it ends, and it is quick to read again. That is tried only once
    /// in a row, so that a run still makes progress on a server that keeps failing.
    pub fn followed_by(self, began: Instant, ended: Instant, had_outage: bool) -> Self {
        let next = Self { had_outage, ..Self::new(began, ended) };
        if had_outage && !self.had_outage { Self { stale_at: None, ..next } } else { next }
    }

    pub fn is_stale(self, now: Instant) -> bool {
        self.stale_at.is_none_or(|stale_at| now > stale_at)
    }
}
