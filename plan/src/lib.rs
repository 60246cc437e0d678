//! The planner behind unwind. It turns a [`snapshot::Snapshot`] of a cluster into a plan, or into the reads that it
//! still needs. It has no client, clock or runtime: equal inputs give equal plans.
//!
//! This crate is an implementation detail of `kube-unwind`, which pins its exact version. Use that one.

pub mod apply;
pub mod backend;
pub mod catalog;
pub mod diagnosis;
pub mod duration;
pub mod edit;
pub mod error;
pub mod identity;
pub mod installers;
pub mod inventory;
pub mod json;
pub mod kinds;
pub mod manifest;
pub mod object;
pub mod options;
pub mod plan;
pub mod policy;
pub mod progress;
pub mod readiness;
pub mod record;
pub mod refusal;
pub mod render;
pub mod snapshot;
pub mod stay;
pub mod stored;
pub mod survey;
pub mod target;
pub mod teardown;
pub mod text;
pub mod view;
pub mod yaml;

mod controllers;
mod order;
mod packed;
mod rbac;
mod references;
mod scope;
mod selector;
mod serving;
mod workload;
