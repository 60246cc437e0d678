//! Credential plugins and client certificates, with and without a proxy.

use rstest::rstest;
use serde_json::{Value, json};
use unwind_testkit::Lab;
use unwind_testkit::proxy::Tunnel;

use crate::lab;

const API_VERSION: &str = "client.authentication.k8s.io/v1";

/// A user whose plugin prints this status and a message, and records in the file `runs` what it was told.
fn plugin_user(lab: &Lab, status: Value, mode: &str) -> Value {
    lab.write("runs", "");
    lab.write("credential", json!({"apiVersion": API_VERSION, "kind": "ExecCredential", "status": status}).to_string());
    let script = r#"echo "$KUBERNETES_EXEC_INFO" >> runs; echo "Enter the code ABCD" >&2; cat credential"#;
    json!({"exec": {"apiVersion": API_VERSION, "command": "sh", "args": ["-c", script], "interactiveMode": mode}})
}

/// For each run of the plugin, whether it was told that it may ask the user.
fn interactivity_of_runs(lab: &Lab) -> Vec<Value> {
    let runs = lab.read("runs");
    runs.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["spec"]["interactive"].clone()).collect()
}

enum Route {
    Direct,
    Proxied,
}

#[rstest]
#[case::direct(Route::Direct)]
#[case::proxied(Route::Proxied)]
fn version_1_certificates_work_and_a_plugin_runs_once_and_is_heard(#[case] route: Route) {
    let lab = lab();
    let tunnel = Tunnel::start(&lab);
    let list_as = |user: Value| {
        let name = lab.kubeconfig(&lab.api.server, user);
        if let Route::Proxied = route {
            let mut kubeconfig: Value = serde_json::from_str(&lab.read(&name)).unwrap();
            kubeconfig["clusters"][0]["cluster"]["proxy-url"] = tunnel.url.clone().into();
            lab.write(&name, kubeconfig.to_string());
        }
        lab.unwind(&format!("list --kubeconfig={name}"))
    };

    list_as(json!({"client-certificate": "client.crt", "client-key": "client.key"})).ok();

    let certificate = json!({"clientCertificateData": lab.read("client.crt"), "clientKeyData": lab.read("client.key")});
    let token = json!({"token": lab.api.token, "expirationTimestamp": "2999-01-01T00:00:00Z"});
    for status in [certificate, token] {
        list_as(plugin_user(&lab, status, "Never")).ok().says_on_stderr("Enter the code ABCD");
        assert_eq!(interactivity_of_runs(&lab), [false]);
    }

    let without_certificate = json!({"clientKeyData": "swordfish"});
    list_as(plugin_user(&lab, without_certificate, "Never")).exits(1).says("neither a token").never_says("swordfish");
    assert_eq!(tunnel.connections() > 0, matches!(route, Route::Proxied));
}

#[test]
fn a_plugin_is_interactive_only_if_it_wants_to_be_and_there_is_a_terminal() {
    let lab = lab();
    let list_in_mode = |mode: &str| {
        let user = plugin_user(&lab, json!({"token": lab.api.token}), mode);
        format!("list --kubeconfig={}", lab.kubeconfig(&lab.api.server, user))
    };

    lab.unwind(&list_in_mode("IfAvailable")).ok();
    assert_eq!(interactivity_of_runs(&lab), [false]);

    lab.begin_on_terminal(&list_in_mode("IfAvailable")).finish().ok();
    assert_eq!(interactivity_of_runs(&lab), [true]);

    lab.begin_on_terminal(&list_in_mode("Never")).finish().ok();
    assert_eq!(interactivity_of_runs(&lab), [false]);
}
