//! The one rule for the age of a plan's reads. No deletion starts, and no run ends, on reads that are stale.
//!
//! Only reads count. A watch can stall without a sign, so its silence makes nothing fresher.

use std::time::Duration;

use tokio::time::Instant;

use crate::client::PAUSE_PER_LIST;

pub const FRESH_FOR: Duration = Duration::from_secs(1);
/// Searches of a large cluster must take only a share of the time.
const TIMES_THE_SEARCH: u32 = 5;
/// While watches follow the cluster, a search only makes up for those that have stalled.
const WATCHED_FOR_AT_LEAST: Duration = Duration::from_secs(15);
const WATCHED_FOR_AT_MOST: Duration = Duration::from_secs(120);

/// When the reads behind a plan were made.
#[derive(Clone, Copy)]
pub struct Age {
    pub began: Instant,
    /// Saving a backup or a journal can take long after this, and makes no answer fresher.
    pub ended: Instant,
    pub lists: usize,
    /// How many searches in a row, up to this one, had to wait for the end of an outage.
    pub outages: u32,
}

impl Age {
    /// How long the reads stay fresh.
    pub fn span(self) -> Duration {
        FRESH_FOR.max(TIMES_THE_SEARCH * (self.ended - self.began))
    }

    pub fn is_stale(self, now: Instant) -> bool {
        // What a search read before an outage is old when it ends, and it is quick to read again. That is tried only
        // once in a row, so that a run still makes progress on a server that keeps failing.
        self.outages == 1 || now > self.ended + self.span()
    }

    /// When a run searches again although its watches have shown nothing.
    pub fn trusts_watches_until(self) -> Instant {
        self.began + PAUSE_PER_LIST.mul_f64(self.lists as f64).clamp(WATCHED_FOR_AT_LEAST, WATCHED_FOR_AT_MOST)
    }
}
