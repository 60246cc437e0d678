//! Seeded schedules of kills and faults. `UNWIND_FAULT_SEEDS=FROM..TO` runs more of them.

use std::time::Duration;

use serde_json::{Value, json};
use unwind_testkit::objects::*;
use unwind_testkit::proxy::{Fault, Proxy, Schedule};
use unwind_testkit::tools::Tool;
use unwind_testkit::{Lab, is_terminating, until};

use crate::{NS, lab};

const FAULTS: [(Fault, f64); 6] = [
    (Fault::Throttled, 0.03),
    (Fault::ServerError, 0.03),
    (Fault::LostReply, 0.03),
    (Fault::Expired, 0.2),
    (Fault::ExpiredCredential, 0.003),
    (Fault::Stall, 0.0003),
];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Work {
    Apply,
    Prune,
    Delete,
    Foreign,
}

/// Three steps: a resource with a finalizer above a workload, above the Secret that both need.
fn stack() -> Vec<Value> {
    vec![
        secret(NS, "keys"),
        deployment(NS, "web").step(1),
        config_map(NS, "settings").step(1),
        bucket(NS, "logs").step(2).held(CLEAN_UP),
    ]
}

/// The operator fails the test if it ever sees the order broken.
fn set_up() -> (Lab, Proxy) {
    let lab = lab();
    lab.create(&[crd(CLOUD, "Bucket"), config_map(NS, "bystander"), bucket(NS, "bystander")]);
    lab.every(|api| {
        let is_going =
            |object: &Value| api.is_absent(object) || api.get(object).is_some_and(|live| is_terminating(&live));
        let lower_steps_going = stack()[..3].iter().any(is_going);
        if let Some(logs) = api.get(&bucket(NS, "logs")).filter(is_terminating) {
            assert!(!lower_steps_going || !stack()[..3].iter().any(is_going), "a lower step went first");
            api.set_finalizer(&logs, CLEAN_UP, false);
        }
    });
    let proxy = Proxy::start(&lab);
    (lab, proxy)
}

fn play(lab: &Lab, proxy: &Proxy, seed: u64) {
    let (before, mut random) = (lab.census(), fastrand::Rng::with_seed(seed));
    let work = [Work::Apply, Work::Prune, Work::Delete, Work::Foreign][seed as usize % 4];
    let survivors = if work == Work::Apply { stack() } else { stack()[..usize::from(work == Work::Prune)].to_vec() };
    match work {
        Work::Apply => {}
        Work::Prune | Work::Delete => _ = lab.apply("app", &stack()).ok(),
        Work::Foreign => _ = lab.tool(Tool::Helm4, &format!("install app {}", lab.chart(&stack()))).ok(),
    }
    let words = match work {
        Work::Apply | Work::Prune => format!("apply app -f {}", lab.file(&survivors)),
        Work::Delete => "delete app --ignore-not-found".into(),
        Work::Foreign => "delete helm:app --ignore-not-found".into(),
    };
    let words = format!("{words} --yes --timeout=200s {}", proxy.flag);
    let schedule = Schedule { seed, faults: FAULTS.into(), page: random.bool().then_some(3), ..Schedule::default() };
    let (write, signal) = (1 + (seed as usize / 4 * 5) % 16, if random.u8(..3) == 0 { "INT" } else { "KILL" });
    eprintln!("seed {seed}: {work:?}, {signal} at write {write}");
    proxy.set(Schedule { hold_write: Some(write), ..schedule.clone() });
    let mut first = lab.begin(&words);
    until("it ends or is held", || (proxy.is_holding() || first.has_ended()).then_some(()));
    first.signal(signal);
    let first = first.finish();
    assert!(matches!(first.code, None | Some(0 | 130)), "{}", first.text);
    // Half of the cut-off applies are not resumed: what they made must be on record all the same.
    if first.code != Some(0) && !(work == Work::Apply && random.bool()) {
        proxy.set(schedule);
        let runs: Vec<_> = (0..random.usize(1..3)).map(|_| lab.begin(&words)).collect();
        runs.into_iter().for_each(|run| _ = run.finish().ok());
    } else if first.code != Some(0) {
        lab.delete("app --ignore-not-found").ok();
        return lab.assert_as_before(&before);
    }
    lab.assert_intact(&survivors);
    if !survivors.is_empty() {
        lab.assert_gone(&stack()[survivors.len()..]);
        assert!(work == Work::Apply || lab.api.list("v1", "Pod", NS).is_empty());
        lab.delete("app").ok();
    }
    lab.assert_as_before(&before);
}

#[test]
fn the_same_command_finishes_the_job_whatever_happens() {
    let seeds = std::env::var("UNWIND_FAULT_SEEDS").unwrap_or("0..8".into());
    let (from, to) = seeds.split_once("..").unwrap();
    let (lab, proxy) = set_up();
    (from.parse().unwrap()..to.parse().unwrap()).for_each(|seed| play(&lab, &proxy, seed));
}

#[test]
fn a_run_outlasts_a_stalled_connection_and_a_restart_of_the_server() {
    let (lab, proxy) = set_up();
    let before = lab.census();
    let slow = config_map(NS, "slow").step(3).held(HOLD);
    lab.apply("app", &[&stack()[..], std::slice::from_ref(&slow)].concat()).ok();
    let delete = lab.begin(&format!("delete app --yes --timeout=200s {}", proxy.flag));
    lab.await_terminating(&slow);
    proxy.set(Schedule { faults: vec![(Fault::Stall, 1.0)], ..Schedule::default() });
    until("a request stalls", || (proxy.requests() > 0).then_some(()));
    proxy.set(Schedule { latency: Duration::from_millis(1), ..Schedule::default() });
    lab.restart_server();
    until("the server takes writes", || lab.api.patch(&slow, json!({"metadata": {"finalizers": null}})));
    delete.finish().ok();
    lab.assert_as_before(&before);
}
