//! What Kubernetes itself defines: identities, kinds, objects, selectors, workloads and readiness.

pub mod catalog;
pub mod identity;
pub mod image;
pub mod kinds;
pub mod labels;
pub mod object;
pub mod pod_spec;
pub mod propagation;
pub mod readiness;
pub mod rollout;
pub mod secret;
pub mod selector;
pub mod shapes;
pub mod storage;
pub mod workload;
