//! The faults of the network that are active, and what they do to a request.

use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

use crate::scenario::{Calls, Fault};

#[derive(Clone, Copy)]
pub enum Effect {
    Reject(u16),
    BreakConnection,
    LoseReply,
}

#[derive(Clone, Copy)]
pub enum WatchFault {
    Dropped,
    Silent,
}

#[derive(Default)]
pub struct Faults {
    bursts: Vec<Burst>,
    outages: Vec<Outage>,
    /// One channel for each watch, because a shared one would wake them in a random order.
    watches: Vec<oneshot::Sender<WatchFault>>,
}

struct Burst {
    calls: Calls,
    remaining: u32,
    effect: Effect,
}

struct Outage {
    resource: &'static str,
    until: Instant,
    code: u16,
}

impl Faults {
    pub fn begin(&mut self, fault: Fault) {
        match fault {
            Fault::ServerError { calls, count } => self.burst(calls, count, Effect::Reject(500)),
            Fault::Throttle { calls, count } => self.burst(calls, count, Effect::Reject(429)),
            Fault::BrokenConnection { calls, count } => self.burst(calls, count, Effect::BreakConnection),
            Fault::LostReply { calls, count } => self.burst(calls, count, Effect::LoseReply),
            Fault::Forbidden { resource, seconds } => self.outage(resource, seconds, 403),
            Fault::Unavailable { resource, seconds } => self.outage(resource, seconds, 500),
            Fault::DropWatches => self.spoil_watches(WatchFault::Dropped),
            Fault::SilenceWatches => self.spoil_watches(WatchFault::Silent),
            Fault::GroupDown { .. } | Fault::Kill | Fault::TakeLease => unreachable!("not a fault of the network"),
        }
    }

    fn burst(&mut self, calls: Calls, remaining: u32, effect: Effect) {
        self.bursts.push(Burst { calls, remaining, effect });
    }

    fn outage(&mut self, resource: &'static str, seconds: u64, code: u16) {
        self.outages.push(Outage { resource, until: Instant::now() + Duration::from_secs(seconds), code });
    }

    fn spoil_watches(&mut self, fault: WatchFault) {
        for watch in self.watches.drain(..) {
            // The client may have closed the watch already.
            watch.send(fault).ok();
        }
    }

    pub fn clear(&mut self) {
        self.bursts.clear();
        self.outages.clear();
    }

    pub fn next_watch_fault(&mut self) -> oneshot::Receiver<WatchFault> {
        let (sender, receiver) = oneshot::channel();
        self.watches.push(sender);
        receiver
    }

    /// `resource` is `None` for discovery.
    pub fn effect_on(&mut self, calls: Calls, resource: Option<&str>) -> Option<Effect> {
        let now = Instant::now();
        if let Some(outage) = self.outages.iter().find(|outage| Some(outage.resource) == resource && now < outage.until)
        {
            return Some(Effect::Reject(outage.code));
        }

        let burst = self.bursts.iter_mut().find(|burst| burst.calls == calls && burst.remaining > 0)?;
        burst.remaining -= 1;
        Some(burst.effect)
    }
}
