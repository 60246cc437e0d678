//! Ordered apply and complete, safe teardown for Kubernetes.
//!
//! Connect to a [`Cluster`], describe the work, and follow it through an [`Observer`]. The library never prints, and
//! it needs a multi-threaded Tokio runtime. It logs through `tracing`, under targets that begin with `kube_unwind`.
//!
//! ```no_run
#![doc = include_str!("../examples/teardown.rs")]
//! ```

#![warn(missing_docs)]

mod apply;
mod blocking;
// The simulation makes a few of its types reachable, but they are not part of the documented API.
#[allow(missing_docs)]
mod client;
mod connection_secret;
mod delete;
mod error;
mod guard;
mod public;
mod restore;
mod run;
#[doc(hidden)]
pub mod simulation;
mod state;
mod sync;
mod yaml;

pub use client::connection::{Connection, Exec};
pub use public::apply::{Apply, Component};
pub use public::backup::{
    Backup, BackupKey, BackupPlace, SavedBackup, default_backup_folder, default_backup_key, list_backups,
};
pub use public::cluster::Cluster;
pub use public::delete::{Delete, Selector, target_forms};
pub use public::diff::{Difference, Effect};
pub use public::duration::{parse_age, parse_duration, show_age, show_duration};
pub use public::error::Error;
pub use public::event::{Change, Event, ExternalResource, Observer, Report};
pub use public::files::{Manifests, read_rules};
pub use public::finding::{Finding, Remedy};
pub use public::guard::{Guard, GuardInstallation};
pub use public::identity::{GroupKind, ObjectRef};
pub use public::leftovers::{Leftover, LeftoverObject, Leftovers};
pub use public::listing::{Installation, Listing};
pub use public::options::{Include, Pattern, Propagation};
pub use public::plan::Plan;
pub use public::refusal::Refusal;
pub use public::restore::{Restore, RestorePlan};
pub use public::rules::{Rule, Rules, RulesError};
pub use public::saved_plan::SavedPlan;
pub use public::status::{Condition, MemberStatus, Status};
pub use public::vocabulary::{Setting, Vocabulary};
