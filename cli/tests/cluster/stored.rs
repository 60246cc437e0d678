//! What released versions stored must open in every later one. The fixtures are never rewritten.

use std::slice::from_ref;

use serde_json::{Value, json};
use unwind_testkit::objects::{Build, HOLD, config_map, secret};
use unwind_testkit::tools::Tool;
use unwind_testkit::{Lab, name_of};

use crate::{NS, deletions, joined, lab};

/// Creates objects as they were dumped. They get new UIDs, so their field managers have to show whose they are.
fn restore(lab: &Lab, dump: &str) {
    let objects: Vec<Value> = serde_json::from_str(dump).unwrap();
    for object in &objects {
        lab.api.create(object).unwrap();
        lab.api.patch(object, json!({"metadata": {"managedFields": object["metadata"]["managedFields"]}})).unwrap();
    }
    lab.await_all(&objects);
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

/// Writes the Secrets and ConfigMaps to a fixture, and deletes them from the cluster.
fn move_to_fixture(lab: &Lab, name: &str) {
    let mut objects = joined(&lab.api.list("v1", "Secret", NS), &lab.api.list("v1", "ConfigMap", NS));
    objects.retain(|object| name_of(object) != "kube-root-ca.crt");

    for object in &mut objects {
        lab.api.delete(object);
        let metadata = object["metadata"].as_object_mut().unwrap();
        metadata.remove("uid");
        metadata.remove("resourceVersion");
    }

    let path = format!("{}/tests/fixtures/{name}-format-next.json", env!("CARGO_MANIFEST_DIR"));
    std::fs::write(path, format!("{:#}\n", json!(objects))).unwrap();
}

#[test]
#[ignore = "writes fixtures; run it once for a new format, and give the files that format's number"]
fn write_fixtures() {
    let lab = lab();
    let common = config_map(NS, "common").shared();
    let low = config_map(NS, "low");
    let high = config_map(NS, "high").step(1);

    lab.apply("other", from_ref(&common)).ok();
    let members = [common, low.clone(), high.clone().noted("unwind.dev/timeout", "1m"), config_map(NS, "kept").kept()];
    lab.apply(&format!("app --uses db={}", lab.file(&[config_map(NS, "db")])), &members).ok();
    move_to_fixture(&lab, "release");

    lab.tool(Tool::Helm4, &format!("install app {}", lab.chart(&[low, high.clone().held(HOLD)]))).ok();
    lab.delete("helm:app --timeout=1s").exits(4);
    lab.clear_finalizers(&high);
    lab.api.delete(&secret(NS, "sh.helm.release.v1.app.v1"));
    move_to_fixture(&lab, "journal");
}
