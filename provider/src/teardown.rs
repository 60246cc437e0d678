//! The `unwind_teardown` resource.

use std::str::FromStr;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use kube_unwind::{Backup, BackupKey, BackupPlace, Cluster, Delete, Error, Event, Observer, Plan, parse_duration};

use crate::changes::Targets;
use crate::protocol::Diagnostic;
use crate::rules;
use crate::values::Attributes;

pub const CANNOT_PREVIEW: &str = "unwind cannot preview this teardown";
const OUTLIVES: &str = "These are not destroyed, and may still cost money";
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
            Targets::Keys(delete.target_keys(&namespace).map_err(|error| format!("targets: {error}"))?)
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
        if let Err(error) = self.check_identity(cluster).await {
            return vec![Diagnostic::warning(CANNOT_PREVIEW, error)];
        }

        let collector = Collector::new(Mode::Preview);
        match self.run(cluster, &collector).await {
            Ok(()) => {}
            Err(error @ Error::Refused(_)) => {
                let detail = format!("{error}\n\n{APPLY_FIRST}");
                collector.add(Diagnostic::warning("unwind would refuse this teardown", detail));
            }
            Err(error) => collector.add(Diagnostic::warning(CANNOT_PREVIEW, error)),
        }
        collector.into_diagnostics()
    }

    pub async fn destroy(&self, cluster: &Cluster) -> Destroyed {
        match self.check_identity(cluster).await {
            Ok(()) => {}
            // Only a cluster that is unreachable from the start counts as gone. One that fails halfway may come back.
            Err(Error::Unreachable(message)) => return self.unreachable(&message),
            Err(error) => return Destroyed { is_done: false, diagnostics: vec![failure(&error)] },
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
            match tokio::time::timeout(LOOKUP_TIMEOUT, cluster.status(&Delete::new([target]))).await {
                Ok(Err(Error::NotFound(message))) => warnings.push(Diagnostic::warning(NO_SUCH_TARGET, message)),
                Ok(Err(Error::Unreachable(_) | Error::Interrupted)) | Err(_) => break,
                Ok(_) => {}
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
                let error = Error::Unreachable(format!("{message}\n{HOW_TO_FORGET}"));
                Destroyed { is_done: false, diagnostics: vec![failure(&error)] }
            }
        }
    }

    /// Makes sure that this is the cluster against which the resource was created.
    async fn check_identity(&self, cluster: &Cluster) -> Result<(), Error> {
        let id = cluster.identity().await?;
        let server = cluster.server();

        let is_same = match self.cluster_id {
            Some(_) => self.cluster_id == id,
            None => self.server.as_ref() == Some(&server),
        };
        if is_same {
            return Ok(());
        }

        Err(Error::Failed(format!(
            "This resource was created against another cluster, so nothing was changed.\n  then: {}\n  now:  {}\n\
             Point the provider at that cluster. If this one has taken its place, run `apply -replace=ADDRESS`, \
             which deletes nothing and binds the resource to this cluster.",
            describe_cluster(self.server.as_deref().unwrap_or_default(), self.cluster_id.as_deref()),
            describe_cluster(&server, id.as_deref()),
        )))
    }

    async fn run(&self, cluster: &Cluster, collector: &Collector) -> Result<(), Error> {
        let mut delete = self.delete.clone();
        delete.dry_run = collector.mode == Mode::Preview;

        let report = match cluster.delete(&delete, collector).await {
            // A target that is gone already is done. But it may also be misspelled, which is worth a warning.
            Err(Error::NotFound(message)) => {
                let mut warnings = self.missing_targets(cluster).await;
                if warnings.is_empty() {
                    warnings.push(Diagnostic::warning(NO_SUCH_TARGET, message));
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
fn parse_list<T: FromStr<Err = String>>(state: &Attributes, name: &str) -> Result<Vec<T>, String> {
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
    match error {
        Error::Refused(_) => {
            Diagnostic::error("unwind refused this teardown, and changed nothing", format!("{error}\n\n{APPLY_FIRST}"))
        }
        Error::Stuck { .. } => Diagnostic::error("The teardown is stuck; destroy again to resume it", error),
        _ => Diagnostic::error("The teardown did not finish", error),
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
                self.add_list("Destroying this resource destroys these for good", plan.risks());
                self.add_list(OUTLIVES, plan.outlives());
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
