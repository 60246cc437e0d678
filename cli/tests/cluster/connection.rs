//! Kubeconfig as kubectl reads it, and clusters that cannot be used.

use std::net::TcpListener;

use serde_json::{Value, json};
use unwind_testkit::objects::{Build, RBAC, binding, bucket, config_map, deployment, namespace, object};
use unwind_testkit::proxy::{Proxy, Tunnel};
use unwind_testkit::{Lab, Outcome};

use crate::{NS, bucket_operator, lab};

/// Runs unwind with a list of kubeconfigs: one that is missing, one with a context for `shop`, and the lab's.
fn unwind_with_merged_files(lab: &Lab, words: &str) -> Outcome {
    let context = json!({"name": "shop", "context": {"cluster": "lab", "user": "lab", "namespace": "shop"}});
    lab.write("first", json!({"current-context": "shop", "contexts": [context]}).to_string());
    lab.spawn(lab.unwind_command(words).env("KUBECONFIG", "absent:first:kubeconfig")).finish()
}

#[test]
fn files_merge_and_contexts_plugins_and_proxies_work() {
    let lab = lab();
    lab.create(&[namespace("shop")]);
    let run = |words: &str| unwind_with_merged_files(&lab, words);

    run(&format!("apply app -f {}", lab.file(&[config_map("", "a")]))).ok().says("ConfigMap shop/a created");
    run("status app --context=lab").exits(1).says("unwind status app -n shop --context=lab");
    run("list --context=other").exits(1).says("no context \"other\"");
    run("list --as=nobody").exits(1).says("forbidden");

    // The kubeconfig of this proxy has a credential plugin.
    let proxy = Proxy::start(&lab);
    run(&format!("list -A {}", proxy.flag)).ok().says("shop unwind:shop/app");

    let tunnel = Tunnel::start(&lab);
    let mut kubeconfig: Value = serde_json::from_str(&lab.read("kubeconfig")).unwrap();
    kubeconfig["clusters"][0]["cluster"]["proxy-url"] = tunnel.url.clone().into();
    lab.write("proxied", kubeconfig.to_string());
    run("list -A --kubeconfig=proxied").ok().says("shop unwind:shop/app");
    assert!(tunnel.connections() > 0);
}

#[track_caller]
fn assert_fails_in_one_line(lab: &Lab, kubeconfig: &str, problem: &str) {
    let outcome =
        lab.delete(&format!("app --kubeconfig={kubeconfig}")).exits(1).says_on_stderr(problem).never_says("swordfish");
    assert!(outcome.stdout.is_empty() && outcome.stderr.lines().count() == 1, "{}", outcome.transcript());
}

#[test]
fn an_unusable_cluster_gets_a_short_message() {
    let lab = lab();

    let closed_address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let closed = lab.kubeconfig(&format!("https://{closed_address}"), json!({}));
    assert_fails_in_one_line(&lab, &closed, "cannot reach");

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = lab.kubeconfig(&format!("https://{}", listener.local_addr().unwrap()), json!({}));
    assert_fails_in_one_line(&lab, &silent, "no answer");

    let wrong_token = lab.kubeconfig(&lab.api.server, json!({"token": "swordfish"}));
    assert_fails_in_one_line(&lab, &wrong_token, "does not accept the credentials");

    let exec = json!({
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "sh",
        "args": ["-c", "echo swordfish; exit 1"],
        "interactiveMode": "Never",
    });
    let failing_plugin = lab.kubeconfig(&lab.api.server, json!({"exec": exec}));
    assert_fails_in_one_line(&lab, &failing_plugin, "exec command");

    let malformed = lab.write("malformed", "users:\n- name: a\n  user: {token: swordfish\n");
    assert_fails_in_one_line(&lab, &malformed, "cannot use the kubeconfig");
}

#[test]
fn permissions_in_one_namespace_are_enough_there() {
    let lab = lab();
    let role = object(RBAC, "Role", "shop", "owner")
        .with(json!({"rules": [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]}));
    let role_binding = binding("shop", "owner", &role, json!({"kind": "User", "name": "tenant"}));
    lab.create(&[namespace("shop"), role, role_binding]);
    lab.create(&bucket_operator(&lab, NS));
    let members = [deployment("shop", "web"), bucket("shop", "logs")];

    lab.apply("app -n shop --as=tenant", &members).ok();
    lab.delete("app -n shop --as=tenant").ok();
    lab.assert_gone(&members);

    lab.apply("wide -n shop", &[config_map(NS, "far"), config_map("shop", "near")]).ok();
    lab.delete("wide -n shop --as=tenant").exits(3).says("ConfigMap default/far");

    // The tenant's permissions are deleted with the namespace.
    lab.create(&members);
    lab.await_cloud(1);
    lab.delete("namespace/shop --as=tenant").exits(3).says("ConfigMap default/far");
    lab.delete("namespace/shop --as=tenant --abandon").ok().says("no longer have permission to verify");
    assert!(lab.is_cloud_empty());
    lab.await_gone(&namespace("shop"));
}
