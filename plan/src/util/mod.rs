//! JSON, YAML, text and durations. Nothing here knows Kubernetes.

pub mod budget;
pub mod decode;
pub mod digest;
pub mod duration;
pub mod encoding;
pub mod graph;
pub mod json;
pub mod nesting;
pub mod text;
pub mod yaml;
