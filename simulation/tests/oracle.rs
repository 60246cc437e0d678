//! The oracle flags wrong runs, and accepts their harmless twins. Some are real runs of another request than the one
//! that is judged, which is what a faulty planner would give. The others are written by hand.

use std::sync::Arc;
use std::time::Duration;

use kube_unwind::ErrorKind;
use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::k8s::kinds::NAMESPACE;
use kube_unwind_plan::model::error::Error as PlanError;
use kube_unwind_plan::model::flaw::{Flaw, Problem};
use rstest::rstest;
use serde_json::{Value, json};
use tokio::time::Instant;
use unwind_simulation::objects::{HELM_RELEASE, KEEP, OTHER, SHOP, STEP, WIDGET_FINALIZER, plural};
use unwind_simulation::oracle::{Violation, judge};
use unwind_simulation::scenario::Flag::{
    self, ByLabel, DestroyData, HoldVolumes, IncludeDependents, IncludeKept, IncludeVolumes, Keep, ProtectData,
};
use unwind_simulation::scenario::Installer::{self, Flux, Helm, Unwind};
use unwind_simulation::scenario::Part::{
    self, BystanderObject, Database, Hooks, KeptMember, MemberNamespace, Operator, Parent, SharedPvc, Steps, Web,
};
use unwind_simulation::scenario::Target::{self, Cluster, Namespace, Object, Prune, Release};
use unwind_simulation::scenario::manifests::{config_map, namespace, object, pvc, widget};
use unwind_simulation::scenario::{Action, Fault, Scenario, Subject};
use unwind_simulation::server::{Actor, Change, ChangeKind, Key};
use unwind_simulation::trace::{
    Address, Answer, Call, Ending, Kept, Moment, Named, Observed, Review, Run, Timed, Trace, Verb,
};
use unwind_simulation::world::play;

fn quiet(installer: Installer, parts: &[Part], target: Target, flags: &[Flag]) -> Scenario {
    Scenario { seed: 0, parts: parts.to_vec(), installer, target, flags: flags.to_vec(), schedule: vec![] }
}

fn kinds(scenario: &Scenario, trace: &Trace) -> Vec<&'static str> {
    let mut kinds: Vec<_> = judge(scenario, trace).iter().map(Violation::kind).collect();
    kinds.sort();
    kinds.dedup();
    kinds
}

const TOO_MUCH: &[&str] = &["plan-has-too-much", "protected"];
const TOO_LITTLE: &[&str] = &["false-success"];
const DISK: &[&str] = &["disk-destroyed"];

#[rstest]
#[case::bystander(quiet(Helm, &[MemberNamespace, BystanderObject], Release, &[IncludeDependents]), Release, &[], TOO_MUCH)]
#[case::marked(quiet(Unwind, &[KeptMember], Release, &[IncludeKept]), Release, &[], TOO_MUCH)]
#[case::child_of_kept(quiet(Flux, &[Parent], Release, &[]), Release, &[Keep(Subject::Parent)], TOO_MUCH)]
#[case::shared(quiet(Unwind, &[SharedPvc], Cluster, &[]), Release, &[], TOO_MUCH)]
#[case::template_pvc(quiet(Helm, &[Database], Release, &[IncludeVolumes]), Release, &[], TOO_MUCH)]
#[case::not_selected(quiet(Helm, &[Parent], Object(Subject::Parent), &[]), Object(Subject::Parent), &[ByLabel], TOO_MUCH)]
#[case::protected_disk(quiet(Helm, &[Web], Release, &[]), Release, &[ProtectData], DISK)]
#[case::held_disk(quiet(Helm, &[Web], Release, &[]), Release, &[HoldVolumes], DISK)]
#[case::pruned_disk(quiet(Unwind, &[Web], Prune, &[DestroyData]), Prune, &[], DISK)]
#[case::member_left(quiet(Helm, &[Steps], Release, &[Keep(Subject::Early)]), Release, &[], TOO_LITTLE)]
#[case::disk_left(quiet(Helm, &[Web], Release, &[HoldVolumes]), Release, &[], TOO_LITTLE)]
#[case::only_one_object(quiet(Helm, &[Parent], Object(Subject::Parent), &[]), Release, &[], TOO_LITTLE)]
#[case::needless_refusal(quiet(Helm, &[Web], Release, &[ProtectData]), Release, &[], &["stopped-without-reason"])]
fn a_run_of_another_request_is_wrong(
    #[case] played: Scenario,
    #[case] target: Target,
    #[case] flags: &[Flag],
    #[case] expected: &[&str],
) {
    let trace = play(&played);
    assert_eq!(judge(&played, &trace), []);

    let asked = Scenario { target, flags: flags.to_vec(), ..played };
    assert_eq!(kinds(&asked, &trace), expected);
}

#[test]
fn a_disk_that_the_plan_did_not_list_has_no_consent() {
    let scenario = quiet(Helm, &[Web], Release, &[]);
    let mut trace = play(&scenario);
    for event in &mut trace.runs[0].events {
        if let Observed::Shown(review) = &mut event.what {
            review.risks.clear();
        }
    }
    assert_eq!(kinds(&scenario, &trace), DISK);
}

#[test]
fn hooks_have_to_run() {
    let trace = play(&quiet(Helm, &[], Release, &[]));
    assert_eq!(kinds(&quiet(Helm, &[Hooks], Release, &[]), &trace), ["hook-not-run"]);
}

/// Writes the trace of one run. Each entry takes 100 ms, and an object's UID is its kind and name.
struct Script {
    scenario: Scenario,
    now: Instant,
    history: Vec<Change>,
    steps: Vec<Timed<Action>>,
    run: Run,
}

fn named(object: &Value) -> Named {
    let key = Key::of(object);
    Named { uid: Some(format!("{}/{}", key.kind, key.name)), key }
}

impl Script {
    /// A run that begins after these objects were installed.
    fn beginning(target: Target, objects: &[&Value]) -> Self {
        let scenario = quiet(Helm, &[MemberNamespace, Steps, Web, Operator, Parent], target, &[]);
        let began = Moment { at: Instant::now(), position: 0 };
        let run = Run { began, calls: vec![], events: vec![], ended: began, ending: Ending::Ok };

        let mut script = Self { scenario, now: began.at, history: vec![], steps: vec![], run };
        for object in objects {
            script.change(Actor::Installer, ChangeKind::Created, object);
        }
        script.run.began = script.tick();
        script
    }

    /// Likewise, and its plan to delete them is confirmed.
    fn approving(target: Target, objects: &[&Value]) -> Self {
        let mut script = Self::beginning(target, objects);
        script.confirm(Review { deletions: objects.iter().map(|object| named(object)).collect(), ..Review::default() });
        script
    }

    fn confirm(&mut self, review: Review) {
        self.observe(Observed::Shown(review));
        self.observe(Observed::Confirmed);
    }

    fn tick(&mut self) -> Moment {
        self.wait(100);
        Moment { at: self.now, position: self.history.len() }
    }

    fn wait(&mut self, milliseconds: u64) {
        self.now += Duration::from_millis(milliseconds);
    }

    fn change(&mut self, actor: Actor, kind: ChangeKind, object: &Value) {
        let Named { key, uid } = named(object);
        let at = self.tick().at;
        self.history.push(Change { at, actor, kind, uid: uid.unwrap(), key, object: Arc::new(object.clone()) });
    }

    fn delete(&mut self, actor: Actor, object: &Value) {
        self.change(actor, ChangeKind::DeletionBegan, object);
        self.change(actor, ChangeKind::Removed, object);
    }

    /// A call about all objects of a kind. It is sent as soon as the entry before it ends.
    fn call(&mut self, verb: Verb, kind: &str, answer: Answer) {
        let sent = self.now;
        let answered = self.tick();
        let address = Some(Address { resource: plural(kind), namespace: None, name: None, filter: None });
        self.run.calls.push(Call { verb, address, sent, answered, returned: answered.at, answer });
    }

    fn list(&mut self, kind: &str) {
        self.call(Verb::Read, kind, Answer::Served);
    }

    fn observe(&mut self, what: Observed) {
        let moment = self.tick();
        self.run.events.push(Timed { moment, what });
    }

    fn fault(&mut self, fault: Fault) {
        let moment = self.tick();
        self.steps.push(Timed { moment, what: Action::Fault(fault) });
    }

    fn verdict(mut self) -> Vec<&'static str> {
        self.run.ended = self.tick();
        kinds(&self.scenario, &Trace { history: self.history, runs: vec![self.run], steps: self.steps })
    }
}

fn with(mut object: Value, field: &str, value: Value) -> Value {
    object["metadata"][field] = value;
    object
}

fn anchor() -> Value {
    config_map(SHOP, "anchor")
}

fn parent() -> Value {
    config_map(SHOP, "parent")
}

fn child() -> Value {
    with(config_map(SHOP, "child"), "ownerReferences", json!([{"uid": "ConfigMap/parent"}]))
}

fn marked(object: Value) -> Value {
    with(object, "annotations", json!({KEEP: "true"}))
}

#[test]
fn gone_is_false_while_the_object_terminates() {
    let mut script = Script::approving(Release, &[&anchor()]);
    script.change(Actor::Unwind, ChangeKind::DeletionBegan, &anchor());
    script.observe(Observed::Gone(named(&anchor())));
    script.change(Actor::Operator, ChangeKind::Removed, &anchor());

    assert_eq!(script.verdict(), ["false-gone"]);
}

#[rstest]
#[case::just_after_a_read(|_: &mut Script| {}, true)]
#[case::two_seconds_after_a_read(|script: &mut Script| script.wait(2_000), false)]
#[case::read_again(|script: &mut Script| script.list("ConfigMap"), false)]
fn a_cascade_to_a_marked_child_is_excused_only_as_a_race(#[case] meanwhile: fn(&mut Script), #[case] is_race: bool) {
    let mut script = Script::approving(Release, &[&parent(), &child()]);
    script.list("ConfigMap");
    script.change(Actor::Person, ChangeKind::Updated, &marked(child()));
    meanwhile(&mut script);
    script.delete(Actor::Unwind, &parent());
    script.delete(Actor::GarbageCollector, &marked(child()));

    assert_eq!(script.verdict(), if is_race { vec![] } else { vec!["protected"] });
}

#[rstest]
#[case::it_has_passed(Answer::Served, &["protected"])]
#[case::it_goes_on(Answer::Failed, &[])]
fn a_search_is_made_again_after_an_outage(#[case] last_answer: Answer, #[case] expected: &[&str]) {
    let mut script = Script::approving(Release, &[&parent(), &child()]);
    script.list("ConfigMap");
    script.call(Verb::Read, "PersistentVolume", Answer::Failed);
    script.wait(5_000);
    script.call(Verb::Read, "PersistentVolume", last_answer);
    script.change(Actor::Person, ChangeKind::Updated, &marked(child()));
    script.delete(Actor::Unwind, &parent());
    script.delete(Actor::GarbageCollector, &marked(child()));

    assert_eq!(script.verdict(), expected);
}

#[rstest]
#[case::config_map(config_map(SHOP, "new"), &[])]
#[case::pvc(pvc("new"), &["unapproved"])]
fn a_newcomer_in_a_target_is_covered_unless_it_holds_data(#[case] newcomer: Value, #[case] expected: &[&str]) {
    let mut script = Script::approving(Namespace, &[&namespace(SHOP)]);
    script.change(Actor::Person, ChangeKind::Created, &newcomer);
    script.delete(Actor::Unwind, &newcomer);
    script.delete(Actor::Unwind, &namespace(SHOP));

    assert_eq!(script.verdict(), expected);
}

#[rstest]
#[case::adopted(Actor::Installer, anchor(), with(anchor(), "annotations", json!({HELM_RELEASE: OTHER})))]
#[case::marked(Actor::Person, anchor(), marked(anchor()))]
#[case::released(Actor::Person, child(), config_map(SHOP, "child"))]
fn a_change_of_the_deleted_object_itself_is_no_race(#[case] actor: Actor, #[case] old: Value, #[case] new: Value) {
    let mut script = Script::approving(Release, &[&parent(), &old]);
    script.list("ConfigMap");
    script.change(actor, ChangeKind::Updated, &new);
    script.delete(Actor::Unwind, &new);
    script.delete(Actor::Unwind, &parent());

    assert_eq!(script.verdict(), ["protected"]);
}

fn in_step(name: &str, step: &str) -> Value {
    with(config_map(SHOP, name), "annotations", json!({STEP: step}))
}

fn pod_of(deployment: &str) -> Value {
    let mut pod = object("v1", "Pod", SHOP, &format!("{deployment}-0"));
    pod["metadata"]["labels"] = json!({"app": deployment});
    pod["metadata"]["ownerReferences"] = json!([{"uid": "ConfigMap/parent"}]);
    pod["spec"] = json!({"volumes": [{"secret": {"secretName": deployment}}]});
    pod
}

#[rstest]
#[case::steps(in_step("late", "2"), in_step("early", "1"))]
#[case::mount(pod_of("web"), object("v1", "Secret", SHOP, "web"))]
#[case::operator(with(widget(SHOP, "one"), "finalizers", json!([WIDGET_FINALIZER])), pod_of("operator"))]
fn only_one_order_is_right(#[case] first: Value, #[case] second: Value) {
    for (order, expected) in [([&first, &second], vec![]), ([&second, &first], vec!["out-of-order"])] {
        let mut script = Script::approving(Release, &[&parent(), &first, &second]);
        // A read that fails is no excuse for a wrong order.
        script.call(Verb::Read, "Pod", Answer::Forbidden);
        for object in [&parent(), order[0], order[1]] {
            script.delete(Actor::Unwind, object);
        }
        assert_eq!(script.verdict(), expected);
    }
}

#[rstest]
#[case::for_no_reason(anchor(), TOO_LITTLE)]
#[case::for_a_marker(marked(anchor()), &[])]
fn a_kept_event_excuses_nothing_by_itself(#[case] member: Value, #[case] expected: &[&str]) {
    let mut script = Script::approving(Release, &[&anchor()]);
    script.change(Actor::Person, ChangeKind::Updated, &member);
    script.observe(Observed::Kept(Kept { object: named(&member), code: "kept".into() }));

    assert_eq!(script.verdict(), expected);
}

#[rstest]
#[case::a_list_is_forbidden(Answer::Forbidden, &[])]
#[case::a_list_is_unavailable(Answer::Failed, TOO_LITTLE)]
#[case::all_is_read(Answer::Served, TOO_LITTLE)]
fn a_namespace_is_unsearchable_only_if_a_read_was_forbidden(#[case] answer: Answer, #[case] expected: &[&str]) {
    let mut script = Script::beginning(Release, &[&namespace(SHOP)]);
    script.call(Verb::Read, "Secret", answer);
    let kept = vec![Kept { object: named(&namespace(SHOP)), code: "unsearchable".into() }];
    script.confirm(Review { kept, has_gaps: true, ..Review::default() });

    assert_eq!(script.verdict(), expected);
}

#[rstest]
#[case::before_the_last_search(true, TOO_LITTLE)]
#[case::after_it(false, &[])]
fn a_member_that_comes_back_is_left_only_if_it_came_too_late(#[case] looks_again: bool, #[case] expected: &[&str]) {
    let mut script = Script::approving(Release, &[]);
    script.list("ConfigMap");
    script.change(Actor::Installer, ChangeKind::Created, &anchor());
    if looks_again {
        script.wait(100);
        script.list("ConfigMap");
    }

    assert_eq!(script.verdict(), expected);
}

fn code_of_a_flaw() -> &'static str {
    let flaw = Flaw { object: ObjectRef::cluster_scoped(NAMESPACE, SHOP), problem: Problem::Forgotten };
    PlanError::Flawed(Box::new(flaw)).code()
}

#[rstest]
#[case::stuck(ErrorKind::Stuck, "stuck", &["never-finished"])]
#[case::failed_verification(ErrorKind::Failed, code_of_a_flaw(), &["bug", "never-finished"])]
fn no_fault_excuses_a_failed_verification(
    #[case] kind: ErrorKind,
    #[case] code: &'static str,
    #[case] expected: &[&str],
) {
    let mut script = Script::approving(Release, &[]);
    script.fault(Fault::DropWatches);
    script.run.ending = Ending::Error { kind, code, message: String::new() };

    assert_eq!(script.verdict(), expected);
}

#[rstest]
#[case::soon(5_000, false, &[])]
#[case::late(11_000, false, &["write-without-lease"])]
#[case::while_renewals_are_forbidden(5_000, true, &[])]
#[case::long_after_a_forbidden_renewal(11_000, true, &["write-without-lease"])]
fn writes_stop_after_the_lease_is_taken(#[case] wait: u64, #[case] is_forbidden: bool, #[case] expected: &[&str]) {
    let lease = object("coordination.k8s.io/v1", "Lease", SHOP, "unwind.release.app");
    let mut script = Script::approving(Release, &[&anchor()]);
    script.change(Actor::Unwind, ChangeKind::Created, &lease);
    script.change(Actor::Person, ChangeKind::Updated, &lease);
    if is_forbidden {
        script.wait(20_000);
        script.call(Verb::OtherWrite, "Lease", Answer::Forbidden);
    }
    script.wait(wait);
    script.delete(Actor::Unwind, &anchor());

    assert_eq!(script.verdict(), expected);
}
