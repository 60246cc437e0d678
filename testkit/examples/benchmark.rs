//! Times unwind beside the same requests sent raw and beside Helm, and measures memory, requests and round trips.
//!
//! Name some of `planning small wide deep huge crowded far`, or none for all.

use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use serde_json::Value;
use unwind_testkit::objects::*;
use unwind_testkit::process::build_unwind;
use unwind_testkit::proxy::{Proxy, Schedule};
use unwind_testkit::tools::Tool;
use unwind_testkit::{Lab, is_terminating, until};

const NS: &str = "default";
const RAW_CONNECTIONS: usize = 16;
const ROUNDS: usize = 3;

fn small() -> Vec<Value> {
    (0..5).flat_map(|n| [config_map, secret, service, deployment].map(|make| make(NS, &format!("app-{n}")))).collect()
}

fn plain(count: usize, prefix: &str) -> Vec<Value> {
    (0..count / 2).flat_map(|n| [config_map, secret].map(|make| make(NS, &format!("{prefix}-{n}")))).collect()
}

fn deep() -> Vec<Value> {
    (0..40).map(|n| config_map(NS, &format!("item-{n}")).step(n / 5).held(HOLD)).collect()
}

fn raw(objects: &[Value], send: impl Fn(&Value) + Sync) {
    let next = AtomicUsize::new(0);
    let work = || std::iter::from_fn(|| objects.get(next.fetch_add(1, Ordering::Relaxed))).for_each(&send);
    std::thread::scope(|scope| (0..RAW_CONNECTIONS).for_each(|_| _ = scope.spawn(work)));
}

fn timed<T>(work: impl FnOnce() -> T) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

/// Seconds, and peak resident memory in MiB where /proc shows it.
fn measure(lab: &Lab, words: &str) -> (f64, f64) {
    let (began, mut run, mut peak) = (Instant::now(), lab.begin(words), f64::NAN);
    while !run.has_ended() {
        let status = std::fs::read_to_string(format!("/proc/{}/status", run.id())).unwrap_or_default();
        let kib = status
            .lines()
            .find_map(|line| line.strip_prefix("VmHWM:")?.trim_end_matches("kB").trim().parse::<f64>().ok());
        peak = kib.map_or(peak, |kib| kib / 1024.0);
        std::thread::sleep(Duration::from_millis(4));
    }
    let seconds = began.elapsed().as_secs_f64();
    run.finish().ok();
    (seconds, peak)
}

fn median(runs: &[[f64; 8]], column: usize) -> f64 {
    let mut values: Vec<_> = runs.iter().map(|run| run[column]).collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn compare(lab: &Lab, name: &str, objects: &[Value], with_helm: bool) {
    let (file, chart) = (lab.file(objects), with_helm.then(|| lab.chart(objects)));
    let settle = || until("the pods are gone", || lab.api.list("v1", "Pod", NS).is_empty().then_some(()));
    let round = |_| {
        let (apply, delete) = (measure(lab, &format!("apply app -f {file}")), measure(lab, "delete app --yes"));
        let raw_apply = timed(|| raw(objects, |object| _ = lab.api.apply(object).unwrap()));
        let raw_delete = timed(|| {
            for step in objects.chunk_by(|a, b| a["metadata"]["annotations"] == b["metadata"]["annotations"]).rev() {
                raw(step, |object| _ = lab.api.delete(object).unwrap());
                while step.len() < objects.len() && !step.iter().all(|object| lab.api.is_absent(object)) {
                    std::thread::sleep(Duration::from_millis(5));
                }
            }
        });
        settle();
        let helm = |words: String| timed(|| lab.tool(Tool::Helm4, &words).ok());
        let helm = chart.as_ref().map_or((f64::NAN, f64::NAN), |chart| {
            (helm(format!("install app {chart}")), helm("uninstall app --wait".into()))
        });
        settle();
        [apply.0, raw_apply, helm.0, apply.1, delete.0, raw_delete, helm.1, delete.1]
    };
    let runs: Vec<_> = (0..ROUNDS).map(round).collect();
    for (verb, first) in [("apply", 0), ("delete", 4)] {
        let [ours, raw, helm, memory] = [0, 1, 2, 3].map(|offset| median(&runs, first + offset));
        let helm = if with_helm { format!("  Helm {helm:6.2} s") } else { String::new() };
        println!("{name:7} {verb:6} {ours:6.2} s  peak {memory:4.0} MiB  raw {raw:6.2} s{helm}");
    }
}

fn far(lab: &Lab) {
    let proxy = Proxy::start(lab);
    for (name, objects) in [("small", small()), ("wide", plain(2000, "item")), ("deep", deep())] {
        for words in [format!("apply app -f {}", lab.file(&objects)), "delete app --yes".into()] {
            proxy.set(Schedule { latency: Duration::from_millis(50), ..Schedule::default() });
            let (seconds, _) = measure(lab, &format!("{words} {}", proxy.flag));
            let (verb, requests, trips) = (words.split(' ').next().unwrap(), proxy.requests(), proxy.round_trips());
            println!("{name:7} {verb:6} {seconds:6.2} s with 50 ms added  {requests} requests  {trips} round trips");
        }
    }
}

fn main() {
    let (asked, unwind) = (std::env::args().skip(1).collect::<Vec<_>>(), build_unwind(true));
    let parts = ["planning", "small", "wide", "deep", "huge", "crowded", "far"];
    assert!(asked.iter().all(|name| parts.contains(&&**name)), "the parts are {parts:?}");
    for name in parts.into_iter().filter(|name| asked.is_empty() || asked.iter().any(|asked| asked == name)) {
        if name == "planning" {
            let cargo = std::env::var_os("CARGO").unwrap_or("cargo".into());
            assert!(
                Command::new(cargo)
                    .args(["bench", "-q", "--bench", "planning"])
                    .status()
                    .expect("cargo starts")
                    .success()
            );
            continue;
        }
        let lab = Lab::start(&unwind);
        if matches!(name, "deep" | "far") {
            let dying = |api: &unwind_testkit::Api| {
                api.select("v1", "ConfigMap", NS, "limit=50").into_iter().filter(is_terminating)
            };
            lab.every(move |api| dying(api).for_each(|object| _ = api.set_finalizer(&object, HOLD, false)));
        }
        match name {
            "small" => compare(&lab, name, &small(), true),
            "wide" => compare(&lab, name, &plain(2000, "item"), true),
            "deep" => compare(&lab, name, &deep(), false),
            "huge" => compare(&lab, name, &plain(20_000, "item"), false),
            "crowded" => {
                raw(&plain(50_000, "other"), |object| _ = lab.api.apply(object).unwrap());
                compare(&lab, name, &small(), false);
            }
            _ => far(&lab),
        }
    }
}
