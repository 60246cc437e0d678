//! Feeds mutated input to every parser of ours. None may panic, and no message may carry a control character.

use fastrand::Rng;
use kube_unwind_plan::installers::parse_target;
use kube_unwind_plan::k8s::selector::Selector;
use kube_unwind_plan::model::manifest;
use kube_unwind_plan::model::manifest::{Manifest, Strictness};
use kube_unwind_plan::model::options::Include;
use kube_unwind_plan::model::rules::Rules;
use kube_unwind_plan::store::saved_plan::{self, SavedPlanProblem};
use kube_unwind_plan::util::digest::sha256_hex;
use kube_unwind_plan::util::encoding::{base64, gzip};
use kube_unwind_plan::util::yaml::Problem;
use kube_unwind_plan::util::{duration, yaml};
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::flux;
use unwind_testkit::fuzz::{damaged, each_case, message_of, mutate, mutate_value};
use unwind_testkit::objects::{Build, config_map, object};

use crate::plans::full_text;
use crate::records::{
    argo_application, helm_member, helm_record, helm_release, kapp_record, listed, timoni_record, vela_application,
};
use crate::world::{NS, app, cluster};

const CASES: u64 = 1500;
/// A case that makes a whole plan is slower than one that only parses.
const CASES_PER_RECORD: u64 = 200;

#[test]
fn words_of_the_command_line() {
    let seeds = ["helm:ns/name", "flux:system", "deploy.v1.apps/web", "name", "1h30m", "dependents=kind/name"];
    each_case(CASES, |random| {
        let seed = random.choice(seeds).unwrap();
        let word = mutate(random, seed);
        [message_of(parse_target(&word, NS)), message_of(duration::parse(&word)), message_of(word.parse::<Include>())]
            .concat()
    });
}

#[test]
fn selectors_and_ages() {
    each_case(CASES, |random| {
        let selector = mutate(random, "example.com/env in (a, b),pr>7,!keep,tier!=db");
        message_of(selector.parse::<Selector>()) + &message_of(duration::parse_age(&mutate(random, "3d12h")))
    });
}

#[test]
fn saved_plans() {
    let seed = saved_plan::encode(&crate::saved_plans::save(&app(&[member()]), "app --include=all --keep=secret"));
    each_case(CASES, |random| {
        let mut file = damaged(random, serde_json::from_str(&seed).unwrap());
        // With the right checksum, the damage reaches the code behind it.
        if let Some(plan) = file.get("plan") {
            file["checksum"] = sha256_hex(plan.to_string().as_bytes()).into();
        }
        let opened = saved_plan::decode(&file.to_string());
        assert!(!matches!(opened, Err(SavedPlanProblem::WrongChecksum)) || file.get("plan").is_none());
        message_of(opened) + &message_of(saved_plan::decode(&mutate(random, &seed)))
    });
}

#[test]
fn a_helm_record_with_too_many_objects_is_refused() {
    let manifest = r#"{"apiVersion":"v1","kind":"Secret","metadata":{"name":"a"}}"#.repeat(50_001);
    let record = helm_record(1, "deployed", &gzip(helm_release("deployed", &manifest).to_string().as_bytes()));

    assert!(message_of(cluster(&[record]).try_plan("helm:app")).contains("more than 50000 objects"));
}

fn read_bodies(text: String) -> Result<Vec<Value>, Problem> {
    let parsed = manifest::parse("f", &yaml::decode(text.into())?, Strictness::Input)?;
    Ok(parsed.manifests.iter().map(Manifest::body).collect())
}

#[test]
fn manifests() {
    let seed = "apiVersion: v1\nkind: List\nitems:\n- &a\n  apiVersion: v1\n  kind: Secret\n  metadata: {name: a, annotations: {unwind.dev/step: '1'}}\n- <<: *a\n  data: {k: !!binary YQ==}\n";
    each_case(CASES, |random| message_of(read_bodies(mutate(random, seed)).map_err(|problem| problem.message)));
}

#[test]
fn rules_files() {
    let seed = include_str!("../../src/model/built_in_rules.yaml");
    each_case(CASES, |random| {
        let rules = Rules::default().extended(&mutate(random, seed));
        message_of(rules.map_err(|problem| problem.message))
    });
}

fn member() -> Value {
    config_map(NS, "a")
}

fn damaged_release(random: &mut Rng) -> Vec<Value> {
    let id = json!({"group": "", "kind": "ConfigMap", "namespace": NS, "name": "a"});
    let entry = json!({"id": id, "uid": "1", "policy": {"step": 1, "timeout": {"secs": 1, "nanos": 0}}});
    let body = damaged(random, json!({"release": {"namespace": NS, "name": "app"}, "members": [entry]}));

    let record: Value = serde_json::from_str(&app(&[]).objects[0].1).unwrap();
    vec![record.with(json!({"data": {"body": base64(&gzip(body.to_string().as_bytes()))}}))]
}

fn damaged_helm(random: &mut Rng) -> Vec<Value> {
    let release = damaged(random, helm_release("deployed", &member().to_string()));
    vec![helm_record(1, "deployed", release.to_string().as_bytes())]
}

fn damaged_timoni(random: &mut Rng) -> Vec<Value> {
    vec![timoni_record(damaged(random, flux::inventory(&[member()])))]
}

fn damaged_kapp(random: &mut Rng) -> Vec<Value> {
    let spec = json!({"labelKey": "k", "labelValue": "1", "usedGKs": [{"Group": "", "Kind": "ConfigMap"}]});
    vec![kapp_record(&damaged(random, spec))]
}

fn damaged_vela(random: &mut Rng) -> Vec<Value> {
    vela_application(damaged(random, json!({"managedResources": listed(&["a"])}))).into()
}

fn damaged_kustomization(random: &mut Rng) -> Vec<Value> {
    let spec = json!({"prune": true, "dependsOn": [{"name": "x"}]});
    let fields = damaged(random, json!({"spec": spec, "status": {"inventory": flux::inventory(&[member()])}}));
    vec![
        object(flux::KUSTOMIZE, "Kustomization", NS, "app")
            .with(json!({"spec": fields.get("spec"), "status": fields.get("status")})),
    ]
}

fn damaged_argo(random: &mut Rng) -> Vec<Value> {
    let mut application = argo_application(listed(&["a"]));
    mutate_value(random, &mut application["status"]);
    vec![application]
}

fn damaged_configuration(random: &mut Rng) -> Vec<Value> {
    let inline = "terraform {\n backend \"s3\" {\n bucket = \"b\"\n key = \"k\"\n }\n}";
    let spec = damaged(random, json!({"backend": {"inline": inline}, "writeConnectionSecretToRef": {"name": "s"}}));
    vec![object("terraform.core.oam.dev/v1beta2", "Configuration", NS, "app").with(json!({"spec": spec}))]
}

#[rstest]
#[case::release("app", damaged_release)]
#[case::helm("helm:app", damaged_helm)]
#[case::timoni("timoni:app", damaged_timoni)]
#[case::kapp("kapp:app", damaged_kapp)]
#[case::kubevela("application/app", damaged_vela)]
#[case::flux("kustomization/app", damaged_kustomization)]
#[case::argo("application/app", damaged_argo)]
#[case::terraform("configuration/app", damaged_configuration)]
fn records_and_inventories(#[case] target: &str, #[case] generate: fn(&mut Rng) -> Vec<Value>) {
    each_case(CASES_PER_RECORD, |random| {
        let world = cluster(&generate(random)).with(&[helm_member(member())]);
        match world.try_plan(target) {
            Ok(plan) => full_text(&plan),
            Err(error) => error.to_string(),
        }
    });
}
