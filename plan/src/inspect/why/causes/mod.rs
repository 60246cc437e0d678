//! One file for each family of causes. Its functions only read, and return the blockers that they find.

pub(super) mod admission;
pub(super) mod api_services;
pub(super) mod classes;
pub(super) mod drains;
pub(super) mod dry_run;
pub(super) mod finalizers;
pub(super) mod garbage_collection;
pub(super) mod namespaces;
pub(super) mod pods;
pub(super) mod recreation;
mod services;
pub(super) mod unreadable;
pub(super) mod volumes;
mod workloads;
