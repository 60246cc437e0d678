//! Child processes that never outlive the test, and what they printed.

use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

const LONGEST_RUN: Duration = Duration::from_secs(300);

/// A server. Its watchdog kills it when our end of a pipe closes, which happens even if we are killed.
pub struct Daemon(Child);

impl Daemon {
    pub fn start(program: &Path, arguments: &[String], log: &Path) -> Self {
        let log = File::options().append(true).create(true).open(log).expect("the log can be opened");
        let mut watchdog = Command::new("sh");
        watchdog
            .args(["-c", r#""$@" </dev/null & read -r _; kill -9 $!; wait"#, "watchdog"])
            .arg(program)
            .args(arguments);
        watchdog
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(log.try_clone().expect("the log can be shared"))
            .stderr(log);
        Self(watchdog.spawn().expect("sh starts"))
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        _ = self.0.wait();
    }
}

/// A command that is running, with both of its streams going to one file.
pub struct Running {
    child: Child,
    shown: String,
    log: PathBuf,
}

impl Running {
    pub(crate) fn start(command: &mut Command, log: PathBuf) -> Self {
        let file = File::create(&log).expect("the log can be made");
        command.stdout(file.try_clone().expect("the log can be shared")).stderr(file);
        let shown = command.get_args().map(|word| word.to_string_lossy()).collect::<Vec<_>>().join(" ");
        Self { child: command.spawn().unwrap_or_else(|error| panic!("cannot start {command:?}: {error}")), shown, log }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    pub fn printed(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(&self.log).unwrap_or_default()).into_owned()
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().expect("the child can be waited for").is_some()
    }

    /// Sends a signal by name, such as INT or KILL.
    pub fn signal(&mut self, name: &str) {
        if !self.has_ended() {
            Command::new("sh").args(["-c", &format!("kill -{name} {}", self.id())]).status().expect("sh starts");
        }
    }

    pub fn finish(mut self) -> Outcome {
        let began = Instant::now();
        while !self.has_ended() {
            assert!(began.elapsed() < LONGEST_RUN, "`{}` hangs:\n{}", self.shown, self.printed());
            std::thread::sleep(Duration::from_millis(2));
        }
        let code = self.child.wait().expect("the child has ended").code();
        Outcome { code, text: self.printed(), shown: self.shown.clone() }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

pub struct Outcome {
    /// None if a signal ended it.
    pub code: Option<i32>,
    pub text: String,
    shown: String,
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "`{}` printed:\n{}", self.shown, self.text);
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    /// Line breaks and runs of spaces count as one space.
    fn has(&self, words: &str) -> bool {
        self.text.split_whitespace().collect::<Vec<_>>().join(" ").contains(words)
    }

    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.has(words), "`{}` does not say {words:?}:\n{}", self.shown, self.text);
        self
    }

    #[track_caller]
    pub fn never_says(self, words: &str) -> Self {
        assert!(!self.has(words), "`{}` says {words:?}:\n{}", self.shown, self.text);
        self
    }
}

/// Builds the workspace's programs for the demo or the benchmark, and returns the path of `unwind`.
pub fn build_unwind(release: bool) -> PathBuf {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["build", "--bins", "--message-format=json-render-diagnostics"]).args(release.then_some("--release"));
    let output = cargo
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
        .stderr(Stdio::inherit())
        .output()
        .expect("cargo starts");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<serde_json::Value>().flatten();
    let mut programs = messages.filter(|message| message["target"]["name"] == "unwind");
    programs.find_map(|message| Some(message["executable"].as_str()?.into())).expect("unwind builds")
}
