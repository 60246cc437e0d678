//! The types that the rest of the planner shares: requests, targets, inventories, policies, refusals and warnings.

pub mod error;
pub mod inventory;
pub mod keep;
pub mod manifest;
pub mod options;
pub mod policy;
pub mod progress;
pub mod refusal;
pub mod target;
