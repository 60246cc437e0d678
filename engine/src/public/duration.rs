//! Durations as kubectl writes them.

use std::time::Duration;

use kube_unwind_plan::util::duration;

/// Reads a duration such as `90s` or `1h30m`. The error is a message that is safe to print.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    duration::parse(text).map_err(|error| error.to_string())
}

/// Writes a duration for people to read, as in `1m30s`.
pub fn show_duration(duration: Duration) -> String {
    duration::show(duration)
}

/// Like [`parse_duration`], with days and weeks too, as in `3d`.
pub fn parse_age(text: &str) -> Result<Duration, String> {
    duration::parse_age(text).map_err(|error| error.to_string())
}

/// How long ago a time in RFC 3339 was, as in `3d`. This is for the command line's tables.
#[doc(hidden)]
pub fn show_age(created: &str) -> Option<String> {
    kube_unwind_plan::util::duration::age(created, jiff::Timestamp::now())
}
