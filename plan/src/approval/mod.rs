//! Keeps a run within what was approved.
//!
//! Only a verified plan can be approved, only [`Approval::check`] makes an [`ApprovedPlan`], and only that gives out the
//! [`Permit`] without which no object is deleted.

mod approved;
mod saved;

pub use self::approved::{Approval, ApprovedPlan, NotCovered, Permit, Unapproved, propose};
pub use self::saved::save;
