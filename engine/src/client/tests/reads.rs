use kube_unwind_plan::k8s::catalog::{Catalog, Resource};
use kube_unwind_plan::k8s::identity::GroupKind;
use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::snapshot::read::{Access, Answer, Query, Read};
use rstest::rstest;
use serde_json::json;

use crate::client::reads::Reading;
use crate::client::scripted::{Scripted, ScriptedTransport};

/// Lists a kind that has the versions v2 and v1. `script` gets each URI from the version on.
async fn list(script: fn(&str) -> Scripted) -> Reading {
    let kind = GroupKind::new("example.com", "Widget");
    let mut catalog = Catalog::default();
    catalog.add(Resource {
        kind: kind.clone(),
        versions: vec!["v2".into(), "v1".into()],
        plural: "widgets".into(),
        aliases: Vec::new(),
        namespaced: false,
        searchable: true,
    });

    let transport = ScriptedTransport::new(move |request| {
        script(request.uri().to_string().strip_prefix("/apis/example.com/").unwrap())
    });
    let read = Read::List(Query { kind, namespace: None, labels: None, depth: Depth::Full });
    transport.client(1).read(&catalog, &read, None).await.unwrap()
}

fn page(names: &[&str], token: &str) -> Scripted {
    let items: Vec<_> =
        names.iter().map(|name| json!({"metadata": {"name": name, "uid": name, "resourceVersion": "1"}})).collect();
    Scripted::ok(json!({"metadata": {"continue": token}, "items": items}))
}

fn conversion_failure() -> Scripted {
    Scripted::failure(500, "conversion webhook failed")
}

#[rstest]
#[case::two_pages(|uri: &str| match uri {
    "v2/widgets?limit=500" => page(&["a"], "next"),
    "v2/widgets?limit=500&continue=next" => page(&["b"], ""),
    other => panic!("{other}"),
})]
#[case::expired_token(|uri: &str| match uri {
    "v2/widgets?limit=500" => page(&["a"], "next"),
    "v2/widgets?limit=500&continue=next" => Scripted::failure(410, "too old"),
    "v2/widgets?" => page(&["a", "b"], ""),
    other => panic!("{other}"),
})]
#[case::stored_version(|uri: &str| if uri.starts_with("v2") { conversion_failure() } else { page(&["a", "b"], "") })]
#[tokio::test(start_paused = true)]
async fn a_list_has_each_object_once(#[case] script: fn(&str) -> Scripted) {
    let Reading::Listed(objects, _) = list(script).await else { panic!("the list failed") };

    let names: Vec<_> = objects.iter().map(|object| &*object.id.name).collect();
    assert_eq!(names, ["a", "b"]);
}

#[rstest]
#[case::second_page_forbidden(|uri: &str| {
    if uri.contains("continue") { Scripted::failure(403, "no") } else { page(&["a"], "next") }
})]
#[case::no_items_field(|_: &str| Scripted::ok(json!({"kind": "Status", "metadata": {}})))]
#[case::no_version_converts(|_: &str| conversion_failure())]
#[case::other_version_not_served(|uri: &str| {
    if uri.starts_with("v2") { conversion_failure() } else { Scripted::failure(404, "no such resource") }
})]
#[tokio::test(start_paused = true)]
async fn an_incomplete_list_is_a_failure(#[case] script: fn(&str) -> Scripted) {
    assert!(matches!(list(script).await, Reading::Answered(Answer::Failed(_))));
}

#[rstest]
#[case::null(|_: &str| Scripted::ok(json!({"items": null})))]
#[case::without_the_field(|_: &str| Scripted::ok(json!({"kind": "ValidatingAdmissionPolicyList", "metadata": {}})))]
#[case::empty(|_: &str| page(&[], ""))]
#[tokio::test(start_paused = true)]
async fn a_list_may_be_empty(#[case] script: fn(&str) -> Scripted) {
    assert!(matches!(list(script).await, Reading::Listed(objects, _) if objects.is_empty()));
}

#[tokio::test(start_paused = true)]
async fn objects_without_a_uid_are_told_apart() {
    let reading = list(|_| Scripted::ok(json!({"items": [{"metadata": {"name": "a"}}, {"metadata": {"name": "b"}}]})));

    let Reading::Listed(objects, _) = reading.await else { panic!("the list failed") };
    assert_ne!(objects[0].uid, objects[1].uid);
}

#[tokio::test(start_paused = true)]
async fn an_access_review_is_remembered_only_once_it_is_answered() {
    let mut replies = vec![Scripted::ok(json!({"status": {"allowed": false}})), Scripted::failure(403, "not now")];
    let client = ScriptedTransport::new(move |_| replies.pop().expect("the answer is remembered")).client(1);

    let mut answers = Vec::new();
    for _ in 0..3 {
        answers.push(client.is_allowed(&Catalog::default(), &Access::Everything).await.unwrap());
    }

    assert_eq!(answers, [true, false, false]);
}
