//! The command line. Help, completions, man pages and the reference are all made from this.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args, Parser, Subcommand, ValueEnum};
use kube_unwind::{Include, Pattern, Propagation, Selector, parse_age, parse_duration, target_forms};

/// The prefixes come from the library, so that a new installer needs no edit here.
pub fn targets_help() -> String {
    format!(
        "\
Targets:
  NAME       A release that `unwind apply` created
  KIND/NAME  Any object. A namespace includes its contents. An installer's object,
             such as a Kustomization, includes what it installed
  The same two with their namespace, in place of -n:
    unwind:NAMESPACE/NAME
    KIND/NAMESPACE/NAME
  An installation of another installer, written with that installer's prefix:
    {}
  Everything in the cluster but its platform. CONTEXT must be the one in use:
    cluster:CONTEXT",
        target_forms().join("\n    ")
    )
}

pub const EXIT_CODES: &str = "\
Exit codes:
  0    Done. For `why`, nothing is stuck
  1    Failed, or the target does not exist
  2    The command or its input is not valid. Nothing was changed
  3    Refused or not confirmed. Nothing was changed
  4    Timed out. Run the same command again to continue. For `why`, something is stuck
  5    For `diff --exit-code`, the apply would change something or would fail. For `leftovers --exit-code`, there are some
  130  Interrupted. Run the same command again to continue";

/// Ordered apply and complete, safe teardown for Kubernetes
#[derive(Parser)]
#[command(name = "unwind", version, args_override_self = true, max_term_width = 110, after_help = EXIT_CODES)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    #[command(flatten)]
    pub global: Global,
}

#[derive(Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The namespace for targets, releases and manifests that do not name one
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The kubeconfig context to use
    #[arg(long, global = true)]
    pub context: Option<String>,
    /// The kubeconfig file to use, instead of KUBECONFIG or ~/.kube/config
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// Read this file from `unwind snapshot`, and no cluster. It works for questions and for `delete --dry-run`
    #[arg(long, global = true, value_name = "FILE")]
    pub snapshot: Option<PathBuf>,
    /// A user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    pub impersonate: Option<String>,
    /// A group to impersonate; may be repeated
    #[arg(long = "as-group", global = true, value_name = "GROUP")]
    pub impersonate_groups: Vec<String>,
    /// Show what would be done, and change nothing
    #[arg(long, global = true, value_name = "MODE", num_args = 0..=1, require_equals = true, default_missing_value = "server")]
    pub dry_run: Option<DryRun>,
    /// Do not ask before deleting or restoring
    #[arg(short, long, global = true)]
    pub yes: bool,
    /// The time limit for the whole command, such as 90s or 1h30m; 0 means no limit [default: 10m]
    #[arg(long, global = true, value_name = "DURATION", value_parser = parse_duration)]
    pub timeout: Option<Duration>,
    /// The output format; markdown and mermaid are for `delete --dry-run`, and markdown also for `diff` and `leftovers`
    #[arg(short, long, global = true, value_name = "FORMAT", default_value = "text")]
    pub output: Format,
    /// Name every object and every ordering in a plan
    #[arg(long, global = true)]
    pub full: bool,
    /// A file with additional rules for shared external resources; may be repeated
    #[arg(long, global = true, value_name = "FILE")]
    pub rules: Vec<PathBuf>,
    /// Log to standard error; -vv adds each request, and -vvv everything
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub verbose: u8,
    #[command(flatten)]
    pub credentials: Credentials,
}

// Help leaves these out, since they are kubectl's and would crowd every page.
#[derive(Args)]
pub struct Credentials {
    #[arg(short, long, global = true, hide = true)]
    pub server: Option<String>,
    #[arg(long, global = true, hide = true)]
    pub token: Option<String>,
    #[arg(long, global = true, hide = true)]
    pub certificate_authority: Option<PathBuf>,
    #[arg(long, global = true, hide = true)]
    pub client_certificate: Option<PathBuf>,
    #[arg(long, global = true, hide = true)]
    pub client_key: Option<PathBuf>,
    #[arg(long, global = true, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub insecure_skip_tls_verify: Option<bool>,
    #[arg(long, global = true, hide = true)]
    pub tls_server_name: Option<String>,
    // Each request has a limit of its own, and is tried again.
    #[arg(long, global = true, hide = true)]
    request_timeout: Option<String>,
}

impl Global {
    pub fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(Duration::from_secs(600))
    }

    pub fn is_dry_run(&self) -> bool {
        self.dry_run.is_some_and(|mode| mode != DryRun::None)
    }
}

// These are kubectl's words. A plan always needs the server, so `client` and `server` mean the same.
#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum DryRun {
    None,
    Client,
    Server,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Format {
    Text,
    Json,
    Markdown,
    Mermaid,
}

#[derive(Subcommand)]
pub enum Command {
    /// Apply manifests step by step, and delete the objects that are no longer in them
    Apply(ApplyArgs),
    /// Delete something in a safe order, and verify that it no longer exists
    #[command(visible_alias = "uninstall", after_help = targets_help())]
    Delete(DeleteArgs),
    /// Create again what a teardown deleted, from its backup. Nothing is overwritten
    Restore(RestoreArgs),
    /// Bring back what another tool deleted in the last few minutes. It needs no backup, and nothing installed
    Undelete(UndeleteArgs),
    /// List the backups that were saved on this machine and in the guard's recycle bin, or in a store
    Backups {
        /// A folder, or a store such as s3://bucket/path, in place of the default folder
        #[arg(long = "backup", value_name = "PLACE")]
        place: Option<PathBuf>,
        #[arg(hide = true, conflicts_with = "place", value_name = "PLACE")]
        positional_place: Option<PathBuf>,
        /// The age key that opens them, in place of the default one
        #[arg(long = "backup-key", value_name = "FILE")]
        key: Option<PathBuf>,
    },
    /// Find what earlier uninstalls left behind, without changing anything
    Leftovers(LeftoversArgs),
    /// Explain why a deletion is stuck, without changing anything
    #[command(after_help = targets_help())]
    Why {
        /// What to explain. The default is everything in the cluster, or in the namespace of -n or of a tenant
        targets: Vec<String>,
        /// Look in every namespace, even with -n
        #[arg(short = 'A', long)]
        all_namespaces: bool,
    },
    /// Show who installed something, what uses it, what it needs, and what is deleted with it
    #[command(after_help = targets_help())]
    Explain(ExplainArgs),
    /// List the installations of every installer
    List {
        /// Look in every namespace
        #[arg(short = 'A', long)]
        all_namespaces: bool,
        /// List the workloads, disks and load balancers that no installation has
        #[arg(long)]
        unmanaged: bool,
    },
    /// Show an installation's objects, their state, and who shares them
    #[command(after_help = targets_help())]
    Status {
        /// What to show
        #[arg(required = true, value_name = "TARGET")]
        targets: Vec<String>,
    },
    /// Save the cluster in a file for --snapshot, without the values of Secrets, ConfigMaps, variables or Helm releases
    Snapshot {
        /// The file to write, which is gzipped JSON
        file: PathBuf,
    },
    /// Show what an apply would change, with Secret values masked, or what another installer would prune
    Diff(DiffArgs),
    /// Order the deletions of Helm, Flux, Argo CD and kubectl from inside the cluster, and keep a recycle bin
    Guard(GuardArgs),
    /// Print unwind's version
    Version,
    /// Print a script that completes commands, namespaces, contexts and installations in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write the man pages into a folder, or print the reference as Markdown
    #[command(hide = true)]
    Manual { folder: Option<PathBuf> },
}

#[derive(Args)]
pub struct ExplainArgs {
    /// What to explain
    pub target: String,
    /// Also show why the teardown of this target deletes or keeps it; may be repeated
    #[arg(long = "in", value_name = "TARGET")]
    pub teardown: Vec<String>,
    /// With --in, as for `delete`
    #[arg(long, value_name = "LIST", value_delimiter = ',', requires = "teardown")]
    pub include: Vec<Include>,
    /// With --in, as for `delete`
    #[arg(long, value_name = "KIND[/[NAMESPACE/]NAME]", value_delimiter = ',', requires = "teardown")]
    pub keep: Vec<Pattern>,
}

#[derive(Args)]
pub struct LeftoversArgs {
    /// Look in the whole cluster, even with -n. This is the default without -n
    #[arg(short = 'A', long)]
    pub all_namespaces: bool,
    /// Exit with 5 if there are leftovers, and with 1 if none were found but something could not be checked
    #[arg(long)]
    pub exit_code: bool,
    /// Write a plan that deletes them, for `delete --plan`
    #[arg(long, value_name = "FILE")]
    pub save_plan: Option<PathBuf>,
    /// Also put these into the saved plan: volumes, crds, all (those two), or kept
    #[arg(long, value_name = "LIST", value_delimiter = ',', requires = "save_plan")]
    pub include: Vec<Include>,
}

#[derive(Args)]
pub struct InputArgs {
    /// The name of the release. For `diff`, it may be any installer's target, such as helm:shop
    pub name: String,
    /// A file, a folder (read recursively), or - for standard input; may be repeated
    #[arg(short, long = "filename", value_name = "PATH", required_unless_present_any = ["steps", "uses"])]
    pub files: Vec<PathBuf>,
    /// Like -f, but each is the next step, and begins when the one before is ready
    #[arg(long = "step", value_name = "PATH")]
    pub steps: Vec<PathBuf>,
    /// Depend on another release, and apply it from PATH if it does not exist; may be repeated
    #[arg(long, value_name = "NAME[=PATH]")]
    pub uses: Vec<String>,
    /// Make objects that already exist part of this release
    #[arg(long)]
    pub adopt: bool,
    /// Accept input with no objects, which deletes every object of the release
    #[arg(long)]
    pub allow_empty: bool,
    // This is accepted because kubectl has it. Folders are always read recursively.
    #[arg(short = 'R', long, hide = true)]
    recursive: bool,
}

#[derive(Args)]
pub struct DiffArgs {
    #[command(flatten)]
    pub input: InputArgs,
    /// Exit with code 5 if the apply would change anything or would fail
    #[arg(long)]
    pub exit_code: bool,
    /// Exit with code 3 if a disk or an external resource would be destroyed
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub protect_data: Option<bool>,
    /// Show what the apply would change if it overruled other field managers
    #[arg(long)]
    pub force_conflicts: bool,
}

#[derive(Args)]
pub struct ApplyArgs {
    #[command(flatten)]
    pub input: InputArgs,
    /// Overwrite fields that other field managers own
    #[arg(long)]
    pub force_conflicts: bool,
    /// Delete and create again the objects that cannot be updated in place, and Jobs that have failed
    #[arg(long)]
    pub replace: bool,
    /// Do not wait until objects are ready. unwind still waits for CRDs and terminating objects
    #[arg(long)]
    pub no_wait: bool,
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "true", conflicts_with = "no_wait")]
    pub wait: Option<bool>,
    /// Let a prune or --replace destroy a disk, a database or other data without asking. --yes alone does not
    #[arg(long, conflicts_with = "protect_data")]
    pub destroy_data: bool,

    #[command(flatten, next_help_heading = "Options for objects that are no longer in the manifests")]
    pub scope: ScopeArgs,
    #[command(flatten)]
    pub backup: BackupArgs,
}

#[derive(Args)]
pub struct ScopeArgs {
    /// Also delete: volumes, crds, dependents[=KIND[/NAME]], all (those three), kept, releases (in a target namespace), or
    /// namespace (of a release)
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub include: Vec<Include>,
    /// Keep these objects, with what they contain, own and need; may be repeated
    #[arg(long, value_name = "KIND[/[NAMESPACE/]NAME]", value_delimiter = ',')]
    pub keep: Vec<Pattern>,
    /// Continue even if objects outside the plan will break. This does not delete more objects
    #[arg(long)]
    pub abandon: bool,
    /// Refuse to destroy a disk or an external resource
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub protect_data: Option<bool>,
    /// Keep each disk that would be destroyed, so that `restore` can bind it again. It continues to cost money
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    pub hold_volumes: Option<bool>,
}

#[derive(Args)]
#[command(next_help_heading = "Backup options")]
pub struct BackupArgs {
    /// Save the backup in this file, or in a store such as s3://bucket/path, gs://bucket/path or az://container/path
    #[arg(long = "backup", value_name = "FILE")]
    pub file: Option<PathBuf>,
    /// Encrypt the backup for this age public key, in place of the default key; may be repeated
    #[arg(long = "backup-recipient", value_name = "KEY")]
    pub recipients: Vec<String>,
    /// Encrypt the backup for the age key in this file, in place of the default key
    #[arg(long = "backup-key", value_name = "FILE")]
    pub key: Option<PathBuf>,
    /// Delete without saving a backup
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true", conflicts_with_all = ["file", "recipients", "key"])]
    pub no_backup: Option<bool>,
}

#[derive(Args)]
pub struct RestoreArgs {
    /// A file, a name that `unwind backups` lists, a folder or a store. The default is this cluster's last teardown, or with -n that namespace's
    pub backup: Option<PathBuf>,
    /// The same as BACKUP
    #[arg(long = "backup", value_name = "BACKUP", conflicts_with = "backup")]
    pub backup_flag: Option<PathBuf>,
    /// Restore only the objects that match KIND, KIND/NAME or KIND/NAMESPACE/NAME; may be repeated
    #[arg(long, value_name = "KIND[/NAME]", value_delimiter = ',')]
    pub only: Vec<Pattern>,
    /// The age key that opens the backup, in place of the default one
    #[arg(long = "backup-key", value_name = "FILE")]
    pub key: Option<PathBuf>,
    /// Restore a backup that was saved on another cluster
    #[arg(long, requires = "backup")]
    pub other_cluster: bool,
    /// Do not wait until objects are ready. unwind still waits for CRDs, terminating objects and held volumes
    #[arg(long)]
    pub no_wait: bool,
}

#[derive(Args)]
pub struct UndeleteArgs {
    /// What was deleted: namespace/NAME, crd/NAME, any other KIND/NAME, or an installation such as helm:NAME
    pub target: String,
    /// Do not wait until objects are ready
    #[arg(long)]
    pub no_wait: bool,
    #[command(flatten)]
    pub backup: BackupArgs,
}

#[derive(Args)]
pub struct DeleteArgs {
    /// What to delete. Several targets are deleted together, in one plan. kubectl's KIND NAME... works too
    #[arg(required_unless_present_any = ["files", "plan"])]
    pub targets: Vec<String>,
    /// Delete the objects that these manifests name; may be repeated
    #[arg(short, long = "filename", value_name = "PATH")]
    pub files: Vec<PathBuf>,
    /// Choose the targets by label. The one TARGET is then KIND[,KIND], or a prefix such as helm:
    #[arg(short = 'l', long, value_name = "SELECTOR", action = ArgAction::Append, group = "choice")]
    pub selector: Vec<String>,
    /// Like -l, for every object of the KIND
    #[arg(long, group = "choice")]
    pub all: bool,
    /// With -l, choose only what was created, or last deployed by Helm, longer ago than this, such as 12h or 3d
    #[arg(long, value_name = "DURATION", value_parser = parse_age, requires = "choice")]
    pub older_than: Option<Duration>,
    /// With -l, look in every namespace
    #[arg(short = 'A', long, requires = "choice")]
    pub all_namespaces: bool,
    /// With -l, refuse if more targets than this match
    #[arg(long, value_name = "NUMBER", default_value_t = Selector::DEFAULT_MAX, requires = "choice")]
    pub max: usize,
    #[command(flatten)]
    pub scope: ScopeArgs,
    /// The propagation policy (background, foreground or orphan) for objects whose annotations do not set one
    #[arg(long, value_name = "POLICY")]
    pub cascade: Option<Propagation>,
    /// Do not wait for deletions to finish. Controllers, CRDs and namespaces are still deleted in a safe order
    #[arg(long)]
    pub no_wait: bool,
    #[arg(long, hide = true, num_args = 0..=1, require_equals = true, default_missing_value = "true", conflicts_with = "no_wait")]
    pub wait: Option<bool>,
    /// Skip Helm's delete hooks
    #[arg(long)]
    pub no_hooks: bool,
    /// Remove this finalizer from terminating objects in the plan, which may leak external resources
    #[arg(long = "remove-finalizer", value_name = "NAME")]
    pub remove_finalizers: Vec<String>,
    /// Succeed even if a target does not exist
    #[arg(long)]
    pub ignore_not_found: bool,
    /// With --dry-run, save the plan in this file, to be reviewed and then run with --plan
    #[arg(long, value_name = "FILE", conflicts_with = "plan")]
    pub save_plan: Option<PathBuf>,
    /// Run a saved plan without asking, unless it would now delete data, an external resource or an installation that it did not show
    #[arg(long, value_name = "FILE")]
    pub plan: Option<PathBuf>,
    #[arg(short = 'R', long, hide = true)]
    recursive: bool,
    #[command(flatten)]
    pub backup: BackupArgs,
}

#[derive(Args)]
pub struct GuardArgs {
    /// Print the manifests that install the guard, in the namespace of -n or unwind-system
    #[arg(long, group = "webhook")]
    pub manifests: bool,
    /// The image for --manifests
    #[arg(long, requires = "manifests")]
    pub image: Option<String>,
    /// The address on which to serve /healthz and /metrics, such as 0.0.0.0:8081
    #[arg(long, value_name = "ADDRESS", conflicts_with = "manifests")]
    pub health_address: Option<SocketAddr>,
    /// The address on which to serve the webhook. Without it, only shared external resources are protected
    #[arg(long, value_name = "ADDRESS", group = "webhook")]
    pub listen: Option<SocketAddr>,
    /// Where the API server reaches a guard outside the cluster, such as https://10.0.0.5:8443
    #[arg(long, requires = "listen")]
    pub url: Option<String>,
    /// How long a deletion waits for somebody to delete what needs its object [default: 30s]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, requires = "webhook")]
    pub lapse_after: Option<Duration>,
    /// How long it waits for a finalizer that does not finish [default: 1h]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration, requires = "webhook")]
    pub longest_wait: Option<Duration>,
    /// Refuse a deletion for as long as its object is needed, and not only at the first try
    #[arg(long, requires = "webhook")]
    pub strict: bool,
    /// Save namespaces, CRDs and Helm releases in a recycle bin, encrypted for this age public key
    #[arg(long = "backup-recipient", value_name = "KEY", requires = "webhook")]
    pub recipients: Vec<String>,
    /// Keep the disks of what is saved in the bin for so long, such as 3d
    #[arg(long, value_name = "DURATION", value_parser = parse_age, requires = "recipients")]
    pub hold_volumes: Option<Duration>,
}
