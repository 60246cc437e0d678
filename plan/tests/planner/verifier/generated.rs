//! Clusters made from a seed, each planned for any kind of target, with any options and with reads that fail.
//!
//! `UNWIND_PLAN_SEEDS` sets how many are tried.

use std::collections::BTreeMap;

use fastrand::Rng;
use kube_unwind_plan::installers::manifests_target;
use kube_unwind_plan::model::error::Error;
use kube_unwind_plan::model::manifest::{self, Strictness};
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::model::release::ReleaseId;
use kube_unwind_plan::model::request::Request;
use kube_unwind_plan::restore;
use kube_unwind_plan::teardown::plan::{Action, Plan};

use serde_json::{Value, json};
use unwind_testkit::objects::{
    Build, CLOUD, CLOUD_GROUP, HOLD, bucket, claim, config_map, crd, deployment, job, namespace, object, operator, pod,
    secret, service, stateful_set, volume,
};

use crate::records::{flux_member, helm_member, helm_with_hooks, kustomization};
use crate::restore::{emptied, saved_for};
use crate::world::{NS, World, id_of, live, prune, request, terminating};

const NAMESPACES: [&str; 3] = [NS, "shop", "vault"];
const SNAPSHOTS: &str = "snapshot.storage.k8s.io/v1";
const FLAGS: [&str; 14] = [
    "--include=volumes",
    "--include=crds",
    "--include=dependents",
    "--include=all",
    "--include=kept",
    "--include=releases",
    "--include=namespace",
    "--protect-data",
    "--hold-volumes",
    "--destroy-data",
    "--backup",
    "--no-hooks",
    "--cascade=orphan",
    "--cascade=foreground",
];
const KINDS: [&str; 8] = [
    "Pod",
    "Secret",
    "ConfigMap",
    "Bucket",
    "PersistentVolumeClaim",
    "PersistentVolume",
    "Service",
    "VolumeSnapshotContent",
];

fn pick<T: Clone>(rng: &mut Rng, among: &[T]) -> T {
    among[rng.usize(..among.len())].clone()
}

fn one_in(rng: &mut Rng, number: u8) -> bool {
    rng.u8(..number) == 0
}

/// One object, and what the control plane keeps beside it.
fn family(rng: &mut Rng, name: &str) -> Vec<Value> {
    let ns = pick(rng, &NAMESPACES);
    let policy = pick(rng, &["Delete", "Delete", "Retain"]);
    let bound = |pvc: Value| {
        let pvc = pvc.with(json!({"spec": {"volumeName": name}}));
        vec![pvc.clone(), volume(name, &pvc, policy)]
    };
    match rng.u8(..11) {
        0 => vec![config_map(ns, name)],
        1 => vec![secret(ns, name)],
        2 => vec![bucket(ns, name)],
        3 => vec![bucket(ns, name).held(HOLD)],
        4 => {
            let volumes = json!([{"secret": {"secretName": "o1"}}, {"persistentVolumeClaim": {"claimName": "o0"}}]);
            let web = deployment(ns, name).pods(json!({"volumes": volumes}));
            vec![web.clone(), pod(ns, name).owned_by(&live(&web))]
        }
        5 => {
            let kind = pick(rng, &["ClusterIP", "LoadBalancer"]);
            vec![service(ns, name).with(json!({"spec": {"type": kind}})), object("v1", "Endpoints", ns, name)]
        }
        6 => {
            let token = secret(ns, name).noted("kubernetes.io/service-account.name", name);
            vec![
                object("v1", "ServiceAccount", ns, name),
                token.with(json!({"type": "kubernetes.io/service-account-token"})),
            ]
        }
        7 => bound(claim(ns, name)),
        8 => [vec![stateful_set(ns, name)], bound(claim(ns, &format!("data-{name}-0")))].concat(),
        9 => vec![
            volume(name, &claim(ns, "gone"), policy)
                .with(json!({"status": {"phase": pick(rng, &["Released", "Failed"])}})),
        ],
        _ => {
            let spec = json!({"deletionPolicy": policy, "volumeSnapshotRef": {"namespace": ns, "name": name}});
            vec![
                object(SNAPSHOTS, "VolumeSnapshot", ns, name)
                    .with(json!({"status": {"boundVolumeSnapshotContentName": name}})),
                object(SNAPSHOTS, "VolumeSnapshotContent", "", name).with(json!({"spec": spec})),
            ]
        }
    }
}

#[derive(Default)]
struct Generated {
    all: Vec<Value>,
    app: Vec<Value>,
    other: Vec<Value>,
    helm: Vec<Value>,
    flux: Vec<Value>,
    /// What the cluster has beside the members of unwind's own releases.
    rest: Vec<Value>,
}

impl Generated {
    fn new(rng: &mut Rng) -> Self {
        let mut families: Vec<Vec<Value>> = NAMESPACES.map(|name| vec![namespace(name)]).into();
        families.push(vec![crd(CLOUD, "Bucket")]);
        families.extend(operator("shop", "op", CLOUD_GROUP).map(|part| vec![part]));
        families.extend((0..rng.u8(1..12)).map(|number| family(rng, &format!("o{number}"))));

        let mut generated = Self::default();
        for family in families {
            for (position, object) in family.into_iter().enumerate() {
                generated.add(rng, object, position == 0);
            }
        }
        generated
    }

    fn add(&mut self, rng: &mut Rng, mut object: Value, may_be_installed: bool) {
        let id = id_of(&object);
        let can_own = |owner: &&Value| id_of(owner).namespace.is_none() || id_of(owner).namespace == id.namespace;
        let owners: Vec<&Value> =
            self.all.iter().filter(can_own).filter(|owner| owner["kind"] != "Namespace").collect();
        if id.namespace.is_some() && !owners.is_empty() && one_in(rng, 4) {
            let references: Vec<Value> = (0..rng.u8(1..3))
                .map(|_| json!({}).owned_by(&live(pick(rng, &owners)))["metadata"]["ownerReferences"][0].clone())
                .collect();
            object = object.with(json!({"metadata": {"ownerReferences": references}}));
        }
        object = match rng.u8(..40) {
            0 | 1 => object.kept(),
            2 => object.noted("helm.sh/resource-policy", "keep"),
            3 => terminating(object),
            4 | 5 => object.step(rng.i32(-1..3)),
            _ => object,
        };

        self.all.push(object.clone());
        match if may_be_installed || one_in(rng, 8) { rng.u8(..9) } else { u8::MAX } {
            0..3 => self.app.push(object),
            3 => self.other.push(object),
            4 => self.helm.push(helm_member(object)),
            5 => self.flux.push(flux_member(&object)),
            6 => self.rest.push(object.with(json!({"metadata": {"managedFields": [{"manager": "kubectl"}]}}))),
            _ => self.rest.push(object),
        }
    }

    fn world(&self, rng: &mut Rng) -> World {
        let hooks = [job(NS, "clean"), claim(NS, "scratch"), crd(CLOUD, "Queue")]
            .map(|hook| hook.noted("helm.sh/hook", "pre-delete"));
        let mut world = World::default()
            .release(ReleaseId::new(NS, "app"), &self.app)
            .release(ReleaseId::new("shop", "other"), &self.other)
            .with(&[&self.helm[..], &self.flux, &self.rest, &hooks].concat())
            .with(&[
                helm_with_hooks(&self.helm, "pre-delete", &hooks),
                kustomization(&self.flux),
                namespace("kube-system"),
            ])
            .serving(&bucket(NS, "any"));

        if let Some(member) = self.app.iter().find(|_| one_in(rng, 8)) {
            world = world.sharing(member);
        }

        // A record may be out of date.
        if let Some(member) = self.app.iter().chain(&self.helm).find(|_| one_in(rng, 12)) {
            let theirs = self.all.iter().find(|object| id_of(object) == id_of(member)).expect("it was added");
            world = world.with_live(&theirs.clone().with(json!({"metadata": {"uid": "somebody else's"}})));
        }
        match rng.u8(..16) {
            0 | 1 => world.forbidding(pick(rng, &KINDS)),
            2 => world.unavailable(pick(rng, &KINDS)),
            3 => world.hiding_bodies(pick(rng, &KINDS)),
            4 => world.for_tenant(),
            5 => world.with_group_down("metrics.k8s.io"),
            _ => world,
        }
    }

    fn request(&self, rng: &mut Rng) -> Request {
        let mut flags: Vec<String> = FLAGS.iter().filter(|_| one_in(rng, 9)).map(|flag| flag.to_string()).collect();
        flags.extend(rng.bool().then(|| "--abandon".into()));
        let kept = id_of(&pick(rng, &self.all));
        match rng.u8(..6) {
            0 => flags.push(format!("--keep={}", kept.kind.word())),
            1 | 2 => flags.push(format!("--keep={}/{}", kept.kind.word(), kept.name)),
            _ => {}
        }
        let flags = flags.join(" ");

        let any = pick(rng, &self.all);
        let named = format!("{}/{}", id_of(&any).kind.word(), id_of(&any).path());
        let targets = match rng.u8(..13) {
            0..3 => "app",
            3 => "helm:app",
            4 => "kustomization/app",
            5 => "app helm:app unwind:shop/other",
            6 => "namespace/shop",
            7 => "namespace/shop namespace/vault -l",
            8 => "app -l",
            9 => "cluster:",
            10 => &named,
            11 => {
                let (pruned, input): (Vec<Value>, Vec<Value>) = self.app.iter().cloned().partition(|_| rng.bool());
                return prune(&pruned, &input, &flags);
            }
            _ => {
                let parsed = manifest::parse("file", &any.to_string(), Strictness::Input).unwrap();
                return Request { targets: vec![manifests_target(&parsed.manifests, NS)], ..request(&flags) };
            }
        };
        request(&format!("{targets} {flags}"))
    }
}

/// `None` if the plan is refused, or cannot be made.
fn plan(seed: u64, world: &World, request: &Request, progress: &Progress) -> Option<Plan> {
    match world.propose(request, progress) {
        Ok(plan) => Some(plan.into_plan()).filter(|plan| plan.refusals.is_empty()),
        Err(Error::Flawed(flaw)) => panic!("seed {seed}: {flaw}\n{:?} {:?}", request.keys(), request.options.include),
        Err(_) => None,
    }
}

#[test]
fn every_plan_passes() {
    let seeds: u64 = std::env::var("UNWIND_PLAN_SEEDS").map_or(1500, |text| text.parse().unwrap());
    let mut carried_out = 0;
    for seed in 0..seeds {
        let rng = &mut Rng::with_seed(seed);
        let generated = Generated::new(rng);
        let mut world = generated.world(rng);
        let request = generated.request(rng);
        let Some(first) = plan(seed, &world, &request, &Progress::default()) else { continue };
        carried_out += u64::from(!first.nodes.is_empty());

        // The next plan finds some of the objects gone, in no particular order.
        let mut progress = Progress::default();
        first.outstanding().into_values().for_each(|planned| progress.note_planned(planned));
        for node in first.nodes.iter().filter(|node| node.is_deletion() && one_in(rng, 3)) {
            world.objects.retain(|(id, _)| *id != node.object.id);
        }
        progress.learn(first.learned);
        plan(seed, &world, &request, &progress);
    }

    assert!(carried_out > seeds / 3, "only {carried_out} plans were neither empty nor refused");
}

/// Whatever a teardown deletes, a restore creates it, or says why not. Only what the control plane makes is not saved.
#[test]
fn every_teardown_can_be_undone() {
    let seeds = std::env::var("UNWIND_PLAN_SEEDS").map_or(300, |text| text.parse().unwrap());
    let mut round_trips = 0;
    for seed in 0..seeds {
        let rng = &mut Rng::with_seed(seed);
        let generated = Generated::new(rng);
        let world = generated.world(rng);
        let request = generated.request(rng);
        let Some(teardown) = plan(seed, &world, &request, &Progress::default()) else { continue };
        let saved = saved_for(&world, &teardown);
        let after = emptied(&World::default().with(&generated.all), &[])
            .serving(&secret(NS, "any"))
            .serving(&config_map(NS, "any"));
        let restore = after.ask(|view| restore::plan(view, &request.options.rules, &saved, &[])).unwrap();

        let batches = restore.schedule.batches().enumerate();
        let created: BTreeMap<_, _> =
            batches.flat_map(|(turn, batch)| batch.steps.iter().map(move |step| (step.candidate.id(), turn))).collect();
        for node in teardown.nodes.iter().filter(|node| node.is_deletion() && !node.object.terminating) {
            let id = &node.object.id;
            let is_made_again = matches!(&*id.kind.kind, "Pod" | "ReplicaSet" | "Endpoints")
                || node.is_late
                || matches!(node.action, Action::Blocked(_));
            let is_named = restore.skipped.iter().any(|skipped| skipped.id == *id);
            assert!(created.contains_key(id) || is_named || is_made_again, "seed {seed}: nothing is said of {id}");
        }
        for (id, turn) in &created {
            let home = id.containing_namespace();
            assert!(
                home.and_then(|home| created.get(&home)).is_none_or(|earlier| earlier < turn),
                "seed {seed}: {id} precedes its namespace"
            );
        }
        round_trips += u64::from(!created.is_empty());
    }
    assert!(round_trips > seeds / 4, "only {round_trips} teardowns were neither empty nor refused");
}
