//! Plans an apply: what to write, in which order, what is someone else's, and what the release no longer has.

mod adoption;
mod components;
mod failing_pods;
mod input;
mod plan;
mod repeats;
pub(crate) mod updates;
mod write;

pub use self::adoption::{after_takeover, taking_over_fields};
pub use self::components::{Component, ResolvedComponents, Use, resolve_components};
pub use self::failing_pods::{find_crashing, find_failing};
pub use self::input::{ApplyPhase, Item, Stage, StepManifest, digest_of, prepare};
pub use self::plan::{ApplyPlan, plan, skipped_hook};
pub use self::repeats::merge_repeats;
pub use self::write::{Choices, Latecomer, Ownership, Write};
