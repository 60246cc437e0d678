//! Keeps text from users and clusters inert in terminals and in suggested commands.

use std::borrow::Cow;
use std::fmt::Display;

const LONGEST_EXCERPT: usize = 500;

/// Whether a character could move a cursor, start a line or reverse the reading order.
fn controls_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text with each character that controls a terminal spelled out.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(controls_terminal) {
        return Cow::Borrowed(text);
    }

    let mut escaped = String::new();
    for c in text.chars() {
        if controls_terminal(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    Cow::Owned(escaped)
}

/// Another program's message as one short, printable line.
pub fn excerpt(text: &str) -> String {
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let end = line.floor_char_boundary(LONGEST_EXCERPT);
    let ellipsis = if end < line.len() { "…" } else { "" };
    format!("{}{ellipsis}", printable(&line[..end]))
}

/// The first few items, and how many more there are.
pub fn join_truncated<T: Display>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown: Vec<String> = items.by_ref().take(most).map(|item| item.to_string()).collect();
    match items.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// A number with its noun, as in "1 object" and "2 objects".
pub fn count(number: usize, noun: &str) -> String {
    let ending = if number == 1 { "" } else { "s" };
    format!("{number} {noun}{ending}")
}

/// One shell word.
pub fn quote(word: &str) -> String {
    let word = printable(word);
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:=,@".contains(c));
    if is_plain && !word.is_empty() {
        return word.into_owned();
    }
    // Quoting fails only on a NUL, which `printable` has spelled out.
    shlex::try_quote(&word).map(Cow::into_owned).unwrap_or_default()
}

/// A pattern may start or end with `*`.
pub fn matches_pattern(pattern: &str, name: &str) -> bool {
    if let Some(ending) = pattern.strip_prefix('*') {
        return name.ends_with(ending);
    }
    match pattern.strip_suffix('*') {
        Some(start) => name.starts_with(start),
        None => pattern == name,
    }
}
