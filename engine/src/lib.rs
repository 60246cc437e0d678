//! Ordered apply and complete, safe teardown for Kubernetes.
//!
//! Connect to a [`Cluster`], describe the work, and follow it through an [`Observer`]. The library never prints, and
//! it needs a multi-threaded Tokio runtime. It logs through `tracing`, under targets that begin with `kube_unwind`.
//!
//! ```no_run
#![doc = include_str!("../examples/teardown.rs")]
//! ```

#![warn(missing_docs)]

// Each of these imports only from those before it, and a test checks that: util, error, event, input, client, cluster,
// run, failing_pods, state, delete, apply, restore, guard, inspect, simulation.
mod apply;
// The simulation makes a few of its types reachable, but they are not part of the documented API.
#[allow(missing_docs)]
mod client;
mod cluster;
mod delete;
mod error;
mod event;
mod failing_pods;
mod guard;
mod input;
mod inspect;
mod restore;
mod run;
#[doc(hidden)]
pub mod simulation;
mod state;
mod util;

pub use kube_unwind_plan::inspect::status::Condition;
pub use kube_unwind_plan::inspect::unmanaged::Unmanaged;
pub use kube_unwind_plan::installers::{ChartVersion, Installation, target_forms};
pub use kube_unwind_plan::k8s::identity::{GroupKind, ObjectRef, Uid};
pub use kube_unwind_plan::k8s::propagation::Propagation;
pub use kube_unwind_plan::model::options::{Include, Pattern, Setting};
pub use kube_unwind_plan::model::rules::Rules;
pub use kube_unwind_plan::render::explain::{Explanation, Related};
pub use kube_unwind_plan::render::finding::WordedFinding as Finding;
pub use kube_unwind_plan::render::leftovers::WordedLeftover as Leftover;
pub use kube_unwind_plan::render::merge::Merge;
pub use kube_unwind_plan::render::refusal::WordedRefusal as Refusal;
pub use kube_unwind_plan::render::remedy::WordedRemedy as Remedy;
pub use kube_unwind_plan::render::restore::RestoreOutline as RestorePlan;
pub use kube_unwind_plan::render::stake::WordedStake as Risk;
pub use kube_unwind_plan::render::status::{WordedMember as MemberStatus, WordedStatus as Status};
pub use kube_unwind_plan::render::wording::Vocabulary;
pub use kube_unwind_plan::render::{Identified, Kept, Outline as Plan};
pub use kube_unwind_plan::util::duration::{
    age as show_age, parse as parse_duration, parse_age, show as show_duration,
};
pub use kube_unwind_plan::util::yaml::Problem as RulesError;

pub use self::apply::diff::{Difference, Effect};
pub use self::apply::request::{Apply, Component};
pub use self::client::connection::{Connection, Exec};
pub use self::cluster::{Cluster, Operation};
pub use self::delete::request::{Delete, Selector};
pub use self::error::{Error, ErrorKind};
pub use self::event::{Change, Event, ExternalResource, Observer, Report};
pub use self::guard::installation::GuardInstallation;
pub use self::guard::{Guard, Webhook};
pub use self::input::files::{Manifests, read_rules, read_text};
pub use self::input::saved_plan::SavedPlan;
pub use self::input::{Target, target_key};
pub use self::inspect::leftovers::Leftovers;
pub use self::inspect::listing::{Listing, UnmanagedObjects, Warning};
pub use self::inspect::merge::MergeCheck;
pub use self::inspect::snapshot::SavedSnapshot;
pub use self::restore::request::Restore;
pub use self::restore::undelete::Undelete;
pub use self::state::backup::listing::{SavedBackup, is_backup_folder, list_backups};
pub use self::state::backup::settings::{Backup, BackupKey, BackupPlace, default_backup_folder, default_backup_key};
