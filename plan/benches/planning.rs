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
use kube_unwind_plan::model::release::ReleaseId;
use kube_unwind_plan::model::rules::Rules;
use kube_unwind_plan::snapshot::read::{Answer, Read};
use kube_unwind_plan::snapshot::{Snapshot, view};
use kube_unwind_plan::util::encoding::base64;
use serde_json::{Value, json};
use unwind_testkit::objects::{
    Build, CLEAN_UP, CLOUD, CLOUD_GROUP, bucket, claim, config_map, crd, namespace, object, operator, pod, secret,
    service, volume, workload,
};
use unwind_testkit::{flux, name_of};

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

/// A world with so many of something, and the request that takes them all.
type Growing = fn(usize) -> (World, String);

fn small_app(home: &str, name: &str) -> Vec<Value> {
    let mounts = json!({"volumes": [{"secret": {"secretName": name}}]});
    vec![workload("Deployment", home, name).pods(mounts), service(home, name), secret(home, name)]
}

fn releases(count: usize) -> (World, String) {
    let names = Vec::from_iter((0..count).map(|number| format!("app-{number}")));
    let add = |world: World, name: &String| world.release(ReleaseId::new(NS, name), &small_app(NS, name));
    (names.iter().fold(World::default(), add), names.join(" "))
}

fn previews(count: usize) -> (World, String) {
    let (mut world, mut words) = (World::default(), "--include=all --include=releases -l".to_owned());
    for home in (0..count).map(|number| format!("pr-{number}")) {
        world = world.with(&[namespace(&home)]).release(ReleaseId::new(&home, "web"), &small_app(&home, "web"));
        words += &format!(" namespace/{home}");
    }
    (world, words)
}

fn volumes(count: usize) -> (World, String) {
    let names = (0..count).map(|number| format!("data-{number}"));
    let pvcs = Vec::from_iter(names.map(|name| claim(NS, &name).with(json!({"spec": {"volumeName": name}}))));
    let disks = Vec::from_iter(pvcs.iter().map(|pvc| volume(name_of(pvc), pvc, "Delete")));
    (app(&pvcs).with(&disks), "app --hold-volumes".into())
}

/// Half are Helm's and half are Flux's.
fn installations(count: usize) -> (World, String) {
    let mut objects = Vec::new();
    for name in (0..count / 2).map(|number| format!("app-{number}")) {
        let members = small_app(NS, &name);
        objects.extend(members.iter().map(|member| flux::member_of(&name, member)));
        objects.push(flux::kustomization(&name, &members));

        let members = small_app(&name, &name);
        let manifest: String = members.iter().map(|member| format!("---\n{member}\n")).collect();
        let release = json!({"name": name, "namespace": name, "info": {"status": "deployed"}, "manifest": manifest});
        let labels = json!({"owner": "helm", "name": name, "status": "deployed", "version": "1"});
        let data = json!({"release": base64(base64(release.to_string().as_bytes()).as_bytes())});
        let record = json!({"type": "helm.sh/release.v1", "metadata": {"labels": labels}, "data": data});
        objects.extend([namespace(&name), object("v1", "Secret", &name, "v1").with(record)]);
        objects.extend(members.into_iter().map(|member| {
            let marks = json!({"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": name});
            member.labelled("app.kubernetes.io/managed-by", "Helm").with(json!({"metadata": {"annotations": marks}}))
        }));
    }
    (World::default().with(&objects), "cluster:".into())
}

/// Returns the number of nodes, and the seconds.
fn time_planning(world: &World, words: &str) -> (usize, f64) {
    let (request, spent) = (request(words), Cell::new(Duration::ZERO));
    let plan = world.ask(|view| {
        let began = Instant::now();
        let plan = world::verified_plan(view, &request, &Progress::default());
        spent.set(spent.get() + began.elapsed());
        plan
    });
    (plan.unwrap().nodes.len(), spent.get().as_secs_f64())
}

/// Name parts to run only those.
fn main() {
    let asked = Vec::from_iter(std::env::args().skip(1).filter(|word| !word.starts_with('-')));
    let is_asked = |part: &str| asked.is_empty() || asked.iter().any(|word| word == part);

    let growing: [(&str, Growing); 4] =
        [("releases", releases), ("previews", previews), ("volumes", volumes), ("installations", installations)];
    for (part, make) in growing.into_iter().filter(|(part, _)| is_asked(part)) {
        let [(_, few), (nodes, many)] = [200, 2000].map(make).map(|(world, words)| time_planning(&world, &words));
        println!("planning 200 {part:13} {few:.3} s  2,000 with {nodes} objects {many:.3} s  {:.1} times", many / few);
    }
    if is_asked("events") {
        time_events(&large_release(100_000));
    }
    for target in ["app", "cluster:"].into_iter().filter(|target| is_asked(target)) {
        for size in [10_000, 30_000, 100_000] {
            let (nodes, seconds) = time_planning(&large_release(size), target);
            println!("planning {target:8} {nodes:6} objects  {seconds:.2} s");
        }
    }
}
