//! Seeded schedules of kills and faults. `UNWIND_FAULT_SEEDS=FROM..TO` runs more of them.

use std::slice::from_ref;
use std::time::Duration;

use serde_json::{Value, json};
use unwind_testkit::objects::{Build, CLEAN_UP, CLOUD, HOLD, bucket, config_map, crd, deployment, secret};
use unwind_testkit::proxy::{Fault, Proxy, Schedule};
use unwind_testkit::tools::Tool;
use unwind_testkit::{Api, Lab, Outcome, is_terminating, until, wait_until};

use crate::{NS, joined, lab};

const FAULTS: [(Fault, f64); 6] = [
    (Fault::Throttled, 0.03),
    (Fault::ServerError, 0.03),
    (Fault::LostReply, 0.03),
    (Fault::Expired, 0.2),
    (Fault::ExpiredCredential, 0.003),
    (Fault::Stall, 0.0003),
];

fn lower_steps() -> Vec<Value> {
    vec![secret(NS, "keys"), deployment(NS, "web").step(1), config_map(NS, "settings").step(1)]
}

/// Three steps: a resource with a finalizer above a workload, above the Secret that both need.
fn stack() -> Vec<Value> {
    joined(&lower_steps(), &[bucket(NS, "logs").step(2).held(CLEAN_UP)])
}

fn is_a_lower_step_deleted(api: &Api) -> bool {
    lower_steps()
        .iter()
        .any(|object| api.is_absent(object) || api.get(object).is_some_and(|live| is_terminating(&live)))
}

/// The operator of this lab fails the test if it ever sees the order broken.
fn lab_with_strict_operator() -> Lab {
    let lab = lab();
    lab.create(&[crd(CLOUD, "Bucket"), config_map(NS, "bystander"), bucket(NS, "bystander")]);
    lab.every(|api| {
        if let Some(logs) = api.get(&bucket(NS, "logs")).filter(is_terminating) {
            assert!(!is_a_lower_step_deleted(api), "a lower step was deleted first");
            api.remove_finalizer(&logs, CLEAN_UP);
        }
    });
    lab
}

/// The command that is cut off.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Work {
    Apply,
    Prune,
    Delete,
    DeleteHelmRelease,
    Restore,
}

impl Work {
    const ALL: [Self; 5] = [Self::Apply, Self::Prune, Self::Delete, Self::DeleteHelmRelease, Self::Restore];

    /// What exists once the work is done. It is the start of the stack.
    fn survivors(self) -> Vec<Value> {
        match self {
            Self::Apply | Self::Restore => stack(),
            Self::Prune => vec![secret(NS, "keys")],
            Self::Delete | Self::DeleteHelmRelease => Vec::new(),
        }
    }

    /// Installs what the work starts from, and returns its command line.
    fn prepare(self, lab: &Lab) -> String {
        match self {
            Self::Apply => format!("apply app -f {}", lab.file(&stack())),
            Self::Prune => {
                lab.apply("app", &stack()).ok();
                format!("apply app -f {}", lab.file(&self.survivors()))
            }
            Self::Delete => {
                lab.apply("app", &stack()).ok();
                "delete app --ignore-not-found".into()
            }
            Self::DeleteHelmRelease => {
                lab.tool(Tool::Helm4, &format!("install app {}", lab.chart(&stack()))).ok();
                "delete helm:app --ignore-not-found".into()
            }
            Self::Restore => {
                lab.apply("app", &stack()).ok();
                lab.delete("app").ok();
                lab.assert_gone(&stack());
                "restore".into()
            }
        }
    }

    fn assert_done(self, lab: &Lab) {
        let survivors = self.survivors();
        lab.await_all(&survivors);
        lab.assert_intact(&survivors);
        lab.assert_gone(&stack()[survivors.len()..]);

        if survivors != stack() {
            assert!(lab.api.list("v1", "Pod", NS).is_empty());
        }
    }
}

/// Sends the signal once the proxy holds a write back. A run with fewer writes ends by itself.
fn run_and_cut_off(lab: &Lab, proxy: &Proxy, words: &str, signal: &str) -> Outcome {
    let mut run = lab.begin(words);
    wait_until("it ends or is held", || proxy.is_holding() || run.has_ended());
    run.signal(signal);

    let outcome = run.finish();
    assert!(matches!(outcome.code, None | Some(0 | 130)), "{}", outcome.transcript());
    outcome
}

fn run_side_by_side(lab: &Lab, words: &str, copies: usize) {
    let runs: Vec<_> = (0..copies).map(|_| lab.begin(words)).collect();
    for run in runs {
        run.finish().ok();
    }
}

fn play(lab: &Lab, proxy: &Proxy, seed: u64) {
    let before = lab.census();
    let mut random = fastrand::Rng::with_seed(seed);
    let work = Work::ALL[seed as usize % Work::ALL.len()];
    let words = format!("{} --yes --timeout=200s {}", work.prepare(lab), proxy.flag);

    let page = if random.bool() { Some(3) } else { None };
    let schedule = Schedule { seed, faults: FAULTS.into(), page, ..Schedule::default() };
    // Over 80 seeds, each kind of work is cut off at each of its first 16 writes.
    let write = 1 + (seed as usize / Work::ALL.len() * 5) % 16;
    let signal = if random.u8(..3) == 0 { "INT" } else { "KILL" };
    eprintln!("seed {seed}: {work:?}, {signal} at write {write}");

    proxy.set(Schedule { hold_write: Some(write), ..schedule.clone() });
    let was_cut_off = run_and_cut_off(lab, proxy, &words, signal).code != Some(0);

    // Half of the applies that were cut off are not resumed. What they made must be in the record all the same.
    if was_cut_off && work == Work::Apply && random.bool() {
        lab.delete("app --ignore-not-found").ok();
        lab.assert_as_before(&before);
        return;
    }

    if was_cut_off {
        proxy.set(schedule);
        run_side_by_side(lab, &words, random.usize(1..3));
    }
    work.assert_done(lab);

    // However often the work was cut off, the latest backup has all that it deleted.
    if work.survivors() != stack() {
        lab.unwind("restore --yes").ok();
        Work::Restore.assert_done(lab);
    }
    lab.delete(if work == Work::DeleteHelmRelease { "helm:app" } else { "app" }).ok();
    lab.assert_gone(&stack());
    lab.assert_as_before(&before);
}

#[test]
fn the_same_command_finishes_the_job_whatever_happens() {
    let seeds = std::env::var("UNWIND_FAULT_SEEDS").unwrap_or("0..10".into());
    let (from, to) = seeds.split_once("..").unwrap();
    let lab = lab_with_strict_operator();
    let proxy = Proxy::start(&lab);

    for seed in from.parse().unwrap()..to.parse().unwrap() {
        play(&lab, &proxy, seed);
    }
}

#[test]
fn a_run_outlasts_a_stalled_connection_and_a_restart_of_the_server() {
    let lab = lab_with_strict_operator();
    let proxy = Proxy::start(&lab);
    let before = lab.census();
    let slow = config_map(NS, "slow").step(3).held(HOLD);
    lab.apply("app", &joined(&stack(), from_ref(&slow))).ok();

    let delete = lab.begin(&format!("delete app --yes --timeout=200s {}", proxy.flag));
    lab.await_terminating(&slow);
    proxy.set(Schedule { faults: vec![(Fault::Stall, 1.0)], ..Schedule::default() });
    wait_until("a request stalls", || proxy.requests() > 0);
    proxy.set(Schedule { latency: Duration::from_millis(1), ..Schedule::default() });
    lab.restart_server();
    until("the server accepts writes", || lab.api.patch(&slow, json!({"metadata": {"finalizers": null}})));

    delete.finish().ok();
    lab.assert_as_before(&before);
}
