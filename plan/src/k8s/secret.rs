//! The data of a Secret or ConfigMap that holds a record.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::k8s::object::Object;
use crate::util::decode::{self, JsonError, null_as_default};
use crate::util::encoding::{EncodingError, unbase64};

/// It has no `Debug`, so that its values cannot reach a message.
#[derive(Deserialize)]
pub struct Secret {
    #[serde(default)]
    pub r#type: String,
    #[serde(default, deserialize_with = "null_as_default")]
    data: BTreeMap<String, String>,
}

impl Secret {
    /// An object of which only the metadata was read is an error.
    pub fn of(object: &Object) -> Result<Self, JsonError> {
        decode::from_value(object.body_or_null())
    }

    pub fn value(&self, key: &str) -> Result<Option<Vec<u8>>, EncodingError> {
        self.data.get(key).map(unbase64).transpose()
    }
}

#[derive(Deserialize)]
pub struct ConfigMap {
    #[serde(default, deserialize_with = "null_as_default")]
    pub data: BTreeMap<String, String>,
}

impl ConfigMap {
    /// An object of which only the metadata was read is an error.
    pub fn of(object: &Object) -> Result<Self, JsonError> {
        decode::from_value(object.body_or_null())
    }

    /// A value that is set and not empty.
    pub fn value(&self, key: &str) -> Option<&str> {
        self.data.get(key).map(String::as_str).filter(|value| !value.is_empty())
    }
}
