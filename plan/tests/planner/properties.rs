//! What holds for every plan, checked on generated clusters.
//!
//! A cluster has operators and their resources, with owners, steps, references and markers that may well contradict each
//! other. A failure shrinks towards few objects that are plain members.

use std::collections::BTreeSet;

use kube_unwind_plan::model::warning::OrderedPair;
use kube_unwind_plan::teardown::plan::Plan;
use kube_unwind_plan::util::json::Lookup;
use proptest::prelude::{Just, Strategy, any};
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};
use proptest::{prop_assert, prop_assert_eq, prop_oneof, proptest};
use serde_json::{Value, json};
use unwind_testkit::label;
use unwind_testkit::objects::{Build, HOLD, crd, deployment, namespace, object, operator, secret};

use crate::plans::{deleted, full_text, label_of, overridden_pairs, waiting_for};
use crate::world::{World, app, id_of, live};

const SHOP: &str = "shop";
const GROUPS: usize = 3;

/// What is generated for every object.
#[derive(Clone, Debug)]
struct Traits {
    is_outsider: bool,
    /// Picks one of the namespaced objects that were created earlier.
    owner: Option<Index>,
    marker: Marker,
    /// Objects are created in the order of this number.
    created: u8,
}

#[derive(Clone, Copy, Debug)]
enum Marker {
    None,
    Step(i32),
    Keep,
}

/// An index picks the name of one of the extra objects.
#[derive(Clone, Debug)]
enum Extra {
    Secret,
    Deployment { mounts: Index },
    Thing { group: usize, peer: Index },
}

#[derive(Clone, Debug)]
struct Blueprint {
    /// One for each of the fixed objects.
    fixed: Vec<Traits>,
    extras: Vec<(Extra, Traits)>,
}

fn any_traits() -> impl Strategy<Value = Traits> {
    let marker = prop_oneof![16 => Just(Marker::None), 3 => (-1..3).prop_map(Marker::Step), 1 => Just(Marker::Keep)];
    let owner = proptest::option::weighted(0.33, any::<Index>());
    (proptest::bool::weighted(0.25), owner, marker, any::<u8>())
        .prop_map(|(is_outsider, owner, marker, created)| Traits { is_outsider, owner, marker, created })
}

fn any_extra() -> impl Strategy<Value = Extra> {
    prop_oneof![
        1 => Just(Extra::Secret),
        1 => any::<Index>().prop_map(|mounts| Extra::Deployment { mounts }),
        3 => (0..GROUPS, any::<Index>()).prop_map(|(group, peer)| Extra::Thing { group, peer }),
    ]
}

fn any_blueprint() -> impl Strategy<Value = Blueprint> {
    let fixed = proptest::collection::vec(any_traits(), fixed_objects().len());
    let extras = proptest::collection::vec((any_extra(), any_traits()), 1..20);
    (fixed, extras).prop_map(|(fixed, extras)| Blueprint { fixed, extras })
}

fn api_version(group: usize) -> String {
    format!("g{group}.test/v1")
}

/// The namespace, and an operator and a CRD for each group.
fn fixed_objects() -> Vec<Value> {
    let mut objects = vec![namespace(SHOP)];
    for group in 0..GROUPS {
        objects.extend(operator(SHOP, &format!("op{group}"), &format!("g{group}.test")));
        objects.push(crd(&api_version(group), "Thing"));
    }
    objects
}

impl Extra {
    fn build(&self, number: usize, total: usize) -> Value {
        let name = format!("o{number}");
        match self {
            Self::Secret => secret(SHOP, &name),
            Self::Deployment { mounts } => {
                let mounted = format!("o{}", mounts.index(total));
                deployment(SHOP, &name).pods(json!({"volumes": [{"secret": {"secretName": mounted}}]}))
            }
            Self::Thing { group, peer } => {
                let spec = json!({"peerRef": {"name": format!("o{}", peer.index(total))}});
                object(&api_version(*group), "Thing", SHOP, &name).held(HOLD).with(json!({"spec": spec}))
            }
        }
    }
}

#[derive(Default)]
struct Generated {
    members: Vec<Value>,
    outsiders: Vec<Value>,
}

impl Generated {
    fn new(blueprint: &Blueprint) -> Self {
        let mut pool: Vec<(Value, &Traits)> = fixed_objects().into_iter().zip(&blueprint.fixed).collect();
        for (number, (extra, traits)) in blueprint.extras.iter().enumerate() {
            pool.push((extra.build(number, blueprint.extras.len()), traits));
        }
        pool.sort_by_key(|(_, traits)| traits.created);

        let mut generated = Self::default();
        for (object, traits) in pool {
            generated.add(object, traits);
        }
        generated
    }

    fn add(&mut self, mut object: Value, traits: &Traits) {
        let candidates: Vec<&Value> = self.objects().filter(|earlier| is_namespaced(earlier)).collect();
        if let Some(owner) = traits.owner
            && is_namespaced(&object)
            && !candidates.is_empty()
        {
            object = object.owned_by(&live(candidates[owner.index(candidates.len())]));
        }

        let object = match traits.marker {
            Marker::None => object,
            Marker::Step(step) => object.step(step),
            Marker::Keep => object.kept(),
        };
        if traits.is_outsider {
            self.outsiders.push(object);
        } else {
            self.members.push(object);
        }
    }

    fn objects(&self) -> impl Iterator<Item = &Value> {
        self.members.iter().chain(&self.outsiders)
    }

    fn world(&self) -> World {
        app(&self.members).with(&self.outsiders)
    }

    /// A Secret that a deleted workload mounts may be deleted with its namespace.
    fn may_be_housekeeping(&self, object: &Value, deleted: &BTreeSet<String>) -> bool {
        if object["kind"] != "Secret" || !deleted.contains("Namespace/shop") {
            return false;
        }
        let mut workloads = self.objects().filter(|user| deleted.contains(&label(user)));
        workloads.any(|user| user.at("/spec/template/spec/volumes/0/secret/secretName") == object.at("/metadata/name"))
    }
}

fn is_namespaced(object: &Value) -> bool {
    object["metadata"]["namespace"] == SHOP
}

fn deleted_owner(object: &Value, deleted: &BTreeSet<String>) -> Option<String> {
    let reference = object.pointer("/metadata/ownerReferences/0")?;
    deleted.get(&format!("{}/{}", reference.str("/kind"), reference.str("/name"))).cloned()
}

proptest! {
    #![proptest_config(Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

    #[test]
    fn the_plan_is_acyclic(blueprint in any_blueprint()) {
        let plan = Generated::new(&blueprint).world().plan("app --abandon");

        for object in deleted(&plan) {
            prop_assert!(!waiting_for(&plan, &object).contains(&object), "{object} waits for itself");
        }
    }

    #[test]
    fn the_order_of_listing_changes_nothing(
        blueprint in any_blueprint(),
        swaps in proptest::collection::vec(any::<(Index, Index)>(), 1..60),
    ) {
        let mut world = Generated::new(&blueprint).world();
        let before = full_text(&world.plan("app"));

        let total = world.objects.len();
        for (one, other) in swaps {
            world.objects.swap(one.index(total), other.index(total));
        }

        prop_assert_eq!(before, full_text(&world.plan("app")));
    }

    #[test]
    fn only_members_descendants_and_housekeeping_are_deleted(blueprint in any_blueprint()) {
        let generated = Generated::new(&blueprint);
        let deleted = deleted(&generated.world().plan("app --abandon"));

        for object in generated.objects().filter(|object| deleted.contains(&label(object))) {
            let name = label(object);
            let is_in_scope = generated.members.contains(object)
                || deleted_owner(object, &deleted).is_some()
                || generated.may_be_housekeeping(object, &deleted);
            prop_assert!(is_in_scope, "{name} is neither a member nor a descendant");
            prop_assert!(object["metadata"]["annotations"]["unwind.dev/keep"].is_null(), "{name} has a keep marker");
        }
    }

    #[test]
    fn nothing_else_is_deleted_indirectly(blueprint in any_blueprint()) {
        let generated = Generated::new(&blueprint);
        let plan = generated.world().plan("app --abandon");
        let deleted = deleted(&plan);

        for object in generated.objects().filter(|object| !deleted.contains(&label(object))) {
            let name = label(object);
            let definition = format!("CustomResourceDefinition/things.{}", id_of(object).kind.group);
            prop_assert!(!deleted.contains(&definition), "{name} would be deleted with its CRD");
            if is_namespaced(object) {
                prop_assert!(!deleted.contains("Namespace/shop"), "{name} would be deleted with its namespace");
            }
            if let Some(owner) = deleted_owner(object, &deleted) {
                prop_assert!(waiting_for(&plan, &name).contains(&owner), "{name} would be deleted with its owner");
            }
        }
    }

    #[test]
    fn a_controller_outlives_what_it_finalizes_or_the_user_is_told_of_that_pair(blueprint in any_blueprint()) {
        let generated = Generated::new(&blueprint);
        let plan = generated.world().plan("app");

        for group in 0..GROUPS {
            let controller = id_of(&deployment(SHOP, &format!("op{group}")));
            if !plan.deletes(&controller) {
                continue;
            }
            for thing in generated.objects().filter(|object| object["apiVersion"] == api_version(group)) {
                let pair = OrderedPair { first: id_of(thing), then: controller.clone() };
                prop_assert!(is_ordered_or_reported(&plan, &pair), "{pair:?}\n{}", full_text(&plan));
            }
        }
    }
}

fn is_ordered_or_reported(plan: &Plan, pair: &OrderedPair) -> bool {
    if !plan.deletes(&pair.first) {
        return plan.refusals.iter().any(|refusal| refusal.objects.contains(&pair.first));
    }
    waiting_for(plan, &label_of(&pair.first)).contains(&label_of(&pair.then))
        || overridden_pairs(plan, "controller").contains(pair)
}
