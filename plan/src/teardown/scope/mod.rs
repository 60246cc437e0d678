//! Decides what a teardown deletes and what it keeps.
//!
//! The scope grows from the targets' inventories until nothing more joins, and is then reviewed. If the review keeps
//! something, the scope is built again without it, since whatever joined through it must not be deleted either.

mod cluster;
mod companions;
mod contents;
mod dependents;
mod descendants;
mod entry;
pub mod finalized;
pub mod holders;
mod housekeeping;
mod inferred_crds;
mod injected;
mod members;
mod membership;
mod other_installations;
mod outstanding;
mod parts;
mod pins;
mod review;
mod search;

mod state;
pub mod stranded;
mod targets;
mod verdict;
pub mod volumes;

pub use self::entry::{KeptEntry, ScopeEntry};
pub use self::parts::keeps_contents;
pub use self::state::Scope;
use crate::model::error::Result;
use crate::teardown::context::PlanContext;

/// The ways into the scope besides an inventory. Each runs only once those above it have nothing to add, so that an
/// object gets its most direct origin.
const GROWTH: [fn(&mut Scope); 9] = [
    pins::add,
    descendants::add,
    cluster::add_installers,
    companions::add,
    volumes::add,
    contents::add,
    cluster::add_the_rest,
    dependents::add,
    outstanding::add,
];

impl<'v> Scope<'v> {
    pub fn build(context: &'v PlanContext<'v>) -> Result<Self> {
        let mut must_keep = context.progress.promised.clone();
        loop {
            let mut scope = Self::empty(context, must_keep.clone());
            grow(&mut scope)?;
            let mut found = parts::of_kept(&scope)?;
            found.extend(inferred_crds::find(&scope));
            found.extend(review::needed_by_others(&scope));
            found.extend(other_installations::find(&scope));
            found.append(&mut scope.kept_by_inventories);
            context.view.settle()?;

            let known = must_keep.len();
            for (uid, reason) in found {
                must_keep.entry(uid).or_insert(reason);
            }
            if must_keep.len() == known {
                return Ok(scope);
            }
        }
    }
}

fn grow(scope: &mut Scope) -> Result<()> {
    search::read_ahead(scope)?;
    targets::add(scope)?;
    pins::keep_anchored(scope);
    loop {
        members::read_inner_inventories(scope)?;
        search::list_reach(scope);
        scope.context.view.settle()?;

        if !grow_once(scope) {
            return Ok(scope.context.view.settle()?);
        }
    }
}

/// Returns whether anything joined.
fn grow_once(scope: &mut Scope) -> bool {
    let before = scope.entries.len();
    for add in GROWTH {
        add(scope);
        if scope.entries.len() > before || !scope.unread.is_empty() {
            return true;
        }
    }
    false
}
