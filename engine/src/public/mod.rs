//! The stable types of the library.

pub mod cluster;
pub mod error;
pub mod event;
pub mod files;
pub mod input_error;
pub mod inspect;
