//! Each row states one rule of the order.

use serde_json::{Value, json};
use unwind_testkit::flux;
use unwind_testkit::objects::*;

use crate::world::{Inspect, World, live};

const NS: &str = "default";

fn app(members: &[Value]) -> World {
    World::default().release("app", members)
}

fn with_operator(group: &str, more: &[Value]) -> World {
    app(&[&operator(NS, "op", group)[..], more].concat())
}

#[test]
fn the_first_goes_before_the_second() {
    let (logs, web) = (bucket(NS, "logs"), deployment(NS, "web"));
    let mounts = |volume: Value| json!({"spec": {"volumes": [volume]}});
    let data = claim(NS, "data").with(json!({"spec": {"volumeName": "disk", "storageClassName": "fast"}}));
    let class = object("storage.k8s.io/v1", "StorageClass", "", "fast");
    let storage = app(&[
        class,
        volume("disk", &data, "Delete").with(json!({"spec": {"storageClassName": "fast"}})),
        data,
        pod(NS, "db").with(mounts(json!({"persistentVolumeClaim": {"claimName": "data"}}))),
    ]);
    let [account, role, bound, inner] = operator(NS, "inner", CLOUD_GROUP);
    let stack = object("stacks.unwind.test/v1", "Stack", NS, "main");
    let owned_operator =
        app(&[logs.clone(), account, role, bound, stack.clone()]).with(&[inner.owned_by(&live(&stack))]);
    let machine = object("nodes.unwind.test/v1", "Machine", "", "m1");
    let on_node = app(&[machine.clone(), pod(NS, "p").with(json!({"spec": {"nodeName": "n1"}}))])
        .with(&[object("v1", "Node", "", "n1").owned_by(&live(&machine))]);
    let policy = object("networking.k8s.io/v1", "NetworkPolicy", NS, "open").with(json!({"spec": {"podSelector": {}}}));
    let converting = crd(CLOUD, "Bucket").with(
        json!({"spec": {"conversion": {"webhook": {"clientConfig": {"service": {"namespace": NS, "name": "web"}}}}}}),
    );
    let project = object("argoproj.io/v1alpha1", "AppProject", NS, "team");
    let application = object("argoproj.io/v1alpha1", "Application", NS, "shop")
        .with(json!({"spec": {"project": "team", "destination": {"name": "in-cluster"}}}));
    let terraform = object("infra.contrib.fluxcd.io/v1alpha2", "Terraform", NS, "db")
        .with(json!({"spec": {"varsFrom": [{"kind": "ConfigMap", "name": "vars"}]}}));
    let terraform = app(&[terraform, config_map(NS, "vars"), secret(NS, "tfstate-default-db")]);
    let (a, b) = (config_map(NS, "a"), config_map(NS, "b"));
    let group =
        |object: &Value, key: &str, value: &str| object.clone().noted(&format!("kapp.k14s.io/change-{key}"), value);
    for (rule, world, first, second) in [
        (
            "an instance, its CRD",
            app(&[crd(CLOUD, "Bucket"), logs.clone()]),
            "Bucket/logs",
            "CustomResourceDefinition/buckets.cloud.unwind.test",
        ),
        (
            "contents, their namespace",
            app(&[namespace("shop"), config_map("shop", "a")]),
            "ConfigMap/a",
            "Namespace/shop",
        ),
        (
            "an APIService, any namespace",
            app(&[namespace("shop"), api_service("m.test", "x", "y")]),
            "APIService/v1.m.test",
            "Namespace/shop",
        ),
        ("a pod, its claim", storage.clone(), "Pod/db", "PersistentVolumeClaim/data"),
        ("a claim, its volume", storage.clone(), "PersistentVolumeClaim/data", "PersistentVolume/disk"),
        ("a volume, its class", storage, "PersistentVolume/disk", "StorageClass/fast"),
        ("steps count as numbers", app(&[a.clone().step(10), b.clone().step(9)]), "ConfigMap/a", "ConfigMap/b"),
        (
            "a later sync wave",
            app(&[a.clone(), b.clone().noted("argocd.argoproj.io/sync-wave", "-1")]),
            "ConfigMap/a",
            "ConfigMap/b",
        ),
        (
            "depends-on",
            app(&[a.clone().noted("config.kubernetes.io/depends-on", "/namespaces/default/ConfigMap/b"), b.clone()]),
            "ConfigMap/a",
            "ConfigMap/b",
        ),
        (
            "a kapp rule",
            app(&[group(&a, "group", "g"), group(&b, "rule", "delete after deleting g")]),
            "ConfigMap/a",
            "ConfigMap/b",
        ),
        (
            "a namespace is exempt from steps",
            app(&[namespace("shop").step(5), config_map("shop", "a")]),
            "ConfigMap/a",
            "Namespace/shop",
        ),
        (
            "a custom resource, its operator",
            with_operator(CLOUD_GROUP, std::slice::from_ref(&logs)),
            "Bucket/logs",
            "Deployment/op",
        ),
        (
            "and that one's binding",
            with_operator(CLOUD_GROUP, std::slice::from_ref(&logs)),
            "Bucket/logs",
            "ClusterRoleBinding/op",
        ),
        (
            "a finalized built-in, its controller",
            with_operator("", &[service(NS, "lb").held(HOLD)]),
            "Service/lb",
            "Deployment/op",
        ),
        ("a wildcard controller", with_operator("*", std::slice::from_ref(&logs)), "Bucket/logs", "Deployment/op"),
        ("an edge into a descendant goes to its owner", owned_operator, "Bucket/logs", "Stack/main"),
        (
            "a child, an owner that is its controller",
            with_operator(CLOUD_GROUP, &[]).with(&[logs.clone().held(HOLD).owned_by(&live(&deployment(NS, "op")))]),
            "Bucket/logs",
            "Deployment/op",
        ),
        ("a pod, the owner of its node", on_node, "Pod/p", "Machine/m1"),
        ("a workload, its network policy", app(&[web.clone(), policy]), "Deployment/web", "NetworkPolicy/open"),
        (
            "an APIService, its backend",
            app(&[api_service("m.test", NS, "web"), service(NS, "web"), web.clone()]),
            "APIService/v1.m.test",
            "Deployment/web",
        ),
        (
            "a webhook, its backend",
            app(&[webhook("w", NS, "web", "DELETE"), service(NS, "web"), web.clone()]),
            "ValidatingWebhookConfiguration/w",
            "Deployment/web",
        ),
        (
            "a converting CRD, its backend",
            app(&[converting, service(NS, "web"), web.clone()]),
            "CustomResourceDefinition/buckets.cloud.unwind.test",
            "Deployment/web",
        ),
        (
            "a reference",
            app(&[logs.clone().with(json!({"spec": {"auth": {"secretRef": {"name": "keys"}}}})), secret(NS, "keys")]),
            "Bucket/logs",
            "Secret/keys",
        ),
        ("an Application, its project", app(&[project, application]), "Application/shop", "AppProject/team"),
        ("a Terraform, its variables", terraform.clone(), "Terraform/db", "ConfigMap/vars"),
        ("a Terraform, its state", terraform, "Terraform/db", "Secret/tfstate-default-db"),
        ("a finalizer, the rest of its installation", app(&[logs.held(HOLD), a]), "Bucket/logs", "ConfigMap/a"),
    ] {
        let plan = world.plan("app");
        assert!(plan.after(first).contains(second), "{rule}: {first} does not precede {second}");
        assert!(plan.warnings.is_empty(), "{rule}: {:?}", plan.warnings);
    }
}

#[test]
fn a_declared_order_beats_an_inferred_one_with_a_warning() {
    let [account, role, bound, workload] = operator(NS, "op", CLOUD_GROUP);
    let plan = app(&[account, role, bound, workload.step(1), bucket(NS, "logs").held(HOLD)]).plan("app");
    assert!(plan.after("Deployment/op").contains("Bucket/logs"));
    assert!(plan.warnings.concat().contains("Bucket default/logs before Deployment default/op"), "{:?}", plan.warnings);
}

#[test]
fn only_the_edge_that_closes_a_cycle_is_skipped() {
    let names = |from: &str, to: &str| {
        bucket(NS, from)
            .with(json!({"spec": {"peerRefs": [{"kind": "Bucket", "name": to}, {"kind": "Secret", "name": "keys"}]}}))
    };
    let plan = app(&[names("a", "b"), names("b", "a"), secret(NS, "keys")]).plan("app");
    assert_eq!(plan.after("Bucket/a"), crate::world::set("Bucket/b Secret/keys"));
    assert_eq!(plan.after("Bucket/b"), crate::world::set("Secret/keys"));
}

#[test]
fn a_webhook_that_its_backend_writes_goes_after_the_backend() {
    let world = with_operator("admissionregistration.k8s.io", &[service(NS, "op")])
        .with(&[webhook("made", NS, "op", "CREATE")]);
    assert!(
        world.plan("app --include=dependents").after("Deployment/op").contains("ValidatingWebhookConfiguration/made")
    );
}

#[test]
fn an_installer_object_goes_before_a_controller_that_is_its_own_member() {
    let members = [
        &operator("flux-system", "flux", "*")[..],
        &[config_map("flux-system", "other"), flux::kustomization("root", &[])],
    ]
    .concat();
    let mut objects = members.clone();
    objects[5] = flux::kustomization("root", &members);
    let objects: Vec<_> = objects
        .iter()
        .map(|object| flux::member_of("root", object).labelled("app.kubernetes.io/instance", "flux-system"))
        .collect();
    let mut objects: Vec<_> =
        objects.into_iter().map(|object| object.labelled("app.kubernetes.io/part-of", "flux")).collect();
    objects[4] = flux::member_of("root", &members[4]);
    let plan = World::default().with(&objects).plan("flux:flux-system");
    assert!(plan.after("ConfigMap/other").contains("Kustomization/root"));
    assert_eq!(
        plan.after("Kustomization/root"),
        crate::world::set("Deployment/flux ServiceAccount/flux ClusterRole/flux ClusterRoleBinding/flux")
    );
}
