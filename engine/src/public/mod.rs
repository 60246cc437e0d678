//! The stable types of the library, and the operations on a cluster.
//!
//! No type of the planner appears in a public signature, so the planner is free to change.

pub mod apply;
pub mod backup;
pub mod cluster;
pub mod delete;
pub mod diff;
pub mod duration;
pub mod error;
pub mod event;
pub mod files;
pub mod finding;
pub mod guard;
pub mod identity;
pub mod input_error;
pub mod leftovers;
pub mod listing;
pub mod options;
pub mod plan;
pub mod refusal;
pub mod restore;
pub mod rules;
pub mod saved_plan;
pub mod status;
mod target_keys;
pub mod vocabulary;
