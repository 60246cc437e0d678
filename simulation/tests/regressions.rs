//! The schedules that once broke a guarantee. Each is written out, so no change of the generator can alter it.

use rstest::rstest;
use unwind_simulation::oracle::judge;
use unwind_simulation::scenario::Act::*;
use unwind_simulation::scenario::Fault::*;
use unwind_simulation::scenario::Installer::*;
use unwind_simulation::scenario::Part::*;
use unwind_simulation::scenario::Trigger::*;
use unwind_simulation::scenario::manifests::POST_DELETE_JOB;
use unwind_simulation::scenario::{
    Act, Action, Addition, Calls, Fault, Flag, Installer, Part, Scenario, Step, Subject, Target, Trigger,
};
use unwind_simulation::story;
use unwind_simulation::world::play;

/// A failure may need its delays, and those shift whenever the engine sends other requests. So each schedule runs with
/// several seeds, and none has a trigger that counts all requests.
const SEEDS: u64 = 2;

fn request(installer: Installer, parts: &[Part], target: Target, flags: &[Flag]) -> Scenario {
    Scenario { seed: 0, parts: parts.to_vec(), installer, target, flags: flags.to_vec(), schedule: vec![] }
}

fn fault(trigger: Trigger, fault: Fault) -> Step {
    Step { trigger, action: Action::Fault(fault) }
}

fn person(trigger: Trigger, act: Act) -> Step {
    Step { trigger, action: Action::Person(act) }
}

fn forbidden(trigger: Trigger, resource: &'static str, seconds: u64) -> Step {
    fault(trigger, Forbidden { resource, seconds })
}

const AT_START: Trigger = AtMillisecond(0);

#[rstest]
#[case::a_pod_still_stops_while_its_replica_set_cannot_be_read(
    request(Helm, &[Web], Target::Release, &[]),
    [forbidden(AtPrompt, "replicasets", 60), fault(BeforeDelete(2), Kill)],
)]
#[case::a_namespace_is_marked_and_then_cannot_be_read(
    request(Helm, &[], Target::Release, &[]),
    [person(AtPrompt, MarkKeep(Subject::Namespace)), forbidden(AtPrompt, "namespaces", 20), Step { trigger: AtPrompt, action: Action::Hesitate }],
)]
#[case::replica_sets_cannot_be_listed(
    request(Helm, &[Web], Target::Release, &[]),
    [fault(AtPrompt, Kill), forbidden(AtPrompt, "replicasets", 60)],
)]
#[case::pods_cannot_be_listed_when_a_run_continues(
    request(Unwind, &[Steps, Web, Operator], Target::Release, &[]),
    [forbidden(BeforeDelete(2), "pods", 20), fault(BeforeDelete(5), Kill)],
)]
#[case::pods_cannot_be_listed_for_a_prune(
    request(Unwind, &[Web], Target::Prune, &[Flag::DestroyData]),
    [fault(AtPrompt, Kill), forbidden(AtPrompt, "pods", 1)],
)]
#[case::a_member_is_approved_while_it_cannot_be_read(
    request(Unwind, &[Operator], Target::Prune, &[]),
    [fault(AT_START, GroupDown { group: "apps", seconds: 5 })],
)]
#[case::a_child_is_marked_during_an_outage_in_the_search(
    request(Unwind, &[Parent, Web], Target::Object(Subject::Parent), &[]),
    [fault(AT_START, Unavailable { resource: "serviceaccounts", seconds: 5 }), person(AtMillisecond(2_000), MarkKeep(Subject::Child))],
)]
#[case::a_namespace_that_is_kept_anyway_is_marked(
    request(Flux, &[MemberNamespace, Database], Target::Release, &[]),
    [person(AtPrompt, MarkKeep(Subject::Namespace))],
)]
#[case::the_namespace_of_a_record_is_marked(
    request(Unwind, &[SlowFinalizer], Target::Cluster, &[]),
    [person(BeforeDelete(1), MarkKeep(Subject::Namespace))],
)]
#[case::the_namespace_of_a_record_is_marked_while_it_is_kept_anyway(
    request(Unwind, &[SlowFinalizer, Web], Target::Cluster, &[Flag::Keep(Subject::WebPvc)]),
    [person(BeforeDelete(1), MarkKeep(Subject::Namespace))],
)]
#[case::a_child_is_marked_while_the_journal_cannot_be_saved(
    request(Helm, &[Parent], Target::Release, &[]),
    [fault(AtPrompt, Throttle { calls: Calls::Writes, count: 5 }), person(AtMillisecond(2_000), MarkKeep(Subject::Child))],
)]
#[case::a_namespace_in_a_saved_plan_gains_a_bystander(
    request(Helm, &[MemberNamespace], Target::Release, &[Flag::SavedPlan]),
    [person(AtPrompt, Create(Addition::ConfigMap))],
)]
#[case::a_crd_in_a_saved_plan_cannot_be_searched(
    request(Helm, &[Operator], Target::Release, &[Flag::SavedPlan]),
    [fault(AtPrompt, GroupDown { group: "example.com", seconds: 20 })],
)]
#[case::a_saved_plan_meets_another_installation(
    request(Helm, &[Database], Target::Release, &[Flag::SavedPlan]),
    [person(AtPrompt, Reinstall)],
)]
#[case::an_adopted_member_meets_a_run_that_continues(
    request(Flux, &[Parent], Target::Release, &[]),
    [person(AtPrompt, Adopt(Subject::Parent)), fault(BeforeDelete(1), Kill)],
)]
#[case::the_other_holder_of_a_disk_leaves(
    request(Unwind, &[SharedPvc], Target::Release, &[]),
    [person(AtPrompt, RemovePeer)],
)]
#[case::a_stateful_set_gains_a_disk(
    request(Unwind, &[Operator, Database, DatabaseOwnsPvcs], Target::Release, &[]),
    [person(AtPrompt, ScaleUp)],
)]
#[case::a_stateful_set_makes_a_disk_as_it_is_deleted(
    request(Unwind, &[Database], Target::Release, &[Flag::IncludeVolumes]),
    [person(AT_START, ScaleUp)],
)]
#[case::a_stateful_set_is_between_two_pods(
    request(Unwind, &[SlowFinalizer, Database], Target::Cluster, &[]),
    [person(AtPrompt, RollOut(Subject::Database))],
)]
#[case::a_namespace_in_an_emptied_cluster_is_marked(
    request(Helm, &[SlowFinalizer, KeptMember], Target::Cluster, &[]),
    [person(AtPrompt, MarkKeep(Subject::Namespace))],
)]
#[case::a_selected_release_loses_its_record_before_its_namespace(
    request(Helm, &[MemberNamespace], Target::Release, &[Flag::ByLabel]),
    [fault(AtPrompt, GroupDown { group: "example.com", seconds: 60 })],
)]
#[case::a_hook_is_marked_before_it_is_cleaned_up(
    request(Helm, &[Hooks], Target::Release, &[]),
    [person(BeforeDelete(2), MarkKeep(Subject::HookConfig))],
)]
#[case::a_kept_workload_cannot_be_read(
    request(Helm, &[Web], Target::Release, &[Flag::Keep(Subject::WebDeployment)]),
    [forbidden(AT_START, "deployments", 60)],
)]
#[case::a_kept_workload_has_been_adopted(
    request(Helm, &[Web], Target::Release, &[Flag::Keep(Subject::WebDeployment)]),
    [person(AT_START, Adopt(Subject::WebDeployment))],
)]
#[case::the_records_that_may_list_a_hook_cannot_be_read_for_a_moment(
    request(Helm, &[Hooks], Target::Release, &[]),
    [Step { trigger: AtPrompt, action: Action::Hesitate }, forbidden(AtMillisecond(3_225), "secrets", 1)],
)]
#[case::an_upgrade_renews_the_hooks_of_a_deleted_namespace(
    request(Helm, &[MemberNamespace, Hooks], Target::Release, &[]),
    [person(BeforeDelete(6), Upgrade(Addition::ConfigMap))],
)]
#[case::a_namespace_that_is_no_member_is_marked(
    request(Unwind, &[SlowFinalizer], Target::Release, &[]),
    [person(BeforeDelete(1), MarkKeep(Subject::Namespace))],
)]
#[case::an_upgrade_supersedes_the_only_record(
    request(Helm, &[], Target::Release, &[]),
    [person(AtPrompt, Upgrade(Addition::ConfigMap))],
)]
#[case::the_namespace_around_a_kustomization_is_marked(
    request(Flux, &[], Target::Release, &[]),
    [person(AtPrompt, MarkKeep(Subject::Namespace))],
)]
#[case::a_kept_object_is_deleted_during_the_search(
    request(Unwind, &[Parent], Target::Cluster, &[Flag::Keep(Subject::Child)]),
    [fault(AT_START, Throttle { calls: Calls::Writes, count: 3 }), person(AtMillisecond(673), Replace(Subject::Parent))],
)]
fn the_guarantees_hold_now(#[case] request: Scenario, #[case] schedule: impl Into<Vec<Step>>) {
    let schedule = schedule.into();
    for seed in 0..SEEDS {
        let scenario = Scenario { seed, schedule: schedule.clone(), ..request.clone() };
        let trace = play(&scenario);

        assert_eq!(trace.steps.len(), schedule.len(), "a step was not reached:\n{}", story::tell(&scenario, &trace));
        assert_eq!(judge(&scenario, &trace), [], "\n{}", story::tell(&scenario, &trace));
    }
}

#[test]
fn a_release_that_comes_to_be_kept_gets_no_post_delete_hook() {
    let quiet = request(Helm, &[Hooks], Target::Release, &[]);
    let marked = Scenario { schedule: vec![person(AtPrompt, MarkKeep(Subject::Namespace))], ..quiet.clone() };
    let runs_hook = |scenario| play(scenario).history.iter().any(|change| change.key.name == POST_DELETE_JOB);

    assert!(runs_hook(&quiet));
    assert!(!runs_hook(&marked));
}
