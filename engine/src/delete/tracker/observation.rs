//! How old and how complete the reads behind a plan are.

use std::time::Duration;

use kube_unwind_plan::snapshot::earlier_search::Glance;
use tokio::time::Instant;

const FRESH_FOR: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub struct Observation {
    /// When its reads began.
    pub at: Instant,
    /// `None` means that it searched every kind.
    pub glance: Option<Glance>,
}

/// The last look that searched every kind. Nothing is changed on the strength of one that is stale.
#[derive(Clone, Copy)]
pub struct CompleteSearch {
    pub began: Instant,
    stale_at: Instant,
}

impl CompleteSearch {
    /// Searches of a large cluster must take only a share of the time.
    pub fn new(began: Instant, ended: Instant) -> Self {
        Self { began, stale_at: ended + FRESH_FOR.max(5 * (ended - began)) }
    }

    pub fn is_stale(self, now: Instant) -> bool {
        now > self.stale_at
    }
}
