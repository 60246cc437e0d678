use std::time::Duration;

use rstest::rstest;

use crate::client::Status;
use crate::client::retry::{History, Next, Outcome, Policy, backoff};
use crate::client::transport::TransportErrorKind;

const READ: Policy = Policy { is_write: false, is_custom: false, has_renewable_credentials: false };
const WRITE: Policy = Policy { is_write: true, ..READ };
const CUSTOM: Policy = Policy { is_custom: true, ..READ };
const WITH_PLUGIN: Policy = Policy { has_renewable_credentials: true, ..READ };

const REFUSED: Outcome = Outcome::Failed(TransportErrorKind::Refused);
const TIMEOUT: Outcome = Outcome::Failed(TransportErrorKind::Timeout);

fn replied(status: Status) -> Outcome {
    Outcome::Replied { status, retry_after: None }
}

fn throttled(seconds: u64) -> Outcome {
    Outcome::Replied { status: Status::Throttled, retry_after: Some(Duration::from_secs(seconds)) }
}

fn repeated(outcome: Outcome, times: u32, elapsed: Duration) -> History {
    let mut history = History::default();
    for _ in 0..times {
        history.record(outcome, elapsed);
    }
    history
}

#[rstest]
#[case::success(READ, replied(Status::Success), 1, Next::Finish)]
#[case::forbidden(READ, replied(Status::Forbidden), 1, Next::Finish)]
#[case::conflict(WRITE, replied(Status::PreconditionConflict), 1, Next::Finish)]
#[case::webhook(WRITE, replied(Status::WebhookFailed), 1, Next::Finish)]
#[case::conversion(CUSTOM, replied(Status::ConversionFailed), 1, Next::Finish)]
#[case::schema(WRITE, replied(Status::PatchViolatesSchema), 1, Next::Finish)]
#[case::corrupt_object(READ, replied(Status::StorageCorrupt), 1, Next::Finish)]
#[case::failing_read(READ, replied(Status::InternalError), 20, Next::Retry { backoff_step: 20 })]
#[case::unavailable_write(WRITE, replied(Status::Unavailable), 20, Next::Retry { backoff_step: 20 })]
#[case::failing_write(WRITE, replied(Status::InternalError), 7, Next::Retry { backoff_step: 3 })]
#[case::failing_write_checks_health(WRITE, replied(Status::InternalError), 3, Next::RetryWhenHealthy { backoff_step: 3 })]
#[case::failing_write_ends(WRITE, replied(Status::InternalError), 8, Next::Finish)]
#[case::custom_kind_ends(CUSTOM, replied(Status::StorageInitializing), 8, Next::Finish)]
#[case::throttled(CUSTOM, throttled(2), 9, Next::Throttle { at_least: Duration::from_secs(2), backoff_step: 9 })]
#[case::throttle_is_capped(READ, throttled(600), 1, Next::Throttle { at_least: Duration::from_secs(60), backoff_step: 1 })]
#[case::rejected_once(READ, replied(Status::Unauthorized), 1, Next::RenewCredentials)]
#[case::rejected_twice(READ, replied(Status::Unauthorized), 2, Next::RejectCredentials)]
#[case::plugin_runs_again(WITH_PLUGIN, replied(Status::Unauthorized), 3, Next::RenewCredentials)]
#[case::plugin_does_not_help(WITH_PLUGIN, replied(Status::Unauthorized), 4, Next::RejectCredentials)]
#[case::no_credentials(READ, Outcome::Failed(TransportErrorKind::Credentials), 1, Next::Finish)]
#[case::refused(READ, REFUSED, 20, Next::Retry { backoff_step: 20 })]
#[case::refused_custom_kind(CUSTOM, REFUSED, 20, Next::Retry { backoff_step: 3 })]
#[case::timeouts(READ, TIMEOUT, 2, Next::Retry { backoff_step: 2 })]
#[case::custom_kind_times_out_once(CUSTOM, TIMEOUT, 1, Next::Retry { backoff_step: 1 })]
#[case::custom_kind_times_out_twice(CUSTOM, TIMEOUT, 2, Next::ReportKindUnavailable)]
fn within_the_outage_limit(
    #[case] policy: Policy,
    #[case] outcome: Outcome,
    #[case] times: u32,
    #[case] expected: Next,
) {
    let history = repeated(outcome, times, Duration::from_secs(89));

    assert_eq!(policy.next(&history, outcome), expected);
}

#[rstest]
#[case::cold_cache(Status::StorageInitializing, Next::RetryAfter { delay: Duration::from_secs(2) })]
#[case::dead_api_service(Status::Unavailable, Next::Finish)]
fn only_a_cold_cache_gets_more_than_the_quick_attempts(#[case] status: Status, #[case] expected: Next) {
    let outcome = Outcome::Replied { status, retry_after: Some(Duration::from_secs(2)) };
    let history = repeated(outcome, 8, Duration::from_secs(2));

    assert_eq!(CUSTOM.next(&history, outcome), expected);
}

#[rstest]
#[case::refused(REFUSED)]
#[case::unavailable(replied(Status::Unavailable))]
#[case::throttled(throttled(1))]
fn nothing_is_retried_past_the_outage_limit(#[case] outcome: Outcome) {
    let history = repeated(outcome, 1, Duration::from_secs(91));

    assert_eq!(READ.next(&history, outcome), Next::Finish);
}

#[rstest]
#[case::refused_three_times(REFUSED, 3, Next::Retry { backoff_step: 3 })]
#[case::refused_four_times(REFUSED, 4, Next::Finish)]
#[case::one_timeout(TIMEOUT, 1, Next::Retry { backoff_step: 1 })]
#[case::two_timeouts(TIMEOUT, 2, Next::Finish)]
fn a_server_that_never_answered_gets_few_attempts(
    #[case] outcome: Outcome,
    #[case] times: u32,
    #[case] expected: Next,
) {
    let history = History { is_first_contact: true, ..repeated(outcome, times, Duration::ZERO) };

    assert_eq!(READ.next(&history, outcome), expected);
}

#[rstest]
#[case::first_contact(History { is_first_contact: true, timeouts: 1, ..History::default() }, 5)]
#[case::usual(History::default(), 12)]
#[case::after_two_timeouts(History { timeouts: 2, ..History::default() }, 36)]
fn the_timeout_of_an_attempt(#[case] history: History, #[case] seconds: u64) {
    assert_eq!(history.timeout(), Duration::from_secs(seconds));
}

#[rstest]
#[case::least_jitter(1, 0.0, 25)]
#[case::most_jitter(1, 1.0, 75)]
#[case::capped(1000, 0.5, 1600)]
fn the_backoff(#[case] step: u32, #[case] jitter: f64, #[case] milliseconds: u64) {
    assert_eq!(backoff(step, jitter), Duration::from_millis(milliseconds));
}
