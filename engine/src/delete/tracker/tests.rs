use std::sync::Arc;
use std::time::Duration;

use kube_unwind_plan::approval::{Approval, propose};
use kube_unwind_plan::installers::parse_target;
use kube_unwind_plan::k8s::catalog::{Catalog, Resource};
use kube_unwind_plan::k8s::kinds::CONFIG_MAP;
use kube_unwind_plan::k8s::object::{Depth, Object};
use kube_unwind_plan::model::request::Request;
use kube_unwind_plan::snapshot::Snapshot;
use kube_unwind_plan::snapshot::read::{Answer, Read};
use kube_unwind_plan::snapshot::view::{Attempt, attempt};
use kube_unwind_plan::verify::Verified;
use serde_json::{Value, json};

use super::*;
use crate::client::watch::Since;
use crate::delete::outcome::{ObjectionKind, Outcome};

const DEADLINE: u64 = 600;

/// The teardown of the ConfigMaps `app` and `base`, of which the first depends on the second.
struct Scene {
    tracker: Tracker,
    approved: ApprovedPlan,
}

fn config_map(name: &str) -> Value {
    let mut metadata = json!({"name": name, "namespace": "default", "uid": name, "resourceVersion": "1"});
    match name {
        "app" => {
            metadata["annotations"]["config.kubernetes.io/depends-on"] = "/namespaces/default/ConfigMap/base".into()
        }
        "child" => {
            metadata["ownerReferences"] =
                json!([{"apiVersion": "v1", "kind": "ConfigMap", "name": "app", "uid": "app"}])
        }
        _ => {}
    }
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata})
}

fn plan_for(existing: &[&str], progress: &Progress) -> Verified {
    let mut catalog = Catalog::default();
    let (kind, versions, plural) = (CONFIG_MAP.into(), vec!["v1".into()], "configmaps".into());
    catalog.add(Resource { kind, versions, plural, aliases: Vec::new(), namespaced: true, searchable: true });
    let mut snapshot = Snapshot::new(Arc::new(catalog));
    let targets = ["configmap/app", "configmap/base"].map(|text| parse_target(text, "default").unwrap());
    let request = Request::new(targets.into(), Default::default());
    loop {
        let reads = match attempt(&snapshot, |view| propose(view, &request, progress)) {
            Attempt::Done(plan) => return plan.unwrap(),
            Attempt::Needs(reads) => reads,
        };
        for read in reads {
            let found = existing.iter().filter(|name| !matches!(&read, Read::Get(id, _) if *id.name != ***name));
            let objects = found.map(|name| Object::from_value(&config_map(name), Depth::Full).unwrap()).collect();
            snapshot.absorb(read, Answer::Objects(objects));
        }
    }
}

impl Scene {
    fn new() -> Self {
        let now = Instant::now();
        let mut tracker = Tracker::new(Progress::default(), now, now);
        Self { approved: Self::replan(&mut tracker, &["app", "base"]), tracker }
    }

    fn replan(tracker: &mut Tracker, existing: &[&str]) -> ApprovedPlan {
        let plan = plan_for(existing, &tracker.progress);
        let mut approval = Approval::default();
        approval.grant(&plan);
        let approved = approval.check(plan, &tracker.progress).unwrap();
        tracker.take_in(&approved, tracker.started);
        approved
    }

    /// A round under a plan that was read at this second.
    fn round(&mut self, second: u64) -> Play<'_> {
        let (start, nodes) = (self.tracker.started, &self.approved.plan().nodes);
        let now = start + Duration::from_secs(second);
        let age = Age { began: now, ended: now, lists: 1, outages: 0 };
        Play { round: Round::new(&mut self.tracker, &self.approved, age, now), nodes, start, now }
    }
}

struct Play<'s> {
    round: Round<'s>,
    nodes: &'s [Node],
    start: Instant,
    now: Instant,
}

impl Play<'_> {
    /// What the round asks for at this second, until it sleeps or ends.
    fn steps(&mut self, second: u64) -> String {
        self.now = self.start + Duration::from_secs(second);
        let mut words = Vec::new();
        let last = loop {
            match self.round.next(self.now, self.start + Duration::from_secs(DEADLINE)) {
                Step::Report(Event::Gone { object, .. }) => words.push(format!("gone {}", object.name)),
                Step::Perform { node, .. } => words.push(format!("delete {}", self.nodes[node].object.id.name)),
                Step::Report(_) | Step::Allow { .. } | Step::AwaitAbsence { .. } => {}
                Step::Sleep(_) => break "sleep",
                Step::Watch(_) => break "watch",
                Step::End(Ending::Settled) => break "settled",
                Step::End(Ending::Again(_)) => break "plan again",
                Step::End(Ending::LastLook) => break "last look",
                Step::End(Ending::Stuck(_)) => break "stuck",
                Step::End(Ending::Denied(_)) => break "denied",
            }
        };
        words.push(last.to_owned());
        words.join(", ")
    }

    fn index(&self, name: &str) -> usize {
        self.nodes.iter().position(|node| *node.object.id.name == *name).unwrap()
    }

    fn reply(&mut self, name: &str, outcome: Outcome) {
        self.round.performed(self.index(name), outcome, self.now);
    }

    /// Has the deletion of `app` accepted, so that the round only waits.
    fn hold_app(&mut self) {
        assert_eq!(self.steps(0), "delete app, sleep");
        self.reply("app", Outcome::Accepted(Since::written(&config_map("app"), self.now)));
        assert_eq!(self.steps(5), "watch");
    }
}

#[test]
fn a_quick_run_deletes_in_order_and_is_met_only_after_another_look() {
    let mut scene = Scene::new();
    let mut play = scene.round(0);
    assert_eq!(play.steps(0), "delete app, sleep");
    play.reply("app", Outcome::Gone(Proof::DeleteReply));
    assert_eq!(play.steps(0), "gone app, delete base, sleep");
    play.reply("base", Outcome::Gone(Proof::DeleteReply));
    assert_eq!(play.steps(0), "gone base, last look");
    assert_eq!(play.steps(2), "plan again");

    scene.approved = Scene::replan(&mut scene.tracker, &[]);
    assert_eq!(scene.round(2).steps(2), "settled");
    assert_eq!(scene.tracker.count_gone, 2);
}

#[test]
fn silent_watches_do_not_keep_a_plan_fresh() {
    let mut scene = Scene::new();
    let mut play = scene.round(0);
    play.hold_app();
    assert_eq!([play.steps(15), play.steps(DEADLINE)], ["plan again", "stuck"]);

    play.round.take_outcome(play.index("app"), Outcome::Gone(Proof::Watched), play.start + Duration::from_secs(6));
    assert_eq!(play.steps(6), "gone app, plan again");
}

#[rstest::rstest]
#[case::nothing_new(&["app", "base"], "watch")]
#[case::progress(&["app"], "gone base, watch")]
#[case::a_late_child(&["app", "base", "child"], "plan again")]
#[case::a_turn_that_has_come(&["base"], "plan again")]
fn what_watches_show_leads_to_new_reads_and_never_to_a_deletion(#[case] existing: &[&str], #[case] expected: &str) {
    let mut scene = Scene::new();
    let mut play = scene.round(0);
    play.hold_app();

    let plan = plan_for(existing, play.round.progress());
    play.round.watched(Some(&plan), play.now);

    assert_eq!(play.steps(5), expected);
}

#[test]
fn no_deletion_starts_once_a_watch_has_contradicted_the_plan() {
    let mut scene = Scene::new();
    let mut play = scene.round(0);
    play.hold_app();

    play.round.watched(None, play.now);
    play.round.take_outcome(play.index("app"), Outcome::Gone(Proof::Watched), play.now);

    assert_eq!([play.steps(0), play.steps(2)], ["gone app, sleep", "plan again"]);
}

#[test]
fn the_planner_hears_of_a_denial_before_the_run_gives_up() {
    let mut scene = Scene::new();
    for (second, expected) in [(0, "plan again"), (1, "plan again"), (2, "denied")] {
        let mut play = scene.round(second);
        assert_eq!(play.steps(second), "delete app, sleep");
        let objection = Objection { kind: ObjectionKind::Denied, message: "no".into(), is_deletion_denied: true };
        play.reply("app", Outcome::Objected(objection));
        assert_eq!(play.steps(second + 1), expected);
        assert!(play.round.progress().was_denied(&play.nodes[play.index("app")].object));
    }
}

#[test]
fn a_controllers_time_counts_from_the_accepted_deletion() {
    let mut scene = Scene::new();
    let mut play = scene.round(0);
    assert_eq!(play.steps(0), "delete app, sleep");
    assert_eq!(play.steps(40), "sleep");

    play.reply("app", Outcome::Accepted(Since::written(&config_map("app"), play.now)));

    let steps = std::iter::repeat_with(|| play.round.next(play.now, play.now));
    let mut waits = steps.take(3).filter_map(|step| match step {
        Step::AwaitAbsence { began, .. } => Some(began),
        _ => None,
    });
    assert_eq!(waits.next(), Some(play.now));
}
