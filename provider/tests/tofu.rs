//! The provider under the real OpenTofu. `UNWIND_TEST_TERRAFORM` names a Terraform to use instead.

use std::path::{Path, PathBuf};

use serde_json::json;
use unwind_testkit::objects::*;
use unwind_testkit::process::Running;
use unwind_testkit::tools::Tool;
use unwind_testkit::{Lab, Outcome, flux};

const BY_FILE: &str = r#"config_path = "kubeconfig""#;

fn lab() -> Lab {
    let lab = Lab::start("unwind");
    let folder = Path::new(env!("CARGO_BIN_EXE_terraform-provider-unwind")).parent().unwrap();
    lab.write(
        "cli.tfrc",
        format!("provider_installation {{\n dev_overrides {{\n \"local/unwind/unwind\" = {folder:?}\n }}\n}}\n"),
    );
    lab
}

fn configure(lab: &Lab, provider: &str, resource: &str) {
    let required = "terraform {\n required_providers {\n unwind = { source = \"local/unwind/unwind\" }\n }\n}";
    lab.write("main.tf", format!("{required}\nprovider \"unwind\" {{\n{provider}\n}}\nresource \"unwind_teardown\" \"all\" {{\n{resource}\n}}\n"));
}

fn begin(lab: &Lab, words: &str) -> Running {
    let program = std::env::var_os("UNWIND_TEST_TERRAFORM").map_or_else(|| Tool::Tofu.path(), PathBuf::from);
    let mut command = lab.command(program, &format!("{words} -no-color"));
    command
        .env("TF_CLI_CONFIG_FILE", "cli.tfrc")
        .env("CHECKPOINT_DISABLE", "1")
        .env("TF_LOG_PATH", "trace.log")
        .env("TF_LOG", "trace");
    lab.spawn(&mut command)
}

fn tofu(lab: &Lab, words: &str) -> Outcome {
    begin(lab, words).finish()
}

fn is_in_state(lab: &Lab) -> bool {
    std::fs::read_to_string(lab.folder().join("terraform.tfstate")).unwrap().contains("unwind_teardown")
}

#[test]
fn apply_update_plan_refusal_and_destroy() {
    let lab = lab();
    let before = lab.census();
    flux::bootstrap(&lab);
    lab.create(&[bucket("default", "theirs")]);
    lab.await_cloud(2);
    // The connection is unknown at plan time, as it is while the cluster is still to be made.
    let connection = json!({"host": lab.api.server, "token": lab.api.token, "authority": lab.authority()});
    lab.write("cluster.json", connection.to_string());
    lab.write(
        "cluster.tf",
        "resource \"terraform_data\" \"cluster\" {\n input = sensitive(jsondecode(file(\"cluster.json\")))\n}\n",
    );
    let provider = [("host", "host"), ("token", "token"), ("cluster_ca_certificate", "authority")];
    let provider = provider.map(|(name, field)| format!("{name} = terraform_data.cluster.output.{field}")).join("\n");
    configure(&lab, &provider, "targets = [\"flux:flux-system\"]");
    tofu(&lab, "apply -auto-approve").ok();
    tofu(&lab, "plan -detailed-exitcode").ok();
    tofu(&lab, "destroy -auto-approve").exits(1).says("Bucket default/theirs").says("apply such a change before");
    configure(&lab, &provider, "targets = [\"flux:flux-system\"]\ninclude = [\"all\"]\ntimeout = \"2m\"");
    tofu(&lab, "apply -auto-approve").ok().says("0 added, 1 changed, 0 destroyed");
    tofu(&lab, "plan -destroy").ok().says("runs this teardown").says("PersistentVolumeClaim shop/data-db-0");
    assert!(lab.writes().is_empty() && is_in_state(&lab));
    tofu(&lab, "destroy -auto-approve").ok();
    lab.assert_as_before(&before);
    let log = std::fs::read_to_string(lab.folder().join("trace.log")).unwrap();
    let ours: String = log.lines().filter(|line| line.contains("provider.terraform-provider-unwind")).collect();
    assert!(ours.contains("Bucket shop/media gone") && !ours.contains(&lab.api.token), "{ours}");
}

#[test]
fn a_stuck_or_interrupted_destroy_stays_in_the_state_and_resumes() {
    let lab = lab();
    let (slow, slower) = (config_map("default", "slow").held(HOLD), config_map("default", "slower").held(HOLD));
    lab.create(&[slow.clone(), slower.clone()]);
    configure(&lab, BY_FILE, "targets = [\"configmap/slow\"]\ntimeout = \"1s\"");
    tofu(&lab, "apply -auto-approve").ok();
    tofu(&lab, "destroy -auto-approve").exits(1).says("destroy again to resume").says(HOLD);
    configure(&lab, BY_FILE, "targets = [\"configmap/slow\", \"configmap/slower\"]\ntimeout = \"1h\"");
    tofu(&lab, "apply -auto-approve").ok();
    let mut destroy = begin(&lab, "destroy -auto-approve");
    lab.await_terminating(&slower);
    destroy.signal("INT");
    destroy.finish().exits(1).says("nterrupt");
    assert!(is_in_state(&lab));
    [&slow, &slower].iter().for_each(|held| lab.clear_finalizers(held));
    tofu(&lab, "destroy -auto-approve").ok();
    assert!(!is_in_state(&lab));
}

#[test]
fn it_acts_only_on_the_cluster_that_it_was_created_against() {
    let (lab, other) = (lab(), lab());
    let (same_name, targets) = (namespace("shop"), "targets = [\"namespace/shop\"]");
    other.create(std::slice::from_ref(&same_name));
    configure(&lab, BY_FILE, "targets = [\"namespace shop\"]");
    tofu(&lab, "validate").exits(1).says("targets:");
    configure(&lab, BY_FILE, targets);
    tofu(&lab, "apply -auto-approve").ok();
    let closed = lab.kubeconfig(
        &format!("https://{}", std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap()),
        json!({}),
    );
    for (provider, problem) in [
        (format!("config_path = {:?}", other.folder().join("kubeconfig")), "created against another cluster"),
        (String::new(), "never falls back"),
        (format!("{BY_FILE}\nconfig_context = \"gone\""), "no context \"gone\""),
        (format!("config_path = {closed:?}"), "on_unreachable"),
    ] {
        configure(&lab, &provider, targets);
        tofu(&lab, "destroy -auto-approve").exits(1).says(problem);
    }
    other.assert_intact(&[same_name]);
    configure(&lab, &format!("config_path = {closed:?}"), &format!("{targets}\non_unreachable = \"forget\""));
    tofu(&lab, "apply -auto-approve").ok();
    tofu(&lab, "destroy -auto-approve").ok().says("forgotten");
}

/// The fixture is never rewritten.
#[test]
fn a_state_of_version_1_opens_whole() {
    let lab = lab();
    let (taken, kept) = (config_map("default", "taken"), config_map("default", "kept"));
    lab.create(&[taken.clone(), kept.clone()]);
    let id = lab.live(&namespace("kube-system"))["metadata"]["uid"].clone();
    let state = include_str!("fixtures/state-version-1.json").replace("\"CLUSTER\"", &id.to_string());
    let attributes = "targets = [\"configmap/taken\", \"configmap/kept\"]\ninclude = [\"volumes\"]\nkeep = [\"configmap/kept\"]\n\
        namespace = \"default\"\ntimeout = \"5m\"\non_unreachable = \"fail\"";
    configure(&lab, BY_FILE, attributes);
    lab.write("terraform.tfstate", state.replace("\"schema_version\": 1", "\"schema_version\": 99"));
    tofu(&lab, "plan").exits(1);
    lab.write("terraform.tfstate", state);
    tofu(&lab, "plan -detailed-exitcode").ok();
    tofu(&lab, "destroy -auto-approve").ok();
    lab.assert_gone(&[taken]);
    lab.assert_intact(&[kept]);
}
