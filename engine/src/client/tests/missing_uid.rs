use kube_unwind_plan::approval::Permit;
use kube_unwind_plan::k8s::identity::{GroupKind, ObjectRef};
use kube_unwind_plan::k8s::kinds::SECRET;
use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::k8s::propagation::Propagation;
use rstest::rstest;
use serde_json::{Value, json};

use crate::client::missing_uid::substitute;
use crate::client::objects::{Address, Found, uid_of};
use crate::client::scripted::{Scripted, ScriptedTransport};

#[rstest]
#[case::no_uid(Value::Null)]
#[case::own_uid(json!("1234"))]
#[tokio::test(start_paused = true)]
async fn a_patch_names_only_a_uid_that_the_server_gave(#[case] servers_uid: Value) {
    let transport = ScriptedTransport::new(move |request| {
        let body: Value = serde_json::from_slice(request.body()).unwrap_or_default();
        if request.method() == "PATCH" {
            assert_eq!(body["metadata"]["uid"], servers_uid);
        }
        Scripted::ok(json!({"metadata": {"namespace": "shop", "name": "a", "uid": servers_uid}}))
    });
    let client = transport.client(1);
    let address = Address::built_in(&ObjectRef::new(GroupKind::new("example.com", "Widget"), "shop", "a"));

    let Found::Present(live) = client.get(&address, Depth::Metadata).await.unwrap() else { panic!("it exists") };
    let uid = uid_of(&live);
    client.merge(&address, &json!({"metadata": {"uid": uid}})).await.unwrap();

    assert!(!uid.0.is_empty());
}

#[rstest]
#[case::no_uid(None)]
#[case::own_uid(Some("1234"))]
#[tokio::test(start_paused = true)]
async fn a_deletion_names_only_a_uid_that_the_server_gave(#[case] servers_uid: Option<&'static str>) {
    let transport = ScriptedTransport::new(move |request| {
        let body: Value = serde_json::from_slice(request.body()).unwrap();
        assert_eq!(body["preconditions"]["uid"].as_str(), servers_uid);
        Scripted::ok(json!({}))
    });
    let id = ObjectRef::new(SECRET, "shop", "unwind.a");
    let uid = servers_uid.map_or_else(|| substitute(&id), Into::into);
    let permit = Permit::for_bookkeeping(&id, &uid).unwrap();

    let reply = transport.client(1).delete(&Address::built_in(&id), &permit, None, Propagation::Background).await;

    assert!(reply.unwrap().is_success());
}
