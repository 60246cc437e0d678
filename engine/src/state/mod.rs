//! What a run stores: Leases, release records and journals in the cluster, and backups on disk.

pub mod backup;
mod error;
pub mod journal;
pub mod lease;
pub mod records;

pub use error::StateError;
