//! How manifests are checked against the cluster.

use kube_unwind_plan::apply::prepare;
use kube_unwind_plan::k8s::identity::ReleaseId;
use kube_unwind_plan::model::manifest::{Strictness, parse};
use serde_json::json;
use unwind_testkit::objects::*;

use crate::world::World;

#[test]
fn a_kind_is_known_by_its_crd_before_discovery_lists_it() {
    let parsed = parse("test.yaml", &bucket("default", "logs").to_string(), Strictness::Input).unwrap();
    let manifests: Vec<_> = parsed.manifests.into_iter().map(|manifest| (0, manifest)).collect();
    let buckets = |fields| crd(CLOUD, "Bucket").with(fields);
    let condition = |name, status| json!({"status": {"conditions": [{"type": name, "status": status}]}});
    for (rule, definition, is_known) in [
        ("just made", buckets(json!({})), true),
        ("established", buckets(condition("Established", "True")), true),
        ("its names are taken", buckets(condition("NamesAccepted", "False")), false),
        ("terminating", buckets(json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}})), false),
        ("of another kind", crd(CLOUD, "Queue"), false),
    ] {
        let world = World::default().with(&[namespace("default"), definition]);
        match world.ask(|view| prepare(view, &ReleaseId::new("default", "app"), &manifests, &[])) {
            Ok(items) => assert!(is_known && &*items[0].resource.plural == "buckets", "{rule}"),
            Err(error) => assert!(!is_known && error.to_string().contains("unknown kind"), "{rule}: {error}"),
        }
    }
}
