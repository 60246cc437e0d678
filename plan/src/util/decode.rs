//! Reads JSON into small typed structs. No error quotes a value, because a value may be a secret.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::util::budget::{Budget, OverBudget};
use crate::util::text::excerpt;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum JsonError {
    #[error("its JSON is malformed at line {line}, column {column}")]
    Malformed { line: usize, column: usize },
    #[error("its JSON has an unexpected shape at {path}: a field is missing or has the wrong type")]
    UnexpectedShape { path: String },
    #[error(transparent)]
    OverBudget(#[from] OverBudget),
}

impl JsonError {
    fn of(error: serde_path_to_error::Error<serde_json::Error>) -> Self {
        if error.inner().is_data() {
            return Self::UnexpectedShape { path: excerpt(&error.path().to_string()) };
        }
        error.into_inner().into()
    }
}

impl From<serde_json::Error> for JsonError {
    fn from(error: serde_json::Error) -> Self {
        if error.is_data() {
            return Self::UnexpectedShape { path: format!("line {}, column {}", error.line(), error.column()) };
        }
        Self::Malformed { line: error.line(), column: error.column() }
    }
}

pub fn from_value<T: DeserializeOwned>(value: &Value) -> Result<T, JsonError> {
    serde_path_to_error::deserialize(value).map_err(JsonError::of)
}

pub fn from_slice<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, JsonError> {
    Budget::for_inventory().admit(bytes)?;
    Ok(serde_json::from_slice(bytes)?)
}

/// For `deserialize_with`. Programs written in Go write an empty list or map as `null`.
pub fn null_as_default<'de, D, T>(deserializer: D) -> Result<T, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + Default,
{
    Ok(Option::deserialize(deserializer)?.unwrap_or_default())
}

/// For `deserialize_with`. In Kubernetes, an empty string means the same as a field that is not set.
pub fn empty_as_none<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let text = Option::<String>::deserialize(deserializer)?;
    Ok(text.filter(|text| !text.is_empty()))
}
