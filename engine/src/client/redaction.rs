//! Keeps a Secret's values out of the server's messages.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kube_unwind_plan::util::text::excerpt;
use serde_json::Value;

use super::Reply;

/// The server's message about a write, without the values if the body is a Secret's.
pub fn redacted(reply: &Reply, body: &Value) -> String {
    let mut message = reply.raw_message();
    let mut open: Vec<_> =
        ["data", "stringData"].iter().filter(|_| body["kind"] == "Secret").map(|field| &body[*field]).collect();
    let mut values = Vec::new();
    while let Some(value) = open.pop() {
        match value {
            Value::Object(fields) => open.extend(fields.values()),
            Value::Array(items) => open.extend(items),
            Value::Null => {}
            Value::String(text) => {
                let decoded = STANDARD.decode(text).ok().and_then(|bytes| String::from_utf8(bytes).ok());
                values.extend(
                    [text.clone(), STANDARD.encode(text), value.to_string().trim_matches('"').to_owned()]
                        .into_iter()
                        .chain(decoded),
                );
            }
            other => values.push(other.to_string()),
        }
    }
    // The server prints what it cannot parse in Go's own notation, which no list of spellings would cover.
    if let Some(at) = message.find(", got ").filter(|_| !values.is_empty()) {
        message.truncate(at);
    }
    values.sort_by_key(|value| std::cmp::Reverse(value.len()));
    excerpt(
        &values.iter().filter(|value| value.len() > 2).fold(message, |message, value| message.replace(value, "***")),
    )
}
