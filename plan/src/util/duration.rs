//! Durations as Go writes them: `90s`, `1h30m`, `1.5m`.

use std::time::Duration;

use crate::util::text::printable;

/// Go's own limit, about 292 years.
const MAX_SECONDS: f64 = 9.2e9;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("\"{}\" is not a duration such as 90s, 10m or 1h30m", printable(.0))]
pub struct BadDuration(String);

/// Reads a duration in Go's syntax. A negative duration is an error.
pub fn parse(text: &str) -> Result<Duration, BadDuration> {
    parse_with(text, seconds_per_unit)
}

/// Like [`parse`], with days and weeks too.
pub fn parse_age(text: &str) -> Result<Duration, BadDuration> {
    let per_unit = |unit: &str| match unit {
        "d" => Some(86_400.0),
        "w" => Some(7.0 * 86_400.0),
        _ => seconds_per_unit(unit),
    };
    parse_with(text, per_unit)
}

fn parse_with(text: &str, per_unit: fn(&str) -> Option<f64>) -> Result<Duration, BadDuration> {
    match total_seconds(text, per_unit) {
        Some(seconds) if seconds <= MAX_SECONDS => Ok(Duration::from_secs_f64(seconds)),
        _ => Err(BadDuration(text.into())),
    }
}

/// Adds up the terms of a duration. Each term is a number and a unit.
fn total_seconds(text: &str, seconds_per_unit: fn(&str) -> Option<f64>) -> Option<f64> {
    // This is the only duration that needs no unit.
    if text == "0" {
        return Some(0.0);
    }

    let mut rest = text.strip_prefix('+').unwrap_or(text);
    let mut seconds = 0.0;
    loop {
        let unit_start = rest.find(|c| !is_part_of_number(c))?;
        let (number, after_number) = rest.split_at(unit_start);
        let unit_length = after_number.find(is_part_of_number).unwrap_or(after_number.len());
        let (unit, after_unit) = after_number.split_at(unit_length);

        seconds += number.parse::<f64>().ok()? * seconds_per_unit(unit)?;

        if after_unit.is_empty() {
            return Some(seconds);
        }
        rest = after_unit;
    }
}

fn is_part_of_number(c: char) -> bool {
    c.is_ascii_digit() || c == '.'
}

fn seconds_per_unit(unit: &str) -> Option<f64> {
    match unit {
        "ns" => Some(1e-9),
        "us" | "µs" => Some(1e-6),
        "ms" => Some(1e-3),
        "s" => Some(1.0),
        "m" => Some(60.0),
        "h" => Some(3600.0),
        _ => None,
    }
}

/// Writes a duration for people to read. Tenths of a second are shown only below ten seconds.
pub fn show(duration: Duration) -> String {
    match duration.as_secs() {
        0..10 => format!("{:.1}s", duration.as_secs_f64()).replace(".0s", "s"),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds if seconds % 60 == 0 => format!("{}m", seconds / 60),
        seconds => format!("{}m{}s", seconds / 60, seconds % 60),
    }
}

/// How long ago a time in RFC 3339 was, in one coarse unit.
pub fn age(created: &str, now: jiff::Timestamp) -> Option<String> {
    let elapsed = now.duration_since(created.parse().ok()?);
    Some(match elapsed.as_hours() {
        48.. => format!("{}d", elapsed.as_hours() / 24),
        2.. => format!("{}h", elapsed.as_hours()),
        _ if elapsed.as_mins() >= 2 => format!("{}m", elapsed.as_mins()),
        _ => format!("{}s", elapsed.as_secs().max(0)),
    })
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::{BadDuration, parse};

    #[rstest]
    #[case::zero_without_a_unit("0", 0)]
    #[case::seconds("90s", 90_000)]
    #[case::two_terms("1h30m", 5_400_000)]
    #[case::fraction("1.5m", 90_000)]
    #[case::milliseconds("250ms", 250)]
    fn reads_go_syntax(#[case] text: &str, #[case] milliseconds: u128) {
        assert_eq!(parse(text).unwrap().as_millis(), milliseconds);
    }

    #[rstest]
    #[case::empty("")]
    #[case::no_unit("10")]
    #[case::negative("-1s")]
    #[case::days("1d")]
    #[case::no_number("s")]
    #[case::last_term_without_a_unit("1m5")]
    #[case::space("1 m")]
    #[case::too_long("99999999999999h")]
    fn rejects_anything_else(#[case] text: &str) {
        assert_eq!(parse(text), Err(BadDuration(text.into())));
    }
}
