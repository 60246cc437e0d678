//! Durations as Go writes them: `90s`, `1h30m`, `1.5m`.

use std::time::Duration;

use crate::util::text::printable;

const UNITS: [(&str, f64); 7] =
    [("ns", 1e-9), ("us", 1e-6), ("µs", 1e-6), ("ms", 1e-3), ("s", 1.0), ("m", 60.0), ("h", 3600.0)];
/// Go's own limit, about 292 years.
const MOST_SECONDS: f64 = 9.2e9;

/// Reads a duration in Go's syntax.
pub fn parse(text: &str) -> Result<Duration, String> {
    let bad = || format!("\"{}\" is not a duration such as 90s, 10m or 1h30m", printable(text));
    if text == "0" {
        return Ok(Duration::ZERO);
    }
    let is_numeric = |c: char| c.is_ascii_digit() || c == '.';
    let (mut rest, mut seconds) = (text.strip_prefix('+').unwrap_or(text), 0.0);
    loop {
        let (number, tail) = rest.split_at(rest.find(|c| !is_numeric(c)).ok_or_else(bad)?);
        let (unit, tail) = tail.split_at(tail.find(is_numeric).unwrap_or(tail.len()));
        let (_, scale) = UNITS.iter().find(|(name, _)| *name == unit).ok_or_else(bad)?;
        seconds += number.parse::<f64>().map_err(|_| bad())? * scale;
        rest = tail;
        if rest.is_empty() {
            return if seconds <= MOST_SECONDS { Ok(Duration::from_secs_f64(seconds)) } else { Err(bad()) };
        }
    }
}

pub fn show(duration: Duration) -> String {
    match duration.as_secs() {
        0..10 => format!("{:.1}s", duration.as_secs_f64()).replace(".0s", "s"),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds if seconds % 60 == 0 => format!("{}m", seconds / 60),
        seconds => format!("{}m{}s", seconds / 60, seconds % 60),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn reads_go_syntax_only() {
        for (text, millis) in [("0", 0), ("90s", 90_000), ("1h30m", 5_400_000), ("1.5m", 90_000), ("250ms", 250)] {
            assert_eq!(super::parse(text).unwrap().as_millis(), millis, "{text}");
        }
        for text in ["", "10", "-1s", "1d", "s", "1m5", "1 m", "99999999999999h"] {
            assert!(super::parse(text).is_err(), "{text}");
        }
    }
}
