//! All wording: plans, refusals, warnings, errors and findings. Only this folder knows the names of flags.

pub mod commands;
pub mod error;
pub mod finding;
mod groups;
pub mod keep;
mod mermaid;
mod outline;
pub mod refusal;
pub mod remedy;
pub mod skipped;
pub mod status;
mod step;
mod text;
pub mod warning;
pub mod wording;

pub use self::outline::{Outline, PlanHeader};
