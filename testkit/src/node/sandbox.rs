//! The namespaces and cgroups that the node lives in. They end when our end of a pipe closes, even if the test is killed.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use super::cgroups;
use super::host::{make_folder, write};

const STARTUP_PATIENCE: Duration = Duration::from_secs(240);
const POLL_INTERVAL: Duration = Duration::from_millis(250);
const SYSTEM_PATH: &str = "/usr/sbin:/usr/bin:/sbin:/bin";

/// The kubelet sets these, which would change the host. It gets ordinary files in their place.
const DECOY_SYSCTLS: [&str; 6] = [
    "kernel/keys/root_maxbytes",
    "kernel/keys/root_maxkeys",
    "kernel/panic",
    "kernel/panic_on_oops",
    "vm/overcommit_memory",
    "vm/panic_on_oom",
];

pub(super) struct Sandbox {
    /// It has the same path inside and outside. Its `bin` is first on the PATH inside.
    pub folder: PathBuf,
    supervisor: Child,
}

impl Sandbox {
    pub fn start() -> Self {
        // The controller manager deletes a hostPath volume only below /tmp, and the path of a socket must be short.
        let folder = tempfile::Builder::new().prefix("unwind-node-").permissions(owner_only()).tempdir_in("/tmp");
        let folder = folder.expect("a temporary folder can be made").keep();

        let name = folder.file_name().expect("it has a name").to_string_lossy();
        write(&folder.join("cgroups"), cgroups::table(&name));
        write(&folder.join("sandbox.sh"), include_str!("sandbox.sh"));
        for sysctl in DECOY_SYSCTLS {
            write(&folder.join("sysctl").join(sysctl), "0\n");
        }
        for part in ["bin", "logs", "tmp", "var/lib", "var/log"] {
            make_folder(&folder.join(part));
        }

        let log = File::create(folder.join("logs/sandbox")).expect("the log can be made");
        let supervisor = command_with_own_environment("bash", &folder)
            .arg(folder.join("sandbox.sh"))
            .arg("supervise")
            .arg(&folder)
            // In a group of its own, Ctrl-C does not end it before it has cleaned up.
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(log.try_clone().expect("the log can be shared"))
            .stderr(log)
            .spawn()
            .expect("bash starts");

        let sandbox = Self { folder, supervisor };
        sandbox.await_startup("the namespaces are made", || {
            let log = sandbox.log("sandbox");
            assert!(!log.contains("the sandbox has failed"), "{log}");
            sandbox.folder.join("furnished").exists()
        });
        sandbox
    }

    /// Starts a server as a child of process 1, so that it is in the node's cgroups. Its log has the program's name.
    pub fn start_daemon(&self, program: &Path, arguments: &[String]) {
        let log = self.folder.join("logs").join(program.file_name().expect("a program has a name"));
        let mut line = quoted(&program.to_string_lossy());
        for argument in arguments {
            line += &format!(" {}", quoted(argument));
        }
        line += &format!(" </dev/null >{} 2>&1 &\n", quoted(&log.to_string_lossy()));

        let mut shell = self.supervisor.stdin.as_ref().expect("the pipe is open");
        shell.write_all(line.as_bytes()).expect("the sandbox is running");
    }

    /// A command that runs in the namespaces, and ends with them.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = command_with_own_environment("nsenter", &self.folder);
        command.args(["--ipc", "--mount", "--net", "--pid", "--uts", "--target", &self.first_process()]);
        command.arg(program).stdin(Stdio::null());
        command
    }

    pub fn network_namespace(&self) -> File {
        File::open(format!("/proc/{}/ns/net", self.first_process())).expect("the sandbox is running")
    }

    /// The host's ID for process 1.
    fn first_process(&self) -> String {
        fs::read_to_string(self.folder.join("pid")).expect("the sandbox is running").trim().to_owned()
    }

    /// Like `wait_until`, but a failure shows how each log ends.
    #[track_caller]
    pub fn await_startup(&self, what: &str, is_up: impl Fn() -> bool) {
        let began = Instant::now();
        while !is_up() {
            assert!(began.elapsed() < STARTUP_PATIENCE, "timed out waiting until {what}\n{}", self.ends_of_logs());
            std::thread::sleep(POLL_INTERVAL);
        }
    }

    fn log(&self, name: &str) -> String {
        fs::read_to_string(self.folder.join("logs").join(name)).unwrap_or_default()
    }

    fn ends_of_logs(&self) -> String {
        let mut report = String::new();
        for entry in fs::read_dir(self.folder.join("logs")).expect("the logs can be listed").flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let log = self.log(&name);
            let newest_first: Vec<_> = log.lines().rev().take(10).collect();
            report += &format!("--- {name}\n{}\n", newest_first.join("\n"));
        }
        report
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.supervisor.wait();
    }
}

pub(super) fn is_root() -> bool {
    fs::metadata("/proc/self").is_ok_and(|process| process.uid() == 0)
}

/// Nothing in the node sees the user's home, kubeconfig or proxy.
fn command_with_own_environment(program: &str, folder: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .current_dir("/")
        .env_clear()
        .env("PATH", format!("{}/bin:{SYSTEM_PATH}", folder.display()))
        .env("HOME", folder)
        .env("TMPDIR", folder.join("tmp"));
    command
}

/// The folder has the administrator's token, with which anybody could run a privileged pod.
fn owner_only() -> fs::Permissions {
    std::os::unix::fs::PermissionsExt::from_mode(0o700)
}

fn quoted(word: &str) -> String {
    format!("'{}'", word.replace('\'', r"'\''"))
}
