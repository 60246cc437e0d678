//! What needs no cluster: the reference, and usage errors.

use std::process::{Command, Output};

fn run(program: &str, words: &str) -> Output {
    Command::new(program).args(words.split(' ')).env_clear().env("KUBECONFIG", "/nonexistent").output().unwrap()
}

#[test]
fn the_reference_is_current() {
    let written = std::fs::read(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/reference.md")).unwrap();
    assert!(
        run(env!("CARGO_BIN_EXE_unwind"), "manual").stdout == written,
        "run: cargo run -- manual > docs/reference.md"
    );
}

#[test]
fn the_plugin_calls_itself_kubectl_unwind() {
    assert!(
        String::from_utf8_lossy(&run(env!("CARGO_BIN_EXE_kubectl-unwind"), "delete --help").stdout)
            .contains("Usage: kubectl unwind delete")
    );
}

#[test]
fn bad_usage_is_found_before_any_cluster_is_needed() {
    for (words, problem) in [
        ("delete", "required"),
        ("delete app --timeout=10", "not a duration"),
        ("delete app --include=everything", "is not volumes"),
        ("delete app --cascade=sideways", "background, foreground or orphan"),
        ("delete hlem:app", "the prefixes are"),
        ("delete pod/shop/web", "give the namespace with -n"),
        ("delete app -o mermaid", "--dry-run"),
        ("apply App --uses db", "not a release name"),
        ("apply app -f - --step -", "only once"),
        ("list -n Shop", "cannot be a namespace's name"),
    ] {
        let output = run(env!("CARGO_BIN_EXE_unwind"), words);
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(2) && said.contains(problem), "{words}: {said}");
    }
}
