//! Reading and building JSON by pointer.

use serde_json::{Map, Value};

pub trait Lookup {
    /// The value at a JSON pointer, or null.
    fn at(&self, pointer: &str) -> &Value;

    /// A string that is present and not empty.
    fn text(&self, pointer: &str) -> Option<&str> {
        self.at(pointer).as_str().filter(|text| !text.is_empty())
    }

    /// A string, or the empty one.
    fn str(&self, pointer: &str) -> &str {
        self.text(pointer).unwrap_or("")
    }

    fn items(&self, pointer: &str) -> &[Value] {
        self.at(pointer).as_array().map_or(&[], Vec::as_slice)
    }

    fn texts(&self, pointer: &str) -> impl Iterator<Item = &str> {
        self.items(pointer).iter().filter_map(Value::as_str)
    }

    fn pairs(&self, pointer: &str) -> impl Iterator<Item = (&str, &str)> {
        let map = self.at(pointer).as_object().into_iter().flatten();
        map.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)))
    }

    fn is_true(&self, pointer: &str) -> bool {
        self.at(pointer) == true
    }

    fn number(&self, pointer: &str) -> Option<i64> {
        self.at(pointer).as_i64()
    }

    fn condition(&self, name: &str) -> Option<&Value> {
        self.items("/status/conditions").iter().find(|condition| condition["type"] == name)
    }

    fn has_condition(&self, name: &str) -> bool {
        self.condition(name).is_some_and(|condition| condition["status"] == "True")
    }
}

impl Lookup for Value {
    fn at(&self, pointer: &str) -> &Value {
        // `Value::pointer` allocates for every key, which only escapes and list indexes need.
        let mut value = self;
        for key in pointer.split('/').skip(1) {
            if value.is_array() || key.contains('~') {
                return self.pointer(pointer).unwrap_or(&Value::Null);
            }
            value = &value[key];
        }
        value
    }
}

/// Adds one merge patch to another. Unlike applying it, this keeps nulls.
pub fn combine(patch: &mut Value, more: &Value) {
    match (patch, more) {
        (Value::Object(patch), Value::Object(more)) => {
            for (key, value) in more {
                combine(patch.entry(key).or_insert(Value::Null), value);
            }
        }
        (patch, more) => *patch = more.clone(),
    }
}

/// Whether applying a merge patch would change nothing.
pub fn satisfies(object: &Value, patch: &Value) -> bool {
    match patch {
        Value::Object(fields) => fields.iter().all(|(key, value)| satisfies(&object[key], value)),
        leaf => object == leaf,
    }
}

/// The merge patch that would undo `patch` on `object`.
pub fn inverse(object: &Value, patch: &Value) -> Value {
    match patch {
        Value::Object(fields) => {
            fields.iter().map(|(key, value)| (key.clone(), inverse(&object[key], value))).collect::<Map<_, _>>().into()
        }
        _ => object.clone(),
    }
}

/// The merge patch that removes the field at a pointer.
pub fn removal(pointer: &str) -> Value {
    let keys = pointer.rsplit('/').filter(|key| !key.is_empty()).map(|key| key.replace("~1", "/").replace("~0", "~"));
    keys.fold(Value::Null, |inner, key| Value::Object([(key, inner)].into_iter().collect()))
}

/// The part of a merge patch that stays within the fields of another.
pub fn within(patch: &Value, shape: &Value) -> Value {
    let (Value::Object(patch), Value::Object(shape)) = (patch, shape) else {
        return if shape.is_object() { Value::Object(Map::new()) } else { patch.clone() };
    };
    patch
        .iter()
        .filter_map(|(key, value)| Some((key.clone(), within(value, shape.get(key)?))))
        .collect::<Map<_, _>>()
        .into()
}

/// The paths, in dotted form, at which two values differ.
pub fn differences(path: &str, ours: &Value, theirs: &Value) -> Vec<String> {
    match (ours, theirs) {
        (Value::Object(left), Value::Object(right)) => {
            let keys: std::collections::BTreeSet<_> = left.keys().chain(right.keys()).collect();
            keys.into_iter().flat_map(|key| differences(&format!("{path}.{key}"), &ours[key], &theirs[key])).collect()
        }
        _ if ours == theirs => Vec::new(),
        _ => vec![path.to_owned()],
    }
}
