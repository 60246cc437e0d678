//! What the guard decides about other people's deletions.
//!
//! An object is *needed* while a controller could not finalize some other object, its *blocker*, without it. The guard
//! puts off the deletion of a needed object, stores a promise, and keeps that once the blockers are gone.

mod answer;
mod keeping;
mod needs;

pub use self::answer::{Answer, Attempt, Delay, Patience, answer, may_put_off};
pub use self::keeping::{Due, Step, due, is_taken_back, next_step};
pub use self::needs::{Blockers, Needs};
