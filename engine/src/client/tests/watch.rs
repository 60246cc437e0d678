use std::time::Duration;

use futures::stream::{self, StreamExt};
use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::k8s::kinds::CONFIG_MAP;
use rstest::rstest;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep, timeout};

use crate::client::objects::Address;
use crate::client::scripted::{Scripted, ScriptedTransport};
use crate::client::transport::TransportErrorKind;
use crate::client::watch::{Since, Watches};
use crate::client::{Reply, Status};

const DELETED_AFTER: Duration = Duration::from_secs(30);

fn object(version: &str) -> Value {
    json!({"metadata": {"name": "a", "uid": "first", "resourceVersion": version}})
}

fn event(event_type: &str, version: &str) -> String {
    format!("{}\n", json!({"type": event_type, "object": object(version)}))
}

/// A watch that sends each piece after a second, and then stays open.
fn watch_with(pieces: Vec<String>) -> Scripted {
    let delayed = stream::iter(pieces).then(|piece| async {
        sleep(Duration::from_secs(1)).await;
        piece
    });
    Scripted::Stream(delayed.chain(stream::pending()).boxed())
}

struct Waited {
    result: Result<(), Reply>,
    elapsed: Duration,
    requests: usize,
}

/// Waits for an object that was last seen at version 5. A read finds it for 30 s, and then gets `later`.
async fn wait(watch: fn() -> Scripted, later: fn() -> Scripted) -> Waited {
    let start = Instant::now();
    let transport = ScriptedTransport::new(move |request| match request.uri().query() {
        Some(query) if query.starts_with("watch=true") => watch(),
        Some(_) => Scripted::ok(json!({"metadata": {"resourceVersion": "5"}})),
        None if start.elapsed() < DELETED_AFTER => Scripted::ok(object("5")),
        None => later(),
    });
    let watches = Watches::new(&transport.client(1));
    let address = Address::built_in(&ObjectRef::new(CONFIG_MAP, "shop", "a"));
    let uid = "first".into();

    let gone = watches.gone(&address, &uid, Since::written(&object("5"), start));
    let result = timeout(Duration::from_secs(600), gone).await.expect("the wait never ended").unwrap();
    Waited { result, elapsed: start.elapsed(), requests: transport.sent_at().len() }
}

fn absent() -> Scripted {
    Scripted::absent("configmaps")
}

fn in_two_pieces(text: &str) -> Vec<String> {
    let (first, second) = text.split_at(text.len() - 10);
    vec![first.to_owned(), second.to_owned()]
}

#[rstest]
#[case::whole_events(|| watch_with(vec![event("MODIFIED", "6"), event("DELETED", "7")]))]
#[case::split_event(|| watch_with(in_two_pieces(&(event("MODIFIED", "6") + &event("DELETED", "7")))))]
#[case::older_deletion_first(|| watch_with(vec![event("DELETED", "4"), event("DELETED", "7")]))]
#[tokio::test(start_paused = true)]
async fn a_working_watch_needs_no_other_request(#[case] watch: fn() -> Scripted) {
    let waited = wait(watch, absent).await;

    assert!(waited.result.is_ok());
    assert_eq!(waited.elapsed, Duration::from_secs(2));
    assert_eq!(waited.requests, 1);
}

#[rstest]
#[case::forbidden(|| Scripted::failure(403, "cannot watch"), 3)]
#[case::reset(|| Scripted::Fail(TransportErrorKind::Other), 3)]
#[case::closed_at_once(|| Scripted::Stream(stream::empty().boxed()), 3)]
#[case::error_event(|| watch_with(vec![event("ERROR", "9")]), 4)]
#[case::malformed_event(|| watch_with(vec!["<html>\n".into()]), 4)]
#[case::never_opens(|| Scripted::Hang, 8)]
#[case::stalls(|| watch_with(Vec::new()), 11)]
#[tokio::test(start_paused = true)]
async fn polling_takes_over_from_a_watch_that_fails(#[case] watch: fn() -> Scripted, #[case] max_delay_seconds: u64) {
    let waited = wait(watch, absent).await;

    assert!(waited.result.is_ok());
    let expected = DELETED_AFTER..DELETED_AFTER + Duration::from_secs(max_delay_seconds);
    assert!(expected.contains(&waited.elapsed), "{:?}", waited.elapsed);
    assert!(waited.requests < 100, "{} requests", waited.requests);
}

#[tokio::test(start_paused = true)]
async fn another_object_with_the_same_name_proves_the_deletion() {
    let replaced = || Scripted::ok(json!({"metadata": {"name": "a", "uid": "second", "resourceVersion": "9"}}));

    let waited = wait(|| watch_with(Vec::new()), replaced).await;

    assert!(waited.result.is_ok());
    assert!(waited.elapsed >= DELETED_AFTER);
}

#[rstest]
#[case::forbidden(|| Scripted::failure(403, "cannot get"), Status::Forbidden)]
#[case::not_served(|| Scripted::failure(404, "no such resource"), Status::KindNotServed)]
#[tokio::test(start_paused = true)]
async fn a_read_that_fails_is_not_a_deletion(#[case] read: fn() -> Scripted, #[case] expected: Status) {
    let waited = wait(|| watch_with(Vec::new()), read).await;

    assert_eq!(waited.result.err().map(|reply| reply.status), Some(expected));
}
