//! What unwind stores: the record of a release, the journal of a teardown, saved plans and backups.
//!
//! Only the types in `format1` are ever serialised, so the planner's own types can change freely.

pub mod backup;
mod format1;
pub mod journal;
pub mod record;
pub mod saved_plan;
mod saved_reasons;
pub mod secrets;
