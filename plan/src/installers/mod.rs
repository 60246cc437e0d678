//! Everything that unwind knows about other installers, and about its own releases as one more of them.
//!
//! An installer is its facts in `installer.rs`, and a reader of its records that `installations.rs` lists.

mod applyset;
mod argo;
mod charts;
mod finalization;
mod flux;
mod helm;
mod installations;
mod installer;
mod kapp;
mod kpt;
pub mod managers;
mod marks;
mod olm;
mod policy;
pub mod pruning;
mod reader;
pub mod release;
mod resume;
pub mod state;
mod target;
mod timoni;
mod vela;

pub(crate) use self::argo::is_local_server;
pub use self::charts::helm_release_of;
pub use self::finalization::{
    Finalization, abandon_operation, cascade_deletes, enable_cascade, end_operation, is_disposable,
    is_only_delete_hook, is_post_delete_hook,
};
pub(crate) use self::helm::outline as helm_outline;
pub use self::helm::{
    HelmIntent, Listers, helm_intent, is_hook, is_unmarked_member, may_be_installed, may_have_created, named_by_label,
    releases_that_may_have,
};
pub use self::installations::{
    Existence, Listing, existence, is_being_uninstalled, is_part_of_an_installation, is_uninstalled, is_written_as,
    list, list_names, read, recorded_in, require_all,
};
pub use self::installer::{Installer, Suspend, SuspendPatch, is_object_kind, noun_for, object_kinds, of_object};
pub use self::managers::Manager;
pub use self::marks::{
    Sharer, are_installed_together, delegating_object, deletes_marked_objects, has_installer_objects, has_written,
    is_chart, is_marked, is_same_installer, is_target, later_marks_on, marking, marks_in, marks_on, sharers,
    unmark_patch,
};
pub use self::olm::subscribers;
pub use self::policy::{member_keep_marker, policy_of};
pub use self::reader::{ChartVersion, Installation};
pub use self::resume::{removing_finalizers, resume_patch, undo_our_suspension};
pub use self::target::{manifests_target, parse_target, target_forms, with_prefix};
pub(crate) use self::vela::{TRACKER, forget_old_application, is_of_one_generation, unpack as unpack_tracker};
