//! JSON, YAML, text and durations. Nothing here knows Kubernetes.

pub mod duration;
pub mod encoding;
pub mod json;
pub mod text;
pub mod yaml;
