//! The file of a saved plan, and what its approval covers.

use kube_unwind_plan::approval::{self, Approval, NotCovered};
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::model::saved_plan::{ClusterIdentity, SavedPlan};
use kube_unwind_plan::store::saved_plan::{self, SavedPlanProblem};
use kube_unwind_plan::teardown::selection;
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, CLOUD, HOLD, bucket, claim, config_map, crd, namespace, secret};

use crate::records::{helm_member, helm_revision, helm_with_hooks};
use crate::risks::{bound_pvc, disk};
use crate::world::{NS, World, app, cluster, id_of, live, request};

const FORMAT_1: &str = include_str!("../fixtures/saved-plan-format-1.json");
const FORMAT_2: &str = include_str!("../fixtures/saved-plan-format-2.json");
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
    let plan = world.propose(&saved.request, &progress).unwrap();
    let mut approval = Approval::of_saved(saved, &plan)?;
    approval.check(plan, &progress).map(drop).map_err(|unapproved| unapproved.cause)
}

#[test]
fn format_1_still_opens_and_covers_its_plan() {
    let saved = saved_plan::decode(FORMAT_1).unwrap();

    let mut expected = save(&world(), WORDS).objects;
    for object in &mut expected {
        object.holders = None;
    }
    assert_eq!(saved.objects, expected);
    assert_eq!(run(&saved, &world()), Ok(()));
}

#[test]
fn format_2_still_opens_and_covers_its_plan() {
    let world = world().sharing(&config_map(NS, "a"));
    let expected = save(&world, &format!("{WORDS} -l=env=preview"));
    let saved = saved_plan::decode(FORMAT_2).unwrap();

    assert_eq!(saved.objects, expected.objects);
    assert_eq!(saved.request.keys(), expected.request.keys());
    assert_eq!(run(&saved, &world), Ok(()));
}

#[test]
fn a_reformatted_file_is_the_same_plan() {
    let compact = serde_json::from_str::<Value>(FORMAT_1).unwrap().to_string();

    assert_eq!(saved_plan::decode(&compact).unwrap().objects.len(), 3);
    assert_eq!(saved_plan::decode(&FORMAT_1.replace('\n', "\r\n")).unwrap().objects.len(), 3);
}

#[rstest]
#[case::edited(FORMAT_1.replace("secret/old", "secret/new"), SavedPlanProblem::WrongChecksum)]
#[case::newer(FORMAT_1.replace("\"format\": 1", "\"format\": 4"), SavedPlanProblem::OtherFormat(4))]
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
fn only_the_outage_that_was_shown_is_covered() {
    let world =
        || cluster(&[namespace("shop"), crd(CLOUD, "Bucket"), bucket("far", "x")]).with_group_down("metrics.k8s.io");
    let saved = save(&world(), "namespace/shop --abandon");

    assert_eq!(run(&saved, &world()), Ok(()));
    assert!(matches!(run(&saved, &world().with_group_down("other.test")), Err(NotCovered::NotChecked(_))));
}

#[test]
fn a_disk_that_was_shown_as_shared_is_not_covered() {
    let alone = app(&[bound_pvc().shared()]).with(&[disk("Delete")]);

    assert!(matches!(run(&save(&alone.clone().sharing(&bound_pvc()), "app"), &alone), Err(NotCovered::Newcomers(_))));
}

#[rstest]
#[case::an_owner(config_map(NS, "a").owned_by(&live(&secret(NS, "theirs"))), false)]
#[case::an_installation(helm_member(config_map(NS, "a")), false)]
#[case::only_a_label(config_map(NS, "a").labelled("tier", "web"), true)]
fn an_object_that_somebody_has_taken_since_is_not_covered(#[case] changed: Value, #[case] is_covered: bool) {
    let world = cluster(&[config_map(NS, "a"), secret(NS, "theirs")]);

    assert_eq!(run(&save(&world, "configmap/a"), &world.with_live(&live(&changed))).is_ok(), is_covered);
}

#[rstest]
#[case::an_upgrade(false, false, true)]
#[case::another_install(true, true, false)]
#[case::another_install_over_the_old_history(false, true, false)]
fn new_members_are_covered_only_for_the_same_install(
    #[case] has_new_record: bool,
    #[case] has_new_member: bool,
    #[case] is_covered: bool,
) {
    let members = [crd(CLOUD, "Bucket"), config_map(NS, "a"), config_map(NS, "added")].map(helm_member);
    let record = helm_with_hooks(&members, "", &[]);
    let before = cluster(&members[..2]).with(std::slice::from_ref(&record));
    let mut after = before.clone().with(&members[2..]);
    for (is_new, object) in [(has_new_record, &record), (has_new_member, &members[1])] {
        if is_new {
            after =
                after.with_live(&object.clone().with(json!({"metadata": {"uid": format!("new {}", object["kind"])}})));
        }
    }

    assert_eq!(run(&save(&before, "helm:app"), &after).is_ok(), is_covered);
}

#[rstest]
#[case::an_installation(vec![helm_revision(1, "deployed", "a"), helm_member(config_map(NS, "a"))], false)]
#[case::a_namespace(vec![namespace("billing")], false)]
#[case::an_object_with_nothing_to_lose(vec![config_map("shop", "a")], true)]
fn a_cluster_that_has_gained_an_app_is_not_covered(#[case] added: Vec<Value>, #[case] is_covered: bool) {
    let world = cluster(&[namespace("shop")]);

    assert_eq!(run(&save(&world, "cluster:"), &world.with(&added)).is_ok(), is_covered);
}

#[rstest]
#[case::still_labelled(Some("preview"), 0)]
#[case::relabelled(Some("prod"), 1)]
#[case::deleted(None, 0)]
fn a_target_has_to_match_its_selector_still(#[case] label: Option<&str>, #[case] unselected: usize) {
    let saved = save(&cluster(&[namespace("pr-1").labelled("env", "preview")]), "namespace/pr-1 -l=env=preview");
    let now = cluster(&Vec::from_iter(label.map(|label| namespace("pr-1").labelled("env", label))));

    let found = now.ask(|view| selection::unselected(view, &saved.request, Default::default())).unwrap();

    assert_eq!(found.len(), unselected);
}

#[test]
fn a_saved_plan_is_refused_if_its_namespace_can_no_longer_be_deleted() {
    let world = || app(&[namespace("shop"), config_map("shop", "ours")]);
    let saved = save(&world(), "app");

    let Err(NotCovered::Refused(refusals)) = run(&saved, &world().with(&[config_map("shop", "theirs")])) else {
        panic!("the plan would leave the namespace and succeed");
    };
    assert_eq!(refusals[0].objects, [id_of(&namespace("shop"))]);
    assert_eq!(run(&saved, &app(&[namespace("shop").kept()])), Ok(()));
}
