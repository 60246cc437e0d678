//! Sends a request, and does what the retry policy says.

use std::sync::atomic::Ordering;
use std::time::Duration;

use futures::future::BoxFuture;
use http::{HeaderMap, header};
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tracing::{Instrument, debug, debug_span};

use super::retry::{History, Next, OUTAGE, Outcome, Policy};
use super::transport::{TransportError, TransportErrorKind};
use super::window::Seat;
use super::{ApiClient, Call, ClientError, Reply, Status, write_gate};
use crate::error::Result;
use crate::util::locked;

/// A server that replies this quickly counts as near.
const NEAR: Duration = Duration::from_millis(5);

/// Retries that take longer than this count as an outage.
const HICCUP: Duration = Duration::from_secs(1);

/// The right to send one attempt.
struct Turn<'a> {
    /// A request for a Lease needs none. If it waited behind the others, the run could lose its lock.
    seat: Option<Seat<'a>>,
    /// Tells which credentials the attempt uses.
    credential_renewals: u32,
}

impl ApiClient {
    /// Sends a request until it gets a reply that means something. Every request of ours is safe to repeat.
    ///
    /// The future is boxed. Otherwise every caller's own future would grow by its size, and overflow a worker's stack.
    pub(super) fn send<'a>(&'a self, call: &'a Call) -> BoxFuture<'a, Result<Reply>> {
        Box::pin(self.send_with_retry(call))
    }

    async fn send_with_retry(&self, call: &Call) -> Result<Reply> {
        if self.recording.is_some() {
            return Err(ClientError::OnlyASnapshot.into());
        }
        let policy = Policy {
            is_write: call.is_write(),
            is_custom: call.is_custom,
            has_renewable_credentials: self.transport.has_renewable_credentials(),
        };
        let began = Instant::now();
        let mut history = History::default();

        loop {
            let attempt = history.attempts + 1;
            let span = debug_span!("request", method = %call.method, path = call.path_without_query(), attempt);

            self.renew_expired_credentials().await?;
            let turn = self.wait_for_turn(call).instrument(span.clone()).await?;
            let credential_renewals = turn.credential_renewals;
            history.is_first_contact = !self.has_answered.load(Ordering::Relaxed);
            let result = self.attempt(call, history.timeout().max(call.min_timeout)).instrument(span.clone()).await;
            self.leave(turn, &result);

            let outcome = match &result {
                Ok(reply) => Outcome::Replied { status: reply.status, retry_after: reply.retry_after },
                Err(error) => Outcome::Failed(error.kind),
            };
            history.record(outcome, began.elapsed());
            let next = policy.next(&history, outcome);
            if next != Next::Finish {
                span.in_scope(|| debug!(reason = ?outcome, ?next, "the attempt failed"));
            }

            let is_served = result.as_ref().is_ok_and(|reply| reply.is_success() || reply.status.is_not_found());
            if is_served && !policy.is_write && history.attempts > 1 && history.elapsed > HICCUP {
                *locked(&self.read_recovered_at) = Some(Instant::now());
            }

            match next {
                Next::Finish => return result.map_err(|error| self.no_reply(error).into()),
                Next::RejectCredentials => return Err(self.credentials_rejected().into()),
                Next::ReportKindUnavailable => {
                    self.wait_until_healthy().await?;
                    return Ok(result.unwrap_or_else(|error| Reply::gateway_timeout(error.detail)));
                }
                Next::RenewCredentials => self.renew_credentials(credential_renewals).await?,
                Next::Throttle { at_least, backoff_step } => {
                    let delay = self.backoff(backoff_step).max(at_least);
                    self.pause_for(delay);
                    if call.is_for_lease() {
                        sleep(delay).await;
                    }
                }
                Next::Retry { backoff_step } => sleep(self.backoff(backoff_step)).await,
                Next::RetryAfter { delay } => sleep(delay).await,
                Next::RetryWhenHealthy { backoff_step } => {
                    self.wait_until_healthy().await?;
                    sleep(self.backoff(backoff_step)).await;
                }
            }
            // A new plan would only add to the load of a server that throttles.
            if matches!(next, Next::Retry { .. } | Next::RetryWhenHealthy { .. }) && write_gate::is_too_late_for(call) {
                return result.map_err(|_| ClientError::HeldBack.into());
            }
        }
    }

    /// Whether a read has had to wait for the end of an outage since then. The answers that came before it are old.
    pub fn has_recovered_since(&self, time: Instant) -> bool {
        locked(&self.read_recovered_at).is_some_and(|recovered| recovered > time)
    }

    async fn wait_for_turn(&self, call: &Call) -> Result<Turn<'_>> {
        loop {
            let credential_renewals = *self.credential_renewals.read().await;
            let seat = if call.is_for_lease() { None } else { Some(self.wait_for_seat().await) };

            // This check comes last, because a Lease can become overdue during any of the waits above.
            if call.is_write()
                && let Some(overdue) = write_gate::overdue()
            {
                drop(seat);
                self.wait_for_renewal(overdue).await?;
                if write_gate::is_too_late_for(call) {
                    return Err(ClientError::HeldBack.into());
                }
                continue;
            }
            return Ok(Turn { seat, credential_renewals });
        }
    }

    async fn wait_for_seat(&self) -> Seat<'_> {
        loop {
            let throttled_until = *locked(&self.throttled_until);
            if throttled_until > Instant::now() {
                sleep_until(throttled_until).await;
            }
            let seat = self.window.enter().await;
            if *locked(&self.throttled_until) <= Instant::now() {
                return seat;
            }
        }
    }

    fn leave(&self, turn: Turn, result: &Result<Reply, TransportError>) {
        let is_throttled = result.as_ref().is_ok_and(|reply| reply.status == Status::Throttled);
        if is_throttled {
            self.throttlings.send_modify(|count| *count += 1);
        }
        match turn.seat {
            Some(seat) if is_throttled => seat.leave_throttled(),
            Some(seat) if result.is_ok() => seat.leave_served(),
            _ => {}
        }
    }

    fn pause_for(&self, delay: Duration) {
        let mut throttled_until = locked(&self.throttled_until);
        *throttled_until = (Instant::now() + delay).max(*throttled_until);
    }

    async fn wait_for_renewal(&self, overdue: write_gate::Overdue) -> Result<()> {
        debug!(lease = %overdue.lease, "the write waits until the Lease is renewed");

        // If the server is gone, then that is the error to report.
        self.wait_until_healthy().await?;

        if timeout(OUTAGE, overdue.gate.opened()).await.is_err() {
            return Err(ClientError::LeaseNotRenewed { lease: overdue.lease }.into());
        }
        Ok(())
    }

    async fn attempt(&self, call: &Call, limit: Duration) -> Result<Reply, TransportError> {
        let sent = Instant::now();
        let response = match timeout(limit, self.transport.send(call.to_request()?)).await {
            Ok(result) => result,
            Err(_) => Err(TransportError::timeout(limit)),
        };
        let response = response.inspect_err(|error| debug!(kind = ?error.kind, "no reply"))?;

        let (head, body) = response.into_parts();
        let code = head.status.as_u16();
        let mut reply = Reply::new(code, body);
        reply.retry_after = retry_after(&head.headers);
        debug!(code, class = ?reply.status, elapsed = ?sent.elapsed(), "reply");

        if reply.status != Status::Unauthorized {
            self.has_answered.store(true, Ordering::Relaxed);
            self.is_near.fetch_or(sent.elapsed() < NEAR, Ordering::Relaxed);
        }
        Ok(reply)
    }

    async fn wait_until_healthy(&self) -> Result<()> {
        self.send(&Call::get("/api")).await?;
        Ok(())
    }

    /// This is not part of an attempt, because a login may take longer than an attempt's time limit.
    async fn renew_expired_credentials(&self) -> Result<()> {
        let renewals = *self.credential_renewals.read().await;
        if self.transport.have_credentials_expired() {
            self.renew_credentials(renewals).await?;
        }
        Ok(())
    }

    /// Many requests are rejected at the same time, and only the first of them renews the credentials.
    async fn renew_credentials(&self, renewals_when_sent: u32) -> Result<()> {
        let mut renewals = self.credential_renewals.write().await;
        if *renewals == renewals_when_sent {
            self.transport.renew_credentials().await?;
            *renewals += 1;
        }
        Ok(())
    }

    fn credentials_rejected(&self) -> ClientError {
        ClientError::CredentialsRejected { server: self.server(), context: self.context.clone() }
    }

    fn no_reply(&self, source: TransportError) -> ClientError {
        match source.kind {
            TransportErrorKind::Credentials => ClientError::CredentialsUnavailable { source },
            TransportErrorKind::TooLarge => ClientError::ReplyTooLarge,
            _ => ClientError::NoReply { server: self.server(), context: self.context.clone(), source },
        }
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let seconds = headers.get(header::RETRY_AFTER)?.to_str().ok()?.parse().ok()?;
    Some(Duration::from_secs(seconds))
}
