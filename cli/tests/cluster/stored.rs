//! What released versions stored must open in every later one. The fixtures are never rewritten.

use serde_json::{Value, json};
use unwind_testkit::objects::*;
use unwind_testkit::tools::Tool;

use crate::{NS, deletions, lab};

/// Creates objects as they were dumped. They get new UIDs, so their field managers have to show whose they are.
fn restore(lab: &unwind_testkit::Lab, dump: &str) {
    for object in serde_json::from_str::<Vec<Value>>(dump).unwrap() {
        let made = lab.api.create(&object).unwrap();
        lab.api.patch(&made, json!({"metadata": {"managedFields": object["metadata"]["managedFields"]}})).unwrap();
    }
}

#[test]
fn a_release_of_format_1_opens_whole() {
    let lab = lab();
    restore(&lab, include_str!("../fixtures/release-format-1.json"));
    lab.unwind("status app")
        .ok()
        .says("applied, 4 of 4 members present")
        .says("uses: db")
        .says("also held by release default/other");
    lab.delete("app").ok();
    assert_eq!(deletions(&lab), ["high", "low", "db"]);
    lab.assert_intact(&[config_map(NS, "kept"), config_map(NS, "common")]);
}

#[test]
fn a_journal_of_format_1_resumes_with_no_record_left() {
    let lab = lab();
    let before = lab.census();
    restore(&lab, include_str!("../fixtures/journal-format-1.json"));
    lab.delete("helm:app").ok();
    assert_eq!(deletions(&lab), ["low"]);
    lab.assert_as_before(&before);
}

#[test]
#[ignore = "writes fixtures; run it once for a new format, and give the files that format's number"]
fn write_fixtures() {
    let lab = lab();
    let dump = |name: &str| {
        let mut objects = [lab.api.list("v1", "Secret", NS), lab.api.list("v1", "ConfigMap", NS)].concat();
        objects.retain(|object| object["metadata"]["name"] != "kube-root-ca.crt");
        for object in &mut objects {
            lab.api.delete(object);
            object["metadata"].as_object_mut().unwrap().retain(|key, _| !["uid", "resourceVersion"].contains(&&**key));
        }
        std::fs::write(
            format!("{}/tests/fixtures/{name}-format-next.json", env!("CARGO_MANIFEST_DIR")),
            format!("{:#}\n", json!(objects)),
        )
        .unwrap();
    };
    let (common, low, high) =
        (config_map(NS, "common").shared(), config_map(NS, "low"), config_map(NS, "high").step(1));
    lab.apply("other", std::slice::from_ref(&common)).ok();
    let uses = format!("app --uses db={}", lab.file(&[config_map(NS, "db")]));
    lab.apply(
        &uses,
        &[common, low.clone(), high.clone().noted("unwind.dev/timeout", "1m"), config_map(NS, "kept").kept()],
    )
    .ok();
    dump("release");
    lab.tool(Tool::Helm4, &format!("install app {}", lab.chart(&[low, high.clone().held(HOLD)]))).ok();
    lab.delete("helm:app --timeout=1s").exits(4);
    lab.clear_finalizers(&high);
    lab.api.delete(&secret(NS, "sh.helm.release.v1.app.v1"));
    dump("journal");
}
