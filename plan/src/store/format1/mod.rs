//! The layout of what is stored. A later format gets a folder of its own.

pub mod backup;
pub mod journal;
pub mod saved_plan;
