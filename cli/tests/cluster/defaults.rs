//! With no flag, nothing is lost that the user did not ask to lose.

use std::slice::from_ref;

use serde_json::{Value, json};
use unwind_testkit::objects::{Build, claim, config_map, deployment, job, secret, service, stateful_set, volume};
use unwind_testkit::tools::Tool;

use crate::{NS, deletions, lab};

fn database(pvc: &str) -> [Value; 2] {
    let volumes = json!({"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": pvc}}]});
    [claim(NS, pvc), deployment(NS, "db").pods(volumes)]
}

#[test]
fn an_apply_destroys_nothing_without_consent() {
    let lab = lab();
    let [old, renamed] = ["ledger", "ledger-v2"].map(database);
    lab.create(&[volume("old", &old[0], "Delete"), volume("new", &renamed[0], "Delete")]);
    lab.apply("db", &old).ok();
    let file = lab.file(&renamed);

    lab.unwind(&format!("diff db -f {file}")).ok().says("This destroys the disk old");
    lab.unwind(&format!("apply db -f {file} --yes")).exits(3).says("--destroy-data");
    assert!(lab.api.get(&renamed[0]).is_none(), "the refusal came after a write");

    let mut apply = lab.begin_on_terminal(&format!("apply db -f {file}"));
    apply.await_stderr("This destroys data");
    apply.type_line("y");
    lab.await_gone(&old[0]);
    // There is no driver to do this.
    lab.api.delete(&volume("old", &old[0], "Delete")).expect("it was not reclaimed");
    apply.finish().ok();

    let web = |kind: &str| [service(NS, "web").with(json!({"spec": {"type": kind}}))];
    lab.apply("web --protect-data", &web("ClusterIP")).ok();
    lab.apply("web --protect-data", &web("LoadBalancer")).ok();
    lab.apply("web --protect-data", &web("ClusterIP")).exits(3).says("Service default/web");

    let policy = json!({"whenScaled": "Delete"});
    let cache = |replicas: u8| {
        [stateful_set(NS, "cache")
            .with(json!({"spec": {"replicas": replicas, "persistentVolumeClaimRetentionPolicy": policy}}))]
    };
    lab.apply("cache --no-wait", &cache(1)).ok();
    lab.apply("cache --no-wait --protect-data", &cache(2)).ok();
    lab.apply("cache --no-wait --protect-data", &cache(1)).exits(3).says("StatefulSet default/cache");

    lab.delete("cluster:lab -n default").exits(2).says("-n cannot be used");
    lab.delete("--plan plan.json -n default").exits(2).says("-n cannot be used");
}

#[test]
fn hooks_run_and_delete_nothing_that_is_kept() {
    let lab = lab();
    let keys = secret(NS, "keys").noted("helm.sh/hook", "pre-install,pre-delete");
    let unnamed = job(NS, "clean").with(json!({"metadata": {"name": "", "generateName": "clean-"}}));
    let chart = lab.chart(&[config_map(NS, "a"), keys.clone(), unnamed.noted("helm.sh/hook", "pre-delete")]);
    lab.tool(Tool::Helm4, &format!("install app {chart}")).ok();
    let issued = lab.api.patch(&keys, json!({"data": {"token": "aXNzdWVk"}})).expect("the hook made it");

    lab.delete("helm:app --keep secret/keys").ok();

    assert_eq!(lab.live(&keys)["data"], issued["data"]);
    assert!(deletions(&lab).iter().any(|name| name.starts_with("clean-")), "the hook's Job was not run and removed");
    lab.assert_gone(from_ref(&config_map(NS, "a")));
}
