//! The planner behind unwind. It turns a [`snapshot::Snapshot`] of a cluster into a plan, or into the reads that it
//! still needs. It has no client, clock or runtime: equal inputs give equal plans.
//!
//! This crate is an implementation detail of `kube-unwind`, which pins its exact version and exports the types that
//! its callers need. Use that one.

pub mod apply;
pub mod approval;
pub mod external;
pub mod graph;
pub mod guard;
pub mod inspect;
pub mod installers;
pub mod k8s;
pub mod model;
pub mod offline;
pub mod render;
pub mod restore;
pub mod snapshot;
pub mod store;
pub mod teardown;
pub mod util;
pub mod verify;
