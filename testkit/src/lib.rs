//! A real Kubernetes control plane on loopback, with stand-ins for what would run on its nodes.
//!
//! Everything here panics on failure, so a missing cluster fails a test and never skips it.

mod api;
pub mod flux;
mod lab;
pub mod objects;
mod plane;
pub mod process;
pub mod proxy;
pub mod tools;

pub use api::{Api, is_terminating, label};
pub use lab::{Cloud, Lab, until};
pub use process::Outcome;
