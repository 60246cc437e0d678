//! The policy by which requests are retried. It does no I/O and reads no clock.

use std::time::Duration;

use super::Status;
use super::transport::TransportErrorKind;

/// How long a server that has answered before may be away, as for a restart.
pub const OUTAGE: Duration = Duration::from_secs(90);

/// A webhook may take 30 s and the server allows a write 34 s. The server abandons the write if we disconnect sooner.
pub const WRITE_TIMEOUT: Duration = Duration::from_secs(40);

const TIMEOUT: Duration = Duration::from_secs(12);
/// A server that has never answered is probably misconfigured, so the user should hear of it soon.
const FIRST_CONTACT_TIMEOUT: Duration = Duration::from_secs(5);
const FIRST_CONTACT_ATTEMPTS: u32 = 4;
/// The limit for a server that has never answered, and for a custom kind.
const MAX_TIMEOUTS: u32 = 2;

/// The limit for a failure that can be permanent while the server itself is healthy.
const ISOLATED_ATTEMPTS: u32 = 8;
const ISOLATED_MAX_BACKOFF_STEP: u32 = 3;
const ATTEMPTS_PER_HEALTH_CHECK: u32 = 3;

/// How long a custom kind's watch cache may take to fill. With a dead conversion webhook it never does.
const CACHE_WARM_UP: Duration = Duration::from_secs(10);

const MIN_RETRY_AFTER: Duration = Duration::from_secs(1);
const MAX_RETRY_AFTER: Duration = Duration::from_secs(5);
/// The API server never asks for more than 32 s.
const LONGEST_THROTTLE: Duration = Duration::from_secs(60);
const MAX_BACKOFF_STEP: u32 = 6;

/// What the policy needs to know about a request.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub is_write: bool,
    pub is_custom: bool,
    pub has_renewable_credentials: bool,
}

/// How one attempt ended.
#[derive(Clone, Copy, Debug)]
pub enum Outcome {
    Replied { status: Status, retry_after: Option<Duration> },
    Failed(TransportErrorKind),
}

/// What has happened to a request so far.
#[derive(Clone, Copy, Debug, Default)]
pub struct History {
    pub attempts: u32,
    pub timeouts: u32,
    pub credential_rejections: u32,
    /// The time since the first attempt began.
    pub elapsed: Duration,
    /// Whether the server had answered no request of this client when the latest attempt began.
    pub is_first_contact: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Next {
    /// Give the outcome to the caller, whether it is good or bad.
    Finish,
    /// Report that the server does not accept the credentials.
    RejectCredentials,
    /// If the server itself is healthy, report that only this kind is unavailable.
    ReportKindUnavailable,
    /// Renew the credentials, and try again at once.
    RenewCredentials,
    /// Hold back every request of this client, and then try again.
    Throttle {
        at_least: Duration,
        backoff_step: u32,
    },
    Retry {
        backoff_step: u32,
    },
    /// Hold back only this request, for as long as the server asks.
    RetryAfter {
        delay: Duration,
    },
    /// Wait until the server itself is healthy, so that an outage does not use up the attempts.
    RetryWhenHealthy {
        backoff_step: u32,
    },
}

impl History {
    pub fn record(&mut self, outcome: Outcome, elapsed: Duration) {
        self.attempts += 1;
        self.elapsed = elapsed;
        match outcome {
            Outcome::Replied { status: Status::Unauthorized, .. } => self.credential_rejections += 1,
            Outcome::Failed(TransportErrorKind::Timeout) => self.timeouts += 1,
            _ => {}
        }
    }

    /// How long the next attempt may take. It grows, since a large list can be slow every time.
    pub fn timeout(&self) -> Duration {
        if self.is_first_contact { FIRST_CONTACT_TIMEOUT } else { TIMEOUT * (1 + self.timeouts) }
    }
}

impl Policy {
    /// `history` already includes `outcome`.
    pub fn next(self, history: &History, outcome: Outcome) -> Next {
        match outcome {
            Outcome::Replied { status, retry_after } => self.after_reply(history, status, retry_after),
            Outcome::Failed(kind) => self.after_failure(history, kind),
        }
    }

    fn after_reply(self, history: &History, status: Status, retry_after: Option<Duration>) -> Next {
        if status == Status::Unauthorized {
            let max_renewals = if self.has_renewable_credentials { 3 } else { 1 };
            if history.credential_rejections > max_renewals {
                return Next::RejectCredentials;
            }
            return Next::RenewCredentials;
        }

        // The other server errors, such as a webhook's, say more about the request than about the server.
        let may_pass = matches!(
            status,
            Status::Throttled | Status::StorageInitializing | Status::InternalError | Status::Unavailable
        );
        if !may_pass || history.elapsed > OUTAGE {
            return Next::Finish;
        }

        if status == Status::Throttled {
            let at_least = retry_after.unwrap_or_default().min(LONGEST_THROTTLE);
            return Next::Throttle { at_least, backoff_step: history.attempts };
        }

        // A healthy server can fail for good on a custom kind, or on a write that it cannot process.
        let may_be_isolated = self.is_custom || (self.is_write && status == Status::InternalError);
        if !may_be_isolated {
            return Next::Retry { backoff_step: history.attempts };
        }

        let backoff_step = history.attempts.min(ISOLATED_MAX_BACKOFF_STEP);
        if history.attempts >= ISOLATED_ATTEMPTS {
            after_quick_attempts(history, status, retry_after)
        } else if history.attempts.is_multiple_of(ATTEMPTS_PER_HEALTH_CHECK) {
            Next::RetryWhenHealthy { backoff_step }
        } else {
            Next::Retry { backoff_step }
        }
    }

    fn after_failure(self, history: &History, kind: TransportErrorKind) -> Next {
        if matches!(kind, TransportErrorKind::Credentials | TransportErrorKind::TooLarge) {
            return Next::Finish;
        }

        let keeps_timing_out = history.timeouts >= MAX_TIMEOUTS;
        if self.is_custom && keeps_timing_out {
            return Next::ReportKindUnavailable;
        }
        if history.is_first_contact && (keeps_timing_out || history.attempts >= FIRST_CONTACT_ATTEMPTS) {
            return Next::Finish;
        }
        if history.elapsed > OUTAGE {
            return Next::Finish;
        }

        if self.is_custom {
            return Next::Retry { backoff_step: history.attempts.min(ISOLATED_MAX_BACKOFF_STEP) };
        }
        Next::Retry { backoff_step: history.attempts }
    }
}

/// A small watch cache is ready within the quick attempts. A large one, or one on a server that has just restarted, is not.
fn after_quick_attempts(history: &History, status: Status, retry_after: Option<Duration>) -> Next {
    if status != Status::StorageInitializing || history.elapsed >= CACHE_WARM_UP {
        return Next::Finish;
    }
    Next::RetryAfter { delay: retry_after.unwrap_or_default().clamp(MIN_RETRY_AFTER, MAX_RETRY_AFTER) }
}

/// Doubles with each step, from 25 ms to 1.6 s. `jitter` is from 0 to 1, and moves the result by up to a half.
pub fn backoff(step: u32, jitter: f64) -> Duration {
    Duration::from_millis(25 << step.min(MAX_BACKOFF_STEP)).mul_f64(0.5 + jitter)
}
