//! What unwind stores in a cluster: the record of a release, and the journal of a teardown.

pub mod record;
pub mod secrets;
