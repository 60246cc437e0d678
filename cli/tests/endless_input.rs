//! Input that is endless, silent or made of tiny values, and credentials that never come. No cluster is needed.
#![cfg(unix)]

use std::fs::{self, File};
use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use rstest::rstest;
use tempfile::TempDir;

const KUBECONFIG: &str = "
current-context: a
contexts: [{name: a, context: {cluster: a, user: a}}]
clusters: [{name: a, cluster: {server: 'https://ADDRESS', insecure-skip-tls-verify: true}}]
";
const PLUGIN: &str = "users: [{name: a, user: {exec: {command: sh, args: [-c, 'exec cat pipe']}}}]";

struct Home {
    folder: TempDir,
    /// It never answers. Each command ends before its first request.
    server: TcpListener,
}

impl Home {
    fn new() -> Self {
        let home = Self { folder: TempDir::new().unwrap(), server: TcpListener::bind("127.0.0.1:0").unwrap() };
        let kubeconfig = KUBECONFIG.replace("ADDRESS", &home.server.local_addr().unwrap().to_string());
        home.write("kubeconfig", &kubeconfig);
        home.write("plugin", &format!("{kubeconfig}{PLUGIN}"));
        home.write("key", include_str!("fixtures/backup-format-1.key"));
        assert!(Command::new("mkfifo").arg(home.folder.path().join("pipe")).status().unwrap().success());
        home
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.folder.path().join(name), text).unwrap();
    }

    fn start(&self, words: &str) -> Child {
        let mut command = Command::new("sh");
        command.args(["-c", r#"ulimit -v 1500000; exec "$@""#, "sh", env!("CARGO_BIN_EXE_unwind")]);
        command.args(words.split_whitespace()).current_dir(self.folder.path());
        command.env_clear().env("PATH", std::env::var_os("PATH").unwrap_or_default());
        command.env("HOME", self.folder.path()).env("KUBECONFIG", "kubeconfig");
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
    }

    /// Returns once the command has opened the pipe for reading.
    fn hold_pipe(&self) -> File {
        File::options().write(true).open(self.folder.path().join("pipe")).unwrap()
    }
}

/// Standard error ends only when every process that shares it has, so this also shows that no plugin is left.
#[track_caller]
fn assert_ends(mut child: Child, code: i32, words: &str) {
    let _open_stdin = child.stdin.take();
    let output = child.wait_with_output().unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.code() == Some(code) && stderr.contains(words), "{}: {stderr}", output.status);
}

#[rstest]
#[case("restore /dev/zero --backup-key key", 2, "not a file that age has encrypted")]
#[case("restore key --backup-key /dev/zero", 2, "larger than")]
#[case("delete --plan /dev/zero", 2, "larger than")]
#[case("delete --plan pipe", 2, "no program writes to")]
#[case("list --snapshot /dev/zero", 2, "larger than")]
#[case("list --snapshot pipe", 2, "no program writes to")]
#[case("list --snapshot key", 2, "not a file that `unwind snapshot` wrote")]
#[case("delete a --yes --snapshot key", 2, "needs a cluster")]
#[case("list --snapshot key --as somebody", 2, "its own context and user")]
#[case("apply a -f /dev/zero", 2, "larger than")]
#[case("list --rules /dev/zero", 2, "larger than")]
#[case("list --kubeconfig /dev/zero", 1, "larger than")]
#[case("apply a -f - --timeout 1s", 2, "timed out")]
#[case("restore /dev/stdin --backup-key key --timeout 1s", 2, "timed out")]
#[case("list --kubeconfig /dev/stdin --timeout 1s", 1, "timed out")]
#[case("list --kubeconfig plugin --timeout 1s", 1, "credential plugin")]
fn what_never_ends_is_given_up(#[case] words: &str, #[case] code: i32, #[case] cause: &str) {
    assert_ends(Home::new().start(words), code, cause);
}

#[rstest]
fn a_signal_ends_a_command_that_waits_for_input(
    #[values("INT", "TERM")] signal: &str,
    #[values("delete --plan pipe", "restore pipe --backup-key key", "list --kubeconfig plugin")] words: &str,
) {
    let home = Home::new();
    let child = home.start(words);
    let _silent = home.hold_pipe();

    Command::new("sh").args(["-c", &format!("kill -{signal} {}", child.id())]).status().unwrap();

    assert_ends(child, 130, "interrupted");
}

#[test]
fn a_plan_of_tiny_values_is_refused() {
    let home = Home::new();
    let values = r#"{"a":0},"#.repeat(3_000_000);
    home.write("plan.json", &format!(r#"{{"kind":"unwind.dev/SavedPlan","format":1,"plan":[{values}{{}}]}}"#));

    assert_ends(home.start("delete --plan plan.json"), 2, "too many small values");
}

#[test]
fn manifests_of_tiny_values_are_refused() {
    let home = Home::new();
    let values = format!("{}0{},", r#"{"":"#.repeat(50), "}".repeat(50)).repeat(1000);
    let manifest = format!(r#"{{"apiVersion":"v1","kind":"A","metadata":{{"name":"a"}},"spec":[{values}0]}}"#);
    home.write("app.yaml", &format!("{manifest}\n---\n").repeat(20));

    assert_ends(home.start("apply a -f app.yaml"), 2, "too many small values");
}
