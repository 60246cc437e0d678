//! All wording: plans, refusals, warnings, errors and findings. Only this folder knows the names of flags.

pub mod error;
pub mod explain;
pub mod finding;
mod groups;
pub mod guard;
pub mod keep;
pub mod leftovers;
pub mod merge;
mod mermaid;
pub mod objects;
mod outline;
pub mod page;
pub mod refusal;
pub mod remedy;
pub mod restore;
pub mod skipped;
pub mod source;
pub mod stake;
pub mod status;
mod step;
mod text;
pub mod warning;
mod waves;
pub mod wording;

pub use self::groups::Detail;
pub use self::objects::Identified;
pub use self::outline::{Kept, Outline, PlanHeader};
