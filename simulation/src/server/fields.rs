//! A simple model of `managedFields`.
//!
//! Only an apply and the creation of a PVC record their fields. A list is one field, except for the finalizers and
//! the owner references, whose items are merged.

use kube_unwind_plan::util::json::Lookup;
use serde_json::{Map, Value, json};

use super::object::merge_patch;

const MERGED_LISTS: [&str; 2] = ["finalizers", "ownerReferences"];

/// The live object after a manager has applied a manifest to it.
pub fn apply(live: &Value, manifest: &Value, manager: &str) -> Value {
    let fields = field_set(manifest);
    let mut object = live.clone();

    if let Some(earlier) = entries(live).iter().find(|entry| is_apply_by(entry, manager)) {
        let others = entries(live).iter().filter(|entry| !is_apply_by(entry, manager));
        let mut still_applied: Vec<_> = others.map(|entry| &entry["fieldsV1"]).collect();
        still_applied.push(&fields);
        drop_fields(&mut object, &earlier["fieldsV1"], &still_applied);
    }

    let mut patch = manifest.clone();
    for list in MERGED_LISTS {
        if let Value::Array(applied) = &manifest["metadata"][list] {
            patch["metadata"][list] = merge_items(object["metadata"][list].items(""), applied);
        }
    }
    merge_patch(&mut object, &patch);

    let mut all = entries(live).to_vec();
    let entry = entry(manifest, manager, "Apply", fields);
    match all.iter().position(|entry| is_apply_by(entry, manager)) {
        Some(index) => all[index] = entry,
        None => all.push(entry),
    }
    object["metadata"]["managedFields"] = all.into();
    object
}

/// Records a write that is not an apply. As in Kubernetes, a write that only removes fields gets no entry.
pub fn record_update(old: &Value, new: &mut Value, manager: &str) {
    if entries(new) == [json!({})] {
        new["metadata"]["managedFields"] = Value::Null;
        return;
    }
    if entries(new).is_empty() {
        new["metadata"]["managedFields"] = old["metadata"]["managedFields"].clone();
    } else if entries(new) != entries(old) {
        return;
    }

    let Value::Object(parts) = &*new else { return };
    let written: Vec<_> = parts.keys().filter(|part| sets_anything(&old[part], &new[part])).collect();
    if written.is_empty() {
        return;
    }

    // Who has created a PVC shows whether it is a StatefulSet's.
    let fields = if old.is_null() && new["kind"] == "PersistentVolumeClaim" { field_set(new) } else { json!({}) };
    let mut entry = entry(new, manager, "Update", fields);
    if written == ["status"] {
        entry["subresource"] = "status".into();
    }
    if !entries(new).contains(&entry) {
        let mut all = entries(new).to_vec();
        all.push(entry);
        new["metadata"]["managedFields"] = all.into();
    }
}

fn entries(object: &Value) -> &[Value] {
    object.items("/metadata/managedFields")
}

fn entry(object: &Value, manager: &str, operation: &str, fields: Value) -> Value {
    let mut entry = json!({
        "manager": manager,
        "operation": operation,
        "apiVersion": object["apiVersion"],
        "fieldsType": "FieldsV1",
    });
    entry["fieldsV1"] = fields;
    entry
}

fn is_apply_by(entry: &Value, manager: &str) -> bool {
    entry["manager"] == manager && entry["operation"] == "Apply"
}

fn sets_anything(old: &Value, new: &Value) -> bool {
    match (old, new) {
        (_, Value::Null) => false,
        (_, Value::Object(fields)) => fields.iter().any(|(name, value)| sets_anything(&old[name], value)),
        (Value::Array(old_items), Value::Array(items)) => items.iter().any(|item| !old_items.contains(item)),
        _ => old != new,
    }
}

fn field_set(manifest: &Value) -> Value {
    let mut set = fields_of(manifest);
    // No manager owns the object's identity or the preconditions.
    let metadata = json!({"f:name": null, "f:namespace": null, "f:uid": null, "f:resourceVersion": null});
    merge_patch(&mut set, &json!({"f:apiVersion": null, "f:kind": null, "f:metadata": metadata}));

    for list in MERGED_LISTS {
        for item in manifest["metadata"][list].items("") {
            set["f:metadata"][format!("f:{list}")][item_key(item)] = json!({});
        }
    }
    set
}

fn fields_of(value: &Value) -> Value {
    let mut set = Map::new();
    if let Value::Object(fields) = value {
        for (name, field) in fields {
            set.insert(format!("f:{name}"), fields_of(field));
        }
    }
    set.into()
}

fn item_key(item: &Value) -> String {
    match item.get("uid") {
        Some(uid) => format!("k:{{\"uid\":{uid}}}"),
        None => format!("v:{item}"),
    }
}

fn merge_items(live: &[Value], applied: &[Value]) -> Value {
    let mut items = live.to_vec();
    for item in applied {
        match items.iter().position(|known| item_key(known) == item_key(item)) {
            Some(index) => items[index] = item.clone(),
            None => items.push(item.clone()),
        }
    }
    items.into()
}

/// Removes what is in the set `earlier` and in none of the sets `kept`.
fn drop_fields(value: &mut Value, earlier: &Value, kept: &[&Value]) {
    match value {
        Value::Array(items) => items.retain(|item| {
            let key = item_key(item);
            earlier.get(&key).is_none() || kept.iter().any(|set| set.get(&key).is_some())
        }),
        Value::Object(fields) => fields.retain(|name, field| {
            let key = format!("f:{name}");
            let Some(earlier) = earlier.get(&key) else { return true };
            let kept: Vec<_> = kept.iter().filter_map(|set| set.get(&key)).collect();
            drop_fields(field, earlier, &kept);
            !kept.is_empty() || has_other_content(field, earlier)
        }),
        _ => {}
    }
}

/// Whether a map or a merged list still holds something after its applied parts were dropped.
fn has_other_content(field: &Value, earlier: &Value) -> bool {
    match field {
        Value::Object(fields) => !fields.is_empty(),
        Value::Array(items) => !items.is_empty() && *earlier != json!({}),
        _ => false,
    }
}
