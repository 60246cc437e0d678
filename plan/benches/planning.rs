//! Times the planner alone, over all of its attempts, without the time that answering its reads takes.

#[path = "../tests/planner/world.rs"]
#[allow(dead_code)]
mod world;

use std::cell::Cell;
use std::time::{Duration, Instant};

use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::model::target::Target;
use kube_unwind_plan::teardown::{self, Request};
use serde_json::json;
use unwind_testkit::objects::*;
use world::{World, live};

/// One operator, and for every ten objects: a workload with its pod, two finalized resources, and configuration.
fn cluster(size: usize) -> World {
    let (mut members, mut pods) =
        ([&[crd(CLOUD, "Bucket")][..], &operator("default", "buckets", CLOUD_GROUP)].concat(), Vec::new());
    for number in 0..size / 10 {
        let (home, name) = (format!("team-{}", number / 100), |part: usize| format!("app-{number}-{part}"));
        members.extend((number % 100 == 0).then(|| namespace(&home)));
        let mounts = json!({"volumes": [{"secret": {"secretName": name(0)}}]});
        let workload = workload("StatefulSet", &home, &name(0)).pods(mounts.clone()).step(1);
        pods.push(pod(&home, &name(0)).with(json!({"spec": mounts})).owned_by(&live(&workload)));
        members.push(workload);
        members.extend((0..2).map(|part| {
            bucket(&home, &name(part)).held(CLEAN_UP).step(2).with(json!({"spec": {"secretRef": {"name": name(part)}}}))
        }));
        members.extend((0..3).flat_map(|part| [secret(&home, &name(part)), config_map(&home, &name(part))]));
    }
    World::default().release("app", &members).with(&pods)
}

fn main() {
    let request = Request { targets: vec![Target::parse("app", "default").unwrap()], ..Request::default() };
    for size in [10_000, 30_000, 100_000] {
        let spent = Cell::new(Duration::ZERO);
        let plan = cluster(size).ask(|view| {
            let began = Instant::now();
            let plan = teardown::plan(view, &request, &Progress::default());
            spent.set(spent.get() + began.elapsed());
            plan
        });
        println!("planning {:6} objects  {:.2} s", plan.unwrap().nodes.len(), spent.get().as_secs_f64());
    }
}
