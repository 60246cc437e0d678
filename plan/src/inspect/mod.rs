//! The questions that change nothing: `status` and `why`. The installers themselves answer `list`.

pub mod status;
pub mod why;
