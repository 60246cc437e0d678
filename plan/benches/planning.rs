//! Times the planner alone, over all of its attempts, without the time that answering its reads takes.

#[path = "../tests/planner/world.rs"]
#[allow(dead_code)]
mod world;

use std::cell::Cell;
use std::time::{Duration, Instant};

use kube_unwind_plan::model::progress::Progress;

use serde_json::json;
use unwind_testkit::objects::{
    Build, CLEAN_UP, CLOUD, CLOUD_GROUP, bucket, config_map, crd, namespace, operator, pod, secret, workload,
};

use crate::world::{NS, World, app, live, request};

/// Ten objects are one application, and a hundred applications share a namespace.
const OBJECTS_PER_APPLICATION: usize = 10;
const APPLICATIONS_PER_NAMESPACE: usize = 100;

/// One operator, and for each application a workload with its pod, two finalized resources, and configuration.
fn large_release(size: usize) -> World {
    let mut members = vec![crd(CLOUD, "Bucket")];
    members.extend(operator(NS, "buckets", CLOUD_GROUP));
    let mut pods = Vec::new();

    for number in 0..size / OBJECTS_PER_APPLICATION {
        let home = format!("team-{}", number / APPLICATIONS_PER_NAMESPACE);
        if number % APPLICATIONS_PER_NAMESPACE == 0 {
            members.push(namespace(&home));
        }

        let names = [0, 1, 2].map(|part| format!("app-{number}-{part}"));
        let mounts = json!({"volumes": [{"secret": {"secretName": names[0]}}]});
        let owner = workload("StatefulSet", &home, &names[0]).pods(mounts.clone()).step(1);
        pods.push(pod(&home, &names[0]).with(json!({"spec": mounts})).owned_by(&live(&owner)));
        members.push(owner);

        for name in &names[..2] {
            members
                .push(bucket(&home, name).held(CLEAN_UP).step(2).with(json!({"spec": {"secretRef": {"name": name}}})));
        }
        for name in &names {
            members.extend([secret(&home, name), config_map(&home, name)]);
        }
    }
    app(&members).with(&pods)
}

fn main() {
    for target in ["app", "cluster:"] {
        let request = request(target);
        for size in [10_000, 30_000, 100_000] {
            let spent = Cell::new(Duration::ZERO);
            let plan = large_release(size).ask(|view| {
                let began = Instant::now();
                let plan = world::verified_plan(view, &request, &Progress::default());
                spent.set(spent.get() + began.elapsed());
                plan
            });
            println!("planning {target:8} {:6} objects  {:.2} s", plan.unwrap().nodes.len(), spent.get().as_secs_f64());
        }
    }
}
