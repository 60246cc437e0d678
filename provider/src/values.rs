//! Terraform's values, in which any part may be unknown until apply.

use rmpv::Value;

use crate::protocol::DynamicValue;

/// An object, or null.
#[derive(Clone)]
pub struct Attributes(Value);

pub fn unknown() -> Value {
    Value::Ext(0, vec![0])
}

fn is_known(value: &Value) -> bool {
    match value {
        Value::Ext(..) => false,
        Value::Array(items) => items.iter().all(is_known),
        Value::Map(fields) => fields.iter().all(|(_, value)| is_known(value)),
        _ => true,
    }
}

impl Attributes {
    pub fn decode(value: Option<&DynamicValue>) -> Result<Self, String> {
        let mut bytes = match value {
            Some(value) if !value.msgpack.is_empty() => value.msgpack.as_slice(),
            _ => return Ok(Self(Value::Nil)),
        };
        match rmpv::decode::read_value(&mut bytes) {
            Ok(decoded) => Ok(Self(decoded)),
            Err(_) => Err("Terraform sent a value that is not MessagePack".into()),
        }
    }

    pub fn encode(&self) -> Option<DynamicValue> {
        let mut msgpack = Vec::new();
        rmpv::encode::write_value(&mut msgpack, &self.0).ok()?;
        Some(DynamicValue { msgpack, json: Vec::new() })
    }

    pub fn is_null(&self) -> bool {
        self.0.is_nil()
    }

    pub fn is_known(&self) -> bool {
        is_known(&self.0)
    }

    pub fn has_unknown(&self, name: &str) -> bool {
        !is_known(&self.0[name])
    }

    pub fn set(&mut self, name: &str, value: Value) {
        let Value::Map(fields) = &mut self.0 else { return };
        fields.retain(|(key, _)| key.as_str() != Some(name));
        fields.push((name.into(), value));
    }

    pub fn get(&self, name: &str) -> &Value {
        &self.0[name]
    }

    /// A string that is known and not empty.
    pub fn text(&self, name: &str) -> Option<String> {
        self.0[name].as_str().filter(|text| !text.is_empty()).map(Into::into)
    }

    /// The known strings of a list.
    pub fn texts(&self, name: &str) -> Vec<String> {
        let Some(items) = self.0[name].as_array() else { return Vec::new() };
        items.iter().filter_map(Value::as_str).map(str::to_owned).collect()
    }

    /// The known entries of a map of strings.
    pub fn pairs(&self, name: &str) -> Vec<(String, String)> {
        let Some(fields) = self.0[name].as_map() else { return Vec::new() };

        let mut pairs = Vec::new();
        for (key, value) in fields {
            if let Some(key) = key.as_str()
                && let Some(value) = value.as_str()
            {
                pairs.push((key.to_owned(), value.to_owned()));
            }
        }
        pairs
    }

    pub fn block(&self, name: &str) -> Option<Self> {
        self.0[name].as_array()?.first().cloned().map(Self)
    }
}
