//! A deterministic simulation: the real engine runs against an in-memory API server, with a paused clock.
//!
//! A seed gives a [`scenario::Scenario`]. [`world::play`] runs it and returns a [`trace::Trace`], which the
//! [`oracle`] judges. A scenario that breaks a guarantee is made smaller by [`shrink`], and told by [`story`].

pub mod objects;
pub mod oracle;
pub mod scenario;
pub mod server;
pub mod shrink;
pub mod story;
pub mod trace;
pub mod world;
