//! A snapshot gives the plans that the cluster gives, and has none of its values.

use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::model::progress::Progress;
use kube_unwind_plan::model::refusal::RefusalCause;
use kube_unwind_plan::offline::{Recording, SnapshotProblem};
use kube_unwind_plan::snapshot::read::{Answer, Read, Verb};
use kube_unwind_plan::teardown::plan::Plan;
use kube_unwind_plan::util::budget::OverBudget;
use kube_unwind_plan::util::decode::JsonError;
use kube_unwind_plan::util::encoding::{EncodingError, base64, gunzip, gzip, unbase64};
use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::objects::{
    Build, CLEAN_UP, CLOUD, CLOUD_GROUP, bucket, claim, config_map, crd, deployment, job, network_agent, object,
    operator, secret, service, stateful_set, volume, webhook,
};
use unwind_testkit::{flux, fuzz};

use crate::plans::{deleted, full_text, set};
use crate::records::{
    argo_application, flux_helm_release, flux_member, helm_member, helm_record, helm_release, kapp_record,
    kustomization, vela_application, vela_member,
};
use crate::world::{NS, World, app, ask, cluster, id_of, request, verified_plan};

const VALUE: &str = "opensesame";
const FIXTURE: &[u8] = include_bytes!("../fixtures/snapshot-format-1.json");

fn plan_from(file: &[u8], words: &str) -> Plan {
    let recording = Recording::read(file).unwrap();
    let (request, progress) = (request(words), Progress::default());
    ask(recording.catalog.clone(), |read| recording.answer(read), |view| verified_plan(view, &request, &progress))
        .unwrap()
}

fn described(plan: &Plan) -> String {
    format!("{}\n{:?}\n{:?}", full_text(plan), plan.refusals, plan.warnings)
}

/// Objects that refer to each other, with a value wherever one could be.
fn members() -> Vec<Value> {
    let container = json!({
        "name": "web", "image": "web", "command": ["sh", "-c", format!("run --password {VALUE}")], "args": [VALUE],
        "env": [{"name": "PASSWORD", "value": VALUE}, {"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "keys"}}}],
        "livenessProbe": {"httpGet": {"httpHeaders": [{"name": "Authorization", "value": VALUE}]}},
    });
    let fields = json!([{"manager": "x", "fieldsV1": {"f:spec": {"f:tokens": {format!("v:\"{VALUE}\""): {}}}}}]);
    let spec = json!({"secretRef": {"name": "keys"}, "tokens": [VALUE], "values": {"user": {"name": VALUE}}});
    let status = json!({"conditions": [{"type": "Ready", "status": "False", "message": VALUE}]});
    let mut members = vec![
        secret(NS, "keys")
            .with(json!({"data": {"password": base64(VALUE.as_bytes()), "release": base64(VALUE.as_bytes())}})),
        config_map(NS, "a")
            .with(json!({"data": {"name": VALUE}}))
            .noted("kubectl.kubernetes.io/last-applied-configuration", VALUE),
        deployment(NS, "web").pods(json!({"containers": [container]})).noted("kapp.k14s.io/original", VALUE),
        bucket(NS, "logs")
            .held(CLEAN_UP)
            .with(json!({"spec": spec, "status": status, "metadata": {"managedFields": fields}})),
        stateful_set(NS, "db"),
        service(NS, "op"),
        webhook("check", NS, "op", "DELETE"),
        crd(CLOUD, "Bucket"),
    ];
    members.extend(operator(NS, "op", CLOUD_GROUP));
    members
}

fn with_members(records: &[Value], mark: impl Fn(Value) -> Value) -> World {
    let disk = claim(NS, "data-db-0").with(json!({"spec": {"volumeName": "pv"}}));
    let others = [volume("pv", &disk, "Delete"), disk, network_agent("kube-system", "cni")];
    cluster(records).with(&Vec::from_iter(members().into_iter().map(mark))).with(&others)
}

fn entries() -> Value {
    let entry = |member: &Value| {
        let id = id_of(member);
        json!({"group": id.kind.group, "kind": id.kind.kind, "namespace": id.namespace, "name": id.name, "raw": member})
    };
    members().iter().map(entry).collect()
}

fn helm_records() -> Vec<Value> {
    let manifest: String = members().iter().map(|member| format!("---\n{member}\n")).collect();
    let hook = job(NS, "").with(json!({"metadata": {"name": null, "generateName": "drain-"}, "spec": {"x": VALUE}}));
    let release = helm_release("deployed", &manifest).with(json!({
        "config": {"password": VALUE},
        "info": {"notes": VALUE},
        "hooks": [{"manifest": hook.to_string(), "events": ["pre-delete"]}],
        "chart": {"metadata": {"name": "shop", "dependencies": [{"name": "db", "repository": format!("https://u:{VALUE}@x")}]}},
    }));
    vec![helm_record(1, "deployed", &gzip(release.to_string().as_bytes())), job(NS, "unrelated")]
}

fn helm() -> World {
    with_members(&helm_records(), helm_member)
}

fn flux_helm() -> World {
    let values = json!({"spec": {"values": {"secretName": VALUE}, "uninstall": {"deletionPropagation": "foreground"}}});
    helm().with(&[flux_helm_release().with(values)])
}

fn flux() -> World {
    let installer = kustomization(&members()).with(json!({"spec": {"postBuild": {"substitute": {"a": VALUE}}}}));
    with_members(&[installer], |member| flux_member(&member))
}

fn timoni() -> World {
    let instance = json!({"inventory": flux::inventory(&members()), "values": VALUE}).to_string();
    let record = object("v1", "Secret", NS, "timoni.app")
        .with(json!({"type": "timoni.sh/instance", "data": {"instance": base64(instance.as_bytes())}}));
    with_members(&[record], |member| {
        member.labelled("instance.timoni.sh/name", "app").labelled("instance.timoni.sh/namespace", NS)
    })
}

fn kapp() -> World {
    let record = kapp_record(&json!({"labelKey": "k", "labelValue": "1", "lastChange": {"description": VALUE}}));
    with_members(&[record], |member| {
        let id = id_of(&member);
        let identity = format!("v1;{}/{}/{}/{};v1", id.ns(), id.kind.group, id.kind.kind, id.name);
        member.labelled("k", "1").noted("kapp.k14s.io/identity", &identity)
    })
}

fn argo() -> World {
    let data =
        json!({"application.resourceTrackingMethod": "label", "application.instanceLabelKey": "mine", "oidc": VALUE});
    let keys = [("name", "here"), ("server", "https://kubernetes.default.svc"), ("config", VALUE)];
    let keys: Value = keys.into_iter().map(|(key, text)| (key, base64(text.as_bytes()))).collect();
    let spec =
        json!({"destination": {"name": "here"}, "source": {"helm": {"parameters": [{"name": "a", "value": VALUE}]}}});
    let records = [
        argo_application(entries()).with(json!({"spec": spec})),
        config_map(NS, "argocd-cm").with(json!({"data": data})),
        secret(NS, "local").labelled("argocd.argoproj.io/secret-type", "cluster").with(json!({"data": keys})),
    ];
    with_members(&records, |member| member.labelled("mine", "app"))
}

fn vela() -> World {
    let data = base64(&gzip(entries().to_string().as_bytes()));
    let [application, tracker] = vela_application(json!({"compression": {"type": "gzip", "data": data}}));
    let rules = json!({"rules": [{"propagation": "orphan", "selector": {"resourceTypes": ["ConfigMap"]}}]});
    let spec = json!({"policies": [{"type": "garbage-collect", "properties": rules}], "components": [{"name": "c", "properties": {"name": VALUE}}]});
    with_members(&[application.with(json!({"spec": spec})), tracker], vela_member)
}

fn kpt() -> World {
    let ids: Value =
        members().iter().map(|member| (flux::entry(member)["id"].as_str().unwrap().to_owned(), VALUE)).collect();
    let record = object("v1", "ConfigMap", NS, "app")
        .labelled("cli-utils.sigs.k8s.io/inventory-id", "7")
        .with(json!({"data": ids}));
    with_members(&[record], |member| member.noted("config.k8s.io/owning-inventory", "7"))
}

fn apply_set() -> World {
    let id = "applyset-4SeA_RrtFubF-r96PJcBQ0Uok0PdHwLBiX7mPYjsNGc-v1";
    let parent = secret(NS, "app")
        .labelled("applyset.kubernetes.io/id", id)
        .noted("applyset.kubernetes.io/contains-group-kinds", "Deployment.apps,Secret");
    with_members(&[parent], |member| member.labelled("applyset.kubernetes.io/part-of", id))
}

/// Two Configurations that share a state, a database, and a poller with settings of its own.
fn terraform() -> World {
    let inline = format!("backend \"s3\" {{\n bucket = \"b\"\n key = \"k\"\n secret_key = \"{VALUE}\"\n}}");
    let spec = json!({"spec": {"backend": {"inline": inline}, "hcl": VALUE, "variable": {"name": VALUE}}});
    let holder = |name| object("terraform.core.oam.dev/v1beta2", "Configuration", NS, name).with(spec.clone());
    let running = |name, container: Value| deployment(NS, name).pods(json!({"containers": [container]}));
    let dns =
        json!({"image": "external-dns", "args": ["--interval", "7m", format!("--token={VALUE}"), "--policy=sync"]});
    let named = service(NS, "web").noted("external-dns.alpha.kubernetes.io/hostname", "shop.example.com");
    let database = object("rds.aws.upbound.io/v1beta1", "Instance", NS, "db")
        .noted("crossplane.io/external-name", "orders-1")
        .with(json!({"spec": {"forProvider": {"region": "eu-west-1", "password": VALUE}}}));
    app(&[holder("a"), database, named, running("dns", dns), deployment(NS, "web")])
        .with(&[holder("b"), running("terraform", json!({"image": "terraform-controller:v0.8.0"}))])
}

/// The text, and all that is in it as base64 or gzip, however many times over.
fn unpacked(bytes: &[u8]) -> String {
    let mut text = String::from_utf8_lossy(&gunzip(bytes).unwrap_or(bytes.into())).into_owned();
    let words = text.split(|c: char| !c.is_ascii_alphanumeric() && !"+/=".contains(c));
    let inner: String = words
        .filter(|word| word.len() >= 12)
        .filter_map(|word| unbase64(word).ok())
        .map(|bytes| unpacked(&bytes))
        .collect();
    text.push_str(&inner);
    text
}

#[rstest]
#[case::unwind(app(&members()), "app")]
#[case::helm(helm(), "helm:app --include=all")]
#[case::a_helm_release(flux_helm(), "helmrelease/app")]
#[case::a_kustomization(flux(), "kustomization/app")]
#[case::timoni(timoni(), "timoni:app")]
#[case::kapp(kapp(), "kapp:app")]
#[case::argo(argo(), "application/app")]
#[case::vela(vela(), "application/app")]
#[case::kpt(kpt(), "configmap/app")]
#[case::an_apply_set(apply_set(), "applyset:app")]
#[case::external_resources(terraform(), "app")]
#[case::a_whole_cluster(helm(), "cluster:")]
#[case::a_tenant(app(&members()[..5]).for_tenant().forbidding("Namespace"), "app")]
#[case::failed_reads(helm().forbidding("ClusterRole").unavailable("Job").with_group_down("metrics.k8s.io"), "helm:app")]
#[case::missing_permissions(helm().denying(Verb::Delete, "Service"), "helm:app")]
fn the_plan_is_the_same_and_no_value_is_in_the_file(#[case] world: World, #[case] words: &str) {
    let file = world.snapshot();

    let plan = plan_from(&file, words);

    assert_eq!(described(&plan), described(&world.plan(words)));
    assert!(deleted(&plan).contains("Deployment/web"), "{:?}", deleted(&plan));
    assert!(world.objects.iter().any(|(_, json)| unpacked(json.as_bytes()).contains(VALUE)));
    let text = unpacked(&file);
    assert_eq!(text.lines().find(|line| line.contains(VALUE)), None);
}

#[test]
fn a_variable_or_a_config_map_is_hidden_even_if_it_is_an_objects_name() {
    let container = json!({"args": ["postgres"], "env": [{"name": "PASSWORD", "value": "postgres"}]});
    let settings = config_map(NS, "a").with(json!({"data": {"password": "postgres"}}));
    let world =
        cluster(&[service(NS, "postgres"), settings, deployment(NS, "web").pods(json!({"containers": [container]}))]);

    let text = unpacked(&world.snapshot());

    assert_eq!(text.lines().filter(|line| line.contains("postgres")).count(), 1, "{text}");
}

#[test]
fn what_a_tenant_could_not_list_is_unknown_and_not_absent() {
    let (ours, theirs) = (secret(NS, "a"), secret("other", "a"));
    let recording = Recording::read(&cluster(&[ours.clone(), theirs.clone()]).for_tenant().snapshot()).unwrap();
    let get = |object: &Value| recording.answer(&Read::Get(id_of(object), Depth::Metadata));

    assert!(matches!(get(&ours), Answer::Objects(found) if found.len() == 1));
    assert!(matches!(get(&secret(NS, "b")), Answer::Objects(found) if found.is_empty()));
    assert!(matches!(get(&theirs), Answer::Failed(failure) if failure.is_forbidden()));
}

#[test]
fn format_1_still_opens() {
    let plan = plan_from(&gzip(FIXTURE), "helm:app");

    assert!(set("Deployment/web Bucket/logs Secret/v1").is_subset(&deleted(&plan)), "{:?}", deleted(&plan));
    assert!(plan.refusals.iter().any(|refusal| refusal.cause == RefusalCause::NotPermitted(Verb::Delete)));
}

#[test]
fn a_mutated_file_is_planned_from_or_refused() {
    fuzz::each_case(200, |random| {
        let file = changed(|document| fuzz::mutate_value(random, document));
        let recording = match Recording::read(&file) {
            Ok(recording) => recording,
            Err(problem) => return problem.to_string(),
        };
        let (request, progress) = (request("helm:app"), Progress::default());
        let plan = ask(
            recording.catalog.clone(),
            |read| recording.answer(read),
            |view| verified_plan(view, &request, &progress),
        );
        plan.map_or_else(|error| error.to_string(), |plan| full_text(&plan))
    });
}

fn changed(change: impl FnOnce(&mut Value)) -> Vec<u8> {
    let mut document: Value = serde_json::from_slice(FIXTURE).unwrap();
    change(&mut document);
    gzip(format!("{document:#}").as_bytes())
}

fn tiny_values() -> Vec<u8> {
    let text = String::from_utf8_lossy(FIXTURE);
    gzip(text.replacen(r#""spec":{"#, &format!(r#""spec":{{"a":[{}0],"#, r#"{"a":0},"#.repeat(700_000)), 1).as_bytes())
}

#[rstest]
#[case::empty(Vec::new(), SnapshotProblem::OtherFile)]
#[case::other_json(gzip(b"{}"), SnapshotProblem::OtherFile)]
#[case::cut_off(gzip(FIXTURE)[..900].to_vec(), EncodingError::Compression.into())]
#[case::newer(changed(|file| *file = json!({"kind": file["kind"], "format": 2})), SnapshotProblem::OtherFormat(2))]
#[case::no_list(changed(|file| file["objects"] = json!({})), SnapshotProblem::OtherFile)]
#[case::an_object_twice(changed(|file| file["objects"][1] = file["objects"][0].clone()), SnapshotProblem::BadObject)]
#[case::an_unknown_kind(changed(|file| file["objects"][0]["kind"] = "Other".into()), SnapshotProblem::BadObject)]
#[case::tiny_values(tiny_values(), JsonError::from(OverBudget::TooManyValues(384)).into())]
fn a_bad_file_is_refused(#[case] file: Vec<u8>, #[case] problem: SnapshotProblem) {
    assert_eq!(Recording::read(&file).err(), Some(problem));
}
