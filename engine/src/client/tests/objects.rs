use kube_unwind_plan::k8s::catalog::Resource;
use kube_unwind_plan::k8s::identity::{GroupKind, ObjectRef};
use kube_unwind_plan::k8s::kinds::{CONFIG_MAP, KnownKind, LEASE};
use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::snapshot::read::{DryRunOutcome, FinalizerRemoval};
use rstest::rstest;
use serde_json::json;

use crate::client::objects::Address;
use crate::client::scripted::{Scripted, ScriptedTransport};

const DENIAL: &str = "admission webhook \"guard\" denied the request: no";

#[rstest]
#[case::denied(403, DENIAL, DryRunOutcome::Rejected { message: DENIAL.into() })]
#[case::invalid(422, "immutable", DryRunOutcome::Rejected { message: "immutable".into() })]
#[case::no_permission(403, "cannot patch", DryRunOutcome::Inconclusive)]
#[case::changed_meanwhile(409, "modified", DryRunOutcome::Inconclusive)]
#[case::side_effects(400, "admission webhook does not support dry run", DryRunOutcome::Inconclusive)]
#[tokio::test(start_paused = true)]
async fn a_finalizer_removal_is_a_dry_run(
    #[case] code: u16,
    #[case] message: &'static str,
    #[case] expected: DryRunOutcome,
) {
    let resource = Resource {
        kind: GroupKind::new("example.com", "Widget"),
        versions: vec!["v1".into()],
        plural: "widgets".into(),
        aliases: Vec::new(),
        namespaced: false,
        searchable: true,
    };
    let removal =
        FinalizerRemoval { object: resource.identify("", "a#b?"), version: "7".into(), remaining: Vec::new() };
    let transport = ScriptedTransport::new(move |request| {
        assert!(request.uri().query().unwrap().starts_with("dryRun=All&"));
        Scripted::failure(code, message)
    });

    assert_eq!(transport.client(1).dry_run_removal(&resource, &removal).await.unwrap(), expected);
}

#[rstest]
#[case::config_map(CONFIG_MAP, 40)]
#[case::lease(LEASE, 12)]
#[tokio::test(start_paused = true)]
async fn the_wait_for_a_write(#[case] kind: KnownKind, #[case] seconds: u64) {
    let mut replies = [Scripted::ok(json!({})), Scripted::Hang, Scripted::ok(json!({}))].into_iter();
    let transport = ScriptedTransport::new(move |_| replies.next().unwrap());
    let client = transport.client(1);
    let address = Address::built_in(&ObjectRef::new(kind, "shop", "a"));

    client.get(&address, Depth::Metadata).await.unwrap();
    client.merge(&address, &json!({})).await.unwrap();

    let sent_at = transport.sent_at();
    assert_eq!((sent_at[2] - sent_at[1]).as_secs(), seconds);
}
