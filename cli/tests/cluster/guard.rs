//! The guard, under the permissions and the admission policy of its own manifests.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};

use serde_json::json;
use unwind_testkit::objects::Build;
use unwind_testkit::process::Running;
use unwind_testkit::{Api, Lab, until, wait_until};

use crate::shared_state::{FINALIZER, await_provisioned, configuration, state, terraform_controller};
use crate::{NS, lab};

pub fn install(lab: &Lab) {
    lab.write("guard.yaml", lab.unwind("guard --manifests").ok().stdout);
    lab.unwind("apply guard -n unwind-system -f guard.yaml").ok();
}

fn as_guard(lab: &Lab) -> Api {
    lab.api.as_service_account("unwind-system", "unwind-guard").unwrap()
}

pub fn start_replica(lab: &Lab, flags: &str) -> Running {
    let kubeconfig = lab.kubeconfig(&lab.api.server, json!({"token": as_guard(lab).token}));
    lab.begin(&format!("guard --kubeconfig={kubeconfig} {flags}"))
}

pub fn get_page(address: SocketAddr, path: &str) -> std::io::Result<String> {
    let mut stream = TcpStream::connect(address)?;
    stream.write_all(format!("GET {path} HTTP/1.1\r\nHost: guard\r\n\r\n").as_bytes())?;
    std::io::read_to_string(stream)
}

/// Whether the controller would keep the state if this Configuration were deleted.
fn keeps_state(lab: &Lab, name: &str) -> bool {
    lab.live(&configuration(name))["spec"]["deleteResource"] == false
}

#[test]
fn plain_deletions_are_safe_across_late_crds_and_restarts() {
    let lab = lab();
    install(&lab);
    let address = SocketAddr::from(([127, 0, 0, 1], unwind_testkit::free_port()));
    let first = start_replica(&lab, "");
    let mut second = start_replica(&lab, &format!("--health-address={address}"));
    wait_until("it is healthy", || get_page(address, "/healthz").is_ok_and(|reply| reply.starts_with("HTTP/1.1 200")));

    terraform_controller(&lab, "v0.8.0");
    let kept_by_its_author =
        configuration("c").with(json!({"spec": {"backend": {"secretSuffix": "other"}, "deleteResource": false}}));
    lab.create(&[configuration("a"), configuration("b"), kept_by_its_author]);
    await_provisioned(&lab, &["a", "b"]);
    wait_until("the guard protects both", || keeps_state(&lab, "a") && keeps_state(&lab, "b"));
    until("it explains itself", || lab.api.select("v1", "Event", NS, "fieldSelector=reason%3DBackendShared").pop());

    drop(first);
    lab.restart_server();
    lab.api.delete(&configuration("a")).unwrap();
    wait_until("the last holder would destroy the state", || !keeps_state(&lab, "b"));
    lab.assert_intact(&[state()]);

    lab.api.delete(&configuration("b")).unwrap();
    lab.await_gone(&state());
    assert!(keeps_state(&lab, "c"));

    second.signal("TERM");
    second.finish().ok();
}

#[test]
fn where_it_cannot_patch_the_policy_denies() {
    let lab = lab();
    terraform_controller(&lab, "v0.7.5");
    install(&lab);
    let _replica = start_replica(&lab, "");
    lab.create(&[configuration("a"), configuration("b")]);
    await_provisioned(&lab, &["a", "b"]);

    wait_until("the policy denies", || lab.api.delete_dry_run(&configuration("a")).status >= 400);
    let denial = lab.api.delete_dry_run(&configuration("a")).body;
    assert!(denial["message"].as_str().unwrap().contains("Configuration default/b"), "{denial}");
    assert!(lab.live(&configuration("a"))["spec"]["deleteResource"].is_null());

    lab.delete(&format!("configuration/a --remove-finalizer={FINALIZER}")).ok();
    lab.assert_intact(&[state()]);
    wait_until("the last holder may be deleted", || lab.api.delete_dry_run(&configuration("b")).is_success());
}
