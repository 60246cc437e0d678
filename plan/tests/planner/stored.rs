//! What released versions stored in format 1 still opens, and every name derived from it is still the same.
//!
//! The fixtures were written by a released version. Never edit one: if a test here fails, fix the code.

use std::collections::BTreeSet;

use kube_unwind_plan::apply::{StepManifest, digest_of, prepare};
use kube_unwind_plan::external;
use kube_unwind_plan::installers::manifests_target;
use kube_unwind_plan::installers::{marks_on, parse_target};
use kube_unwind_plan::k8s::kinds::{CONFIG_MAP, SECRET};
use kube_unwind_plan::k8s::object::{Depth, Object};
use kube_unwind_plan::model::manifest;
use kube_unwind_plan::model::manifest::{Manifest, Strictness};
use kube_unwind_plan::model::marks::InstallationRef;
use kube_unwind_plan::model::progress::Journal;
use kube_unwind_plan::model::release::ReleaseId;
use kube_unwind_plan::model::rules::Rules;
use kube_unwind_plan::model::target::TargetKey;
use kube_unwind_plan::store::record::Record;
use kube_unwind_plan::store::secrets::{StoredSecret, shard_selector};
use kube_unwind_plan::store::{journal, record};
use kube_unwind_plan::util::encoding::{gunzip, unbase64};
use kube_unwind_plan::util::json::Lookup;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, config_map, namespace};

use crate::plans::set;
use crate::records::helm_member;
use crate::world::{cluster, id_of, live};

const RELEASE: &str = include_str!("../fixtures/release-format-1-full.json");
const JOURNAL: &str = include_str!("../fixtures/journal-format-1-full.json");
const KEYS: &str = include_str!("../fixtures/keys-format-1.json");

fn fixture(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

/// The Secret with its body as JSON, since equal JSON need not compress to equal bytes.
fn unpacked(secret: &Value) -> Value {
    let packed = unbase64(secret.str("/data/body")).unwrap();
    let mut secret = secret.clone();
    secret["data"]["body"] = serde_json::from_slice(&gunzip(&packed).unwrap()).unwrap();
    secret
}

#[track_caller]
fn assert_same_as_fixture(written: &[StoredSecret], fixture: &Value) {
    let written: Vec<Value> = written.iter().map(|stored| unpacked(&stored.body)).collect();
    let original: Vec<Value> = fixture.items("/secrets").iter().map(unpacked).collect();
    assert_eq!(written[0]["data"]["body"], fixture["body"]);
    assert_eq!(written, original);
}

#[test]
fn a_release_record_is_written_back_unchanged() {
    let fixture = fixture(RELEASE);
    let world = cluster(fixture.items("/secrets"));

    let read = world.ask(|view| Record::read(view, &ReleaseId::new("shop", "web"))).unwrap().unwrap();

    assert_same_as_fixture(&read.encode(), &fixture);
}

#[test]
fn a_journal_is_written_back_unchanged() {
    let fixture = fixture(JOURNAL);
    let stored = live(&fixture["secrets"][0]);
    let head = Object::parse(&SECRET.into(), &stored.to_string(), Depth::Full).unwrap();

    let read = cluster(&[stored]).ask(|view| journal::decode(view, &head)).unwrap();

    let keys: Vec<TargetKey> = read.targets.keys().cloned().collect();
    assert_same_as_fixture(&journal::encode(&read, &journal::head_in("shop", &keys), &keys), &fixture);
}

/// The rows of one section of the fixture of keys.
fn rows(section: &str) -> Vec<Value> {
    let rows = fixture(KEYS)[section].as_array().unwrap().clone();
    assert!(!rows.is_empty());
    rows
}

fn release_of(row: &Value) -> ReleaseId {
    ReleaseId::new(row.str("/release/namespace"), row.str("/release/name"))
}

fn manifests_of(row: &Value) -> Vec<Manifest> {
    manifest::parse("test.yaml", row.str("/manifests"), Strictness::Input).unwrap().manifests
}

#[test]
fn every_section_of_the_keys_has_a_test() {
    let sections: BTreeSet<String> = fixture(KEYS).as_object().unwrap().keys().cloned().collect();

    assert_eq!(sections, set("adoptedFrom backends digests journals manifestTargets prunes releases targets"));
}

#[test]
fn the_names_and_marks_of_releases() {
    for row in rows("releases") {
        let release = release_of(&row);
        let derived = json!({
            "release": row["release"],
            "holderKey": release.holder_key(),
            "manager": release.manager(),
            "mark": release.mark(),
            "record": record::head_of(&release),
            "lock": record::lock_of(&release),
            "shardSelector": shard_selector(&record::head_of(&release)),
        });
        assert_eq!(derived, row);
    }
}

#[test]
fn the_keys_of_targets() {
    for row in rows("targets") {
        let target = parse_target(row.str("/target"), row.str("/namespace")).unwrap();
        assert_eq!(target.key().0, row["key"]);
    }
}

#[test]
fn the_keys_of_manifest_targets() {
    for row in rows("manifestTargets") {
        let target = manifests_target(&manifests_of(&row), row.str("/namespace"));
        assert_eq!(target.key().0, row["key"]);
    }
}

#[test]
fn the_keys_of_prunes() {
    for row in rows("prunes") {
        assert_eq!(TargetKey::of_prune(&release_of(&row)).0, row["key"]);
    }
}

#[test]
fn the_names_of_journals() {
    for row in rows("journals") {
        let keys: Vec<TargetKey> =
            row.items("/keys").iter().map(|key| TargetKey(key.as_str().unwrap().into())).collect();
        let head = journal::head_in(row.str("/namespace"), &keys);
        let written = journal::encode(&Journal::default(), &head, &keys);

        let derived = json!({
            "keys": row["keys"],
            "name": head.name,
            "namespace": head.namespace,
            "shardSelector": shard_selector(&head),
            "targetsAnnotation": written[0].body["metadata"]["annotations"]["unwind.dev/targets"],
        });
        assert_eq!(derived, row);
    }
}

#[test]
fn the_digests_of_manifests() {
    let world = cluster(&[namespace("shop")]);
    for row in rows("digests") {
        let step = serde_json::from_value(row["step"].clone()).unwrap();
        let manifests: Vec<_> =
            manifests_of(&row).into_iter().map(|manifest| StepManifest { step, manifest }).collect();

        let items = world.ask(|view| prepare(view, &release_of(&row), &manifests, &[])).unwrap();

        assert_eq!(digest_of(&items), row["digest"]);
    }
}

#[test]
fn the_keys_and_locks_of_external_resources() {
    let rules = Rules::default();
    for row in rows("backends") {
        let id = id_of(&row["object"]);
        let holder = Object::parse(&id.kind, &live(&row["object"]).to_string(), Depth::Full).unwrap();
        let world = cluster(&[row["object"].clone()]).with(row.items("/otherObjects"));

        let key = world.ask(|view| Ok(external::of(view, &rules, &holder))).unwrap().unwrap().key;

        assert_eq!(json!({"kind": key.kind, "name": key.name}), row["key"]);
        assert_eq!(json!(key.lock()), row["lock"]);
    }
}

/// An object with the mark that an installer puts on the members of `shop/web`.
fn marked_by_installer(installer: &str) -> Value {
    let member = config_map("shop", "a");
    let label_prefix = match installer {
        "kustomization" => "kustomize.toolkit.fluxcd.io",
        "helm-release" => "helm.toolkit.fluxcd.io",
        "resource-set" => "resourceset.fluxcd.controlplane.io",
        "flux-instance" => "fluxcd.controlplane.io",
        "timoni" => "instance.timoni.sh",
        "vela" => "app.oam.dev",
        "helm" => {
            return helm_member(member)
                .noted("meta.helm.sh/release-name", "web")
                .noted("meta.helm.sh/release-namespace", "shop");
        }
        "argo" => return member.noted("argocd.argoproj.io/tracking-id", "web:/ConfigMap:shop/a"),
        "kapp" => return member.labelled("kapp.k14s.io/app", "web"),
        "apply-set" => return member.labelled("applyset.kubernetes.io/part-of", "web"),
        "kpt" => return member.noted("config.k8s.io/owning-inventory", "web"),
        other => panic!("no mark is known for {other}"),
    };
    member.labelled(&format!("{label_prefix}/namespace"), "shop").labelled(&format!("{label_prefix}/name"), "web")
}

#[test]
fn the_keys_of_adopted_marks() {
    for row in rows("adoptedFrom") {
        let marked = live(&marked_by_installer(row.str("/claimant/by")));
        let member = Object::parse(&CONFIG_MAP.into(), &marked.to_string(), Depth::Metadata).unwrap();

        let keys: Vec<String> = marks_on(&member).iter().map(InstallationRef::key).collect();

        assert_eq!(keys, [row.str("/annotation")]);
    }
}
