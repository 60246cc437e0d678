//! The guard, under the rights and the admission policy of its own manifests.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use serde_json::json;
use unwind_testkit::objects::*;
use unwind_testkit::process::Running;
use unwind_testkit::{Lab, until};

use crate::sharing::{await_provisioned, configuration, state, terraform_controller};
use crate::{NS, lab};

fn install(lab: &Lab) {
    let manifests = lab.write("guard.yaml", lab.unwind("guard --manifests").ok().text);
    lab.unwind(&format!("apply guard -n unwind-system -f {manifests}")).ok();
}

fn replica(lab: &Lab, flags: &str) -> Running {
    let token = lab.api.as_account("unwind-system", "unwind-guard").unwrap().token;
    lab.begin(&format!("guard --kubeconfig={} {flags}", lab.kubeconfig(&lab.api.server, json!({"token": token}))))
}

fn await_switch(lab: &Lab, name: &str, is_left_standing: bool) {
    until("the guard has acted", || {
        ((lab.live(&configuration(name))["spec"]["deleteResource"] == false) == is_left_standing).then_some(())
    });
}

#[test]
fn plain_deletions_are_safe_across_late_crds_and_restarts() {
    let lab = lab();
    install(&lab);
    let address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let (first, mut second) = (replica(&lab, ""), replica(&lab, &format!("--health-address={address}")));
    until("it is healthy", || {
        let (mut stream, mut reply) = (TcpStream::connect(address).ok()?, String::new());
        stream.write_all(b"GET /healthz HTTP/1.1\r\nHost: guard\r\n\r\n").ok()?;
        stream.read_to_string(&mut reply).ok().filter(|_| reply.starts_with("HTTP/1.1 200"))
    });
    terraform_controller(&lab, "v0.8.0");
    let own_choice =
        configuration("c").with(json!({"spec": {"backend": {"secretSuffix": "other"}, "deleteResource": false}}));
    lab.create(&[configuration("a"), configuration("b"), own_choice]);
    let uid = await_provisioned(&lab, &["a", "b"]);
    ["a", "b"].iter().for_each(|name| await_switch(&lab, name, true));
    until("it explains itself", || lab.api.select("v1", "Event", NS, "fieldSelector=reason%3DBackendShared").pop());
    drop(first);
    lab.restart_server();
    lab.api.delete(&configuration("a")).unwrap();
    await_switch(&lab, "b", false);
    assert_eq!(lab.live(&state())["metadata"]["uid"], uid);
    lab.api.delete(&configuration("b"));
    until("the last holder destroys", || lab.api.is_absent(&state()).then_some(()));
    await_switch(&lab, "c", true);
    second.signal("TERM");
    second.finish().ok();
}

#[test]
fn where_it_cannot_patch_the_policy_denies() {
    let lab = lab();
    terraform_controller(&lab, "v0.7.5");
    install(&lab);
    let _guard = replica(&lab, "");
    lab.create(&[configuration("a"), configuration("b")]);
    await_provisioned(&lab, &["a", "b"]);
    let try_delete = |name: &str| {
        lab.api.call(
            "DELETE",
            &format!("/apis/terraform.core.oam.dev/v1beta2/namespaces/default/configurations/{name}?dryRun=All"),
            "application/json",
            None,
        )
    };
    let (_, denial) = until("the policy denies", || Some(try_delete("a")).filter(|(code, _)| *code >= 400));
    assert!(denial["message"].as_str().unwrap().contains("Configuration default/b"), "{denial}");
    assert!(lab.live(&configuration("a"))["spec"]["deleteResource"].is_null());
    lab.delete("configuration/a --remove-finalizer=configuration.finalizers.terraform-controller").ok();
    lab.assert_intact(&[state()]);
    until("the last holder may go", || (try_delete("b").0 == 200).then_some(()));
    let guard = lab.api.as_account("unwind-system", "unwind-guard").unwrap();
    assert!(
        guard.get(&state()).is_none()
            && guard.delete(&configuration("b")).is_none()
            && guard.create(&config_map(NS, "x")).is_none()
    );
}
