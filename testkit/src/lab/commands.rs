//! Files in the lab's folder, and the commands that run there.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::Ordering;

use serde_json::Value;

use super::Lab;
use crate::api::label;
use crate::outcome::Outcome;
use crate::plane;
use crate::process::Running;
use crate::tools::Tool;

impl Lab {
    /// Writes a file in the lab's folder, and returns its name there.
    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        let path = self.folder().join(name);
        fs::create_dir_all(path.parent().expect("it is in the folder")).expect("a folder can be made");
        fs::write(path, contents).expect("the folder can be written");
        name.into()
    }

    /// Reads a file in the lab's folder.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder().join(name)).unwrap_or_else(|error| panic!("cannot read {name}: {error}"))
    }

    fn new_file_name(&self, extension: &str) -> String {
        let number = self.files_written.fetch_add(1, Ordering::Relaxed);
        format!("file-{number}.{extension}")
    }

    fn new_log_path(&self) -> PathBuf {
        self.folder().join(self.new_file_name("log"))
    }

    /// Writes manifests to a new file, and returns its name.
    pub fn file(&self, objects: &[Value]) -> String {
        let documents: String = objects.iter().map(|object| format!("---\n# {}\n{object}\n", label(object))).collect();
        self.write(&self.new_file_name("yaml"), documents)
    }

    /// Writes a kubeconfig that trusts the lab's certificate, and returns its name.
    pub fn kubeconfig(&self, server: &str, user: Value) -> String {
        let kubeconfig = plane::kubeconfig(server, &self.folder().join("serving.crt"), user);
        self.write(&self.new_file_name("kubeconfig"), kubeconfig)
    }

    /// Writes a Helm chart, with the CRDs in `crds/`, and returns the name of its folder.
    pub fn chart(&self, objects: &[Value]) -> String {
        let chart = self.new_file_name("chart");
        self.write(&format!("{chart}/Chart.yaml"), "apiVersion: v2\nname: lab\nversion: 1.0.0\n");

        for (number, object) in objects.iter().enumerate() {
            let part = if object["kind"] == "CustomResourceDefinition" { "crds" } else { "templates" };
            self.write(&format!("{chart}/{part}/{number}.yaml"), format!("# {}\n{object:#}\n", label(object)));
        }
        chart
    }

    /// A command that runs in the lab's folder, and can see no kubeconfig and no home but the lab's.
    pub fn command(&self, program: impl AsRef<OsStr>, words: &str) -> Command {
        let mut command = Command::new(program);
        command
            .args(words.split_whitespace())
            .current_dir(self.folder())
            .stdin(Stdio::null())
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap_or_default())
            .env("HOME", self.folder())
            .env("KUBECONFIG", self.folder().join("kubeconfig"));
        command
    }

    pub fn spawn(&self, command: &mut Command) -> Running {
        Running::start(command, &self.new_log_path(), self.witness())
    }

    pub fn tool(&self, tool: Tool, words: &str) -> Outcome {
        self.spawn(&mut self.command(tool.path(), words)).finish()
    }

    pub fn unwind_command(&self, words: &str) -> Command {
        self.command(&self.unwind, words)
    }

    /// Starts unwind, and does not wait for it.
    pub fn begin(&self, words: &str) -> Running {
        self.spawn(&mut self.unwind_command(words))
    }

    /// Starts unwind with its standard input and standard error on a new terminal.
    pub fn begin_on_terminal(&self, words: &str) -> Running {
        Running::start_on_terminal(self.unwind_command(words), &self.new_log_path(), self.witness())
    }

    /// Runs unwind to its end.
    pub fn unwind(&self, words: &str) -> Outcome {
        self.begin(words).finish()
    }

    /// Runs unwind with manifests on its standard input.
    pub fn unwind_with_input(&self, words: &str, objects: &[Value]) -> Outcome {
        let input = File::open(self.folder().join(self.file(objects))).expect("the file was just written");
        self.spawn(self.unwind_command(words).stdin(input)).finish()
    }

    /// Runs `unwind apply --yes`. `words` is the release's name and any flags.
    pub fn apply(&self, words: &str, objects: &[Value]) -> Outcome {
        let outcome = self.unwind(&format!("apply --yes --timeout=200s -f {} {words}", self.file(objects)));
        for live in objects.iter().filter_map(|object| self.api.get(object)) {
            self.remember_first_uid(&live);
        }
        outcome
    }

    /// Runs `unwind delete --yes`. `words` is the targets and any flags.
    pub fn delete(&self, words: &str) -> Outcome {
        self.unwind(&format!("delete --yes --timeout=200s {words}"))
    }
}
