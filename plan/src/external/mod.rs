//! Objects that stand for a resource outside the cluster. When several hold the same one, only the last may destroy it.

mod deletion;
mod footprint;
pub mod guard;
mod holders;
mod resource;
mod terraform;

pub use self::deletion::{Decision, HolderDeletion, decide_again};
pub(crate) use self::deletion::{bypassed_leftovers, deleted_by_finalizer, needed_to_destroy};
pub use self::footprint::{Footprint, OnDeletion, footprint};
pub use self::holders::{SharedSecret, Sharing, destroyers, sharing};
pub use self::resource::{ExternalResource, of};
pub(crate) use self::terraform::{FINALIZER as BYPASSED_FINALIZER, PROVIDER as TERRAFORM_PROVIDER, backend_location};
