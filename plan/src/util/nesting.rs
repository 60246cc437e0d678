//! Reads and writes JSON that is nested to any depth.
//!
//! The API server stores objects of 10,000 levels. Parsing, copying, comparing or dropping such a tree would overflow
//! a thread's stack, so none is ever built: what lies below a fixed level is folded into one string. [`to_text`]
//! unfolds it again, so whatever goes to the server or into a backup must be written with that.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde_json::Value;

/// Lists and maps inside this many others are folded. It is below serde_json's limit of 128.
pub const FOLD_LEVEL: usize = 100;

/// What a folded string starts with. It is random, so that no string in an object can pass for one.
static FOLDED: LazyLock<String> = LazyLock::new(|| format!("folded-{:016x}:", RandomState::new().hash_one(0)));

pub fn parse<T: DeserializeOwned>(json: &[u8]) -> serde_json::Result<T> {
    serde_json::from_slice(json).or_else(|_| {
        // Skipping a value takes no stack. It shows that the parts to be folded are valid JSON too.
        serde_json::from_slice::<IgnoredAny>(json)?;
        serde_json::from_slice(&fold(json)?)
    })
}

fn fold(json: &[u8]) -> serde_json::Result<Vec<u8>> {
    let mut folded = Vec::new();
    let mut level = 0;
    let mut copied_to = 0;
    for (offset, mark) in punctuation(json) {
        if matches!(mark, b'{' | b'[') {
            if level == FOLD_LEVEL {
                folded.extend_from_slice(&json[copied_to..offset]);
                copied_to = offset;
            }
            level += 1;
        } else if matches!(mark, b'}' | b']') {
            level -= 1;
            if level == FOLD_LEVEL {
                let part = String::from_utf8_lossy(&json[copied_to..=offset]);
                serde_json::to_writer(&mut folded, &format!("{}{part}", *FOLDED))?;
                copied_to = offset + 1;
            }
        }
    }
    folded.extend_from_slice(&json[copied_to..]);
    Ok(folded)
}

/// Compact JSON, with all that [`parse`] has folded as it was.
pub fn to_text(value: &Value) -> String {
    let text = value.to_string();
    let opening = format!("\"{}", *FOLDED);
    let mut unfolded = String::new();
    let mut rest = text.as_str();
    while let Some(start) = rest.find(&opening) {
        let mut strings = serde_json::Deserializer::from_str(&rest[start..]).into_iter::<String>();
        let Some(Ok(part)) = strings.next() else { break };
        unfolded.push_str(&rest[..start]);
        unfolded.push_str(&part[FOLDED.len()..]);
        rest = &rest[start + strings.byte_offset()..];
    }
    if unfolded.is_empty() { text } else { unfolded + rest }
}

/// How many levels of lists and maps a value has.
pub fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// Each bracket and comma outside strings, and each string's opening quote, with its offset.
pub(super) fn punctuation(json: &[u8]) -> impl Iterator<Item = (usize, u8)> {
    let mut next = 0;
    std::iter::from_fn(move || {
        while next < json.len() {
            let (offset, byte) = (next, json[next]);
            next += 1;
            if byte == b'"' {
                while next < json.len() && json[next] != b'"' {
                    next += if json[next] == b'\\' { 2 } else { 1 };
                }
                next += 1;
            }
            if matches!(byte, b'"' | b'{' | b'}' | b'[' | b']' | b',') {
                return Some((offset, byte));
            }
        }
        None
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn nested(levels: usize, inner: &str) -> String {
        format!("{}{inner}{}", r#"{"a":["#.repeat(levels / 2), "]}".repeat(levels / 2))
    }

    #[test]
    fn any_depth_comes_back_as_it_was() {
        for levels in [2, 98, 100, 102, 126, 128, 200, 100_000] {
            let deep = nested(levels, r#""]}\"\\",1.5,"é""#);
            let json = format!(r#"{{"first":{deep},"name":"[{{","second":{deep}}}"#);

            let value: Value = parse(json.as_bytes()).unwrap();

            assert_eq!(value["name"], "[{");
            assert!(depth(&value) < 128 && to_text(&value) == json, "{levels} levels");
        }
    }

    #[test]
    fn a_mistake_is_found_at_any_depth() {
        assert!(parse::<Value>(nested(200, "mistake").as_bytes()).is_err());
        assert!(parse::<Value>(b"]]").is_err());
    }
}
