//! Decides what a teardown deletes and what it keeps, as two closures over the graph.
//!
//! *Wanted* follows `Lists` and `Cascades` from the targets. *Protected* starts from what has to be kept, and follows its
//! parts and `Needs`. Whatever was wanted only through a protected object must not be deleted either, so both are
//! repeated until nothing changes.

mod cascades;
mod cluster;
mod earlier;
mod harm;
mod housekeeping;
mod members;
mod ownership;
mod protected;
mod search;
mod state;
mod wanted;

use std::collections::BTreeMap;

pub use self::housekeeping::was_made_by_somebody;
pub use self::protected::{keeps_contents, outside_user};
pub use self::state::{Effect, Harmed, KeptEntry, Scope, ScopeEntry};
pub use self::wanted::can_be_included;
use super::context::PlanContext;
use crate::model::error::Result;
use crate::model::keep::KeepReason;

pub fn build<'v>(context: &'v PlanContext<'v>) -> Result<Scope<'v>> {
    let mut must_keep = context.progress.promised.clone();
    let mut kept_earlier = BTreeMap::new();
    loop {
        let mut scope = Scope::empty(context, must_keep.clone());
        wanted::closure(&mut scope)?;
        let found = protected::closure(&scope)?;
        context.view.settle()?;

        let known = must_keep.len();
        for (uid, reason) in found {
            must_keep.entry(uid).or_insert(reason);
        }
        if must_keep.len() == known {
            // A kept token keeps its ServiceAccount, and then nothing leads to the token. The plan still has to name it.
            for reason in must_keep.values() {
                if let KeepReason::NeededBy(id) = reason
                    && let Some(KeptEntry { entry, reason }) = kept_earlier.remove(id)
                {
                    scope.keep(entry, reason);
                }
            }
            return Ok(scope);
        }
        kept_earlier.append(&mut scope.kept);
    }
}
