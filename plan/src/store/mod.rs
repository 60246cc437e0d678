//! What unwind stores: the record of a release, the journal of a teardown, saved plans and backups.
//!
//! The layout of each is in `format1`. A type of the planner's that derives `Serialize` is part of that layout.

pub mod backup;
pub mod bin;
mod format1;
pub mod journal;
pub mod promise;
pub mod record;
pub mod saved_plan;
pub mod secrets;
