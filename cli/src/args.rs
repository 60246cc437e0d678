//! The command line. Help, completions, man pages and the reference are all made from this.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use clap::{ArgAction, Args, Parser, Subcommand, ValueEnum};
use kube_unwind::{Include, Pattern, Propagation, parse_duration, target_forms};

/// The prefixes come from the library, so that a new installer needs no edit here.
pub fn targets_help() -> String {
    format!(
        "\
Targets:
  NAME       A release of unwind's own
  KIND/NAME  Any object. A namespace brings its contents, and an installer's object,
             such as a Kustomization, brings what it installed
  What another installer has installed, by the installer's prefix:
    {}",
        target_forms().join("\n    ")
    )
}

pub const EXIT_CODES: &str = "\
Exit codes:
  0    Done; for `why`, nothing is stuck
  1    Failed, or the target does not exist
  2    Bad usage or input; nothing was changed
  3    Refused or not confirmed; nothing was changed
  4    Stuck at the timeout, and the same command resumes; for `why`, it found a blocker
  130  Interrupted; the same command resumes";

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
    /// The namespace of targets, releases, and manifests that name none
    #[arg(short, long, global = true)]
    pub namespace: Option<String>,
    /// The kubeconfig context to use
    #[arg(long, global = true)]
    pub context: Option<String>,
    /// The kubeconfig file to use, instead of KUBECONFIG or ~/.kube/config
    #[arg(long, global = true, value_name = "FILE")]
    pub kubeconfig: Option<PathBuf>,
    /// A user to impersonate
    #[arg(long = "as", global = true, value_name = "USER")]
    pub impersonate: Option<String>,
    /// A group to impersonate; may be repeated
    #[arg(long = "as-group", global = true, value_name = "GROUP")]
    pub impersonate_groups: Vec<String>,
    /// Show what would be done, and change nothing
    #[arg(long, global = true, value_name = "MODE", num_args = 0..=1, require_equals = true, default_missing_value = "server")]
    pub dry_run: Option<DryRun>,
    /// Do not ask before deleting
    #[arg(short, long, global = true)]
    pub yes: bool,
    /// How long to wait in all, as in 90s or 1h30m; 0 means no limit
    #[arg(long, global = true, value_name = "DURATION", default_value = "10m", value_parser = parse_duration)]
    pub timeout: Duration,
    /// The output format; mermaid is for `delete --dry-run`
    #[arg(short, long, global = true, value_name = "FORMAT", default_value = "text")]
    pub output: Format,
    /// Name every object and every ordering in a plan
    #[arg(long, global = true)]
    pub full: bool,
    /// A file of further rules for shared external resources; may be repeated
    #[arg(long, global = true, value_name = "FILE")]
    pub rules: Vec<PathBuf>,
    /// Log to standard error; -vv adds each request, and -vvv everything
    #[arg(short, long, global = true, action = ArgAction::Count)]
    pub verbose: u8,
}

impl Global {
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
    Mermaid,
}

#[derive(Subcommand)]
pub enum Command {
    /// Apply manifests step by step, and prune what the release no longer has
    Apply(ApplyArgs),
    /// Delete something in a safe order, and prove that it is gone
    #[command(after_help = targets_help())]
    Delete(DeleteArgs),
    /// Find the root causes of a stuck deletion; changes nothing
    #[command(after_help = targets_help())]
    Why {
        /// What to explain; without one, everything in the cluster, or in the namespace of -n
        targets: Vec<String>,
        /// Look in every namespace, even with -n
        #[arg(short = 'A', long)]
        all_namespaces: bool,
    },
    /// List the installations of every installer
    List {
        /// Look in every namespace
        #[arg(short = 'A', long)]
        all_namespaces: bool,
    },
    /// Show an installation's members, holders and progress
    #[command(after_help = targets_help())]
    Status {
        /// What to show
        #[arg(required = true, value_name = "TARGET")]
        targets: Vec<String>,
    },
    /// Show what an apply would change, with Secret values masked
    Diff(InputArgs),
    /// Protect shared external resources from deletions that others make
    Guard(GuardArgs),
    /// Print a script that completes unwind's commands in a shell
    Completions {
        /// The shell
        shell: clap_complete::Shell,
    },
    /// Write the man pages into a folder, or print the reference as Markdown
    #[command(hide = true)]
    Manual { folder: Option<PathBuf> },
}

#[derive(Args)]
pub struct InputArgs {
    /// The release
    pub name: String,
    /// A file, a folder (read recursively), or - for standard input; may be repeated
    #[arg(short, long = "filename", value_name = "PATH", required_unless_present_any = ["steps", "uses"])]
    pub files: Vec<PathBuf>,
    /// Like -f, but each is the next step, and begins when the one before is ready
    #[arg(long = "step", value_name = "PATH")]
    pub steps: Vec<PathBuf>,
    /// Hold another release as a component, and apply it from PATH if it is absent; may be repeated
    #[arg(long, value_name = "NAME[=PATH]")]
    pub uses: Vec<String>,
    /// Take over objects that exist already
    #[arg(long)]
    pub adopt: bool,
    /// Accept input with no objects, which prunes everything
    #[arg(long)]
    pub allow_empty: bool,
    // This is accepted because kubectl has it. Folders are always read recursively.
    #[arg(short = 'R', long, hide = true)]
    recursive: bool,
}

#[derive(Args)]
pub struct ApplyArgs {
    #[command(flatten)]
    pub input: InputArgs,
    /// Overrule other field managers
    #[arg(long)]
    pub force_conflicts: bool,
    /// Delete and recreate objects that the server cannot update in place
    #[arg(long)]
    pub replace: bool,
    /// Do not wait for readiness; CRDs and terminating objects are still waited for
    #[arg(long)]
    pub no_wait: bool,
    #[command(flatten, next_help_heading = "For the prune")]
    pub scope: ScopeArgs,
}

#[derive(Args)]
pub struct ScopeArgs {
    /// Also delete: volumes, crds, dependents[=KIND[/NAME]], kept, or all (the first three)
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub include: Vec<Include>,
    /// Keep these, with what they need; may be repeated
    #[arg(long, value_name = "KIND[/NAME]", value_delimiter = ',')]
    pub keep: Vec<Pattern>,
    /// Continue even if objects outside the plan will break; deletes nothing more
    #[arg(long)]
    pub abandon: bool,
}

#[derive(Args)]
pub struct DeleteArgs {
    /// What to delete; several targets make one plan with one order
    #[arg(required_unless_present = "files")]
    pub targets: Vec<String>,
    /// Delete the objects that these manifests name; may be repeated
    #[arg(short, long = "filename", value_name = "PATH")]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub scope: ScopeArgs,
    /// background, foreground or orphan, for objects whose annotations do not set one
    #[arg(long, value_name = "POLICY")]
    pub cascade: Option<Propagation>,
    /// Send the deletions without waiting; controllers, CRDs and namespaces still wait their turn
    #[arg(long)]
    pub no_wait: bool,
    /// Skip Helm's delete hooks
    #[arg(long)]
    pub no_hooks: bool,
    /// Remove this finalizer from terminating objects in the plan, which may leak external resources
    #[arg(long = "remove-finalizer", value_name = "NAME")]
    pub remove_finalizers: Vec<String>,
    /// Count a target that does not exist as done
    #[arg(long)]
    pub ignore_not_found: bool,
    #[arg(short = 'R', long, hide = true)]
    recursive: bool,
}

#[derive(Args)]
pub struct GuardArgs {
    /// Print the manifests that install the guard, in the namespace of -n or unwind-system
    #[arg(long)]
    pub manifests: bool,
    /// The image for --manifests
    #[arg(long, requires = "manifests")]
    pub image: Option<String>,
    /// Serve /healthz here, as in 0.0.0.0:8081
    #[arg(long, value_name = "ADDRESS", conflicts_with = "manifests")]
    pub health_address: Option<SocketAddr>,
}
