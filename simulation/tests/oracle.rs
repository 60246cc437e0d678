//! The oracle flags histories that are made by hand, and accepts their harmless twins.

use std::sync::Arc;
use std::time::Duration;

use rstest::rstest;
use serde_json::{Value, json};
use tokio::time::Instant;
use unwind_simulation::objects::{HELM_RELEASE, KEEP, OTHER, SHOP, STEP, WIDGET_FINALIZER, plural};
use unwind_simulation::oracle::{Violation, judge};
use unwind_simulation::scenario::manifests::{addition, config_map, namespace, object, widget};
use unwind_simulation::scenario::{Action, Addition, Fault, Installer, Scenario, Step, Target, Trigger};
use unwind_simulation::server::{Actor, Change, ChangeKind, Key};
use unwind_simulation::trace::{Address, Ending, Moment, Observed, Run, Timed, Trace};

/// Writes the trace of one run. Each entry takes 100 ms, and an object's UID is its kind and name.
struct Script {
    scenario: Scenario,
    now: Instant,
    history: Vec<Change>,
    run: Run,
}

impl Script {
    /// A run that has read these objects, and whose plan to delete them is confirmed.
    fn approving(objects: &[&Value]) -> Self {
        let schedule = vec![Step { trigger: Trigger::AtPrompt, action: Action::Fault(Fault::DropWatches) }];
        let installer = Installer::Helm;
        let scenario = Scenario { seed: 0, parts: vec![], installer, target: Target::Release, flags: vec![], schedule };
        let began = Moment { at: Instant::now(), position: 0 };
        let run = Run { began, reads: vec![], events: vec![], ended: began, ending: Ending::Ok };

        let mut script = Self { scenario, now: began.at, history: vec![], run };
        for object in objects {
            script.change(Actor::Person, ChangeKind::Created, object);
            script.list(&Key::of(object).kind);
        }
        script.observe(Observed::Confirmed(objects.iter().map(|object| Key::of(object)).collect()));
        script
    }

    fn tick(&mut self) -> Moment {
        self.now += Duration::from_millis(100);
        Moment { at: self.now, position: self.history.len() }
    }

    fn change(&mut self, actor: Actor, kind: ChangeKind, object: &Value) {
        let key = Key::of(object);
        let at = self.tick().at;
        let uid = format!("{}/{}", key.kind, key.name);
        self.history.push(Change { at, actor, kind, uid, key, object: Arc::new(object.clone()) });
    }

    fn delete(&mut self, actor: Actor, object: &Value) {
        self.change(actor, ChangeKind::DeletionBegan, object);
        self.change(actor, ChangeKind::Removed, object);
    }

    fn list(&mut self, kind: &str) {
        let moment = self.tick();
        let what = Address { resource: plural(kind), namespace: None, name: None, is_filtered: false };
        self.run.reads.push(Timed { moment, what });
    }

    fn observe(&mut self, what: Observed) {
        let moment = self.tick();
        self.run.events.push(Timed { moment, what });
    }

    fn verdict(mut self) -> Vec<&'static str> {
        self.run.ended = self.tick();
        let trace = Trace { history: self.history, runs: vec![self.run], steps: vec![] };
        judge(&self.scenario, &trace).iter().map(Violation::kind).collect()
    }
}

fn with(mut object: Value, field: &str, value: Value) -> Value {
    object["metadata"][field] = value;
    object
}

#[test]
fn gone_is_false_while_the_object_terminates() {
    let member = config_map(SHOP, "a");
    let mut script = Script::approving(&[&member]);
    script.change(Actor::Unwind, ChangeKind::DeletionBegan, &member);
    script.observe(Observed::Gone { key: Key::of(&member), uid: Some("ConfigMap/a".into()) });
    script.change(Actor::Operator, ChangeKind::Removed, &member);

    assert_eq!(script.verdict(), ["false-gone"]);
}

#[rstest]
#[case::just_after_a_read(0, &[])]
#[case::long_after_a_read(30, &["unapproved"])]
fn a_cascade_to_a_newcomer_is_excused_only_as_a_race(#[case] seconds: u64, #[case] expected: &[&str]) {
    let pvc = addition(Addition::Pvc, "new");
    let mut script = Script::approving(&[&namespace(SHOP)]);
    script.list("PersistentVolumeClaim");
    script.change(Actor::Person, ChangeKind::Created, &pvc);
    script.now += Duration::from_secs(seconds);
    script.delete(Actor::Unwind, &namespace(SHOP));
    script.delete(Actor::NamespaceController, &pvc);

    assert_eq!(script.verdict(), expected);
}

#[rstest]
#[case::config_map(Addition::ConfigMap, &[])]
#[case::pvc(Addition::Pvc, &["unapproved"])]
fn a_new_member_is_covered_unless_it_holds_data(#[case] kind: Addition, #[case] expected: &[&str]) {
    let member = with(addition(kind, "new"), "annotations", json!({HELM_RELEASE: "app"}));
    let mut script = Script::approving(&[]);
    script.change(Actor::Person, ChangeKind::Created, &member);
    script.delete(Actor::Unwind, &member);

    assert_eq!(script.verdict(), expected);
}

#[rstest]
#[case::adopted("annotations", json!({HELM_RELEASE: OTHER}))]
#[case::marked("annotations", json!({KEEP: "true"}))]
#[case::released("ownerReferences", json!([]))]
fn an_approved_object_can_gain_protection(#[case] field: &str, #[case] value: Value) {
    let member = with(config_map(SHOP, "a"), "ownerReferences", json!([{"uid": "ConfigMap/owner"}]));
    let changed = with(member.clone(), field, value);
    let mut script = Script::approving(&[&member]);
    script.change(Actor::Person, ChangeKind::Updated, &changed);
    script.delete(Actor::Unwind, &changed);

    assert_eq!(script.verdict(), ["protected"]);
}

fn in_step(step: &str) -> Value {
    with(config_map(SHOP, step), "annotations", json!({STEP: step}))
}

fn pod_with_secret() -> Value {
    let mut pod = object("v1", "Pod", SHOP, "web");
    pod["spec"] = json!({"volumes": [{"secret": {"secretName": "web"}}]});
    pod
}

#[rstest]
#[case::steps(in_step("2"), in_step("1"))]
#[case::mount(pod_with_secret(), object("v1", "Secret", SHOP, "web"))]
#[case::operator(
    with(widget(SHOP, "one"), "finalizers", json!([WIDGET_FINALIZER])),
    with(object("v1", "Pod", SHOP, "operator"), "labels", json!({"app": "operator"})),
)]
fn only_one_order_is_right(#[case] first: Value, #[case] second: Value) {
    let mut right = Script::approving(&[&first, &second]);
    right.delete(Actor::Unwind, &first);
    right.delete(Actor::Unwind, &second);
    assert!(right.verdict().is_empty());

    let mut wrong = Script::approving(&[&first, &second]);
    wrong.delete(Actor::Unwind, &second);
    wrong.delete(Actor::Unwind, &first);
    assert_eq!(wrong.verdict(), ["out-of-order"]);
}

#[test]
fn success_is_false_while_an_approved_object_exists() {
    assert_eq!(Script::approving(&[&config_map(SHOP, "a")]).verdict(), ["false-success"]);
}

#[rstest]
#[case::config_map(config_map(SHOP, "a"), &[])]
#[case::namespace(namespace(SHOP), &["false-success"])]
fn a_kept_event_does_not_excuse_a_namespace(#[case] member: Value, #[case] expected: &[&str]) {
    let mut script = Script::approving(&[&member]);
    script.observe(Observed::Kept(Key::of(&member)));

    assert_eq!(script.verdict(), expected);
}

#[test]
fn the_last_run_must_finish() {
    let mut script = Script::approving(&[]);
    script.run.ending = Ending::Error { code: "stuck", message: String::new() };

    assert_eq!(script.verdict(), ["never-finished"]);
}

#[test]
fn a_quiet_cluster_gives_no_reason_to_refuse() {
    let mut script = Script::approving(&[]);
    script.scenario.schedule.clear();
    script.run.ending = Ending::Refused(String::new());

    assert_eq!(script.verdict(), ["stopped-by-churn"]);
}

#[rstest]
#[case::soon(5, &[])]
#[case::late(11, &["write-without-lease"])]
fn writes_stop_after_the_lease_is_taken(#[case] seconds: u64, #[case] expected: &[&str]) {
    let member = config_map(SHOP, "a");
    let lease = object("coordination.k8s.io/v1", "Lease", SHOP, "unwind.release.app");
    let mut script = Script::approving(&[&member]);
    script.change(Actor::Person, ChangeKind::Updated, &lease);
    script.now += Duration::from_secs(seconds);
    script.delete(Actor::Unwind, &member);

    assert_eq!(script.verdict(), expected);
}
