//! Opens a stored state, of this version or an older one.

use serde_json::{Map, Value};

use crate::protocol::{Diagnostic, DynamicValue, StateResponse, UpgradeRequest};
use crate::{rules, schema};

pub fn upgrade(request: &UpgradeRequest) -> StateResponse {
    let Some(mut stored) = stored_state(request) else {
        let problem = format!(
            "It is of version {}, and this provider reads up to {}. Upgrade the provider.",
            request.version,
            schema::STATE_VERSION
        );
        let diagnostic = Diagnostic::error("Cannot read the state of unwind_teardown", problem);
        return StateResponse { state: None, diagnostics: vec![diagnostic] };
    };

    if request.version < 2 {
        add_version_2(&mut stored);
    }
    StateResponse { state: Some(whole(&stored)), diagnostics: Vec::new() }
}

/// Returns `None` if this version cannot read the state.
fn stored_state(request: &UpgradeRequest) -> Option<Value> {
    if request.version > schema::STATE_VERSION {
        return None;
    }
    serde_json::from_slice(&request.state.as_ref()?.json).ok().filter(Value::is_object)
}

fn add_version_2(stored: &mut Value) {
    stored[schema::PROTECTION] = true.into();

    // A file that cannot be read is reported by the plan, if that needs it.
    let paths: Vec<String> = serde_json::from_value(stored["rules"].clone()).unwrap_or_default();
    if !paths.is_empty()
        && let Ok(read) = rules::read(&paths)
    {
        stored[rules::STORED] = read.files().iter().map(|text| &**text).collect();
    }
}

/// Each attribute that is missing becomes null.
pub fn whole(attributes: &Value) -> DynamicValue {
    let mut all = Map::new();
    for attribute in schema::teardown().attributes {
        let value = attributes[&attribute.name].clone();
        all.insert(attribute.name, value);
    }
    DynamicValue { msgpack: Vec::new(), json: Value::from(all).to_string().into() }
}
