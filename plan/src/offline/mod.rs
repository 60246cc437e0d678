//! A snapshot of a cluster in a file, which answers the planner's reads with no cluster.

mod file;
mod redact;

pub use self::file::{Place, Recorder, Recording, SnapshotProblem};
