//! What pods need of their nodes: DNS, the network, node plugins and attachments.

use jiff::Timestamp;
use kube_unwind_plan::apply::find_crashing;
use kube_unwind_plan::inspect::why;
use kube_unwind_plan::k8s::identity::Within;
use kube_unwind_plan::model::refusal::RefusalCause;
use kube_unwind_plan::teardown::plan::Action;
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, csi_node_plugin, deployment, namespace, network_agent, object, operator, pod};

use crate::order::assert_rule;
use crate::plans::only_refusal;
use crate::risks::{bound_pvc, disk};
use crate::world::{NS, World, app, cluster, id_of, live, terminating};

const STORAGE: &str = "storage.k8s.io/v1";

fn running(spec: Value) -> Value {
    pod(NS, "web").with(json!({"spec": {"nodeName": "worker"}})).with(json!({"spec": spec}))
}

fn mounting() -> Value {
    json!({"volumes": [{"persistentVolumeClaim": {"claimName": "data"}}]})
}

fn inline() -> Value {
    json!({"volumes": [{"csi": {"driver": "d"}}]})
}

fn dns(name: &str) -> Value {
    deployment(NS, name).labelled("k8s-app", "kube-dns")
}

fn plugin_of(driver: &str, name: &str) -> Value {
    csi_node_plugin(NS, name)
        .pods(json!({"containers": [{"image": "plugin", "args": [format!("--drivername={driver}")]}]}))
}

fn codes(world: &World, words: &str) -> Vec<&'static str> {
    world.plan(words).refusals.iter().map(|refusal| refusal.cause.code()).collect()
}

#[rstest]
#[case::dns(dns("agent"), vec![running(json!({}))], true)]
#[case::other_dns_remains(dns("agent"), vec![running(json!({})), dns("other")], false)]
#[case::no_pod_runs(dns("agent"), vec![pod(NS, "pending")], false)]
#[case::on_the_hosts_network(dns("agent"), vec![running(json!({"hostNetwork": true}))], false)]
#[case::network(network_agent(NS, "agent"), vec![running(json!({})), dns("other")], true)]
#[case::another_network_remains(network_agent(NS, "agent"), vec![running(json!({})), network_agent(NS, "new")], false)]
#[case::a_chained_plugin(network_agent(NS, "agent").pods(json!({"hostNetwork": false})), vec![running(json!({}))], false)]
#[case::a_mounted_pvc(csi_node_plugin(NS, "agent"), vec![running(mounting()), bound_pvc(), disk("Delete")], true)]
#[case::an_inline_volume(csi_node_plugin(NS, "agent"), vec![running(inline())], true)]
#[case::no_volume(csi_node_plugin(NS, "agent"), vec![running(json!({}))], false)]
#[case::another_drivers(plugin_of("x.io", "agent"), vec![running(inline()), object(STORAGE, "CSIDriver", "", "x.io")], false)]
fn an_agent_is_not_taken_from_running_pods(#[case] agent: Value, #[case] others: Vec<Value>, #[case] is_refused: bool) {
    let world = app(&[agent]).with(&others);

    assert_eq!(codes(&world, "app"), Vec::from_iter(is_refused.then_some("loses-node-agent")));
    assert_eq!(codes(&world, "app --abandon"), [""; 0]);
}

fn attached(members: &[Value]) -> World {
    let [account, role, binding, attacher] = operator(NS, "attacher", "storage.k8s.io");
    let spec = json!({"attacher": "d", "source": {"persistentVolumeName": "pv"}});
    let attachment =
        object(STORAGE, "VolumeAttachment", "", "csi-1").held("external-attacher/d").with(json!({"spec": spec}));
    app(&[&[account, role, binding, attacher, bound_pvc()], members].concat()).with(&[attachment, disk("Retain")])
}

#[test]
fn an_attacher_outlives_the_last_detach() {
    let plan = attached(&[running(mounting())]).plan("app");

    let attachment = plan.nodes.iter().find(|node| &*node.object.id.name == "csi-1").unwrap();
    assert!(matches!(attachment.action, Action::Await(None)) && plan.refusals.is_empty());
    assert_rule("mounts", &plan, "Pod/web", "VolumeAttachment/csi-1");
    assert_rule("controller", &plan, "VolumeAttachment/csi-1", "Deployment/attacher");
}

#[test]
fn an_attachment_that_stays_keeps_its_attacher() {
    assert_eq!(codes(&attached(&[]).with(&[running(mounting())]), "app"), ["finalizer-loses-controller"]);
}

#[test]
fn a_held_volume_needs_nothing_more_of_its_provisioner() {
    let members = [&operator(NS, "provisioner", "")[..], &[bound_pvc()]].concat();
    let fields =
        json!([{"manager": "provisioner", "fieldsV1": {"f:finalizers": {"v:\"external-provisioner/finalizer\"": {}}}}]);
    let volume =
        disk("Delete").held("external-provisioner/finalizer").with(json!({"metadata": {"managedFields": fields}}));

    assert_eq!(codes(&app(&members).with(&[volume]), "app --hold-volumes"), [""; 0]);
}

#[test]
fn the_volume_of_a_virtual_cluster_cannot_be_held() {
    let world = app(&[bound_pvc()]).with(&[disk("Delete").labelled("vcluster.loft.sh/fake-pv", "true")]);

    assert_eq!(only_refusal(&world.plan("app --hold-volumes")).cause, RefusalCause::CannotHold);
}

#[test]
fn a_static_pod_is_not_reported_deleted() {
    let world = cluster(&[namespace("edge"), pod("edge", "agent").noted("kubernetes.io/config.mirror", "1")]);

    assert_eq!(codes(&world, "namespace/edge"), ["static-pod"]);
}

#[rstest]
#[case::in_time(json!({}), "2025-12-31T23:59:30Z", "in-grace-period")]
#[case::overdue(json!({}), "2026-01-01T00:01:00Z", "pod-stopping")]
#[case::without_its_driver(inline(), "2025-12-31T23:59:30Z", "node-plugin-missing")]
fn why_a_pod_has_not_stopped(#[case] spec: Value, #[case] now: Timestamp, #[case] code: &str) {
    let ready = json!({"status": {"conditions": [{"type": "Ready", "status": "True"}]}});
    let world = cluster(&[terminating(running(spec)), object("v1", "Node", "", "worker").with(ready)]);

    let findings = world.ask(|view| why::everything(view, Within::Cluster)).unwrap();

    assert_eq!(findings.into_iter().map(|finding| finding.at(now).cause.code()).collect::<Vec<_>>(), [code]);
}

#[rstest]
#[case::between_two_crashes("00:09:57", "00:10:02", true)]
#[case::it_has_recovered("00:09:57", "00:10:30", false)]
#[case::one_crash_after_a_long_run("00:00:00", "00:10:02", false)]
fn a_crash_loop_is_found_while_its_container_runs(
    #[case] first_start: &str,
    #[case] now: &str,
    #[case] is_found: bool,
) {
    let at = |time: &str| format!("2026-01-01T{time}Z");
    let crash = json!({"exitCode": 3, "startedAt": at(first_start), "finishedAt": at("00:10:00")});
    let status = json!({"name": "main", "state": {"running": {"startedAt": at("00:10:01")}}, "lastState": {"terminated": crash}});
    let set = unwind_testkit::objects::workload("ReplicaSet", NS, "web");
    let child = pod(NS, "a")
        .labelled("app", "web")
        .owned_by(&live(&set))
        .with(json!({"status": {"containerStatuses": [status]}}));

    let found =
        cluster(&[set.clone(), child]).ask(|view| Ok(find_crashing(view, &id_of(&set), at(now).parse().unwrap())));

    assert_eq!(found.unwrap().is_some(), is_found);
}
