//! The provider under the real OpenTofu. `UNWIND_TEST_TERRAFORM` names a Terraform to use instead.

use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use kube_unwind::list_backups;
use serde_json::{Value, json};
use unwind_testkit::objects::{Build, HOLD, bucket, config_map, namespace, service};
use unwind_testkit::process::Running;
use unwind_testkit::tools::Tool;
use unwind_testkit::{Lab, Outcome, flux, uid_of};

const BY_FILE: &str = r#"config_path = "kubeconfig""#;
const REQUIREMENTS: &str = r#"
    terraform {
      required_providers {
        unwind = { source = "local/unwind/unwind" }
      }
    }
"#;
const UNPROTECTED: &str = "deletion_protection = false";
const SETTINGS: &str = r#"targets = ["configmap/settings"]"#;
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

/// Writes a configuration with these attributes in its provider block and in its one resource, which is not protected.
fn configure(lab: &Lab, provider: &str, attributes: &str) {
    write_configuration(lab, provider, &resource("all", &format!("{attributes}\n{UNPROTECTED}")));
}

fn resource(name: &str, attributes: &str) -> String {
    format!("resource \"unwind_teardown\" \"{name}\" {{\n{attributes}\n}}\n")
}

fn write_configuration(lab: &Lab, provider: &str, blocks: &str) {
    let configuration = format!(
        r#"
        {REQUIREMENTS}
        provider "unwind" {{
          {provider}
        }}
        {blocks}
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

    let replacing_the_cluster = "plan -replace=terraform_data.cluster";
    tofu(&lab, replacing_the_cluster).ok().says("without being emptied");
    let tied = format!("{SETTINGS}\nlifecycle {{ replace_triggered_by = [terraform_data.cluster] }}");
    configure(&lab, provider, &tied);
    tofu(&lab, replacing_the_cluster).exits(1).says("would not be emptied");

    // A destroy begins with an ordinary plan, which replaces what is tainted.
    lab.spawn(command(&lab, "taint").arg("unwind_teardown.all")).finish().ok();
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
    tofu(&lab, &format!("{APPLY} -replace=unwind_teardown.all")).ok();
    assert!(lab.read("terraform.tfstate").contains(uid_of(&other.live(&namespace("kube-system")))));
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

/// The fixtures are never rewritten.
#[test]
fn a_state_of_each_version_opens_whole() {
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
    write_configuration(&lab, BY_FILE, &resource("all", attributes));

    lab.write("terraform.tfstate", state.replace("\"schema_version\": 1", "\"schema_version\": 99"));
    tofu(&lab, "plan").exits(1);

    lab.write("terraform.tfstate", state);
    tofu(&lab, "plan -detailed-exitcode").ok();
    tofu(&lab, DESTROY).exits(1).says("deletion_protection");
    configure(&lab, BY_FILE, attributes);
    tofu(&lab, APPLY).ok();
    tofu(&lab, DESTROY).ok();
    lab.assert_gone(&[deleted]);

    // Version 2 has the text of its rules file, which does not exist here.
    let deleted = lab.create(&[config_map("default", "taken")]);
    let state = include_str!("fixtures/state-version-2.json").replace("CLUSTER", uid_of(&kube_system));
    lab.write("terraform.tfstate", state);
    configure(&lab, BY_FILE, &format!("{attributes}\nrules = [\"rules.yaml\"]\nno_backup = true"));
    tofu(&lab, "plan -detailed-exitcode").ok();
    write_configuration(&lab, BY_FILE, "");
    tofu(&lab, APPLY).ok();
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
fn a_destroy_deletes_nothing_that_is_not_in_a_backup() {
    let lab = lab();
    let target = [config_map("default", "settings")];
    lab.create(&target);
    lab.write("key", include_str!("../../cli/tests/fixtures/backup-format-1.key"));
    let to_a_file = format!("{SETTINGS}\nbackup = \"saved.age\"");

    configure(&lab, BY_FILE, &format!("{to_a_file}\nno_backup = true"));
    tofu(&lab, "validate").exits(1).says("cannot be combined");
    configure(&lab, BY_FILE, &to_a_file);
    lab.spawn(command(&lab, "plan").env("CI", "true")).finish().exits(1).says("backup_recipients");

    configure(&lab, BY_FILE, &format!("{to_a_file}\nbackup_key = \"key\""));
    tofu(&lab, APPLY).ok();
    tofu(&lab, DESTROY).ok();
    lab.assert_gone(&target);
    lab.tool(Tool::Age, "-d -i key -o saved.tar saved.age").ok();
    assert!(lab.read("saved.tar").contains("objects/default/ConfigMap/settings.yaml"));

    let target = [lab.create(&target)];
    configure(&lab, BY_FILE, SETTINGS);
    tofu(&lab, APPLY).ok();
    let below_a_file = lab.folder().join("key/state");
    lab.spawn(command(&lab, DESTROY).env("XDG_STATE_HOME", below_a_file)).finish().exits(1).says("no_backup = true");
    lab.assert_intact(&target);

    tofu(&lab, DESTROY).ok().says("unwind restore");
    lab.assert_gone(&target);
    let home = lab.folder();
    let saved = list_backups(home.join(".local/state/unwind/backups"), home.join(".config/unwind/backup-key.txt"));
    assert!(
        matches!(&saved.unwrap()[..], [noted, last] if noted.name.ends_with("saved.age") && last.title.contains("default/settings"))
    );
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

#[test]
fn only_an_unprotected_destroy_runs_the_teardown() {
    let lab = lab();
    let target = [config_map("default", "settings")];
    lab.create(&target);

    is_protected_by_default_and_after_an_import(&lab);
    lab.assert_intact(&target);
    is_not_destroyed_by_a_move(&lab);
    lab.assert_intact(&target);
    is_not_destroyed_by_a_replacement(&lab);
    lab.assert_intact(&target);

    // One preview ends as another begins. The rules file is removed with the resource.
    lab.write("rules.yaml", "authorManagers: [deployer]");
    configure(&lab, BY_FILE, &format!("{SETTINGS}\nrules = [\"rules.yaml\"]"));
    tofu(&lab, APPLY).ok();
    std::fs::remove_file(lab.folder().join("rules.yaml")).unwrap();
    write_configuration(&lab, BY_FILE, &resource("next", &format!("{SETTINGS}\nnamespace = \"next\"")));
    tofu(&lab, "plan -out=saved").ok().says("runs this teardown");
    apply_saved(&lab).ok();
    lab.assert_gone(&target);
}

fn apply_saved(lab: &Lab) -> Outcome {
    lab.spawn(command(lab, "apply").arg("saved")).finish()
}

fn is_protected_by_default_and_after_an_import(lab: &Lab) {
    write_configuration(lab, BY_FILE, &resource("all", SETTINGS));
    let import = |id| lab.spawn(command(lab, "import").args(["unwind_teardown.all", id])).finish();
    import("no target").exits(1).says("The ID is the targets");
    import("configmap/settings").ok();
    tofu(lab, "plan -detailed-exitcode").ok();
    tofu(lab, DESTROY).exits(1).says("deletion_protection");

    // Removing the attribute turns the protection on again.
    configure(lab, BY_FILE, SETTINGS);
    tofu(lab, APPLY).ok();
    write_configuration(lab, BY_FILE, &resource("all", SETTINGS));
    tofu(lab, APPLY).ok();
    write_configuration(lab, BY_FILE, "");
    tofu(lab, APPLY).exits(1).says("deletion_protection").says("`moved`");
}

fn is_not_destroyed_by_a_move(lab: &Lab) {
    let attributes = format!("{SETTINGS}\n{UNPROTECTED}");
    configure(lab, BY_FILE, SETTINGS);
    tofu(lab, APPLY).ok();

    std::fs::create_dir(lab.folder().join("inner")).unwrap();
    lab.write("inner/main.tf", format!("{REQUIREMENTS}{}", resource("all", &attributes)));
    let module = r#"module "inner" { source = "./inner" }"#;
    let with_a_key = resource("all", &format!("for_each = toset([\"a\"])\n{attributes}"));
    for blocks in [module, &with_a_key, &resource("renamed", &attributes)] {
        write_configuration(lab, BY_FILE, blocks);
        tofu(lab, "get").ok();
        tofu(lab, APPLY).exits(1).says("`moved`");
    }
    tofu(lab, "plan -out=saved").exits(1);
    apply_saved(lab).exits(1);

    let moved = "moved {\nfrom = unwind_teardown.all\nto = unwind_teardown.renamed\n}";
    write_configuration(lab, BY_FILE, &format!("{}{moved}", resource("renamed", &attributes)));
    tofu(lab, "plan").ok().says("0 to destroy");
}

fn is_not_destroyed_by_a_replacement(lab: &Lab) {
    const NOT_RUN: &str = "its teardown is not run";

    configure(lab, BY_FILE, SETTINGS);
    tofu(lab, "plan -replace=unwind_teardown.all -out=saved").ok();
    apply_saved(lab).ok().says(NOT_RUN).says("`moved`");

    lab.spawn(command(lab, "taint").arg("unwind_teardown.all")).finish().ok();
    tofu(lab, APPLY).ok().says(NOT_RUN);

    // The new resource has other targets here, and the old ones must stay all the same.
    let lifecycle = "lifecycle {\ncreate_before_destroy = true\nreplace_triggered_by = [terraform_data.trigger]\n}";
    for (input, targets) in [(1, SETTINGS), (2, r#"targets = ["configmap/other"]"#)] {
        lab.write("trigger.tf", format!(r#"resource "terraform_data" "trigger" {{ input = {input} }}"#));
        configure(lab, BY_FILE, &format!("{targets}\n{lifecycle}"));
        let applied = tofu(lab, APPLY).ok();
        if input == 2 {
            applied.says(NOT_RUN);
        }
    }

    // An apply that is cut off between the two halves leaves the old resource deposed.
    let whole = lab.read("terraform.tfstate");
    let mut state: Value = serde_json::from_str(&whole).unwrap();
    let resources = state["resources"].as_array_mut().unwrap();
    let instances = &mut resources.iter_mut().find(|found| found["name"] == "all").unwrap()["instances"];
    *instances = json!([instances[0], instances[0].clone().with(json!({"deposed": "0a1b2c3d"}))]);
    lab.write("terraform.tfstate", state.to_string());
    tofu(lab, APPLY).exits(1).says("another one still has");
    lab.write("terraform.tfstate", whole);
}
