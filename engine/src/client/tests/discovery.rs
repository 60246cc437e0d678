use kube_unwind_plan::k8s::identity::{GroupKind, Within};
use kube_unwind_plan::k8s::object::Depth;
use rstest::rstest;
use serde_json::{Value, json};

use crate::client::scripted::{Scripted, ScriptedTransport};

/// Discovery that has only the kind of CRDs.
fn discovery() -> Value {
    let kind = json!({"kind": "CustomResourceDefinition"});
    let resource = json!({"resource": "customresourcedefinitions", "responseKind": kind, "scope": "Cluster"});
    let versions = json!([{"version": "v1", "resources": [resource]}]);
    json!({"items": [{"metadata": {"name": "apiextensions.k8s.io"}, "versions": versions}]})
}

fn widget_crd(is_served: bool) -> Value {
    let names = json!({"kind": "Widget", "plural": "widgets"});
    json!({
        "metadata": {"name": "widgets.example.com", "uid": "crd"},
        "spec": {"group": "example.com", "names": names, "versions": [{"name": "v1", "served": is_served}]},
        "status": {"conditions": [{"type": "Established", "status": "True"}]},
    })
}

#[rstest]
#[case::discovery_lags(true, Some(1))]
#[case::no_version_is_served(false, None)]
#[tokio::test(start_paused = true)]
async fn an_established_crd_counts_before_discovery_has_it(#[case] is_served: bool, #[case] expected: Option<usize>) {
    let transport = ScriptedTransport::new(move |request| {
        Scripted::ok(match request.uri().path() {
            "/api" => json!({}),
            "/apis" => discovery(),
            "/apis/example.com/v1/widgets" => json!({"items": [{"metadata": {"name": "a", "uid": "a"}}]}),
            path if path.ends_with("/customresourcedefinitions") => json!({"items": [widget_crd(is_served)]}),
            _ => widget_crd(is_served),
        })
    });
    let client = transport.client(1);
    let kind = GroupKind::new("example.com", "Widget");

    let listed = client.observe(|view| Ok(view.list(kind.clone(), Within::Cluster, Depth::Metadata))).await.unwrap();

    assert_eq!(listed.ok().map(|widgets| widgets.len()), expected);
}
