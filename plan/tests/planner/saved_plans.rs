//! The file of a saved plan, and what its approval covers.

use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::model::release::{RELEASE_MARK, ReleaseId};
use kube_unwind_plan::model::saved_plan::{ClusterIdentity, SavedPlan};
use kube_unwind_plan::store::saved_plan::{self, SavedPlanProblem};
use kube_unwind_plan::teardown::approval::{self, Approval, NotCovered};
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, HOLD, bucket, claim, config_map, secret};

use crate::risks::{bound_pvc, disk};
use crate::world::{NS, World, app, id_of, live, request};

const FORMAT_1: &str = include_str!("../fixtures/saved-plan-format-1.json");
const WORDS: &str = "app --keep=secret/old --include=volumes";

fn world() -> World {
    app(&[bound_pvc(), config_map(NS, "a"), secret(NS, "old")]).with(&[disk("Delete")])
}

pub fn save(world: &World, words: &str) -> SavedPlan {
    let cluster = ClusterIdentity { uid: Some("cluster".into()), server: "https://a.test".into(), context: "a".into() };
    let saved = approval::save(&world.plan(words), &request(words), cluster);
    saved_plan::decode(&saved_plan::encode(&saved)).unwrap()
}

fn run(saved: &SavedPlan, world: &World) -> Result<(), NotCovered> {
    let progress = Progress::default();
    let plan = world.ask(|view| kube_unwind_plan::teardown::plan(view, &saved.request, &progress)).unwrap();
    let mut approval = Approval::of_saved(saved, &plan)?;
    approval.check(plan, &progress).map(drop).map_err(|unapproved| unapproved.cause)
}

#[test]
fn format_1_still_opens_and_covers_its_plan() {
    let saved = saved_plan::decode(FORMAT_1).unwrap();

    assert_eq!(saved.objects, save(&world(), WORDS).objects);
    assert_eq!(run(&saved, &world()), Ok(()));
}

#[test]
fn a_reformatted_file_is_the_same_plan() {
    let compact = serde_json::from_str::<Value>(FORMAT_1).unwrap().to_string();

    assert_eq!(saved_plan::decode(&compact).unwrap().objects.len(), 3);
    assert_eq!(saved_plan::decode(&FORMAT_1.replace('\n', "\r\n")).unwrap().objects.len(), 3);
}

#[rstest]
#[case::edited(FORMAT_1.replace("secret/old", "secret/new"), SavedPlanProblem::WrongChecksum)]
#[case::newer(FORMAT_1.replace("\"format\": 1", "\"format\": 2"), SavedPlanProblem::OtherFormat(2))]
#[case::a_manifest(config_map(NS, "a").to_string(), SavedPlanProblem::OtherFile)]
fn a_bad_file_is_named_for_what_it_is(#[case] text: String, #[case] expected: SavedPlanProblem) {
    assert_eq!(saved_plan::decode(&text).unwrap_err(), expected);
}

#[test]
fn no_cut_of_the_file_opens() {
    for end in 0..FORMAT_1.trim_end().len() {
        assert!(saved_plan::decode(&FORMAT_1[..end]).is_err(), "{end}");
    }
}

#[rstest]
#[case::a_pvc_that_was_bound_since(vec![claim(NS, "data")], vec![bound_pvc()])]
#[case::a_finalizer_that_came_since(vec![bucket(NS, "logs")], vec![bucket(NS, "logs").held(HOLD)])]
fn a_new_risk_is_not_covered(#[case] before: Vec<Value>, #[case] after: Vec<Value>) {
    let saved = save(&app(&before), "app");

    let outcome = run(&saved, &app(&after).with(&[disk("Delete")]));

    assert_eq!(outcome, Err(NotCovered::Newcomers(vec![id_of(&after[0])])));
}

#[test]
fn a_target_that_was_made_again_is_not_covered() {
    let target = config_map(NS, "a");
    let saved = save(&app(&[]).with(std::slice::from_ref(&target)), "configmap/a");

    let outcome = run(&saved, &app(&[]).replacing(&target.clone().with(json!({"metadata": {"uid": "new"}}))));

    assert_eq!(outcome, Err(NotCovered::Newcomers(vec![id_of(&target)])));
}

#[test]
fn a_check_that_is_lost_is_not_covered() {
    let saved = save(&world(), WORDS);

    assert!(matches!(run(&saved, &world().forbidding("PersistentVolume")), Err(NotCovered::NotChecked(_))));
}

#[test]
fn a_disk_that_was_shown_as_shared_is_not_covered() {
    let other = ReleaseId::new(NS, "other");
    let alone = app(&[bound_pvc().shared()]).with(&[disk("Delete")]);
    let managers = json!([{"manager": ReleaseId::new(NS, "app").manager()}, {"manager": other.manager()}]);
    let shared =
        live(&bound_pvc().shared().noted(RELEASE_MARK, "default/app").noted(&other.holder_key(), &other.mark()));
    let before =
        alone.clone().release(other, &[]).with_live(&shared.with(json!({"metadata": {"managedFields": managers}})));

    assert!(matches!(run(&save(&before, "app"), &alone), Err(NotCovered::Newcomers(_))));
}
