//! The questions that change nothing: `list`, `status` and `why`.

pub mod survey;
pub mod why;
