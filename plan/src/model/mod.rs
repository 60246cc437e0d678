//! The types that the rest of the planner shares: requests, targets, inventories, policies, refusals and warnings.

pub mod backup;
pub mod error;
pub mod external;
pub mod external_kinds;
pub mod flaw;
pub mod hold;
pub mod inventory;
pub mod keep;
pub mod manifest;
pub mod marks;
mod member;
pub mod options;
pub mod origin;
pub mod policy;
pub mod product_rules;
pub mod progress;
pub mod promise;
pub mod refusal;
pub mod release;
pub mod request;
pub mod rules;
pub mod saved_plan;
pub mod state;
pub mod target;
pub mod warning;
