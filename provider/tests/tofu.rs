//! The provider under the real OpenTofu. `UNWIND_TEST_TERRAFORM` names a Terraform to use instead.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;
use unwind_testkit::objects::{Build, HOLD, bucket, config_map, namespace, service};
use unwind_testkit::process::Running;
use unwind_testkit::tools::Tool;
use unwind_testkit::{Lab, Outcome, flux, uid_of};

const BY_FILE: &str = r#"config_path = "kubeconfig""#;
const APPLY: &str = "apply -auto-approve";
const DESTROY: &str = "destroy -auto-approve";

/// A lab whose Terraform configuration finds the provider that was just built.
fn lab() -> Lab {
    let lab = Lab::start("unwind");
    let folder = Path::new(env!("CARGO_BIN_EXE_terraform-provider-unwind")).parent().unwrap();
    let settings = format!(
        r#"
        provider_installation {{
          dev_overrides {{
            "local/unwind/unwind" = {folder:?}
          }}
        }}
        "#
    );
    lab.write("cli.tfrc", settings);
    lab
}

/// Writes a configuration with these attributes in its provider block and in its one resource.
fn configure(lab: &Lab, provider: &str, resource: &str) {
    let configuration = format!(
        r#"
        terraform {{
          required_providers {{
            unwind = {{ source = "local/unwind/unwind" }}
          }}
        }}
        provider "unwind" {{
          {provider}
        }}
        resource "unwind_teardown" "all" {{
          {resource}
        }}
        "#
    );
    lab.write("main.tf", configuration);
}

fn command(lab: &Lab, words: &str) -> Command {
    let program = match std::env::var_os("UNWIND_TEST_TERRAFORM") {
        Some(path) => PathBuf::from(path),
        None => Tool::Tofu.path(),
    };
    let mut command = lab.command(program, &format!("{words} -no-color"));
    command
        .env("TF_CLI_CONFIG_FILE", "cli.tfrc")
        .env("CHECKPOINT_DISABLE", "1")
        .env("TF_LOG_PATH", "trace.log")
        .env("TF_LOG", "trace");
    command
}

fn begin(lab: &Lab, words: &str) -> Running {
    lab.spawn(&mut command(lab, words))
}

fn tofu(lab: &Lab, words: &str) -> Outcome {
    begin(lab, words).finish()
}

fn is_in_state(lab: &Lab) -> bool {
    lab.read("terraform.tfstate").contains("unwind_teardown")
}

/// The lines that the provider wrote to Terraform's log.
fn provider_log(lab: &Lab) -> String {
    let log = lab.read("trace.log");
    let lines: Vec<_> = log.lines().filter(|line| line.contains("provider.terraform-provider-unwind")).collect();
    lines.join("\n")
}

#[test]
fn a_connection_may_be_unknown_at_plan_time_and_its_token_is_not_logged() {
    let lab = lab();
    let target = [config_map("default", "settings")];
    lab.create(&target);

    // The output of this resource is unknown until it is applied, like that of a cluster that is still to be made.
    let connection = json!({"host": lab.api.server, "token": lab.api.token, "authority": lab.authority()});
    let cluster = r#"
        resource "terraform_data" "cluster" {
          input = sensitive(jsondecode(file("cluster.json")))
        }
    "#;
    let provider = "
        host                   = terraform_data.cluster.output.host
        token                  = terraform_data.cluster.output.token
        cluster_ca_certificate = terraform_data.cluster.output.authority
    ";
    lab.write("cluster.json", connection.to_string());
    lab.write("cluster.tf", cluster);
    configure(&lab, provider, r#"targets = ["configmap/settings"]"#);

    tofu(&lab, APPLY).ok();
    tofu(&lab, "plan -detailed-exitcode").ok();
    lab.assert_intact(&target);

    tofu(&lab, DESTROY).ok();
    lab.assert_gone(&target);

    let log = provider_log(&lab);
    assert!(log.contains("ConfigMap default/settings deleted"), "{log}");
    assert!(!log.contains(&lab.api.token), "{log}");
}

#[test]
fn a_refused_destroy_of_flux_succeeds_after_an_update_in_place() {
    let lab = lab();
    let before = lab.census();
    flux::bootstrap(&lab);
    lab.create(&[bucket("default", "theirs")]);
    lab.await_cloud(2);

    configure(&lab, BY_FILE, r#"targets = ["flux:flux-system"]"#);
    tofu(&lab, APPLY).ok();
    tofu(&lab, DESTROY).exits(1).says("Bucket default/theirs").says("apply such a change before");

    let including_all = r#"
        targets = ["flux:flux-system"]
        include = ["all"]
        timeout = "2m"
    "#;
    configure(&lab, BY_FILE, including_all);
    tofu(&lab, APPLY).ok().says("0 added, 1 changed, 0 destroyed");
    tofu(&lab, "plan -destroy").ok().says("runs this teardown").says("PersistentVolumeClaim shop/data-db-0");
    assert!(lab.writes().is_empty());
    assert!(is_in_state(&lab));

    tofu(&lab, DESTROY).ok();
    lab.assert_as_before(&before);
}

#[test]
fn a_stuck_or_interrupted_destroy_is_kept_in_the_state_and_resumes() {
    let lab = lab();
    let slow = lab.create(&[config_map("default", "slow").held(HOLD)]);
    let slower = lab.create(&[config_map("default", "slower").held(HOLD)]);

    configure(&lab, BY_FILE, "targets = [\"configmap/slow\"]\ntimeout = \"1s\"");
    tofu(&lab, APPLY).ok();
    tofu(&lab, DESTROY).exits(1).says("destroy again to resume").says(HOLD);

    configure(&lab, BY_FILE, "targets = [\"configmap/slow\", \"configmap/slower\"]\ntimeout = \"1h\"");
    tofu(&lab, APPLY).ok();
    let mut destroy = begin(&lab, DESTROY);
    lab.await_terminating(&slower);
    destroy.signal("INT");
    destroy.finish().exits(1).says("nterrupt");
    assert!(is_in_state(&lab));

    lab.clear_finalizers(&slow);
    lab.clear_finalizers(&slower);
    tofu(&lab, DESTROY).ok();
    assert!(!is_in_state(&lab));
}

#[test]
fn it_acts_only_on_the_cluster_that_it_was_created_against() {
    const TARGETS: &str = r#"targets = ["namespace/shop"]"#;

    let other = lab();
    let lab = lab();
    let same_name = other.create(&[namespace("shop")]);
    configure(&lab, BY_FILE, r#"targets = ["namespace shop"]"#);
    tofu(&lab, "validate").exits(1).says("targets:");
    configure(&lab, BY_FILE, TARGETS);
    tofu(&lab, APPLY).ok();

    configure(&lab, &format!("config_path = {:?}", other.folder().join("kubeconfig")), TARGETS);
    tofu(&lab, DESTROY).exits(1).says("created against another cluster");
    other.assert_intact(&[same_name]);

    configure(&lab, "", TARGETS);
    tofu(&lab, DESTROY).exits(1).says("never falls back");

    configure(&lab, &format!("{BY_FILE}\nconfig_context = \"gone\""), TARGETS);
    tofu(&lab, DESTROY).exits(1).says("no context \"gone\"");

    let closed_address = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let unreachable = format!("config_path = {:?}", lab.kubeconfig(&format!("https://{closed_address}"), json!({})));
    configure(&lab, &unreachable, TARGETS);
    tofu(&lab, DESTROY).exits(1).says("on_unreachable");

    configure(&lab, &unreachable, &format!("{TARGETS}\non_unreachable = \"forget\""));
    tofu(&lab, APPLY).ok();
    tofu(&lab, DESTROY).ok().says("removed from the state");
}

/// The fixture is never rewritten.
#[test]
fn a_state_of_version_1_opens_whole() {
    let lab = lab();
    let deleted = lab.create(&[config_map("default", "taken")]);
    let kept = lab.create(&[config_map("default", "kept")]);
    let kube_system = lab.live(&namespace("kube-system"));
    let state = include_str!("fixtures/state-version-1.json").replace("CLUSTER", uid_of(&kube_system));
    let attributes = r#"
        targets        = ["configmap/taken", "configmap/kept"]
        include        = ["volumes"]
        keep           = ["configmap/kept"]
        namespace      = "default"
        timeout        = "5m"
        on_unreachable = "fail"
    "#;
    configure(&lab, BY_FILE, attributes);

    lab.write("terraform.tfstate", state.replace("\"schema_version\": 1", "\"schema_version\": 99"));
    tofu(&lab, "plan").exits(1);

    lab.write("terraform.tfstate", state);
    tofu(&lab, "plan -detailed-exitcode").ok();
    tofu(&lab, DESTROY).ok();
    lab.assert_gone(&[deleted]);
    lab.assert_intact(&[kept]);
}

#[test]
fn the_provider_works_without_tls_on_a_unix_socket() {
    let lab = lab();
    let target = [config_map("default", "settings")];
    lab.create(&target);
    configure(&lab, BY_FILE, r#"targets = ["configmap/settings"]"#);

    for words in [APPLY, DESTROY] {
        lab.spawn(command(&lab, words).env("TF_DISABLE_PLUGIN_TLS", "1")).finish().ok();
    }

    lab.assert_gone(&target);
    assert!(!lab.read("trace.log").contains("automatic mTLS"));
}

#[test]
fn each_missing_target_is_a_warning_at_apply_and_at_destroy() {
    let lab = lab();
    configure(&lab, BY_FILE, r#"targets = ["helm:first", "configmap/second"]"#);

    tofu(&lab, &format!("{APPLY} -json")).ok().says("helm:default/first does not").says("default/second does not");
    tofu(&lab, &format!("{DESTROY} -json")).ok().says("helm:default/first does not").says("default/second does not");
}

#[test]
fn a_destroy_saves_a_backup_only_if_it_is_asked_to() {
    let lab = lab();
    let target = [config_map("default", "settings")];
    lab.create(&target);
    lab.write("key", include_str!("../../cli/tests/fixtures/backup-format-1.key"));
    let resource = "targets = [\"configmap/settings\"]\nbackup = \"saved.age\"";

    configure(&lab, BY_FILE, resource);
    tofu(&lab, APPLY).exits(1).says("needs a key or a recipient");
    configure(&lab, BY_FILE, &format!("{resource}\nbackup_key = \"key\""));
    tofu(&lab, APPLY).ok();
    tofu(&lab, DESTROY).ok();

    lab.assert_gone(&target);
    lab.tool(Tool::Age, "-d -i key -o saved.tar saved.age").ok();
    assert!(lab.read("saved.tar").contains("objects/default/ConfigMap/settings.yaml"));
}

#[test]
fn a_destroy_empties_the_cluster_and_warns_of_what_it_destroys() {
    let lab = lab();
    let balancer = service("default", "web").with(json!({"spec": {"type": "LoadBalancer"}}));
    let apps = [balancer, config_map("default", "settings")];
    let platform = [config_map("kube-system", "settings")];
    lab.create(&apps);
    lab.create(&platform);

    configure(&lab, BY_FILE, "targets = [\"cluster:\"]\nprotect_data = true");
    tofu(&lab, APPLY).ok();
    tofu(&lab, DESTROY).exits(1).says("protect_data");
    lab.assert_intact(&apps);

    configure(&lab, BY_FILE, "targets = [\"cluster:\"]");
    tofu(&lab, APPLY).ok();
    tofu(&lab, DESTROY).ok().says("load balancer");
    lab.assert_gone(&apps);
    lab.assert_intact(&platform);
}
