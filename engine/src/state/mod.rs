//! What a run keeps in the cluster: Leases, release records and journals.

pub mod journal;
pub mod lease;
pub mod records;
