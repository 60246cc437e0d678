//! What happens when rules contradict each other.

use kube_unwind_plan::model::warning::OrderedPair;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, CLOUD_GROUP, HOLD, bucket, operator, secret};

use crate::plans::{overridden_pairs, reasons, set, waiting_for};
use crate::world::{NS, app, id_of};

#[test]
fn a_declared_order_beats_an_inferred_one_with_a_warning() {
    let [service_account, role, binding, workload] = operator(NS, "op", CLOUD_GROUP);
    let logs = bucket(NS, "logs").held(HOLD);
    let overridden = OrderedPair { first: id_of(&logs), then: id_of(&workload) };

    let plan = app(&[service_account, role, binding, workload.step(1), logs]).plan("app");

    assert!(reasons(&plan, "Deployment/op", "Bucket/logs").contains(&"step"));
    assert_eq!(overridden_pairs(&plan, "controller"), [overridden]);
}

fn bucket_with_peer(name: &str, peer: &str) -> Value {
    let references = json!([{"kind": "Bucket", "name": peer}, {"kind": "Secret", "name": "keys"}]);
    bucket(NS, name).with(json!({"spec": {"peerRefs": references}}))
}

#[test]
fn only_the_edge_that_closes_a_cycle_is_skipped() {
    let plan = app(&[bucket_with_peer("a", "b"), bucket_with_peer("b", "a"), secret(NS, "keys")]).plan("app");

    assert_eq!(reasons(&plan, "Bucket/a", "Bucket/b"), ["reference"]);
    assert_eq!(waiting_for(&plan, "Bucket/a"), set("Bucket/b Secret/keys"));
    assert_eq!(waiting_for(&plan, "Bucket/b"), set("Secret/keys"));
}
