//! The wording of a member's status.

use crate::inspect::status::Detail;
use crate::render::keep;
use crate::util::text::{join_truncated, printable};

pub fn detail(detail: &Detail) -> String {
    match detail {
        Detail::Unreadable(failure) => failure.to_string(),
        Detail::Finalizers(names) => {
            format!("waits for the finalizer {}", join_truncated(names.iter().map(|name| printable(name)), 5))
        }
        Detail::NotReady(why) => why.clone(),
        Detail::AlsoHeldBy(holders) => format!("also held by {}", join_truncated(holders, 20)),
        Detail::Kept(reason) => keep::reason(reason),
        Detail::SharesExternalResource { resource, with } => {
            format!("shares {resource} with {}", join_truncated(with, 20))
        }
    }
}
