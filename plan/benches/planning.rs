//! Times the planner alone, over all of its attempts, without the time that answering its reads takes.

#[path = "../tests/planner/world.rs"]
#[allow(dead_code)]
mod world;

use std::cell::Cell;
use std::time::{Duration, Instant};

use kube_unwind_plan::graph::{Effort, Graph};
use kube_unwind_plan::k8s::identity::ObjectRef;
use kube_unwind_plan::k8s::object::{Depth, Object};
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::model::rules::Rules;
use kube_unwind_plan::snapshot::read::{Answer, Read};
use kube_unwind_plan::snapshot::{Snapshot, view};
use serde_json::json;
use unwind_testkit::objects::{
    Build, CLEAN_UP, CLOUD, CLOUD_GROUP, bucket, claim, config_map, crd, namespace, operator, pod, secret, service,
    volume, workload,
};

use crate::world::{NS, World, app, live, request};

/// Ten objects are one application, and a hundred applications share a namespace.
const OBJECTS_PER_APPLICATION: usize = 10;
const APPLICATIONS_PER_NAMESPACE: usize = 100;

/// One operator, and for each application a workload with its pod, PVC and volume, two finalized resources, and
/// configuration.
fn large_release(size: usize) -> World {
    let mut members = vec![crd(CLOUD, "Bucket")];
    members.extend(operator(NS, "buckets", CLOUD_GROUP));
    let mut unlisted = Vec::new();

    for number in 0..size / OBJECTS_PER_APPLICATION {
        let home = format!("team-{}", number / APPLICATIONS_PER_NAMESPACE);
        if number % APPLICATIONS_PER_NAMESPACE == 0 {
            members.push(namespace(&home));
        }

        let names = [0, 1].map(|part| format!("app-{number}-{part}"));
        let mounts = json!({"volumes": [{"secret": {"secretName": names[0]}}, {"persistentVolumeClaim": {"claimName": names[0]}}]});
        let owner = workload("StatefulSet", &home, &names[0]).pods(mounts.clone()).step(1);
        unlisted.push(pod(&home, &names[0]).with(json!({"spec": mounts})).owned_by(&live(&owner)));
        members.push(owner);

        for name in &names {
            members
                .push(bucket(&home, name).held(CLEAN_UP).step(2).with(json!({"spec": {"secretRef": {"name": name}}})));
        }
        for name in &names {
            members.push(secret(&home, name));
        }
        let pvc = claim(&home, &names[0]).with(json!({"spec": {"volumeName": names[0]}}));
        unlisted.push(volume(&names[0], &pvc, "Delete"));
        members.extend([pvc, config_map(&home, &names[0]), service(&home, &names[0])]);
    }
    app(&members).with(&unlisted)
}

/// Takes each object into the snapshot and its graph a second time, as a watch event would.
fn time_events(world: &World) {
    let events = || {
        let parse = |id: &ObjectRef, json| Object::parse(&id.kind, json, Depth::Full).unwrap();
        Vec::from_iter(
            world
                .objects
                .iter()
                .map(|(id, json)| (Read::Get(id.clone(), Depth::Full), Answer::Objects(vec![parse(id, json)]))),
        )
    };
    let mut snapshot = Snapshot::default();
    view::attempt(&snapshot, |view| drop(Graph::new(view, &Rules::default(), Default::default(), Effort::Everything)));

    for round in ["adding", "changing"] {
        let events = events();
        let began = Instant::now();
        for (read, answer) in events {
            snapshot.absorb(read, answer);
        }
        println!(
            "{round:8} one of {} objects  {:.1?}",
            world.objects.len(),
            began.elapsed() / world.objects.len() as u32
        );
    }
}

fn main() {
    time_events(&large_release(100_000));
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
