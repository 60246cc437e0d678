//! Feeds mutated input to every parser of ours. None may panic, and no message may carry a control character.
//!
//! `UNWIND_FUZZ_CASES` raises the number of cases for a longer run.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use fastrand::Rng;
use kube_unwind_plan::external::Rules;
use kube_unwind_plan::model::manifest::{self, Strictness};
use kube_unwind_plan::model::options::Include;
use kube_unwind_plan::model::target::Target;
use kube_unwind_plan::util::{duration, yaml};
use serde_json::{Value, json};
use unwind_testkit::flux;
use unwind_testkit::objects::*;

use crate::formats::{gzip, helm_record, helm_release, helms, kapp, timoni, vela};
use crate::world::World;

const PIECES: [&str; 32] = [
    "\n",
    "\n---\n",
    "- ",
    ": ",
    "{",
    "}",
    "[",
    "]",
    "\"",
    "'",
    "&a ",
    "*a",
    "<<: ",
    "!!binary ",
    "|",
    "#",
    "_",
    "__",
    "/",
    ":",
    ",",
    "=",
    "\u{1b}[2J",
    "\\u001b",
    "é",
    "\u{feff}",
    "null",
    "-1",
    "99999999999999999999",
    "${",
    "..",
    "%YAML 1.1\n",
];

fn mutate(random: &mut Rng, seed: &str) -> String {
    let mut text = seed.to_owned();
    for _ in 0..random.usize(1..4) {
        let start = text.floor_char_boundary(random.usize(..=text.len()));
        let end = text.floor_char_boundary(start + random.usize(..6) * random.usize(..3));
        let piece = if random.bool() {
            PIECES[random.usize(..PIECES.len())].to_owned()
        } else {
            text[start..end].repeat(random.usize(..40))
        };
        text.replace_range(start..end, &piece);
    }
    text
}

/// Mutates one value somewhere in a tree, so that the whole is still JSON.
fn mutate_value(random: &mut Rng, value: &mut Value) {
    match value {
        Value::Object(fields) if !fields.is_empty() && random.u8(..8) > 0 => {
            let index = random.usize(..fields.len());
            mutate_value(random, fields.values_mut().nth(index).unwrap());
        }
        Value::Array(items) if !items.is_empty() && random.u8(..8) > 0 => mutate_value(random, &mut items[0]),
        Value::String(text) if random.bool() => *text = mutate(random, text),
        _ => {
            *value = random
                .choice([json!(null), json!(1), json!(""), json!([]), json!([1]), json!({}), json!(true)])
                .unwrap()
        }
    }
}

fn each_case(mut run: impl FnMut(&mut Rng) -> String) {
    for seed in 0..std::env::var("UNWIND_FUZZ_CASES").map_or(1500, |cases| cases.parse().unwrap()) {
        let message = run(&mut Rng::with_seed(seed));
        assert!(!message.contains(|c: char| c.is_control() && c != '\n'), "seed {seed}: {message:?}");
    }
}

#[test]
fn words_of_the_command_line() {
    each_case(|random| {
        let seed = random
            .choice(["helm:ns/name", "flux:system", "deploy.v1.apps/web", "name", "1h30m", "dependents=kind/name"])
            .unwrap();
        let word = mutate(random, seed);
        let target = Target::parse(&word, "default").map_or_else(|problem| problem, |_| String::new());
        [Some(target), duration::parse(&word).err(), word.parse::<Include>().err()].into_iter().flatten().collect()
    });
}

#[test]
fn manifests_and_rules() {
    let manifest = "apiVersion: v1\nkind: List\nitems:\n- &a\n  apiVersion: v1\n  kind: Secret\n  metadata: {name: a, annotations: {unwind.dev/step: '1'}}\n- <<: *a\n  data: {k: !!binary YQ==}\n";
    each_case(|random| {
        let read = yaml::decode(mutate(random, manifest).into())
            .and_then(|text| manifest::parse("f", &text, Strictness::Input));
        let bodies = read.map(|parsed| parsed.manifests.iter().map(manifest::Manifest::body).count());
        let rules = Rules::default().extended(&mutate(random, include_str!("../../src/external/built_in.yaml")));
        [bodies.err(), rules.err()].into_iter().flatten().map(|problem| problem.message).collect()
    });
}

#[test]
fn records_and_inventories() {
    let member = config_map("default", "a");
    let listed = json!([{"apiVersion": "v1", "kind": "ConfigMap", "namespace": "default", "name": "a"}]);
    let id = json!({"group": "", "kind": "ConfigMap", "namespace": "default", "name": "a"});
    let own = json!({"release": {"namespace": "default", "name": "app"}, "members": [{"id": id, "uid": "1", "policy": {"step": 1, "timeout": {"secs": 1, "nanos": 0}}}]});
    let record: Value = serde_json::from_str(&World::default().release("app", &[]).objects[0].1).unwrap();
    let backend = json!({"backend": {"inline": "terraform {\n backend \"s3\" {\n bucket = \"b\"\n key = \"k\"\n }\n}"}, "writeConnectionSecretToRef": {"name": "s"}});
    each_case(|random| {
        let choice = random.u8(..8);
        let mut damaged = |mut value: Value| {
            mutate_value(random, &mut value);
            value
        };
        let holder =
            |version: &str, kind: &str, fields: Value| vec![object(version, kind, "default", "app").with(fields)];
        let (target, objects) = match choice {
            0 => (
                "app",
                vec![record.clone().with(
                    json!({"data": {"body": STANDARD.encode(gzip(damaged(own.clone()).to_string().as_bytes()))}}),
                )],
            ),
            1 => {
                let release = serde_json::from_slice(&helm_release("deployed", &member.to_string())).unwrap();
                ("helm:app", vec![helm_record(1, "deployed", damaged(release).to_string().as_bytes())])
            }
            2 => ("timoni:app", vec![timoni(damaged(json!({"entries": [flux::entry(&member)]})))]),
            3 => (
                "kapp:app",
                vec![kapp(
                    &damaged(
                        json!({"labelKey": "k", "labelValue": "1", "usedGKs": [{"Group": "", "Kind": "ConfigMap"}]}),
                    )
                    .to_string(),
                )],
            ),
            4 => ("application/app", vela(damaged(json!({"managedResources": listed}))).into()),
            5 => {
                let (spec, status) = (
                    damaged(json!({"dependsOn": [{"name": "x"}]})),
                    damaged(json!({"inventory": {"entries": [flux::entry(&member)]}})),
                );
                ("kustomization/app", holder(flux::KUSTOMIZE, "Kustomization", json!({"spec": spec, "status": status})))
            }
            6 => {
                let fields = json!({"spec": {"destination": {"name": "in-cluster"}}, "status": damaged(json!({"resources": listed}))});
                ("application/app", holder("argoproj.io/v1alpha1", "Application", fields))
            }
            _ => (
                "configuration/app",
                holder("terraform.core.oam.dev/v1beta2", "Configuration", json!({"spec": damaged(backend.clone())})),
            ),
        };
        match World::default().with(&objects).with(&[helms(member.clone())]).try_plan(target) {
            Ok(plan) => kube_unwind_plan::render::Outline::new(&plan, None, "", "").to_text(true),
            Err(error) => error.to_string(),
        }
    });
}
