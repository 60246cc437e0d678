//! Keeps text from users and clusters inert in terminals and in suggested commands.

use std::borrow::Cow;
use std::fmt::Display;

use crate::k8s::identity::ObjectRef;

fn is_active(c: char) -> bool {
    c.is_control() || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Spells out the characters that could move a cursor, start a line or reverse the reading order.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(is_active) {
        return Cow::Borrowed(text);
    }
    text.chars().map(|c| if is_active(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// Somebody else's message as one short, clean line.
pub fn excerpt(text: &str) -> String {
    const MOST: usize = 500;
    let line = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let end = line.floor_char_boundary(MOST);
    format!("{}{}", printable(&line[..end]), if end < line.len() { "…" } else { "" })
}

/// The first few items, and how many more there are.
pub fn join_truncated<T: Display>(items: impl IntoIterator<Item = T>, most: usize) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(most).map(|item| item.to_string()).collect::<Vec<_>>().join(", ");
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// Writes commands that a user can paste, aimed at the same cluster as this run.
#[derive(Clone, Debug, Default)]
pub struct Commands {
    pub connection_flags: Vec<String>,
}

impl Commands {
    pub fn line(&self, program: &str, words: &[&str], namespace: &str) -> String {
        let scope = if namespace.is_empty() { Vec::new() } else { vec!["-n", namespace] };
        let words = words.iter().copied().chain(scope).chain(self.connection_flags.iter().map(String::as_str));
        words.fold(program.to_owned(), |line, word| format!("{line} {}", quote(word)))
    }

    /// `program verb KIND/NAME rest… -n NAMESPACE`
    pub fn on(&self, program: &str, verb: &str, object: &ObjectRef, rest: &[&str]) -> String {
        self.line(program, &[&[verb, &argument(object)], rest].concat(), object.ns())
    }
}

/// `KIND/NAME`, not yet quoted.
pub fn argument(object: &ObjectRef) -> String {
    format!("{}/{}", object.kind.word(), object.name)
}

/// One shell word.
pub fn quote(word: &str) -> String {
    let word = printable(word);
    if !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./:=,@".contains(c)) {
        return word.into_owned();
    }
    // Quoting fails only on a NUL, which `clean` has spelled out.
    shlex::try_quote(&word).map(Cow::into_owned).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::k8s::kinds::CLUSTER_ROLE;

    #[test]
    fn a_hostile_name_stays_one_inert_word() {
        let role = ObjectRef::new(CLUSTER_ROLE, "", "a'; $(touch x)\n\u{1b}[2J");
        let command = Commands::default().on("unwind", "delete", &role, &[]);
        assert_eq!(shlex::split(&command).unwrap(), ["unwind", "delete", r"clusterrole/a'; $(touch x)\n\u{1b}[2J"]);
        assert!(!role.to_string().contains(char::is_control));
    }
}
