//! Questions about how objects depend on each other: RBAC, controllers, webhooks, owners and references.

pub mod classes;
pub mod controllers;
pub mod finalizers;
pub mod names;
pub mod owners;
pub mod polling;
pub mod rbac;
pub mod references;
pub mod webhooks;
