//! Ordered apply and complete, safe teardown for Kubernetes.
//!
//! Connect to a [`Cluster`], describe the work, and follow it through an [`Observer`]. The library never prints, and
//! it needs a multi-threaded Tokio runtime.
//!
//! ```no_run
#![doc = include_str!("../examples/teardown.rs")]
//! ```

#![warn(missing_docs)]

mod apply;
mod client;
mod delete;
mod error;
mod guard;
mod public;
mod run;
mod state;
mod sync;

pub use apply::diff::{Difference, Effect};
pub use apply::{Apply, Component};
pub use client::connection::{Connection, Exec};
pub use delete::Delete;
pub use guard::{Guard, GuardInstallation};
pub use kube_unwind_plan::external::Rules;
pub use kube_unwind_plan::inspect::survey::{Condition, Installation, Listing, MemberStatus, Status};
pub use kube_unwind_plan::inspect::why::{Finding, Remedy};
pub use kube_unwind_plan::k8s::identity::{GroupKind, ObjectRef};
pub use kube_unwind_plan::model::options::{Include, Pattern};
pub use kube_unwind_plan::model::policy::Propagation;
pub use kube_unwind_plan::model::refusal::Refusal;
pub use kube_unwind_plan::render::Outline as Plan;
pub use kube_unwind_plan::util::duration::{parse as parse_duration, show as show_duration};
pub use public::cluster::Cluster;
pub use public::error::Error;
pub use public::event::{Change, Event, Observer, Report};
pub use public::files::{Manifests, read_rules};
