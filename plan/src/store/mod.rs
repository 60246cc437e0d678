//! What unwind stores in a cluster: the record of a release, and the journal of a teardown.
//!
//! Only the types in `format1` are ever serialised, so the planner's own types can change freely.

mod format1;
pub mod journal;
pub mod record;
pub mod secrets;
