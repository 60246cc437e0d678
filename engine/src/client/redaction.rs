//! Keeps a Secret's values out of the server's messages.

use std::cmp::Reverse;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kube_unwind_plan::util::text::excerpt;
use serde_json::Value;

use super::Reply;

/// Shorter values occur in any text, so hiding them would only garble the message.
const SHORTEST_HIDDEN: usize = 3;

/// The server's message about a write. If `body` is a Secret, its values are hidden.
pub fn redacted(reply: &Reply, body: &Value) -> String {
    let mut spellings = Vec::new();
    if body["kind"] == "Secret" {
        collect_spellings(&body["data"], &mut spellings);
        collect_spellings(&body["stringData"], &mut spellings);
    }

    let mut message = reply.raw_message();
    // The server prints what it cannot parse in Go's own notation, which no list of spellings would cover.
    if !spellings.is_empty()
        && let Some(start_of_value) = message.find(", got ")
    {
        message.truncate(start_of_value);
    }

    // The longest comes first, because one value can contain another.
    spellings.sort_by_key(|spelling| Reverse(spelling.len()));
    for spelling in spellings {
        if spelling.len() >= SHORTEST_HIDDEN {
            message = message.replace(&spelling, "***");
        }
    }
    excerpt(&message)
}

/// Adds each form in which the server might quote a value: as it is, encoded, escaped and decoded.
fn collect_spellings(value: &Value, spellings: &mut Vec<String>) {
    match value {
        Value::Null => {}
        Value::Object(fields) => {
            for field in fields.values() {
                collect_spellings(field, spellings);
            }
        }
        Value::Array(items) => {
            for item in items {
                collect_spellings(item, spellings);
            }
        }
        Value::String(text) => {
            spellings.push(text.clone());
            spellings.push(STANDARD.encode(text));
            spellings.push(value.to_string().trim_matches('"').to_owned());
            if let Ok(bytes) = STANDARD.decode(text)
                && let Ok(decoded) = String::from_utf8(bytes)
            {
                spellings.push(decoded);
            }
        }
        Value::Bool(_) | Value::Number(_) => spellings.push(value.to_string()),
    }
}
