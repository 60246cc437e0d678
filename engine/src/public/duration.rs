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
