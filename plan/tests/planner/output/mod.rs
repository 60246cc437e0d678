//! What users read.

mod codes;
mod findings;
mod plans;
