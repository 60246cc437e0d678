//! The `unwind_teardown` resource.

use std::fmt::Display;
use std::str::FromStr;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use kube_unwind::{
    Backup, BackupKey, BackupPlace, Cluster, Delete, Error, ErrorKind, Event, Observer, Plan, parse_duration,
    target_key,
};

use crate::changes::Targets;
use crate::protocol::Diagnostic;
use crate::rules;
use crate::values::Attributes;

pub const CANNOT_PREVIEW: &str = "unwind cannot preview this teardown";
const OUTLIVES: &str = "These are not destroyed, and may still cost money";
const NOT_FINISHED: &str = "The teardown did not finish";
const NO_SUCH_TARGET: &str = "A target does not exist";
/// Looking for a target is only for a warning, so it must not delay an apply for long.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(15);
const APPLY_FIRST: &str = "A destroy uses the values in the state. \
    If you change an attribute, apply such a change before you destroy again.";
const HOW_TO_FORGET: &str = "If the cluster no longer exists, apply on_unreachable = \"forget\" and destroy again.";

pub struct Teardown {
    delete: Delete,
    pub targets: Targets,
    pub namespace: String,
    on_unreachable: OnUnreachable,
    cluster_id: Option<String>,
    server: Option<String>,
}

#[derive(Clone, Copy)]
enum OnUnreachable {
    Fail,
    Forget,
}

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Preview,
    Destroy,
}

pub struct Destroyed {
    /// Whether the resource may be removed from the state.
    pub is_done: bool,
    pub diagnostics: Vec<Diagnostic>,
}

impl Teardown {
    /// Values that are not known yet are left out, and are checked once they are known.
    pub fn of(state: &Attributes) -> Result<Self, String> {
        let mut delete = Delete::new(state.texts("targets"));
        delete.include = parse_list(state, "include")?;
        delete.keep = parse_list(state, "keep")?;
        if let Some(text) = state.text("timeout") {
            delete.timeout = parse_duration(&text).map_err(|problem| format!("timeout: {problem}"))?;
        }

        delete.protect_data = state.get("protect_data").as_bool() == Some(true);
        delete.hold_volumes = state.get("hold_volumes").as_bool() == Some(true);
        delete.backup = backup_of(state)?;

        let targets_are_unknown = delete.targets.is_empty() && state.has_unknown("targets");
        if !targets_are_unknown {
            delete.validate().map_err(|error| format!("targets: {error}"))?;
        }

        let namespace = state.text("namespace").unwrap_or("default".into());
        let targets = if state.has_unknown("targets") || state.has_unknown("namespace") {
            Targets::NotKnownYet
        } else if delete.targets.iter().any(|target| is_cluster(target)) {
            Targets::WholeCluster
        } else {
            let keys: Result<_, _> = delete.targets.iter().map(|target| target_key(target, &namespace)).collect();
            Targets::Keys(keys.map_err(|error| format!("targets: {error}"))?)
        };

        let on_unreachable = match state.text("on_unreachable").as_deref() {
            None | Some("fail") => OnUnreachable::Fail,
            Some("forget") => OnUnreachable::Forget,
            Some(_) => return Err("on_unreachable: expected \"fail\" or \"forget\"".into()),
        };

        Ok(Self {
            delete,
            targets,
            namespace,
            on_unreachable,
            cluster_id: state.text("cluster_id"),
            server: state.text("server"),
        })
    }

    /// With its rules, which only a teardown that is run or previewed needs.
    pub fn to_run(state: &Attributes) -> Result<Self, String> {
        let mut teardown = Self::of(state)?;
        teardown.delete.rules = rules::stored_in(state)?;
        Ok(teardown)
    }

    pub async fn preview(&self, cluster: &Cluster) -> Vec<Diagnostic> {
        let identity = cluster.identity().await.map_err(|error| error.to_string());
        if let Err(problem) = identity.and_then(|id| self.check_identity(cluster, id)) {
            return vec![Diagnostic::warning(CANNOT_PREVIEW, problem)];
        }

        let collector = Collector::new(Mode::Preview);
        match self.run(cluster, &collector).await {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::Refused => {
                let detail = format!("{error}\n\n{APPLY_FIRST}");
                collector.add(Diagnostic::warning("unwind would refuse this teardown", detail));
            }
            Err(error) => collector.add(Diagnostic::warning(CANNOT_PREVIEW, error)),
        }
        collector.into_diagnostics()
    }

    pub async fn destroy(&self, cluster: &Cluster) -> Destroyed {
        let checked = match cluster.identity().await {
            Ok(id) => self.check_identity(cluster, id),
            // Only a cluster that is unreachable from the start counts as gone. One that fails halfway may come back.
            Err(error) if error.kind() == ErrorKind::Unreachable => return self.unreachable(&error.to_string()),
            Err(error) => Err(error.to_string()),
        };
        if let Err(problem) = checked {
            return Destroyed { is_done: false, diagnostics: vec![Diagnostic::error(NOT_FINISHED, problem)] };
        }

        let collector = Collector::new(Mode::Destroy);
        let result = self.run(cluster, &collector).await;
        if let Err(error) = &result {
            collector.add(failure(error));
        }
        Destroyed { is_done: result.is_ok(), diagnostics: collector.into_diagnostics() }
    }

    /// A warning for each target that does not exist, because it may be misspelled.
    pub async fn missing_targets(&self, cluster: &Cluster) -> Vec<Diagnostic> {
        let mut warnings = Vec::new();
        for target in self.delete.targets.iter().filter(|target| !is_cluster(target)) {
            let lookup = async { cluster.status(&target.parse()?, &self.delete.rules).await };
            let Ok(result) = tokio::time::timeout(LOOKUP_TIMEOUT, lookup).await else { break };
            let Err(error) = result else { continue };
            match error.kind() {
                ErrorKind::NotFound => warnings.push(Diagnostic::warning(NO_SUCH_TARGET, error)),
                ErrorKind::Unreachable | ErrorKind::Interrupted => break,
                _ => {}
            }
        }
        warnings
    }

    fn unreachable(&self, message: &str) -> Destroyed {
        match self.on_unreachable {
            OnUnreachable::Forget => {
                let warning = Diagnostic::warning(
                    "The cluster is unreachable, so this resource is removed from the state and nothing is deleted",
                    message,
                );
                Destroyed { is_done: true, diagnostics: vec![warning] }
            }
            OnUnreachable::Fail => {
                let error = Diagnostic::error(NOT_FINISHED, format!("{message}\n{HOW_TO_FORGET}"));
                Destroyed { is_done: false, diagnostics: vec![error] }
            }
        }
    }

    /// Makes sure that this is the cluster against which the resource was created.
    fn check_identity(&self, cluster: &Cluster, id: Option<String>) -> Result<(), String> {
        let server = cluster.server();

        let is_same = match self.cluster_id {
            Some(_) => self.cluster_id == id,
            None => self.server.as_ref() == Some(&server),
        };
        if is_same {
            return Ok(());
        }

        Err(format!(
            "This resource was created against another cluster, so nothing was changed.\n  then: {}\n  now:  {}\n\
             Point the provider at that cluster. If this one has taken its place, run `apply -replace=ADDRESS`, \
             which deletes nothing and binds the resource to this cluster.",
            describe_cluster(self.server.as_deref().unwrap_or_default(), self.cluster_id.as_deref()),
            describe_cluster(&server, id.as_deref()),
        ))
    }

    async fn run(&self, cluster: &Cluster, collector: &Collector) -> Result<(), Error> {
        let mut delete = self.delete.clone();
        delete.dry_run = collector.mode == Mode::Preview;

        let report = match cluster.delete(&delete, collector).await {
            // A target that is gone already is done. But it may also be misspelled, which is worth a warning.
            Err(error) if error.kind() == ErrorKind::NotFound => {
                let mut warnings = self.missing_targets(cluster).await;
                if warnings.is_empty() {
                    warnings.push(Diagnostic::warning(NO_SUCH_TARGET, error));
                }
                for warning in warnings {
                    collector.add(warning);
                }

                delete.ignore_not_found = true;
                cluster.delete(&delete, collector).await?
            }
            result => result?,
        };

        collector.add_list(OUTLIVES, report.outlives.iter().map(|resource| resource.message.as_str()));
        for object in report.pending.iter().chain(&report.unverified) {
            collector.add(Diagnostic::warning(
                "The server accepted a deletion, but unwind did not wait for it to finish",
                object,
            ));
        }
        Ok(())
    }
}

fn is_cluster(target: &str) -> bool {
    target.starts_with("cluster:")
}

fn backup_of(state: &Attributes) -> Result<Option<Backup>, String> {
    const SETTINGS: [&str; 3] = ["backup", "backup_recipients", "backup_key"];

    let file = state.text("backup");
    let mut backup =
        Backup::new(file.clone().map_or(BackupPlace::DefaultFolder, |file| BackupPlace::File(file.into())));
    backup.recipients = state.texts("backup_recipients");
    backup.noted_in = kube_unwind::default_backup_folder().ok();
    backup.key = state.text("backup_key").map(|path| BackupKey::Existing(path.into()));

    if state.get("no_backup").as_bool() == Some(true) {
        if file.is_some() || !backup.recipients.is_empty() || backup.key.is_some() {
            return Err(format!("no_backup: it cannot be combined with {}", SETTINGS.join(", ")));
        }
        return Ok(None);
    }
    if !SETTINGS.iter().any(|name| state.has_unknown(name)) {
        backup.validate().map_err(|error| format!("backup_recipients: {error}"))?;
    }
    Ok(Some(backup))
}

/// As on the command line, one item may hold several values with commas between them.
fn parse_list<T: FromStr<Err: Display>>(state: &Attributes, name: &str) -> Result<Vec<T>, String> {
    let mut values = Vec::new();
    for item in state.texts(name) {
        for word in item.split(',') {
            values.push(word.parse().map_err(|problem| format!("{name}: {problem}"))?);
        }
    }
    Ok(values)
}

fn describe_cluster(server: &str, id: Option<&str>) -> String {
    format!("{}, kube-system UID {}", server.escape_default(), id.unwrap_or("unreadable").escape_default())
}

fn failure(error: &Error) -> Diagnostic {
    match error.kind() {
        ErrorKind::Refused => {
            Diagnostic::error("unwind refused this teardown, and changed nothing", format!("{error}\n\n{APPLY_FIRST}"))
        }
        ErrorKind::Stuck => Diagnostic::error("The teardown is stuck; destroy again to resume it", error),
        _ => Diagnostic::error(NOT_FINISHED, error),
    }
}

/// Collects the events of a run as diagnostics.
struct Collector {
    mode: Mode,
    diagnostics: Mutex<Vec<Diagnostic>>,
}

impl Collector {
    fn new(mode: Mode) -> Self {
        Self { mode, diagnostics: Mutex::default() }
    }

    fn add(&self, diagnostic: Diagnostic) {
        self.diagnostics.lock().unwrap_or_else(PoisonError::into_inner).push(diagnostic);
    }

    fn add_list<'l>(&self, summary: &str, lines: impl Iterator<Item = &'l str>) {
        let lines: Vec<&str> = lines.collect();
        if !lines.is_empty() {
            self.add(Diagnostic::warning(summary, lines.join("\n")));
        }
    }

    fn into_diagnostics(self) -> Vec<Diagnostic> {
        self.diagnostics.into_inner().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Observer for Collector {
    fn event(&self, event: &Event) {
        match event {
            Event::Plan { plan, .. } if self.mode == Mode::Preview => {
                self.add(Diagnostic::warning("Destroying this resource runs this teardown", plan.to_text(false)));
                self.add_list(
                    "Destroying this resource destroys these for good",
                    plan.risks().iter().map(|risk| &*risk.message),
                );
                self.add_list(OUTLIVES, plan.outlives().iter().map(|resource| &*resource.message));
            }
            Event::BackedUp { path, .. } => {
                self.add(Diagnostic::warning("The teardown has saved a backup, which `unwind restore` reads", path));
            }
            Event::Warning { message, .. } => self.add(Diagnostic::warning("unwind", message)),
            Event::Kept { object, reason, .. } => {
                self.add(Diagnostic::warning(
                    "An object that the plan would delete was kept",
                    format!("{object}: {reason}"),
                ));
            }
            // Terraform shows a provider's standard error with TF_LOG=debug.
            Event::Waiting { object, reason, .. } => eprintln!("{object} waits: {reason}"),
            Event::Gone { object, .. } => eprintln!("{object} deleted"),
            _ => {}
        }
    }

    /// Terraform has asked the user already.
    fn confirm(&self, _: &Plan) -> bool {
        true
    }
}
