//! Kubeconfig as kubectl reads it, and clusters that cannot be used.

use std::net::TcpListener;

use serde_json::json;
use unwind_testkit::objects::*;
use unwind_testkit::proxy::Proxy;

use crate::{NS, lab};

#[test]
fn files_merge_and_contexts_plugins_and_proxies_work() {
    let lab = lab();
    lab.create(&[namespace("shop")]);
    let proxy = Proxy::start(&lab);
    let contexts = json!({"current-context": "shop", "contexts": [{"name": "shop", "context": {"cluster": "lab", "user": "lab", "namespace": "shop"}}]});
    let merged = format!("absent:{}:kubeconfig", lab.write("first", contexts.to_string()));
    let run = |words: &str| lab.spawn(lab.unwind_command(words).env("KUBECONFIG", &merged)).finish();
    run(&format!("apply app -f {}", lab.file(&[config_map("", "a")]))).ok().says("ConfigMap shop/a created");
    run("status app --context=lab").exits(1).says("unwind delete app -n shop --context=lab");
    run("list --context=other").exits(1).says("no context \"other\"");
    run(&format!("list -A {}", proxy.flag)).ok().says("shop app");
    run("list --as=nobody").exits(1).says("forbidden");
    let tunnel = unwind_testkit::proxy::tunnel(&lab);
    let proxied = std::fs::read_to_string(lab.folder().join("kubeconfig"))
        .unwrap()
        .replace("\"server\"", &format!("\"proxy-url\":\"{}\",\"server\"", tunnel.0));
    run(&format!("list -A --kubeconfig={}", lab.write("proxied", proxied))).ok().says("shop app");
    assert!(tunnel.1.load(std::sync::atomic::Ordering::SeqCst) > 0);
}

#[test]
fn an_unusable_cluster_gets_a_short_message() {
    let lab = lab();
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let closed = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let failing = json!({"exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": ["-c", "echo swordfish; exit 1"], "interactiveMode": "Never"}});
    for (file, problem) in [
        (lab.kubeconfig(&format!("https://{closed}"), json!({})), "cannot reach"),
        (lab.kubeconfig(&format!("https://{}", silent.local_addr().unwrap()), json!({})), "no answer"),
        (lab.kubeconfig(&lab.api.server, json!({"token": "swordfish"})), "does not accept the credentials"),
        (lab.kubeconfig(&lab.api.server, failing), "exec command"),
        (lab.write("broken", "users:\n- name: a\n  user: {token: swordfish\n"), "cannot use the kubeconfig"),
    ] {
        let outcome = lab.delete(&format!("app --kubeconfig={file}")).exits(1).says(problem).never_says("swordfish");
        assert_eq!(outcome.text.lines().count(), 1, "{}", outcome.text);
    }
}

#[test]
fn rights_in_one_namespace_are_enough_there() {
    let lab = lab();
    let role = object(RBAC, "Role", "shop", "owner")
        .with(json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]}));
    lab.create(&[
        namespace("shop"),
        role.clone(),
        binding("shop", "owner", &role, json!({"kind": "User", "name": "tenant"})),
    ]);
    lab.create(&crate::bucket_operator(&lab, NS));
    let members = [deployment("shop", "web"), bucket("shop", "logs")];
    lab.apply("app -n shop --as=tenant", &members).ok();
    lab.delete("app -n shop --as=tenant").ok();
    lab.assert_gone(&members);
    lab.apply("wide -n shop", &[config_map(NS, "far"), config_map("shop", "near")]).ok();
    lab.delete("wide -n shop --as=tenant").exits(3).says("ConfigMap default/far");
    lab.create(&members);
    lab.await_cloud(1);
    lab.delete("namespace/shop --as=tenant").ok().says("accepted, unverified");
    assert!(lab.cloud.lock().unwrap().is_empty());
    unwind_testkit::until("the namespace is gone", || lab.api.is_absent(&namespace("shop")).then_some(()));
}
