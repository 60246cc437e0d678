//! Releases that the real Helm 3 and 4 installed.

use serde_json::{Value, json};
use unwind_testkit::objects::*;
use unwind_testkit::tools::Tool;

use crate::{NS, bucket_operator, lab};

fn hook(object: Value, events: &str, weight: i32) -> Value {
    object.noted("helm.sh/hook", events).noted("helm.sh/hook-weight", &weight.to_string())
}

#[test]
fn a_release_goes_whole_and_installs_again() {
    let lab = lab();
    let (before, kept) = (lab.census(), config_map(NS, "kept").noted("helm.sh/resource-policy", "keep"));
    let more =
        [bucket(NS, "logs"), stateful_set(NS, "db"), hook(config_map(NS, "setup"), "pre-install", 0), kept.clone()];
    let chart = lab.chart(&[&bucket_operator(&lab, NS)[..], &more].concat());
    for (helm, driver, include) in [(Tool::Helm3, "secret", ""), (Tool::Helm4, "configmap", "--include=volumes,crds")] {
        let helm = |words: &str| lab.spawn(lab.command(helm.path(), words).env("HELM_DRIVER", driver)).finish().ok();
        helm(&format!("install app {chart}"));
        helm(&format!("upgrade app {chart}"));
        lab.await_cloud(1);
        lab.live(&claim(NS, "data-db-0"));
        lab.unwind("list").ok().says("helm:app helm deployed");
        lab.delete("app").exits(1).says("unwind delete helm:app");
        lab.delete(&format!("helm:app {include}")).ok();
        assert_eq!(helm("list --short").text, "");
        let left = [crd(CLOUD, "Bucket"), claim(NS, "data-db-0")];
        if include.is_empty() {
            lab.assert_intact(&left)
        } else {
            lab.assert_gone(&left)
        }
        assert!(lab.api.delete(&kept).is_some());
    }
    lab.assert_as_before(&before);
}

#[test]
fn what_a_failed_upgrade_left_goes_too() {
    let lab = lab();
    let before = lab.census();
    lab.tool(Tool::Helm3, &format!("install app {}", lab.chart(&[config_map(NS, "old")]))).ok();
    let invalid = service(NS, "bad").with(json!({"spec": {"ports": [{"port": 0}]}}));
    lab.tool(Tool::Helm3, &format!("upgrade app {}", lab.chart(&[config_map(NS, "new"), invalid]))).exits(1);
    lab.unwind("status helm:app").ok().says("Service default/bad missing");
    lab.delete("helm:default/app").ok();
    lab.tool(Tool::Helm4, &format!("install past {}", lab.chart(&[config_map(NS, "old")]))).ok();
    lab.tool(Tool::Helm4, "uninstall past --keep-history").ok();
    lab.delete("helm:past").ok();
    lab.assert_as_before(&before);
}

#[test]
fn delete_hooks_run_in_their_turn() {
    let lab = lab();
    let before = lab.census();
    let account = hook(object("v1", "ServiceAccount", NS, "cleaner"), "pre-delete", -1)
        .noted("helm.sh/hook-delete-policy", "hook-succeeded");
    let first = hook(job(NS, "before").pods(json!({"serviceAccountName": "cleaner"})), "pre-delete", 0);
    let chart = lab.chart(&[deployment(NS, "operator"), first, account, hook(job(NS, "after"), "post-delete", 0)]);
    lab.tool(Tool::Helm4, &format!("install app {chart}")).ok();
    lab.delete("helm:app").ok().says("effects unknown");
    let shown = |write: &Value| {
        format!("{} {}", write["verb"].as_str().unwrap(), write["objectRef"]["name"].as_str().unwrap_or(""))
    };
    let writes: Vec<_> = lab.writes().iter().map(shown).collect();
    let places = [
        "patch cleaner",
        "patch before",
        "delete cleaner",
        "delete operator",
        "patch after",
        "delete sh.helm.release.v1.app.v1",
    ];
    assert!(places.map(|write| writes.iter().position(|sent| sent == write).unwrap()).is_sorted(), "{writes:?}");
    lab.assert_as_before(&before);
}

#[test]
fn a_failed_pre_delete_hook_stops_the_teardown() {
    let lab = lab();
    let (before, operator) = (lab.census(), deployment(NS, "operator"));
    lab.tool(
        Tool::Helm3,
        &format!("install app {}", lab.chart(&[operator.clone(), hook(job(NS, "failing"), "pre-delete", 0)])),
    )
    .ok();
    lab.delete("helm:app").exits(1).says("hook Job default/failing of helm:default/app failed");
    lab.assert_intact(&[operator]);
    lab.delete("helm:app --no-hooks").ok().says("skips the pre-delete hooks");
    lab.assert_as_before(&before);
}
