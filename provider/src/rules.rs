//! The text of the rules files is kept in the state, because a change that removes the resource may remove them too.

use std::path::Path;

use kube_unwind::{Rules, read_rules};
use rmpv::Value;

use crate::values::{Attributes, unknown};

pub const STORED: &str = "rules_text";

pub fn read(paths: &[String]) -> Result<Rules, String> {
    read_rules(paths).map_err(|error| format!("rules: {error}"))
}

/// A file that is missing is left to the plan, which knows whether the state has it.
pub fn validate(config: &Attributes) -> Result<(), String> {
    let mut paths = config.texts("rules");
    paths.retain(|path| Path::new(path).exists());
    read(&paths).map(|_| ())
}

/// What the state will have. If a file has gone, what was read earlier remains.
pub fn to_store(prior: &Attributes, next: &Attributes) -> Result<Value, String> {
    let paths = next.texts("rules");
    if next.has_unknown("rules") {
        return Ok(unknown());
    }
    if paths.is_empty() {
        return Ok(Value::Nil);
    }

    let is_stored = paths == prior.texts("rules") && !prior.get(STORED).is_nil();
    if is_stored && paths.iter().any(|path| !Path::new(path).exists()) {
        return Ok(prior.get(STORED).clone());
    }
    Ok(read(&paths)?.files().iter().map(|text| Value::from(&**text)).collect())
}

pub fn stored_in(state: &Attributes) -> Result<Rules, String> {
    if state.get(STORED).is_nil() {
        return read(&state.texts("rules"));
    }
    let mut rules = Rules::default();
    for text in state.texts(STORED) {
        rules = rules.extended(&text).map_err(|error| format!("{STORED}: {error}"))?;
    }
    Ok(rules)
}
