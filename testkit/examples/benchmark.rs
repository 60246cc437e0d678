//! Times unwind beside the same requests sent raw and beside Helm, and measures memory, requests and round trips.
//!
//! Name some of `planning small wide deep huge crowded kinds bulky previews undelete guard far`, or none for all.

use std::path::Path;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use unwind_testkit::objects::{
    Build, CLOUD, CLOUD_GROUP, HOLD, bucket, config_map, crd, deployment, namespace, object, operator, secret, service,
};
use unwind_testkit::process::{build_unwind, cargo};
use unwind_testkit::proxy::{Proxy, Schedule};
use unwind_testkit::tools::Tool;
use unwind_testkit::{Lab, is_terminating, wait_until};

const PARTS: [&str; 12] =
    ["planning", "small", "wide", "deep", "huge", "crowded", "kinds", "bulky", "previews", "undelete", "guard", "far"];
const NS: &str = "default";
const RAW_CONNECTIONS: usize = 16;
const ROUNDS: usize = 3;

fn main() {
    let asked: Vec<String> = std::env::args().skip(1).collect();
    assert!(asked.iter().all(|name| PARTS.contains(&name.as_str())), "the parts are {PARTS:?}");

    let unwind = build_unwind("release");
    for part in PARTS {
        if asked.is_empty() || asked.iter().any(|name| name == part) {
            run_part(part, &unwind);
        }
    }
}

fn run_part(part: &str, unwind: &Path) {
    if part == "planning" {
        let status = cargo().args(["bench", "-q", "--bench", "planning"]).status().expect("cargo starts");
        assert!(status.success());
        return;
    }

    let lab = Lab::start(unwind);
    match part {
        "small" => compare(&lab, part, &small_app(), Baseline::RawAndHelm),
        "wide" => compare(&lab, part, &plain_objects(2000, "item"), Baseline::RawAndHelm),
        "deep" => {
            start_finalizer_controller(&lab);
            compare(&lab, part, &eight_steps(), Baseline::Raw);
        }
        "huge" => compare(&lab, part, &plain_objects(20_000, "item"), Baseline::Raw),
        "crowded" => {
            apply_raw(&lab, &plain_objects(50_000, "other"));
            measure_in_a_crowd(&lab);
        }
        "kinds" => count_requests_with_many_kinds(&lab),
        "bulky" => measure_beside_large_annotations(&lab),
        "previews" => measure_previews(&lab),
        "undelete" => measure_undelete(&lab),
        "guard" => measure_guard(&lab),
        "far" => {
            start_finalizer_controller(&lab);
            measure_with_latency(&lab);
        }
        _ => unreachable!("{part} is not a part"),
    }
}

fn small_app() -> Vec<Value> {
    let mut objects = Vec::new();
    for number in 0..5 {
        let name = format!("app-{number}");
        objects.extend([config_map(NS, &name), secret(NS, &name), service(NS, &name), deployment(NS, &name)]);
    }
    objects
}

fn plain_objects(count: usize, prefix: &str) -> Vec<Value> {
    let mut objects = Vec::new();
    for number in 0..count / 2 {
        let name = format!("{prefix}-{number}");
        objects.extend([config_map(NS, &name), secret(NS, &name)]);
    }
    objects
}

/// Each step has five objects with a finalizer.
fn eight_steps() -> Vec<Value> {
    (0..40).map(|number| config_map(NS, &format!("item-{number}")).step(number / 5).held(HOLD)).collect()
}

fn start_finalizer_controller(lab: &Lab) {
    lab.every(|api| {
        for object in api.select("v1", "ConfigMap", NS, "limit=50") {
            if is_terminating(&object) {
                api.remove_finalizer(&object, HOLD);
            }
        }
    });
}

/// What unwind is compared with.
#[derive(Clone, Copy, PartialEq)]
enum Baseline {
    Raw,
    RawAndHelm,
}

/// What each round measured for one verb.
#[derive(Default)]
struct Samples {
    unwind_seconds: Vec<f64>,
    peak_mib: Vec<f64>,
    raw_seconds: Vec<f64>,
    helm_seconds: Vec<f64>,
}

impl Samples {
    fn add(&mut self, usage: Usage) {
        self.unwind_seconds.push(usage.seconds);
        self.peak_mib.push(usage.peak_mib);
    }

    fn print(&self, part: &str, verb: &str) {
        let unwind = median(&self.unwind_seconds);
        let memory = median(&self.peak_mib);
        let raw = median(&self.raw_seconds);
        print!("{part:7} {verb:7} {unwind:6.2} s  peak {memory:4.0} MiB  raw {raw:6.2} s");

        if !self.helm_seconds.is_empty() {
            print!("  Helm {:6.2} s", median(&self.helm_seconds));
        }
        println!();
    }
}

fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[sorted.len() / 2]
}

fn compare(lab: &Lab, part: &str, objects: &[Value], baseline: Baseline) {
    let file = lab.file(objects);
    let mut apply = Samples::default();
    let mut delete = Samples::default();
    let mut restore = Samples::default();

    for _ in 0..ROUNDS {
        apply.add(measure(lab, &format!("apply app -f {file}")));
        delete.add(measure(lab, "delete app --yes"));

        restore.add(measure(lab, "restore --yes"));
        lab.unwind("delete app --yes --no-backup").ok();

        apply.raw_seconds.push(seconds_for(|| apply_raw(lab, objects)));
        delete.raw_seconds.push(seconds_for(|| delete_raw(lab, objects)));
        await_no_pods(lab);

        if baseline == Baseline::RawAndHelm {
            let install = format!("install app {}", lab.chart(objects));
            apply.helm_seconds.push(seconds_for(|| lab.tool(Tool::Helm4, &install).ok()));
            delete.helm_seconds.push(seconds_for(|| lab.tool(Tool::Helm4, "uninstall app --wait").ok()));
            await_no_pods(lab);
        }
    }

    apply.print(part, "apply");
    delete.print(part, "delete");
    restore.raw_seconds = apply.raw_seconds;
    restore.print(part, "restore");
}

fn measure_with_latency(lab: &Lab) {
    let proxy = Proxy::start(lab);
    for (part, objects) in [("small", small_app()), ("wide", plain_objects(2000, "item")), ("deep", eight_steps())] {
        for (verb, flags) in [("apply", format!("-f {}", lab.file(&objects))), ("delete", "--yes".into())] {
            proxy.set(Schedule { latency: Duration::from_millis(50), ..Schedule::default() });
            let seconds = measure(lab, &format!("{verb} app {flags} {}", proxy.flag)).seconds;

            let requests = proxy.requests();
            let trips = proxy.round_trips();
            println!("{part:7} {verb:6} {seconds:6.2} s with 50 ms added  {requests} requests  {trips} round trips");
        }
    }
}

fn many_crds() -> Vec<Value> {
    (0..300).map(|number| crd(&format!("group{}.unwind.test/v1", number / 10), &format!("Thing{number}x"))).collect()
}

fn measure_in_a_crowd(lab: &Lab) {
    let mut delete = Samples::default();
    for _ in 0..ROUNDS {
        lab.apply("app", &small_app()).ok();
        delete.add(measure(lab, "delete app --yes"));
        delete.raw_seconds.push(seconds_for(|| {
            in_parallel(&[json!("configmaps"), json!("secrets")], |plural| {
                lab.api.fetch_metadata(&format!("/api/v1/namespaces/{NS}/{}", plural.as_str().unwrap()));
            });
        }));
    }
    delete.print("crowded", "delete");

    lab.create(&many_crds());
    let usage = measure(lab, "leftovers");
    let proxy = Proxy::start(lab);
    lab.unwind(&format!("leftovers {}", proxy.flag)).ok();
    println!("crowded leftovers {:.2} s  peak {:.0} MiB  {} requests", usage.seconds, usage.peak_mib, proxy.requests());
}

fn count_requests_with_many_kinds(lab: &Lab) {
    let namespaces = ["a", "b", "c", "d"];
    lab.create(&many_crds());
    lab.create(&namespaces.map(namespace));
    let proxy = Proxy::start(lab);

    for objects in [vec![config_map(NS, "a")], namespaces.map(|name| config_map(name, "a")).to_vec()] {
        // The first run fills the server's caches.
        for _ in 0..2 {
            lab.apply("app", &objects).ok();
            proxy.set(Schedule::default());
            lab.delete(&format!("app {}", proxy.flag)).ok();
        }
        println!("kinds   delete in {} namespaces  {} requests", objects.len(), proxy.requests());
    }

    let gate = config_map(NS, "gate").held(HOLD);
    lab.apply("app", std::slice::from_ref(&gate)).ok();
    let run = lab.begin(&format!("delete app --yes {}", proxy.flag));
    lab.await_terminating(&gate);
    std::thread::sleep(Duration::from_secs(8));
    proxy.set(Schedule::default());
    std::thread::sleep(Duration::from_secs(20));
    println!("kinds   a wait of 20 s  {} requests", proxy.requests());
    lab.clear_finalizers(&gate);
    run.finish().ok();
}

fn measure_beside_large_annotations(lab: &Lab) {
    let text = "x".repeat(100_000);
    let others: Vec<Value> =
        (0..1000).map(|number| config_map(NS, &format!("other-{number}")).noted("text", &text)).collect();
    apply_raw(lab, &others);
    lab.apply("app", &plain_objects(20, "item")).ok();

    let usage = measure(lab, "delete app --yes");
    println!("bulky   delete  {:.2} s  peak {:.0} MiB", usage.seconds, usage.peak_mib);
}

fn measure_previews(lab: &Lab) {
    for count in [1, 20] {
        for name in (0..count).map(|number| format!("pr-{number}")) {
            lab.create(&[namespace(&name).labelled("env", "preview")]);
            let members = [deployment(&name, "web"), service(&name, "web"), config_map(&name, "web")];
            lab.apply(&format!("web -n {name}"), &members).ok();
        }
        let usage = measure(lab, "delete namespace -l env=preview --include all,releases --yes");
        println!("previews {count:2}  {:.2} s", usage.seconds);
    }
}

/// A dry run ends when the backup is saved. Other objects are written all the time, at 500 a second if the server can.
fn measure_undelete(lab: &Lab) {
    let objects: Vec<Value> = plain_objects(2000, "item")
        .into_iter()
        .map(|object| object.with(json!({"metadata": {"namespace": "prod"}})))
        .collect();
    let noise: Vec<Value> = (0..4).map(|number| config_map(NS, &format!("noise-{number}"))).collect();
    lab.create(&[&[namespace("prod")], &noise[..]].concat());
    apply_raw(lab, &objects);
    lab.api.delete(&namespace("prod"));
    lab.await_gone(&namespace("prod"));
    let usage = measure(lab, "undelete namespace/prod --dry-run");
    println!("undelete saved when quiet  {:.2} s  peak {:.0} MiB", usage.seconds, usage.peak_mib);

    let (began, writes, is_over) = (Instant::now(), AtomicUsize::new(0), AtomicBool::new(false));
    let keep_writing = |object: &Value| {
        while !is_over.load(Ordering::Relaxed) {
            let number = writes.fetch_add(1, Ordering::Relaxed);
            lab.api.patch(object, json!({"data": {"count": number.to_string()}}));
            std::thread::sleep((Duration::from_millis(2) * number as u32).saturating_sub(began.elapsed()));
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(|| in_parallel(&noise, keep_writing));
        std::thread::sleep(Duration::from_secs(30));
        let seconds = measure(lab, "undelete namespace/prod --dry-run").seconds;
        let rate = writes.load(Ordering::Relaxed) as f64 / began.elapsed().as_secs_f64();
        println!("undelete saved beside {rate:.0} writes a second  {seconds:.2} s");
        is_over.store(true, Ordering::Relaxed);
    });
}

/// The time of an answer is the API server's own measure of its webhook.
fn measure_guard(lab: &Lab) {
    let crowd: usize = std::env::var("UNWIND_BENCH_OBJECTS").map_or(100_000, |count| count.parse().unwrap());
    lab.create(&many_crds());
    lab.create(&[namespace("guard"), crd(CLOUD, "Bucket")]);
    lab.create(&operator(NS, "buckets", CLOUD_GROUP));
    let blockers: Vec<Value> = (0..crowd / 10).map(|number| bucket(NS, &format!("b-{number}")).held(HOLD)).collect();
    apply_raw(lab, &[blockers, plain_objects(crowd * 9 / 10, "other")].concat());

    let unrelated = plain_objects(2000, "item");
    let delete_unrelated = || {
        apply_raw(lab, &unrelated);
        seconds_for(|| delete_raw(lab, &unrelated))
    };
    let without = median(&[(); ROUNDS].map(|()| delete_unrelated()));

    let address = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let proxy = Proxy::start(lab);
    let guard = lab.begin(&format!("guard -n guard --listen={address} --url=https://{address} {}", proxy.flag));
    let configuration = object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", "unwind-guard");
    wait_until("it has read the cluster", || lab.api.get(&configuration).is_some());
    std::thread::sleep(Duration::from_secs(15));
    let with = median(&[(); ROUNDS].map(|()| delete_unrelated()));

    for _ in 0..500 {
        assert!(lab.api.delete_dry_run(&deployment(NS, "buckets")).is_success());
    }
    let metrics = lab.tool(Tool::Kubectl, "get --raw /metrics").ok().stdout;
    let is_wanted = |line: &&str| {
        line.contains("admission_duration_seconds_bucket{name=\"order.guard") && line.contains("le=\"0.005\"")
    };
    let quick = metrics.lines().find(is_wanted).and_then(|line| line.rsplit(' ').next()).unwrap();

    proxy.set(Schedule::default());
    std::thread::sleep(Duration::from_secs(30));
    println!("guard   2,000 deletions {with:.2} s, and {without:.2} s without it  {quick} of 500 answers in 5 ms");
    println!(
        "guard   peak {:.0} MiB  {} requests in 30 idle seconds",
        peak_resident_mib(guard.id()).unwrap_or(f64::NAN),
        proxy.requests()
    );
}

fn await_no_pods(lab: &Lab) {
    wait_until("the pods are gone", || lab.api.list("v1", "Pod", NS).is_empty());
}

fn seconds_for<T>(work: impl FnOnce() -> T) -> f64 {
    let began = Instant::now();
    work();
    began.elapsed().as_secs_f64()
}

/// What one run of unwind needed.
struct Usage {
    seconds: f64,
    /// It is NaN on a system without /proc.
    peak_mib: f64,
}

fn measure(lab: &Lab, words: &str) -> Usage {
    let began = Instant::now();
    let mut run = lab.begin(words);
    let mut peak_mib = f64::NAN;
    while !run.has_ended() {
        if let Some(mib) = peak_resident_mib(run.id()) {
            peak_mib = mib;
        }
        std::thread::sleep(Duration::from_millis(4));
    }

    let seconds = began.elapsed().as_secs_f64();
    run.finish().ok();
    Usage { seconds, peak_mib }
}

fn peak_resident_mib(process: u32) -> Option<f64> {
    let status = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
    let value = status.lines().find_map(|line| line.strip_prefix("VmHWM:"))?;
    let kib: f64 = value.trim_end_matches("kB").trim().parse().ok()?;
    Some(kib / 1024.0)
}

fn apply_raw(lab: &Lab, objects: &[Value]) {
    in_parallel(objects, |object| {
        lab.api.apply(object).unwrap();
    });
}

/// Deletes the last step first. If there are several steps, it waits for each.
fn delete_raw(lab: &Lab, objects: &[Value]) {
    let steps: Vec<_> = objects.chunk_by(|a, b| a["metadata"]["annotations"] == b["metadata"]["annotations"]).collect();
    for step in steps.iter().rev() {
        in_parallel(step, |object| {
            lab.api.delete(object).unwrap();
        });
        while steps.len() > 1 && !step.iter().all(|object| lab.api.is_absent(object)) {
            std::thread::sleep(Duration::from_millis(5));
        }
    }
}

fn in_parallel(objects: &[Value], send: impl Fn(&Value) + Sync) {
    let next = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        for _ in 0..RAW_CONNECTIONS {
            scope.spawn(|| {
                while let Some(object) = objects.get(next.fetch_add(1, Ordering::Relaxed)) {
                    send(object);
                }
            });
        }
    });
}
