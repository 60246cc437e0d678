//! Emptying a cluster, and expiring previews.

use serde_json::{Value, json};
use unwind_testkit::objects::{Build, HOLD, bucket, claim, config_map, deployment, namespace, object};
use unwind_testkit::tools::Tool;

use crate::{NS, assert_no_writes, bucket_operator, lab};

fn preview(name: &str) -> Value {
    namespace(name).labelled("env", "preview")
}

#[test]
fn a_cluster_is_emptied_only_after_its_context_is_typed() {
    let lab = lab();
    let platform = [deployment("kube-system", "metrics")];
    let mut apps = vec![namespace("shop"), config_map(NS, "notes")];
    apps.extend(bucket_operator(&lab, "shop"));
    apps.push(bucket(NS, "logs"));
    lab.create(&apps);
    lab.create(&platform);
    lab.await_cloud(1);

    lab.delete("cluster:production").exits(3).says("production");
    lab.delete("cluster:").exits(2);
    let mut delete = lab.begin_on_terminal("delete cluster:lab");
    delete.await_stderr("type its context");
    delete.type_line("y");
    delete.finish().exits(3);
    assert_no_writes(&lab);

    let mut delete = lab.begin_on_terminal("delete cluster:lab");
    delete.await_stderr("type its context");
    delete.type_line("lab");
    delete.finish().ok();
    lab.assert_gone(&apps);
    lab.assert_intact(&platform);
    assert!(lab.is_cloud_empty());
    lab.delete("cluster:lab").ok().says("0 objects to delete");
}

#[test]
fn a_bad_or_wide_selector_deletes_nothing() {
    let lab = lab();
    lab.create(&[preview("a"), preview("b")]);

    lab.delete("namespace --selector=").exits(2);
    lab.delete("namespace -l env=preview,").exits(2);
    lab.delete("namespace -l env=preview --older-than=soon").exits(2);
    lab.delete("namespace -l env=preview --max 1").exits(3).says("--max 2");
    lab.delete("namespace -l env=preview --older-than 3d").ok().says("nothing matches");
    assert_no_writes(&lab);
}

#[test]
fn a_refused_or_stuck_preview_does_not_stop_the_others() {
    let lab = lab();
    let refused = [preview("a"), config_map("a", "precious").kept()];
    lab.create(&refused);
    lab.create(&[preview("b")]);

    lab.delete("namespace -l env=preview").exits(1).says("precious");
    lab.assert_intact(&refused);
    lab.assert_gone(&[preview("b")]);

    lab.create(&[preview("c"), config_map("c", "stuck").held(HOLD), preview("d")]);
    lab.delete("namespace -l env=preview --timeout 20s").exits(4).says("stuck");
    lab.await_gone(&preview("d"));
}

#[test]
fn the_example_job_has_enough_permissions() {
    let lab = lab();
    lab.write("job.yaml", include_str!("../../../examples/previews/expire.yaml"));
    lab.unwind("apply job -f job.yaml --yes --no-wait").ok();
    let others = [namespace("shop"), config_map("shop", "settings")];
    lab.create(&others);
    lab.create(&[preview("pr-1")]);
    lab.apply("web -n pr-1", &[deployment("pr-1", "web"), config_map("pr-1", "settings")]).ok();

    let job = lab.live(&object("batch/v1", "CronJob", "previews", "expire"));
    let container = &job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["containers"][0];
    let arguments: Vec<&str> = container["args"].as_array().unwrap().iter().filter_map(Value::as_str).collect();
    let words = arguments.join(" ").replace("=3d", "=1ms");
    assert_eq!(container["command"], json!(["unwind"]));
    lab.unwind(&format!("{words} -n previews --as system:serviceaccount:previews:expire")).ok();

    lab.assert_gone(&[preview("pr-1")]);
    lab.assert_intact(&others);
}

#[test]
fn a_release_that_leaves_the_selector_midway_is_spared() {
    let lab = lab();
    let (gate, last) = (config_map(NS, "gate").held(HOLD).step(1), config_map(NS, "last"));
    let chart = lab.chart(&[gate.clone(), last.clone()]);
    lab.tool(Tool::Helm4, &format!("install shop {chart} --labels=env=preview")).ok();
    let last = lab.live(&last);
    let run = lab.begin("delete helm: -l env=preview --yes");
    lab.await_terminating(&gate);

    lab.tool(Tool::Kubectl, "label secret -l owner=helm env=prod --overwrite").ok();
    run.finish().exits(1).says("no longer matches");
    lab.clear_finalizers(&gate);
    lab.delete("helm: -l env=preview").ok();
    lab.assert_intact(&[last]);
}

#[test]
fn a_selector_does_not_take_a_pvc_from_another_workload() {
    let lab = lab();
    let data = claim(NS, "data").labelled("env", "preview");
    let mounts = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]});
    lab.create(&[data.clone(), deployment(NS, "web").pods(mounts).with(json!({"spec": {"replicas": 0}}))]);

    lab.delete("pvc -l env=preview").exits(3).says("Deployment default/web");
    lab.assert_intact(&[data]);
    lab.delete("pvc/data").ok();
}
