//! What Kubernetes itself defines: identities, kinds, objects, selectors, workloads and readiness.

pub mod catalog;
pub mod identity;
pub mod kinds;
pub mod labels;
pub mod object;
pub mod readiness;
pub mod workload;
