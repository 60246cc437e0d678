//! Waiting for something that another process does.

use std::time::{Duration, Instant};

/// It only ends a test that would hang, so it is long enough for a very busy machine.
pub(crate) const PATIENCE: Duration = Duration::from_secs(90);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Calls `attempt` until it returns a value. `what` completes the sentence "wait until ...".
#[track_caller]
pub fn until<T>(what: &str, mut attempt: impl FnMut() -> Option<T>) -> T {
    let began = Instant::now();
    loop {
        if let Some(value) = attempt() {
            return value;
        }
        assert!(began.elapsed() < PATIENCE, "timed out waiting until {what}");
        std::thread::sleep(POLL_INTERVAL);
    }
}

/// Calls `condition` until it is true.
#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    until(what, || if condition() { Some(()) } else { None });
}
