//! Writes objects as YAML.

use serde_json::Value;

/// Null becomes the empty string. JSON is valid YAML, so it serves as the fallback.
pub fn to_yaml(value: &Value) -> String {
    if value.is_null() {
        return String::new();
    }
    serde_saphyr::to_string(value).unwrap_or_else(|_| format!("{value:#}\n"))
}
