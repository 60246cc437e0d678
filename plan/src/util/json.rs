//! Reading JSON by pointer, and working with JSON merge patches (RFC 7386).

use std::collections::BTreeSet;

use serde_json::{Map, Value};

/// Lenient reads by JSON pointer.
///
/// A field of the wrong type reads the same as a missing field. Where that could be a reason to delete something, read
/// the object through a serde struct instead.
pub trait Lookup {
    /// The value at the pointer, or null if there is none.
    fn at(&self, pointer: &str) -> &Value;

    /// The string at the pointer. Returns `None` if it is missing, empty or not a string.
    fn text(&self, pointer: &str) -> Option<&str> {
        self.at(pointer).as_str().filter(|text| !text.is_empty())
    }

    /// The string at the pointer, or the empty string if there is none.
    fn str(&self, pointer: &str) -> &str {
        self.text(pointer).unwrap_or("")
    }

    /// The items of the list at the pointer, or no items if there is no list.
    fn items(&self, pointer: &str) -> &[Value] {
        match self.at(pointer) {
            Value::Array(items) => items,
            _ => &[],
        }
    }

    /// The strings in the list at the pointer. Items of other types are skipped.
    fn texts(&self, pointer: &str) -> impl Iterator<Item = &str> {
        self.items(pointer).iter().filter_map(Value::as_str)
    }

    /// The keys and values of the map at the pointer. Values that are not strings are skipped.
    fn pairs(&self, pointer: &str) -> impl Iterator<Item = (&str, &str)> {
        let fields = self.at(pointer).as_object().into_iter().flatten();
        fields.filter_map(|(key, value)| Some((key.as_str(), value.as_str()?)))
    }

    /// Whether the value at the pointer is the boolean `true`. The string `"true"` does not count.
    fn is_true(&self, pointer: &str) -> bool {
        self.at(pointer) == true
    }

    /// The integer at the pointer. Returns `None` if it is missing or does not fit an `i64`.
    fn number(&self, pointer: &str) -> Option<i64> {
        self.at(pointer).as_i64()
    }

    /// The first entry of `status.conditions` with this type, whatever its status is.
    fn condition(&self, name: &str) -> Option<&Value> {
        self.items("/status/conditions").iter().find(|condition| condition["type"] == name)
    }

    /// Whether the condition with this type is present and has the status `True`.
    fn has_condition(&self, name: &str) -> bool {
        self.condition(name).is_some_and(|condition| condition["status"] == "True")
    }
}

impl Lookup for Value {
    fn at(&self, pointer: &str) -> &Value {
        // `Value::pointer` allocates for every key, so it is used only for escapes and list indexes.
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

/// Adds the merge patch `more` to `patch`. Nulls are kept, so the result still removes those fields.
pub fn combine(patch: &mut Value, more: &Value) {
    match (patch, more) {
        (Value::Object(fields), Value::Object(more_fields)) => {
            for (key, value) in more_fields {
                combine(fields.entry(key).or_insert(Value::Null), value);
            }
        }
        (patch, more) => *patch = more.clone(),
    }
}

/// Applies a merge patch to an object.
pub fn merge(object: &mut Value, patch: &Value) {
    let Value::Object(changes) = patch else {
        object.clone_from(patch);
        return;
    };
    if !object.is_object() {
        *object = Value::Object(Map::new());
    }
    for (key, change) in changes {
        if !change.is_null() {
            merge(&mut object[key], change);
        } else if let Value::Object(fields) = object {
            fields.remove(key);
        }
    }
}

/// Whether the object already has every value that the merge patch would set.
pub fn satisfies(object: &Value, patch: &Value) -> bool {
    match patch {
        Value::Object(fields) => fields.iter().all(|(key, value)| satisfies(&object[key], value)),
        leaf => object == leaf,
    }
}

/// The merge patch that would undo `patch` after it is applied to `object`.
pub fn inverse(object: &Value, patch: &Value) -> Value {
    let Value::Object(fields) = patch else {
        return object.clone();
    };

    let mut undo = Map::new();
    for (key, value) in fields {
        undo.insert(key.clone(), inverse(&object[key], value));
    }
    Value::Object(undo)
}

/// The merge patch that removes the field at a pointer.
pub fn removal(pointer: &str) -> Value {
    setting(pointer, Value::Null)
}

/// The merge patch that sets the field at a pointer.
pub fn setting(pointer: &str, value: Value) -> Value {
    let mut patch = value;
    for escaped_key in pointer.rsplit('/').filter(|key| !key.is_empty()) {
        let key = escaped_key.replace("~1", "/").replace("~0", "~");
        patch = Value::Object(Map::from_iter([(key, patch)]));
    }
    patch
}

/// The part of a merge patch that sets only fields that `shape` also has.
pub fn within(patch: &Value, shape: &Value) -> Value {
    let Value::Object(allowed_fields) = shape else {
        return patch.clone();
    };

    // Where the shape has a map, any other value would replace the whole map, so it is dropped.
    let mut kept = Map::new();
    if let Value::Object(fields) = patch {
        for (key, value) in fields {
            if let Some(allowed) = allowed_fields.get(key) {
                kept.insert(key.clone(), within(value, allowed));
            }
        }
    }
    Value::Object(kept)
}

/// A copy without the fields that are null. Programs written in Go write an empty list or map like that.
pub fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(fields) => {
            let set = fields.iter().filter(|(_, value)| !value.is_null());
            set.map(|(key, value)| (key.clone(), without_nulls(value))).collect()
        }
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        other => other.clone(),
    }
}

/// The dotted paths at which two values differ. Each one starts with `path`.
pub fn differences(path: &str, ours: &Value, theirs: &Value) -> Vec<String> {
    match (ours, theirs) {
        (Value::Object(our_fields), Value::Object(their_fields)) => {
            let keys: BTreeSet<_> = our_fields.keys().chain(their_fields.keys()).collect();
            let mut paths = Vec::new();
            for key in keys {
                paths.extend(differences(&format!("{path}.{key}"), &ours[key], &theirs[key]));
            }
            paths
        }
        _ if ours == theirs => Vec::new(),
        _ => vec![path.to_owned()],
    }
}
