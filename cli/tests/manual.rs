//! What needs no cluster: the reference, and usage errors.

use std::process::{Command, Output};

use rstest::rstest;

const UNWIND: &str = env!("CARGO_BIN_EXE_unwind");
const KUBECTL_PLUGIN: &str = env!("CARGO_BIN_EXE_kubectl-unwind");

fn run(program: &str, words: &str) -> Output {
    Command::new(program).args(words.split(' ')).env_clear().env("KUBECONFIG", "/nonexistent").output().unwrap()
}

#[test]
fn the_reference_is_current() {
    let written = std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/reference.md")).unwrap();

    let generated = run(UNWIND, "manual").stdout;

    assert!(generated == written, "run: cargo run -- manual > docs/reference.md");
}

#[test]
fn the_plugin_calls_itself_kubectl_unwind() {
    let help = String::from_utf8(run(KUBECTL_PLUGIN, "delete --help").stdout).unwrap();

    assert!(help.contains("Usage: kubectl unwind delete"), "{help}");
}

#[rstest]
#[case::no_target("delete", "required")]
#[case::timeout_without_unit("delete app --timeout=10", "not a duration")]
#[case::unknown_include("delete app --include=everything", "is not volumes")]
#[case::unknown_cascade("delete app --cascade=sideways", "background, foreground or orphan")]
#[case::unknown_prefix("delete hlem:app", "the known prefixes are")]
#[case::too_many_parts("delete pod/shop/web/1", "KIND/NAME or KIND/NAMESPACE/NAME")]
#[case::uninstall_is_delete("uninstall hlem:app", "the known prefixes are")]
#[case::force("delete app --force", "run `unwind why`")]
#[case::grace_period("delete app --grace-period=0", "its own grace period")]
#[case::kustomize("apply app -k overlay", "kubectl kustomize")]
#[case::diagram_of_a_real_run("delete app -o mermaid", "--dry-run")]
#[case::bad_release_name("apply App --uses db", "not a release name")]
#[case::stdin_twice("apply app -f - --step -", "only once")]
#[case::bad_namespace("list -n Shop", "cannot be a namespace's name")]
fn bad_usage_is_found_before_any_cluster_is_needed(#[case] words: &str, #[case] problem: &str) {
    let output = run(UNWIND, words);

    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(2), "{stderr}");
    assert!(stderr.contains(problem), "{stderr}");
}

#[test]
fn a_kubeconfig_that_is_named_and_missing_is_no_reason_to_use_another_cluster() {
    let error = String::from_utf8(run(UNWIND, "list").stderr).unwrap();

    assert!(error.contains("KUBECONFIG is \"/nonexistent\""), "{error}");
}
