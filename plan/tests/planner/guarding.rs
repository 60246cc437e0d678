//! What the guard needs to wait for, what it answers, and what becomes of its promises.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use kube_unwind_plan::guard::{self, Answer, Attempt, Blockers, Delay, Due, Needs, Patience, Step};
use kube_unwind_plan::installers::{HelmIntent, helm_intent};
use kube_unwind_plan::k8s::object::{Depth, LiveObject, Object};
use kube_unwind_plan::model::promise::{Promise, Requester};
use kube_unwind_plan::model::rules::Rules;
use kube_unwind_plan::store::{bin, promise};
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{
    Build, CLEAN_UP, CLOUD, CLOUD_GROUP, bucket, config_map, crd, deployment, namespace, object, operator, secret,
};

use crate::records::{helm_member, helm_revision};
use crate::world::{NS, World, cluster, id_of, live, terminating};

const PATIENCE: Patience =
    Patience { lapse_after: Duration::from_secs(30), longest_wait: Duration::from_secs(3600), is_strict: false };
const STRICT: Patience = Patience { is_strict: true, ..PATIENCE };
const NOW: i64 = 2_000_000_000;
const CONTROLLER: &str = "system:serviceaccount:ops:op";
const COLLECTOR: &str = "system:serviceaccount:kube-system:generic-garbage-collector";

fn logs() -> Value {
    bucket(NS, "logs").held(CLEAN_UP).with(json!({"spec": {"secretRef": {"name": "keys"}}}))
}

fn world(bucket: Value) -> World {
    cluster(&operator("ops", "op", CLOUD_GROUP)).with(&[crd(CLOUD, "Bucket"), secret(NS, "keys"), bucket])
}

fn needs(world: &World) -> Needs {
    world.ask(|view| Needs::survey(view, &Rules::default())).unwrap()
}

fn parsed(object: &Value) -> LiveObject {
    Arc::new(Object::from_value(&live(object), Depth::Full).unwrap())
}

#[rstest]
#[case::the_controller(deployment("ops", "op"), true)]
#[case::its_account(operator("ops", "op", CLOUD_GROUP)[0].clone(), true)]
#[case::its_role(operator("ops", "op", CLOUD_GROUP)[1].clone(), true)]
#[case::its_binding(operator("ops", "op", CLOUD_GROUP)[2].clone(), true)]
#[case::its_namespace(namespace("ops"), true)]
#[case::the_credentials(secret(NS, "keys"), true)]
#[case::the_blockers_namespace(namespace(NS), true)]
#[case::the_crd(crd(CLOUD, "Bucket"), true)]
#[case::the_blocker_itself(logs(), false)]
#[case::a_neighbour(config_map("ops", "notes"), false)]
fn a_finalizer_needs(#[case] object: Value, #[case] is_needed: bool) {
    let blockers = |world: World| needs(&world).blockers(&id_of(&object), Timestamp::MAX).objects.len();

    assert_eq!(blockers(world(logs())), usize::from(is_needed));
    assert_eq!(blockers(world(bucket(NS, "logs"))), 0);
}

#[test]
fn a_controller_that_is_scaled_to_zero_is_not_waited_for() {
    let stopped =
        world(logs()).replacing(&operator("ops", "op", CLOUD_GROUP)[3].clone().with(json!({"spec": {"replicas": 0}})));

    assert!(needs(&stopped).blockers(&id_of(&namespace("ops")), Timestamp::MAX).objects.is_empty());
}

fn attempt(object: &Value, user: &str) -> Attempt {
    let requester = Requester { username: user.into(), ..Requester::default() };
    Attempt {
        object: Object::from_value(&live(object), Depth::Metadata).unwrap(),
        requester,
        propagation: None,
        is_dry_run: false,
        is_forced: false,
    }
}

fn keys() -> Attempt {
    attempt(&secret(NS, "keys"), "deployer")
}

fn blockers(objects: &[Value]) -> Blockers {
    Blockers { objects: objects.iter().map(parsed).collect(), controllers: [CONTROLLER.to_owned()].into() }
}

fn promised(attempt: &Attempt, helm: &HelmIntent) -> Promise {
    let Answer::PutOff(_, promise) = guard::answer(attempt, &blockers(&[logs()]), helm, &[], &PATIENCE, NOW) else {
        panic!("it is allowed")
    };
    *promise
}

fn made_ago(seconds: i64) -> Promise {
    Promise { made: NOW - seconds, ..promised(&keys(), &HelmIntent::Unknown) }
}

fn lapsed() -> Promise {
    Promise { lapsed: Some(NOW - 1), ..made_ago(40) }
}

fn told(answer: Answer) -> Option<Delay> {
    if let Answer::PutOff(delay, _) = answer { Some(delay) } else { None }
}

#[rstest]
#[case::no_blocker(keys(), vec![], HelmIntent::Unknown, None, None)]
#[case::a_dry_run(Attempt { is_dry_run: true, ..keys() }, vec![logs()], HelmIntent::Unknown, None, None)]
#[case::forced(Attempt { is_forced: true, ..keys() }, vec![logs()], HelmIntent::Unknown, None, None)]
#[case::by_the_controller(attempt(&secret(NS, "keys"), CONTROLLER), vec![logs()], HelmIntent::Unknown, None, None)]
#[case::a_live_blocker(keys(), vec![logs()], HelmIntent::Unknown, None, Some(Delay::Refusal))]
#[case::by_helm(keys(), vec![logs()], HelmIntent::Drops, None, Some(Delay::AsIfGone))]
#[case::a_terminating_blocker(keys(), vec![terminating(logs())], HelmIntent::Unknown, None, Some(Delay::Pause(1)))]
#[case::again(keys(), vec![terminating(logs())], HelmIntent::Unknown, Some(made_ago(90)), Some(Delay::Pause(30)))]
#[case::for_too_long(keys(), vec![terminating(logs())], HelmIntent::Unknown, Some(made_ago(120)), Some(Delay::Refusal))]
#[case::by_the_collector(attempt(&secret(NS, "keys"), COLLECTOR), vec![terminating(logs())], HelmIntent::Unknown, None, Some(Delay::Refusal))]
#[case::after_a_lapse(keys(), vec![logs()], HelmIntent::Unknown, Some(lapsed()), None)]
#[case::after_a_lapse_in_order(keys(), vec![terminating(logs())], HelmIntent::Unknown, Some(lapsed()), Some(Delay::Pause(1)))]
#[case::the_blockers_namespace(attempt(&namespace(NS), "deployer"), vec![logs()], HelmIntent::Unknown, None, Some(Delay::Pause(1)))]
#[case::the_controllers_namespace(attempt(&namespace("ops"), "deployer"), vec![logs()], HelmIntent::Unknown, None, Some(Delay::Refusal))]
#[case::a_crd_of_its_own_objects(attempt(&helm_member(crd(CLOUD, "Bucket")), "deployer"), vec![helm_member(logs())], HelmIntent::Drops, None, Some(Delay::AsIfGone))]
#[case::a_crd_of_other_objects(attempt(&helm_member(crd(CLOUD, "Bucket")), "deployer"), vec![logs()], HelmIntent::Drops, None, Some(Delay::Refusal))]
fn the_answer(
    #[case] attempt: Attempt,
    #[case] waits_for: Vec<Value>,
    #[case] helm: HelmIntent,
    #[case] earlier: Option<Promise>,
    #[case] expected: Option<Delay>,
) {
    assert_eq!(
        told(guard::answer(&attempt, &blockers(&waits_for), &helm, &Vec::from_iter(&earlier), &PATIENCE, NOW)),
        expected
    );
}

#[rstest]
#[case::uninstalling("uninstalling", "it", HelmIntent::Drops)]
#[case::an_upgrade_without_it("pending-upgrade", "other", HelmIntent::Drops)]
#[case::left_by_an_upgrade("deployed", "other", HelmIntent::Unknown)]
#[case::deployed("deployed", "it", HelmIntent::Wants(parsed(&helm_revision(1, "deployed", "it")).uid.clone()))]
fn what_helm_means_to_do(#[case] status: &str, #[case] listed: &str, #[case] expected: HelmIntent) {
    let member = parsed(&helm_member(config_map(NS, "it")));

    assert_eq!(cluster(&[helm_revision(1, status, listed)]).ask(|view| helm_intent(view, &member)).unwrap(), expected);
}

fn told_gone(seconds: i64) -> Promise {
    Promise { is_final: true, ..made_ago(seconds) }
}

#[rstest]
#[case::unblocked(made_ago(5), vec![], PATIENCE, Step::Keep)]
#[case::a_client_is_due(Promise { due_back: NOW + 1, ..made_ago(5) }, vec![], PATIENCE, Step::Wait)]
#[case::blocked(made_ago(29), vec![logs()], PATIENCE, Step::Wait)]
#[case::refused(made_ago(30), vec![logs()], PATIENCE, Step::Lapse)]
#[case::told_gone(told_gone(30), vec![logs()], PATIENCE, Step::Keep)]
#[case::strict(told_gone(4000), vec![logs()], STRICT, Step::Wait)]
#[case::a_slow_clean_up(made_ago(3000), vec![terminating(logs())], PATIENCE, Step::Wait)]
#[case::a_stuck_one(made_ago(3600), vec![terminating(logs())], PATIENCE, Step::Lapse)]
#[case::after_days_of_downtime(made_ago(200_000), vec![], PATIENCE, Step::Lapse)]
#[case::a_crd(Promise { object: id_of(&crd(CLOUD, "Bucket")), ..told_gone(30) }, vec![logs()], PATIENCE, Step::Lapse)]
#[case::a_namespace(Promise { object: id_of(&namespace(NS)), ..made_ago(1) }, vec![logs()], PATIENCE, Step::Empty)]
#[case::with_a_blocker_outside(Promise { object: id_of(&namespace(NS)), ..made_ago(1) }, vec![logs(), bucket("far", "x")], PATIENCE, Step::Wait)]
#[case::lapsed(lapsed(), vec![], PATIENCE, Step::Wait)]
fn the_next_step(
    #[case] promise: Promise,
    #[case] waits_for: Vec<Value>,
    #[case] patience: Patience,
    #[case] expected: Step,
) {
    assert_eq!(guard::next_step(&promise, &blockers(&waits_for), 0, &patience, NOW), expected);
}

/// The names that the guard may delete. `None` means that the promise is cancelled.
fn permitted(world: World, promise: &Promise, step: Step) -> Option<Vec<String>> {
    let record = promise::encode("guard", promise);
    let world = world.with(std::slice::from_ref(&record));
    let stored = promise::decode(&parsed(&record)).unwrap();
    match world.ask(|view| guard::due(view, &stored, step, &needs(&world))).unwrap() {
        Due::Cancelled => None,
        Due::Done | Due::NotYet => Some(Vec::new()),
        Due::Delete { object, contents } => {
            Some(contents.iter().chain([&object]).map(|permit| permit.id().name.to_string()).collect())
        }
    }
}

#[test]
fn a_promise_is_for_one_object_that_nobody_wants_again() {
    let member = helm_member(config_map(NS, "it"));
    let promise = promised(&attempt(&member, "deployer"), &HelmIntent::Drops);
    let world = || cluster(std::slice::from_ref(&member));

    assert_eq!(permitted(world(), &promise, Step::Keep).unwrap(), ["it"]);
    assert_eq!(permitted(world(), &Promise { uid: "earlier".into(), ..promise.clone() }, Step::Keep), Some(vec![]));
    assert_eq!(permitted(world().with(&[helm_revision(1, "deployed", "it")]), &promise, Step::Keep), None);
    assert_eq!(permitted(cluster(&[member.clone().labelled("kapp.k14s.io/app", "1")]), &promise, Step::Keep), None);
}

#[rstest]
#[case::by_the_requester("deployer", "deployer", false, true)]
#[case::as_flux_finds_it_unchanged("deployer", "deployer", true, true)]
#[case::by_another_person("deployer", "ada", false, true)]
#[case::by_another_persons_diff("deployer", "ada", true, false)]
#[case::by_a_controller("deployer", CONTROLLER, false, false)]
#[case::by_the_collector(COLLECTOR, COLLECTOR, false, false)]
fn a_write_takes_a_deletion_back(
    #[case] requester: &str,
    #[case] writer: &str,
    #[case] is_dry_run: bool,
    #[case] expected: bool,
) {
    let promise = promised(&attempt(&secret(NS, "keys"), requester), &HelmIntent::Unknown);
    let writer = Requester { username: writer.into(), ..Requester::default() };
    assert_eq!(guard::is_taken_back(&promise, &writer, is_dry_run), expected);
}

#[rstest]
#[case::installed_since(helm_member(config_map(NS, "new")), 1, true)]
#[case::installed_before(helm_member(config_map(NS, "old")), -1, false)]
#[case::made_by_a_clean_up(config_map(NS, "progress"), 1, false)]
fn a_namespace_that_is_in_use_again_is_kept(#[case] content: Value, #[case] age: i64, #[case] is_kept: bool) {
    let created = Timestamp::from_second(NOW + age).unwrap().to_string();
    let world = cluster(&[namespace(NS), content.with(json!({"metadata": {"creationTimestamp": created}}))]);
    let promise = promised(&attempt(&namespace(NS), "deployer"), &HelmIntent::Unknown);
    assert_eq!(permitted(world, &promise, Step::Keep).is_none(), is_kept);
}

#[test]
fn a_namespace_is_not_deleted_while_an_outage_hides_its_contents() {
    let record = promise::encode("guard", &promised(&attempt(&namespace(NS), "deployer"), &HelmIntent::Unknown));
    let stored = promise::decode(&parsed(&record)).unwrap();
    let due = |world: World| world.ask(|view| guard::due(view, &stored, Step::Keep, &needs(&world)));
    let world = || cluster(&[namespace(NS), record.clone()]);

    assert!(matches!(due(world().forbidding("Service")), Ok(Due::Delete { .. })));
    assert!(due(world().unavailable("Service")).is_err());
}

#[test]
fn the_records_of_fluxs_helm_release_are_beside_it() {
    let member = helm_member(config_map("far", "it"))
        .noted("meta.helm.sh/release-namespace", "far")
        .labelled("helm.toolkit.fluxcd.io/name", "app")
        .labelled("helm.toolkit.fluxcd.io/namespace", NS);
    let intent = cluster(&[helm_revision(1, "uninstalling", "it")]).ask(|view| helm_intent(view, &parsed(&member)));
    assert_eq!(intent.unwrap(), HelmIntent::Drops);
}

#[test]
fn a_crd_is_not_deleted_on_the_word_of_a_watch() {
    let promise = promised(&attempt(&crd(CLOUD, "Bucket"), "deployer"), &HelmIntent::Unknown);

    assert_eq!(permitted(world(logs()), &promise, Step::Keep), Some(vec![]));
}

#[test]
fn a_namespace_is_emptied_in_order_and_from_the_owners_down() {
    let server = object(CLOUD, "Bucket", NS, "server").held(CLEAN_UP);
    let client = bucket(NS, "client").held(CLEAN_UP).with(json!({"spec": {"bucketRef": {"name": "server"}}}));
    let owner = config_map(NS, "owner");
    let world = world(logs().owned_by(&live(&owner))).with(&[
        namespace(NS),
        server,
        client,
        owner,
        bucket("far", "x").held(CLEAN_UP),
    ]);
    let promise = promised(&attempt(&namespace(NS), "deployer"), &HelmIntent::Unknown);

    assert_eq!(permitted(world, &promise, Step::Empty).unwrap(), ["owner", "client", NS]);
}

/// A deleter that may ask again, a blocker that is deleted and finalized at any time or never, and a guard that is
/// killed and forgets all but its promise.
#[test]
fn in_any_schedule_a_deletion_is_safe_or_was_insisted_on_and_every_promise_ends() {
    let states = [blockers(&[logs()]), blockers(&[terminating(logs())]), blockers(&[])];
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let helm = if random.bool() { HelmIntent::Drops } else { HelmIntent::Unknown };
        let attempt = attempt(&if random.bool() { secret(NS, "keys") } else { crd(CLOUD, "Bucket") }, "deployer");
        let is_crd = attempt.object.id.namespace.is_none();
        let deleted_at = if random.bool() { random.i64(0..60) } else { i64::MAX };
        let gone_at = if random.bool() { deleted_at.saturating_add(random.i64(0..200)) } else { i64::MAX };
        let retry_every = random.choice([7, 50, i64::MAX]).unwrap();

        let (mut stored, mut active, mut has_lapsed): (Option<Promise>, i64, bool) = (None, 0, false);
        for now in 0..3700 {
            let blockers = &states[usize::from(now >= deleted_at) + usize::from(now >= gone_at)];
            let mut is_deleted = false;
            if now % retry_every == 0 {
                match guard::answer(&attempt, blockers, &helm, &Vec::from_iter(&stored), &PATIENCE, now) {
                    Answer::Allow => is_deleted = true,
                    Answer::PutOff(_, promise) => stored = Some(*promise),
                }
            }
            let is_restarted = random.u32(0..200) == 0;
            if blockers.is_any_terminating() || is_restarted {
                active = now;
            }
            if let Some(promise) = &mut stored {
                match guard::next_step(promise, blockers, active, &PATIENCE, now) {
                    Step::Keep => is_deleted = true,
                    Step::Lapse => (promise.lapsed, has_lapsed) = (Some(now), true),
                    _ => {}
                }
            }

            if is_deleted {
                let was_insisted_on = !is_crd && now >= 30 && (helm == HelmIntent::Drops || retry_every < i64::MAX);
                assert!(blockers.objects.is_empty() || was_insisted_on, "seed {seed}");
                break;
            }
            assert!(now < 3699 || has_lapsed, "seed {seed}");
        }
    }
}

#[test]
fn format_1_of_a_promise_opens() {
    let fixture: Value = serde_json::from_str(include_str!("../fixtures/promise-format-1.json")).unwrap();
    let promise = promise::decode(&parsed(&fixture)).unwrap().promise;

    assert_eq!(
        (&promise.object, &*promise.requester.username, promise.is_final),
        (&id_of(&secret("shop", "keys")), "deployer", true)
    );
    assert!(promise::decode(&parsed(&fixture.with(json!({"data": {"format": "2"}})))).is_none());
}

fn binned(parts: &[Value]) -> Vec<bin::Binned> {
    cluster(parts).ask(|view| Ok(bin::read(view, "unwind-system", Depth::Full)?)).unwrap()
}

#[test]
fn format_1_of_the_bin_opens_if_it_is_whole() {
    let parts: Vec<Value> = serde_json::from_str(include_str!("../fixtures/bin-format-1.json")).unwrap();

    assert_eq!(binned(&parts)[0].content().unwrap(), b"age-bytes");
    assert_eq!(binned(&parts[1..])[0].content(), None);
}

#[test]
fn the_bin_drops_its_oldest_backups() {
    let created = Timestamp::from_second(NOW).unwrap();
    let sized = |file: &str, mib: usize| {
        bin::encode("unwind-system", file, b"x")
            .remove(0)
            .body
            .noted("unwind.dev/bytes", &(mib << 20).to_string())
            .with(json!({"metadata": {"creationTimestamp": created.to_string()}}))
    };
    let all = binned(&[sized("1", 1), sized("2", 30), sized("3", 30)]);

    let dropped = |now| bin::surplus(&all, now).iter().map(|binned| binned.file.clone()).collect::<Vec<_>>();

    assert_eq!(dropped(created), ["2", "1"]);
    assert_eq!(dropped(created + bin::KEPT_FOR + Duration::from_secs(1)), ["3", "2", "1"]);
}
