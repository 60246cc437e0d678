//! What goes, what stays, and what is refused.

use serde_json::{Value, json};
use unwind_testkit::flux;
use unwind_testkit::objects::*;

use crate::world::{Inspect, World, live, set};

const NS: &str = "default";
const CRD: &str = "CustomResourceDefinition/buckets.cloud.unwind.test";

fn app(members: &[Value]) -> World {
    World::default().release("app", members)
}

fn mounting(workload: Value, name: &str) -> Value {
    workload.pods(json!({"volumes": [{"secret": {"secretName": name}}]}))
}

#[test]
fn exactly_these_go() {
    let (a, shop) = (config_map(NS, "a"), namespace("shop"));
    let child = secret(NS, "child").owned_by(&live(&a));
    let mut twice_owned = child.clone();
    twice_owned["metadata"]["ownerReferences"]
        .as_array_mut()
        .unwrap()
        .push(json!({"apiVersion": "v1", "kind": "ConfigMap", "name": "b", "uid": "uid of ConfigMap default/b"}));
    let [account, role, bound, workload] = operator("shop", "op", CLOUD_GROUP);
    let generating =
        app(&[shop.clone(), account, role, bound, mounting(workload, "tls")]).with(&[secret("shop", "tls")]);
    let only_mounting = app(&[shop.clone(), mounting(deployment("shop", "web"), "tls")]).with(&[secret("shop", "tls")]);
    let housekeeping =
        [config_map("shop", "kube-root-ca.crt"), object("coordination.k8s.io/v1", "Lease", "shop", "leader")];
    let database = app(&[stateful_set(NS, "db")]).with(&[claim(NS, "data-db-0"), claim(NS, "data-db-old-0")]);
    let unsearchable =
        World { forbidden: vec!["Bucket"], ..app(&[shop.clone(), crd(CLOUD, "Bucket")]).with(&[bucket("other", "x")]) };
    let mut replaced = app(std::slice::from_ref(&a));
    replaced.objects[0].1 =
        a.clone().with(json!({"metadata": {"uid": "another"}})).noted("unwind.dev/release", "default/app").to_string();
    let helms = a
        .clone()
        .labelled("app.kubernetes.io/managed-by", "Helm")
        .noted("meta.helm.sh/release-name", "x")
        .noted("meta.helm.sh/release-namespace", NS);
    let kept_resource =
        [&operator(NS, "op", CLOUD_GROUP)[..], &[bucket(NS, "logs").held(HOLD).kept(), a.clone()]].concat();
    let bound = claim(NS, "data").with(json!({"spec": {"volumeName": "disk"}}));
    let storage = |policy| app(std::slice::from_ref(&bound)).with(&[volume("disk", &bound, policy)]);
    let one = std::slice::from_ref;
    for (rule, world, words, going) in [
        ("descendants go", app(one(&a)).with(one(&child)), "app", "ConfigMap/a Secret/child"),
        ("not with another owner", app(one(&a)).with(&[twice_owned, config_map(NS, "b")]), "app", "ConfigMap/a"),
        (
            "not when orphaned",
            app(&[a.clone().noted("unwind.dev/propagation", "orphan")]).with(one(&child)),
            "app",
            "ConfigMap/a",
        ),
        ("not when kept", app(one(&a)).with(&[child.kept()]), "app", "ConfigMap/a"),
        (
            "a copied mark authorises nothing",
            app(one(&a)).with(&[secret(NS, "copy").noted("unwind.dev/release", "default/app")]),
            "app",
            "ConfigMap/a",
        ),
        ("a reused name is somebody else's", replaced, "app", ""),
        ("so is what Helm has adopted", app(&[helms]), "app", ""),
        (
            "a namespace goes with its housekeeping",
            app(one(&shop)).with(&housekeeping),
            "app",
            "Namespace/shop ConfigMap/kube-root-ca.crt Lease/leader",
        ),
        (
            "but stays for anything else",
            app(one(&shop)).with(&housekeeping).with(&[secret("shop", "theirs")]),
            "app",
            "",
        ),
        (
            "unless that is included",
            app(one(&shop)).with(&[secret("shop", "theirs")]),
            "app --include=dependents",
            "Namespace/shop Secret/theirs",
        ),
        (
            "a generated Secret is housekeeping",
            generating,
            "app",
            "Namespace/shop Secret/tls Deployment/op ServiceAccount/op ClusterRole/op ClusterRoleBinding/op",
        ),
        ("one that is only mounted is data", only_mounting, "app", "Deployment/web"),
        (
            "so is an ownerless one that a resource only names",
            app(&[shop.clone(), bucket("shop", "x").with(json!({"spec": {"privateKeySecretRef": {"name": "key"}}}))])
                .with(&[secret("shop", "key")]),
            "app",
            "Bucket/x",
        ),
        ("a CRD stays for others' instances", app(&[crd(CLOUD, "Bucket")]).with(&[bucket("other", "x")]), "app", ""),
        (
            "or takes them if asked",
            app(&[crd(CLOUD, "Bucket")]).with(&[bucket("other", "x")]),
            "app --include=dependents=bucket/x",
            &format!("{CRD} Bucket/x"),
        ),
        ("a failed list is not an empty one", unsearchable, "app", ""),
        ("template claims stay", database.clone(), "app", "StatefulSet/db"),
        ("unless included", database, "app --include=volumes", "StatefulSet/db PersistentVolumeClaim/data-db-0"),
        (
            "a kept claim keeps its namespace",
            app(&[shop, claim("shop", "c").noted("argocd.argoproj.io/sync-options", "Prune=false")]),
            "app --include=all",
            "",
        ),
        (
            "a kept workload keeps its Secret",
            app(&[mounting(deployment(NS, "web"), "tls").kept(), secret(NS, "tls"), a.clone()]),
            "app",
            "ConfigMap/a",
        ),
        (
            "a kept volume keeps the claim that would have it reclaimed",
            storage("Delete"),
            "app --keep=persistentvolume",
            "",
        ),
        (
            "which a retained one does not need",
            storage("Retain"),
            "app --keep=persistentvolume",
            "PersistentVolumeClaim/data",
        ),
        (
            "a kept token keeps its account",
            app(&[
                object("v1", "ServiceAccount", NS, "ci"),
                secret(NS, "token").noted("kubernetes.io/service-account.name", "ci").kept(),
            ]),
            "app",
            "",
        ),
        (
            "kept Endpoints keep their Service",
            app(&[service(NS, "db"), object("v1", "Endpoints", NS, "db").kept()]),
            "app",
            "",
        ),
        ("a kept resource keeps its operator", app(&kept_resource), "app", "ConfigMap/a"),
        (
            "markers can be overridden",
            app(&[a.clone().noted("helm.sh/resource-policy", "keep")]),
            "app --include=kept",
            "ConfigMap/a",
        ),
        ("--keep cannot", app(one(&a)), "app --include=kept --keep=configmap", ""),
        ("system namespaces never go", app(&[namespace("kube-system")]), "app --include=all", ""),
    ] {
        let plan = world.plan(words);
        assert_eq!((plan.going(), &plan.refusals[..]), (set(going), &[][..]), "{rule}");
    }
}

#[test]
fn these_are_refused_until_a_flag_says_otherwise() {
    let backend = [service(NS, "web"), deployment(NS, "web")];
    let stranded = app(&operator(NS, "op", CLOUD_GROUP)).with(&[bucket("other", "theirs").held(HOLD)]);
    let disk = volume("disk", &claim("other", "data"), "Delete").with(json!({"status": {"phase": "Bound"}}));
    let driver = app(&[object("storage.k8s.io/v1", "CSIDriver", "", "disks.unwind.test")]).with(&[disk]);
    let synced = config_map(NS, "synced");
    let parent = World::default().with(&[flux::member_of("apps", &synced), flux::kustomization("apps", &[synced])]);
    let remote = flux::kustomization("far", &[config_map(NS, "near")])
        .with(json!({"metadata": {"namespace": NS}, "spec": {"kubeConfig": {}}}));
    let shop = World::default().with(&[namespace("shop"), secret("shop", "precious").kept()]);
    for (world, target, names, way_on) in [
        (stranded, "app", "Bucket other/theirs", "--abandon"),
        (
            app(&backend).with(&[api_service("m.test", NS, "web")]),
            "app",
            "APIService v1.m.test",
            "--include=dependents",
        ),
        (
            app(&backend[1..]).with(&[backend[0].clone(), webhook("w", NS, "web", "CREATE")]),
            "app",
            "ValidatingWebhookConfiguration w",
            "--abandon",
        ),
        (driver, "app", "PersistentVolume disk", "--abandon"),
        (parent, "configmap/synced", "Kustomization flux-system/apps would put back", "--keep=configmap"),
        (World::default().with(&[remote]), "kustomization/far", "another cluster", "--keep=kustomization"),
        (shop, "namespace/shop", "Secret shop/precious", "--include=kept"),
        (
            World::default().with(&[crd(CLOUD, "Bucket"), bucket(NS, "x")]),
            "customresourcedefinition/buckets.cloud.unwind.test",
            "Bucket default/x",
            "--include=all",
        ),
        (World { forbidden: vec!["Bucket"], ..app(&[bucket(NS, "x")]) }, "app", "you may not read", "--keep=bucket"),
    ] {
        let refusals: String = world.plan(target).refusals.iter().map(ToString::to_string).collect();
        assert!(refusals.contains(names), "{names}: {refusals}");
        assert_eq!(world.plan(&format!("{target} {way_on}")).refusals, [], "{names}");
    }
}

#[test]
fn these_are_not_refused() {
    let theirs = bucket("other", "theirs");
    let terminating = |object: Value| object.with(json!({"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}));
    let named = || app(&operator(NS, "op", CLOUD_GROUP));
    for (rule, world, target) in [
        ("a wildcard never refuses", app(&operator(NS, "op", "*")).with(&[theirs.clone().held(HOLD)]), "app"),
        (
            "another controller remains",
            named().with(&operator(NS, "second", CLOUD_GROUP)).with(&[theirs.clone().held(HOLD)]),
            "app",
        ),
        ("there is nothing to finalize", named().with(std::slice::from_ref(&theirs)), "app"),
        ("it is doomed, and awaited", named().with(&[terminating(theirs.held(HOLD))]), "app"),
        (
            "the namespace is doomed",
            World::default().with(&[terminating(namespace("shop")), secret("shop", "s").kept()]),
            "namespace/shop",
        ),
    ] {
        assert_eq!(world.plan(target).refusals, [], "{rule}");
    }
}

#[test]
fn a_pod_of_a_replica_set_that_was_never_seen_goes_with_its_deployment() {
    let of_set = |name: &str, set: &str| {
        pod(NS, name).labelled("pod-template-hash", "abc").owned_by(&live(&workload("ReplicaSet", NS, set)))
    };
    let others = [deployment(NS, "other"), workload("ReplicaSet", NS, "other"), of_set("theirs", "web-two-abc")];
    let mut world = app(&[deployment(NS, "web")]).with(&others).with(&[of_set("ours", "web-abc")]);
    world.objects.remove(0);
    assert_eq!(world.plan("app").going(), set("Pod/ours"));
}

#[test]
fn what_outlives_its_root_still_goes_unless_it_was_adopted() {
    let node = object("v1", "Node", "", "n1");
    let bound = claim(NS, "data").with(json!({"spec": {"volumeName": "disk"}}));
    let local_disk = volume("disk", &bound, "Delete").owned_by(&live(&node));
    let (db, endpoints) = (service(NS, "db"), object("v1", "Endpoints", NS, "db"));
    for (rule, root, before, after, going) in [
        ("a node's volume is awaited", &bound, &local_disk, local_disk.clone(), "PersistentVolume/disk"),
        ("a companion goes", &db, &endpoints, endpoints.clone(), "Endpoints/db"),
        ("an adopted one stays", &db, &endpoints, endpoints.clone().owned_by(&live(&node)), ""),
    ] {
        let world = |companion: &Value| app(std::slice::from_ref(root)).with(&[node.clone(), companion.clone()]);
        let (learned, mut later) = (world(before).plan("app").learned, world(&after));
        later.objects.remove(0);
        assert_eq!(later.replan("app", &learned).unwrap().going(), set(going), "{rule}");
    }
}

#[test]
fn a_keep_that_protects_nothing_is_pointed_out() {
    let world = app(&[claim(NS, "data"), config_map(NS, "a")]);
    let plan = world.plan("app --keep=persistentvolumeclaim/dta --keep=configmap");
    assert_eq!(plan.warnings, ["--keep persistentvolumeclaim/dta matches nothing in this plan"]);
}

#[test]
fn taking_the_record_of_another_installation_is_pointed_out() {
    let helms = secret(NS, "sh.helm.release.v1.db.v1").labelled("owner", "helm").labelled("name", "db");
    let plan = app(&[]).with(&[helms]).plan("secret/unwind.release.app secret/sh.helm.release.v1.db.v1");
    assert!(plan.warnings.concat().contains("records of helm:default/db, release default/app"), "{:?}", plan.warnings);
}
