//! A deterministic simulation: the real engine runs against an in-memory API server, with a paused clock.

pub mod server;
