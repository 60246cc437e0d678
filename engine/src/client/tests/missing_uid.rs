use kube_unwind_plan::approval::Permit;
use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::k8s::kinds::SECRET;
use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::k8s::propagation::Propagation;
use rstest::rstest;
use serde_json::{Value, json};

use crate::client::objects::{Address, Found, uid_of};
use crate::client::scripted::{Scripted, ScriptedTransport};

#[rstest]
#[case::no_uid(Value::Null)]
#[case::own_uid(json!("1234"))]
#[tokio::test(start_paused = true)]
async fn writes_name_only_a_uid_that_the_server_gave(#[case] servers_uid: Value) {
    let transport = ScriptedTransport::new(move |request| {
        let body: Value = serde_json::from_slice(request.body()).unwrap_or_default();
        match request.method().as_str() {
            "DELETE" => assert_eq!(body["preconditions"]["uid"], servers_uid),
            "PATCH" => assert_eq!(body["metadata"]["uid"], servers_uid),
            _ => {}
        }
        Scripted::ok(json!({"metadata": {"namespace": "shop", "name": "unwind.a", "uid": servers_uid}}))
    });
    let client = transport.client(1);
    let address = Address::built_in(&ObjectRef::new(SECRET, "shop", "unwind.a"));

    let Found::Present(live) = client.get(&address, Depth::Metadata).await.unwrap() else { panic!("it exists") };
    let uid = uid_of(&live);
    client.merge(&address, &json!({"metadata": {"uid": uid}})).await.unwrap();
    client
        .delete(&address, &Permit::for_bookkeeping(&address.id, &uid).unwrap(), None, Propagation::Background)
        .await
        .unwrap();

    assert!(!uid.0.is_empty());
}
