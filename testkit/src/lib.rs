//! A real Kubernetes control plane on loopback, with stand-ins for what would run on its nodes, and one real node.
//!
//! Everything here panics on failure, so a missing cluster fails a test and never skips it.

mod api;
mod client_certificate;
pub mod flux;
pub mod fuzz;
mod lab;
pub mod node;
pub mod objects;
mod outcome;
mod plane;
pub mod process;
pub mod proxy;
mod s3;
mod terminal;
pub mod tools;
mod wait;

pub use api::{Api, Reply, is_terminating, label, name_of, uid_of};
pub use lab::{Census, Cloud, Lab};
pub use outcome::Outcome;
pub use plane::free_port;
pub use s3::S3;
pub use wait::{until, wait_until};
