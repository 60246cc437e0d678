//! Each installer's record, whole and damaged.

use std::io::Write;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kube_unwind_plan::model::error::Error;
use serde_json::{Value, json};
use unwind_testkit::flux;
use unwind_testkit::objects::*;

use crate::world::{Inspect, World, set};

const NS: &str = "default";

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

pub fn helm_record(revision: u32, status: &str, packed: &[u8]) -> Value {
    let labels = json!({"owner": "helm", "name": "app", "status": status, "version": revision.to_string()});
    let data = json!({"release": STANDARD.encode(STANDARD.encode(packed))});
    object("v1", "Secret", NS, &format!("v{revision}"))
        .with(json!({"type": "helm.sh/release.v1", "metadata": {"labels": labels}, "data": data}))
}

pub fn helm_release(status: &str, manifest: &str) -> Vec<u8> {
    json!({"name": "app", "namespace": NS, "info": {"status": status, "deleted": ""}, "manifest": manifest, "chart": {"files": null}}).to_string().into()
}

fn revision(number: u32, status: &str, name: &str) -> Value {
    helm_record(number, status, &gzip(&helm_release(status, &config_map("", name).to_string())))
}

pub fn helms(object: Value) -> Value {
    object
        .labelled("app.kubernetes.io/managed-by", "Helm")
        .noted("meta.helm.sh/release-name", "app")
        .noted("meta.helm.sh/release-namespace", NS)
}

pub fn timoni(inventory: Value) -> Value {
    let data = json!({"instance": STANDARD.encode(json!({"inventory": inventory}).to_string())});
    object("v1", "Secret", NS, "timoni.app").with(json!({"type": "timoni.sh/instance", "data": data}))
}

pub fn kapp(spec: &str) -> Value {
    object("v1", "ConfigMap", NS, "app").labelled("kapp.k14s.io/is-app", "").with(json!({"data": {"spec": spec}}))
}

pub fn vela(tracker: Value) -> [Value; 2] {
    let labelled = object("core.oam.dev/v1beta1", "ResourceTracker", "", "app-default")
        .labelled("app.oam.dev/name", "app")
        .labelled("app.oam.dev/namespace", NS);
    [object("core.oam.dev/v1beta1", "Application", NS, "app"), labelled.with(json!({"spec": tracker}))]
}

#[test]
fn each_inventory_takes_what_it_lists_and_marks() {
    let (a, b) = (config_map(NS, "a"), config_map(NS, "b"));
    let listed = |name: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "namespace": NS, "name": name});
    let history = [revision(8, "superseded", "c"), revision(9, "deployed", "a"), revision(10, "failed", "b")];
    let repeated = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n  labels: {x: a, x: b}\n  annotations: {unwind.dev/step: soon}\n";
    let roles = [object(RBAC, "ClusterRole", "", "x:y"), object(RBAC, "ClusterRole", "", "p_q")];
    let here = |object: Value| object.with(json!({"metadata": {"namespace": NS}}));
    let fluxs = |object: &Value| flux::member_of("app", object).labelled("kustomize.toolkit.fluxcd.io/namespace", NS);
    let kustomization =
        |members: &[Value], spec: Value| here(flux::kustomization("app", members)).with(json!({"spec": spec}));
    let timonis = a.clone().labelled("instance.timoni.sh/name", "app").labelled("instance.timoni.sh/namespace", NS);
    let kapps =
        |object: &Value| object.clone().labelled("k", "1").noted("kapp.k14s.io/identity", "v1;default//ConfigMap/a;v1");
    let velas = a.clone().labelled("app.oam.dev/name", "app").labelled("app.oam.dev/namespace", NS);
    let entries = json!([listed("a"), listed("b")]).to_string();
    let zstd = ruzstd::encoding::compress_to_vec(entries.as_bytes(), ruzstd::encoding::CompressionLevel::Fastest);
    let packed =
        |form: &str, bytes: &[u8]| vela(json!({"compression": {"type": form, "data": STANDARD.encode(bytes)}}));
    let argo = object("argoproj.io/v1alpha1", "Application", NS, "app").with(
        json!({"spec": {"destination": {"name": "in-cluster"}}, "status": {"resources": [listed("a"), listed("b")]}}),
    );
    let tracked = |object: &Value| {
        object
            .clone()
            .noted("argocd.argoproj.io/tracking-id", "app:/ConfigMap:default/a")
            .labelled("app.kubernetes.io/instance", "app")
    };
    let group = object("kpt.dev/v1alpha1", "ResourceGroup", NS, "app")
        .labelled("cli-utils.sigs.k8s.io/inventory-id", "7")
        .with(json!({"spec": {"resources": [listed("a"), listed("b")]}}));
    let pair = [a.clone(), b.clone()];
    for (rule, target, objects, going) in [
        (
            "a failed upgrade",
            "helm:app",
            [&history[..], &["a", "b", "c"].map(|name| helms(config_map(NS, name)))].concat(),
            "ConfigMap/a ConfigMap/b Secret/v8 Secret/v9 Secret/v10",
        ),
        ("an unmarked object", "helm:app", vec![revision(1, "pending-install", "a"), a.clone()], "Secret/v1"),
        (
            "plain JSON, and mistakes",
            "helm:app",
            vec![helm_record(1, "uninstalling", &helm_release("uninstalling", repeated)), helms(a.clone())],
            "ConfigMap/a Secret/v1",
        ),
        (
            "odd RBAC names",
            "kustomization/app",
            vec![kustomization(&roles, json!({})), fluxs(&roles[0]), fluxs(&roles[1])],
            "Kustomization/app ClusterRole/x:y ClusterRole/p_q",
        ),
        (
            "prune: false",
            "kustomization/app",
            vec![kustomization(&pair, json!({"prune": false})), fluxs(&a)],
            "Kustomization/app",
        ),
        (
            "deletionPolicy",
            "kustomization/app",
            vec![kustomization(&pair, json!({"prune": false, "deletionPolicy": "Delete"})), fluxs(&a), b.clone()],
            "Kustomization/app ConfigMap/a",
        ),
        (
            "ssa: Ignore",
            "kustomization/app",
            vec![kustomization(&pair, json!({})), fluxs(&a).noted("kustomize.toolkit.fluxcd.io/ssa", "ignore")],
            "Kustomization/app",
        ),
        (
            "Timoni",
            "timoni:app",
            vec![timoni(json!({"entries": [flux::entry(&a), flux::entry(&b)]})), timonis, b.clone()],
            "Secret/timoni.app ConfigMap/a",
        ),
        (
            "kapp",
            "kapp:app",
            vec![kapp(r#"{"labelKey": "k", "labelValue": "1"}"#), kapps(&a), kapps(&b)],
            "ConfigMap/app ConfigMap/a",
        ),
        (
            "KubeVela, gzip",
            "application/app",
            [&packed("gzip", &gzip(entries.as_bytes()))[..], &[velas.clone(), b.clone()]].concat(),
            "Application/app ResourceTracker/app-default ConfigMap/a",
        ),
        (
            "KubeVela, zstd",
            "application/app",
            [&packed("zstd", &zstd)[..], &[velas, b.clone()]].concat(),
            "Application/app ResourceTracker/app-default ConfigMap/a",
        ),
        (
            "a copied tracking id",
            "application/app",
            vec![argo.clone(), tracked(&a), tracked(&b)],
            "Application/app ConfigMap/a",
        ),
        (
            "tracking by label",
            "application/app",
            vec![argo, a.clone().labelled("app.kubernetes.io/instance", "app"), b.clone()],
            "Application/app ConfigMap/a",
        ),
        (
            "kpt",
            "resourcegroup/app",
            vec![group, a.noted("config.k8s.io/owning-inventory", "7"), b.noted("config.k8s.io/owning-inventory", "8")],
            "ResourceGroup/app ConfigMap/a",
        ),
    ] {
        assert_eq!(World::default().with(&objects).plan(target).going(), set(going), "{rule}");
    }
}

#[test]
fn a_damaged_record_is_an_error_and_never_a_guess() {
    let mut newer = World::default().release("app", &[]);
    newer.objects[0].1 = newer.objects[0].1.replace("\"MQ==\"", "\"Mg==\"");
    let of = |objects: &[Value]| World::default().with(objects);
    let copied = object("v1", "Secret", NS, "app").labelled("applyset.kubernetes.io/id", "applyset-other-v1");
    for (world, target, problem) in [
        (newer, "app", "upgrade unwind"),
        (of(&[helm_record(1, "deployed", &gzip(b"{}")[..12])]), "helm:app", "damaged"),
        (of(&[helm_record(1, "deployed", &gzip(&vec![b' '; 65 << 20]))]), "helm:app", "more than 64 MiB"),
        (
            of(&[revision(1, "deployed", "a").with(json!({"type": "helm.sh/release.v2"}))]),
            "helm:app",
            "only version known",
        ),
        (
            of(&[helm_record(1, "deployed", br#"{"name": "app", "manifest": ["opensesame"]}"#)]),
            "helm:app",
            "unexpected shape",
        ),
        (of(&[timoni(json!({"entries": [{"id": "nonsense"}]}))]), "timoni:app", "not an inventory id"),
        (of(&[kapp(r#"{"labelKey": "k", "labelValue": ""}"#)]), "kapp:app", "names no label"),
        (of(&vela(json!({"compression": {"type": "brotli"}}))), "application/app", "neither gzip nor zstd"),
        (of(&[copied]), "applyset:app", "a copy"),
    ] {
        let error = world.try_plan(target).unwrap_err();
        assert!(matches!(error, Error::BadRecord { .. }) && error.to_string().contains(problem), "{target}: {error}");
        assert!(!error.to_string().contains("opensesame"));
    }
}

#[test]
fn a_record_past_one_secret_is_sharded_and_read_whole() {
    let mut random = fastrand::Rng::with_seed(1);
    let members: Vec<_> =
        (0..6000).map(|_| config_map(NS, &(0..250).map(|_| random.lowercase()).collect::<String>())).collect();
    let world = World::default().release("app", &members);
    let secrets: Vec<_> = world.objects.iter().filter(|(id, _)| &*id.kind.kind == "Secret").collect();
    assert!(secrets.len() > 1 && secrets.iter().all(|(_, json)| json.len() < 1 << 20));
    assert_eq!(world.plan("app").going().len(), members.len());
}
