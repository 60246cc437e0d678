use std::time::Duration;

use futures::future::join_all;
use rstest::rstest;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::client::Call;
use crate::client::scripted::{Scripted, ScriptedTransport};
use crate::client::transport::TransportErrorKind;
use crate::error::{Error, ErrorKind};

#[rstest]
#[case::dns(TransportErrorKind::Dns, true)]
#[case::refused(TransportErrorKind::Refused, true)]
#[case::timeout(TransportErrorKind::Timeout, true)]
#[case::tls(TransportErrorKind::Tls, false)]
#[case::credentials(TransportErrorKind::Credentials, false)]
#[case::other(TransportErrorKind::Other, false)]
#[tokio::test(start_paused = true)]
async fn only_some_failures_are_unreachable(#[case] kind: TransportErrorKind, #[case] is_unreachable: bool) {
    let api = ScriptedTransport::new(move |_| Scripted::Fail(kind)).client(1);

    let error = Error::with_default_wording(api.send(&Call::get("/api")).await.err().unwrap());

    assert_eq!(error.kind(), if is_unreachable { ErrorKind::Unreachable } else { ErrorKind::Failed });
}

#[tokio::test(start_paused = true)]
async fn requests_that_are_rejected_together_renew_the_credentials_once() {
    let mut requests = 0;
    let transport = ScriptedTransport::new(move |_| {
        requests += 1;
        if requests <= 5 { Scripted::failure(401, "Unauthorized") } else { Scripted::ok(json!({})) }
    });
    let api = transport.client(1);
    let call = Call::get("/api");

    let replies = join_all((0..5).map(|_| api.send(&call))).await;

    assert!(replies.into_iter().all(|reply| reply.unwrap().is_success()));
    assert_eq!(transport.credential_renewals(), 1);
}

#[tokio::test(start_paused = true)]
async fn one_throttled_request_holds_back_the_others() {
    let mut script = vec![Scripted::Throttle(3)];
    let transport = ScriptedTransport::new(move |_| script.pop().unwrap_or(Scripted::ok(json!({}))));
    let api = transport.client(1);
    let call = Call::get("/api");
    let start = Instant::now();

    let later = async {
        sleep(Duration::from_secs(1)).await;
        api.send(&call).await
    };
    tokio::try_join!(api.send(&call), later).unwrap();

    let resumed = start + Duration::from_secs(3);
    assert_eq!(transport.sent_at(), [start, resumed, resumed]);
}

#[tokio::test(start_paused = true)]
async fn the_seed_decides_when_requests_are_retried() {
    assert_eq!(retry_times(1).await, retry_times(1).await);
    assert_ne!(retry_times(1).await, retry_times(2).await);
}

async fn retry_times(seed: u64) -> Vec<Duration> {
    let transport = ScriptedTransport::new(|_| Scripted::failure(503, "unavailable"));
    let start = Instant::now();
    transport.client(seed).send(&Call::get("/api")).await.unwrap();
    transport.sent_at().into_iter().map(|at| at - start).collect()
}
