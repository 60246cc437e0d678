//! How objects are related. The scope, the checks, the order, `why`, `leftovers` and `explain` all ask here.
//!
//! | Edge | Meaning | Queries |
//! |---|---|---|
//! | Cascades | Deleting A deletes B. | `children`, `contents`, `instances`, `companions`, `deleted_with`, `made_for` |
//! | Lists | An installation has B. | `installations` |
//! | Needs | A stops working without B. | `needs`, `users`, `served_only_by` |
//! | Finalizes | Workload A removes B's finalizer. | `finalizer_of` |
//! | StandsFor | A has an external resource. | `stands_for` |

pub mod controllers;
pub mod edge;
pub mod finalizers;
mod index;
mod made_for;
pub mod nodes;
mod queries;
pub mod rbac;
mod references;
pub mod relationships;

pub use self::edge::{IfGone, Need};
pub use self::queries::{Effort, Graph, Link, Use, Users};
