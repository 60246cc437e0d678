//! The questions that change nothing, such as `leftovers`, `status` and `why`. The installers themselves answer `list`.

pub mod explain;
pub mod leftovers;
pub mod merge;
pub mod status;
pub mod unmanaged;
pub mod why;
