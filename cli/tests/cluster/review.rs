//! Saved plans, the JSON of a run, and the Event that it leaves.

use serde_json::{Value, json};
use unwind_testkit::objects::{Build, claim, config_map, namespace, secret};
use unwind_testkit::uid_of;

use crate::{NS, assert_no_writes, lab};

#[test]
fn a_saved_plan_runs_without_a_prompt_unless_it_would_destroy_more() {
    let lab = lab();
    let settings = config_map("preview", "a");
    lab.create(&[namespace("preview"), settings.clone()]);
    lab.unwind("delete namespace/preview --dry-run --save-plan plan.json").ok();

    let late = lab.create(&[claim("preview", "data")]);
    lab.unwind("delete --plan plan.json").exits(3).says("preview/data");
    lab.unwind("delete --plan plan.json --include all").exits(2).says("its own targets");
    lab.write("cut.json", &lab.read("plan.json")[..200]);
    lab.unwind("delete --plan cut.json").exits(2).says("damaged");
    assert_no_writes(&lab);

    lab.api.delete(&late);
    lab.await_gone(&late);
    lab.unwind("delete --plan plan.json").ok();
    lab.assert_gone(&[namespace("preview"), settings]);
    lab.unwind("delete --plan plan.json").ok();
}

#[test]
fn a_saved_plan_holds_no_secret_and_is_refused_by_another_cluster() {
    let (lab, other) = (lab(), lab());
    let password = [secret(NS, "password").with(json!({"stringData": {"key": "correct-horse"}}))];
    lab.create(&password);
    other.create(&password);

    lab.unwind(&format!("delete -f {} --dry-run --save-plan plan.json", lab.file(&password))).ok();

    let saved = lab.read("plan.json");
    assert!(!saved.contains("correct-horse") && !saved.contains("Y29ycmVjdC1ob3JzZQ"), "{saved}");
    other.unwind(&format!("delete --plan {}", other.write("plan.json", saved))).exits(3).says("another cluster");
    assert_no_writes(&other);
    lab.unwind("delete --plan plan.json").ok();
    lab.assert_gone(&password);
}

#[test]
fn events_have_times_and_uids_and_the_cluster_learns_who_deleted_what() {
    let lab = lab();
    lab.apply("app", &[config_map(NS, "a")]).ok();
    let live = lab.live(&config_map(NS, "a"));

    let output = lab.delete("app -o json").ok().stdout;

    let events: Vec<Value> = output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(events.iter().all(|event| event["time"].as_str().is_some_and(|time| time.ends_with('Z'))), "{output}");
    assert_eq!(events[0]["plan"]["steps"][0]["object"]["uid"], uid_of(&live));
    assert_eq!(events[2]["object"]["uid"], uid_of(&live));

    let recorded = lab.api.select("v1", "Event", NS, "fieldSelector=reason%3DDeleted");
    assert_eq!(recorded.len(), 1);
    assert!(recorded[0]["message"].as_str().unwrap().ends_with("deleted 1 object with unwind: release default/app"));
}
