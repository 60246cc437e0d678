//! Ordered apply and complete, safe teardown for Kubernetes.
//!
//! Connect to a [`Cluster`], describe the work, and follow it through an [`Observer`]. The library never prints, and
//! it needs a multi-threaded Tokio runtime.
//!
//! ```no_run
#![doc = include_str!("../examples/teardown.rs")]
//! ```

#![warn(missing_docs)]

mod api;
mod apply;
mod cluster;
mod connection;
mod delete;
mod error;
mod event;
mod files;
mod guard;
mod inspect;
mod lock;
mod run;
mod store;

pub use apply::diff::{Difference, Effect};
pub use apply::{Apply, Component};
pub use cluster::Cluster;
pub use connection::{Connection, Exec};
pub use delete::Delete;
pub use error::Error;
pub use event::{Change, Event, Observer, Report};
pub use files::{Manifests, read_rules};
pub use guard::{Guard, GuardInstallation};
pub use kube_unwind_plan::backend::Rules;
pub use kube_unwind_plan::diagnosis::{Finding, Remedy};
pub use kube_unwind_plan::duration::{parse as parse_duration, show as show_duration};
pub use kube_unwind_plan::identity::{GroupKind, ObjectRef};
pub use kube_unwind_plan::options::{Include, Pattern};
pub use kube_unwind_plan::policy::Propagation;
pub use kube_unwind_plan::refusal::Refusal;
pub use kube_unwind_plan::render::Outline as Plan;
pub use kube_unwind_plan::survey::{Condition, Installation, Listing, MemberStatus, Status};
