//! What unwind stores: the record of a release, the journal of a teardown, and saved plans.
//!
//! Only the types in `format1` are ever serialised, so the planner's own types can change freely.

mod format1;
pub mod journal;
pub mod record;
pub mod saved_plan;
pub mod secrets;
