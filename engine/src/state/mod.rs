//! What a run keeps in the cluster: Leases, release records and journals.

mod error;
pub mod journal;
pub mod lease;
pub mod records;

pub use error::StateError;
