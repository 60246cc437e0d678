//! What `why` finds out by dry runs, and by following references.

use kube_unwind_plan::inspect::why::{self, Finding};
use kube_unwind_plan::k8s::identity::Within;
use kube_unwind_plan::snapshot::read::DryRunOutcome;
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, CLEAN_UP, api_service, crd, object, pod, secret};

use crate::world::{World, cluster, id_of, terminating};

const VERSION: &str = "scaler.example.com/v1";

fn find(world: &World, code: &str) -> Option<Finding> {
    let findings = world.ask(|view| why::everything(view, Within::Cluster)).unwrap();
    findings.into_iter().find(|finding| finding.cause.code() == code)
}

fn stuck(object: Value) -> Value {
    terminating(object.held(CLEAN_UP))
}

fn machine() -> Value {
    object(VERSION, "Machine", "", "m1")
        .with(json!({"spec": {"nodeClassRef": {"name": "general"}}, "status": {"nodeName": "worker"}}))
}

fn class() -> Value {
    stuck(object(VERSION, "NodeClass", "", "general"))
}

fn rejected() -> DryRunOutcome {
    DryRunOutcome::Rejected { message: "denied".into() }
}

#[rstest]
#[case::with_a_crd(vec![stuck(machine()), crd(VERSION, "Machine")], true)]
#[case::built_in(vec![stuck(pod("shop", "web"))], true)]
#[case::without_a_crd(vec![stuck(machine())], false)]
#[case::aggregated(vec![stuck(machine()), crd(VERSION, "Machine"), api_service("scaler.example.com", "a", "b")], false)]
#[case::secret(vec![stuck(secret("shop", "key"))], false)]
#[case::not_terminating(vec![pod("shop", "web").held(CLEAN_UP)], false)]
fn a_dry_run_is_sent_only_where_it_is_safe(#[case] objects: Vec<Value>, #[case] is_sent: bool) {
    let world = cluster(&objects).answering_dry_runs(rejected());

    assert_eq!(find(&world, "finalizer-removal-rejected").is_some(), is_sent);
}

#[rstest]
#[case::restored(vec![CLEAN_UP], true)]
#[case::removed(vec![], false)]
fn admission_may_restore_a_finalizer(#[case] afterwards: Vec<&str>, #[case] is_reported: bool) {
    let outcome = DryRunOutcome::Admitted { finalizers: afterwards.into_iter().map(Into::into).collect() };
    let world = cluster(&[stuck(pod("shop", "web"))]).answering_dry_runs(outcome);

    assert_eq!(find(&world, "finalizers-restored").is_some(), is_reported);
}

#[rstest]
#[case::this_class(json!({"nodeClassRef": {"name": "general"}}), true)]
#[case::another_name(json!({"nodeClassRef": {"name": "large"}}), false)]
#[case::another_kind(json!({"credentialsRef": {"name": "general"}}), false)]
fn a_class_waits_for_its_users(#[case] spec: Value, #[case] is_user: bool) {
    let pool = object(VERSION, "Pool", "", "p1").with(json!({"spec": spec}));

    assert_eq!(find(&cluster(&[class(), pool]), "class-in-use").is_some(), is_user);
}

#[rstest]
#[case::exhausted("worker", "ledger", 0, true)]
#[case::disruption_allowed("worker", "ledger", 1, false)]
#[case::another_node("other", "ledger", 0, false)]
#[case::other_pods("worker", "web", 0, false)]
fn a_budget_blocks_a_drain(#[case] on: &str, #[case] selected: &str, #[case] allowed: u32, #[case] blocks: bool) {
    let ledger = pod("shop", "ledger").labelled("app", "ledger").with(json!({"spec": {"nodeName": on}}));
    let budget = object("policy/v1", "PodDisruptionBudget", "shop", "keep").with(
        json!({"spec": {"selector": {"matchLabels": {"app": selected}}}, "status": {"disruptionsAllowed": allowed}}),
    );
    let chain = [class(), stuck(machine()), stuck(object("v1", "Node", "", "worker")), ledger];

    let found = find(&cluster(&chain).with(&[budget]), "eviction-blocked");

    assert_eq!(found.is_some(), blocks);
    if let Some(found) = found {
        assert_eq!(found.chain, chain.each_ref().map(id_of));
    }
}
