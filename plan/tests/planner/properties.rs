//! What holds for every plan, checked on generated clusters.

use std::collections::BTreeSet;

use fastrand::Rng;
use kube_unwind_plan::render::Outline;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};
use unwind_testkit::label;
use unwind_testkit::objects::*;

use crate::world::{Inspect, World, live};

const NS: &str = "shop";

struct Generated {
    world: World,
    members: Vec<Value>,
    others: Vec<Value>,
}

/// Operators, their resources, and owners, steps, references and markers that may well contradict each other.
fn generate(seed: u64, size: usize) -> Generated {
    let mut random = Rng::with_seed(seed);
    let (mut members, mut others) = (Vec::<Value>::new(), Vec::<Value>::new());
    let mut pool = vec![namespace(NS)];
    for group in 0..3 {
        pool.extend(operator(NS, &format!("op{group}"), &format!("g{group}.test")));
        pool.push(crd(&format!("g{group}.test/v1"), "Thing"));
    }
    for number in 0..size {
        let (name, other) = (format!("o{number}"), format!("o{}", random.usize(..size)));
        pool.push(match random.u8(..5) {
            0 => secret(NS, &name),
            1 => deployment(NS, &name).pods(json!({"volumes": [{"secret": {"secretName": other}}]})),
            _ => object(&format!("g{}.test/v1", random.u8(..3)), "Thing", NS, &name)
                .held(HOLD)
                .with(json!({"spec": {"peerRef": {"name": other}}})),
        });
    }
    random.shuffle(&mut pool);
    for mut object in pool {
        let owners: Vec<_> =
            members.iter().chain(&others).filter(|owner| owner["metadata"]["namespace"] == NS).collect();
        if let Some(owner) =
            random.choice(owners).filter(|_| object["metadata"]["namespace"] == NS && random.u8(..3) == 0)
        {
            object = object.owned_by(&live(owner));
        }
        object = match random.u8(..20) {
            0..3 => object.step(random.i32(-1..3)),
            3 => object.kept(),
            _ => object,
        };
        if random.u8(..4) > 0 { members.push(object) } else { others.push(object) }
    }
    Generated { world: World::default().release("app", &members).with(&others), members, others }
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_plan_is_acyclic(seed: u64, size in 1..20usize) {
        let plan = generate(seed, size).world.plan("app --abandon");
        for object in plan.going() {
            prop_assert!(!plan.after(&object).contains(&object), "{object} waits for itself");
        }
    }

    #[test]
    fn the_order_of_listing_changes_nothing(seed: u64, size in 1..20usize) {
        let mut world = generate(seed, size).world;
        let shown = |world: &World| Outline::new(&world.plan("app"), None, "", "").to_text(true);
        let before = shown(&world);
        Rng::with_seed(seed).shuffle(&mut world.objects);
        prop_assert_eq!(before, shown(&world));
    }

    #[test]
    fn nothing_outside_the_scope_goes_directly_or_indirectly(seed: u64, size in 1..20usize) {
        let Generated { world, members, others } = generate(seed, size);
        let plan = world.plan("app --abandon");
        let (going, listed) = (plan.going(), members.iter().map(label).collect::<BTreeSet<_>>());
        for object in members.iter().chain(&others) {
            let (name, reference) = (label(object), &object["metadata"]["ownerReferences"][0]);
            let owner = Some(label(&json!({"kind": reference["kind"], "metadata": reference}))).filter(|owner| going.contains(owner));
            if going.contains(&name) {
                let is_mounted = members.iter().chain(&others).any(|user| going.contains(&label(user)) && user.to_string().contains(&format!("\"secretName\":{}", object["metadata"]["name"])));
                let is_housekeeping = object["kind"] == "Secret" && is_mounted && going.contains("Namespace/shop");
                prop_assert!(listed.contains(&name) || owner.is_some() || is_housekeeping, "{name} is neither member nor descendant");
                prop_assert!(object["metadata"]["annotations"]["unwind.dev/keep"].is_null(), "{name} is kept");
                continue;
            }
            let definition = format!("CustomResourceDefinition/things.{}", object["apiVersion"].as_str().unwrap().trim_end_matches("/v1"));
            prop_assert!(!going.contains(&definition), "{name} would go with its CRD");
            prop_assert!(object["metadata"]["namespace"] != NS || !going.contains("Namespace/shop"), "{name} would go with its namespace");
            prop_assert!(owner.is_none_or(|owner| plan.after(&name).contains(&owner)), "{name} would go with its owner");
        }
    }

    #[test]
    fn a_controller_outlives_what_it_finalizes_or_there_is_a_warning(seed: u64, size in 1..20usize) {
        let Generated { world, members, others } = generate(seed, size);
        let plan = world.plan("app");
        let (going, has_warned) = (plan.going(), plan.warnings.concat().contains("a controller outlives"));
        for thing in members.iter().chain(&others).filter(|object| object["kind"] == "Thing") {
            let (name, controller) = (label(thing), format!("Deployment/op{}", &thing["apiVersion"].as_str().unwrap()[1..2]));
            if going.contains(&controller) {
                let is_safe = if going.contains(&name) { has_warned || plan.after(&name).contains(&controller) } else { !plan.refusals.is_empty() };
                prop_assert!(is_safe, "{controller} goes before {name}:\n{}", Outline::new(&plan, None, "", "").to_text(true));
            }
        }
    }
}
