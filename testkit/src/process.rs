//! Child processes that never outlive the test.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;

use crate::lab::Witness;
use crate::outcome::Outcome;
use crate::terminal::Terminal;
use crate::wait::wait_until;

const LONGEST_RUN: Duration = Duration::from_secs(300);
/// It is short, because the benchmark times commands by waiting for them.
const EXIT_POLL_INTERVAL: Duration = Duration::from_millis(2);
/// Starts its arguments in the background, and kills them when its own standard input closes.
const WATCHDOG_SCRIPT: &str = r#""$@" </dev/null & read -r _; kill -9 $!; wait"#;
/// Removes a folder when its own standard input closes. A server that is being killed may still add a file at first.
const JANITOR_SCRIPT: &str = r#"read -r _; rm -rf "$1" || { sleep 1; rm -rf "$1"; }"#;

/// A server. Its watchdog kills it when our end of a pipe closes, which happens even if the test is killed.
pub struct Daemon {
    watchdog: Child,
}

impl Daemon {
    pub fn start(program: &Path, arguments: &[String], log: &Path) -> Self {
        let log = File::options().append(true).create(true).open(log).expect("the log can be opened");
        let watchdog = Command::new("sh")
            .args(["-c", WATCHDOG_SCRIPT, "watchdog"])
            .arg(program)
            .args(arguments)
            // The servers are written in Go, and this trades some memory for less time in its garbage collector.
            .env("GOGC", "200")
            // In a group of its own, Ctrl-C does not end the watchdog before it has killed the server.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(log.try_clone().expect("the log can be shared"))
            .stderr(log)
            .spawn()
            .expect("sh starts");
        Self { watchdog }
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.watchdog.wait();
    }
}

/// A folder that is removed even if it is never dropped, as a value in a `static` is not.
pub(crate) struct TemporaryFolder {
    path: PathBuf,
    janitor: Child,
}

impl TemporaryFolder {
    pub fn new(prefix: &str) -> Self {
        let path = tempfile::Builder::new().prefix(prefix).tempdir().expect("a temporary folder can be made").keep();
        let janitor = Command::new("sh")
            .args(["-c", JANITOR_SCRIPT, "janitor"])
            .arg(&path)
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .expect("sh starts");
        Self { path, janitor }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }
}

impl Drop for TemporaryFolder {
    fn drop(&mut self) {
        let _ = self.janitor.wait();
    }
}

/// A command that is running. Each of its output streams goes to a file of its own.
pub struct Running {
    child: Child,
    arguments: String,
    log: PathBuf,
    terminal: Option<Terminal>,
    witness: Witness,
}

fn create_log(log: &Path, stream: &str) -> File {
    File::create(log.with_extension(stream)).expect("the log can be made")
}

impl Running {
    pub(crate) fn start(command: &mut Command, log: &Path, witness: Witness) -> Self {
        command.stderr(create_log(log, "stderr"));
        Self::spawn(command, log, None, witness)
    }

    /// What the terminal shows counts as standard error. The command is consumed, since it holds the terminal open.
    pub(crate) fn start_on_terminal(mut command: Command, log: &Path, witness: Witness) -> Self {
        let terminal = Terminal::open(create_log(log, "stderr")).expect("a terminal can be opened");
        command.stdin(terminal.device()).stderr(terminal.device());
        Self::spawn(&mut command, log, Some(terminal), witness)
    }

    fn spawn(command: &mut Command, log: &Path, terminal: Option<Terminal>, witness: Witness) -> Self {
        command.stdout(create_log(log, "stdout"));
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));

        let arguments: Vec<_> = command.get_args().map(|word| word.to_string_lossy()).collect();
        Self { child, arguments: arguments.join(" "), log: log.into(), terminal, witness }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    fn read_log(&self, stream: &str) -> String {
        let bytes = std::fs::read(self.log.with_extension(stream)).expect("the log can be read");
        String::from_utf8_lossy(&bytes).into_owned()
    }

    /// Waits until the command has written the words to standard error. It fails if the command ends without them.
    #[track_caller]
    pub fn await_stderr(&mut self, words: &str) {
        wait_until(&format!("it says {words:?}"), || self.read_log("stderr").contains(words) || self.has_ended());

        let so_far = self.outcome(None);
        assert!(so_far.stderr.contains(words), "expected {words:?} on stderr: {}", so_far.transcript());
    }

    pub fn type_line(&mut self, line: &str) {
        self.terminal.as_mut().expect("the command was started on a terminal").type_line(line);
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().expect("the child can be waited for").is_some()
    }

    /// Sends a signal by name, such as INT or KILL.
    pub fn signal(&mut self, name: &str) {
        // Once it has ended, its ID may belong to another process.
        if self.has_ended() {
            return;
        }
        Command::new("sh").args(["-c", &format!("kill -{name} {}", self.id())]).status().expect("sh starts");
    }

    /// Waits for the command to end, and asserts that all that it reported as gone is gone.
    #[track_caller]
    pub fn finish(mut self) -> Outcome {
        let began = Instant::now();
        while !self.has_ended() {
            assert!(began.elapsed() < LONGEST_RUN, "it hangs: {}", self.outcome(None).transcript());
            std::thread::sleep(EXIT_POLL_INTERVAL);
        }

        if let Some(terminal) = self.terminal.take() {
            terminal.close();
        }
        let status = self.child.wait().expect("the child has ended");
        let outcome = self.outcome(status.code());
        self.witness.assert_gone_is_true(&outcome);
        outcome
    }

    fn outcome(&self, code: Option<i32>) -> Outcome {
        Outcome {
            code,
            stdout: self.read_log("stdout"),
            stderr: self.read_log("stderr"),
            arguments: self.arguments.clone(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// The cargo that started this program, in the workspace's folder.
pub fn cargo() -> Command {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
    cargo
}

/// Builds the workspace's programs with a Cargo profile, and returns the path of `unwind`.
pub fn build_unwind(profile: &str) -> PathBuf {
    let output = cargo()
        .args(["build", "--bins", "--message-format=json-render-diagnostics", "--profile", profile])
        .stderr(Stdio::inherit())
        .output()
        .expect("cargo starts");

    for line in String::from_utf8_lossy(&output.stdout).lines() {
        let message: Value = serde_json::from_str(line).unwrap_or_default();
        if message["target"]["name"] == "unwind"
            && let Some(path) = message["executable"].as_str()
        {
            return path.into();
        }
    }
    panic!("unwind does not build");
}
