//! What the readers of both tools share: their errors, and the way from resources to entries.

use foldhash::{HashMap, HashSet};
use serde_json::value::RawValue;
use serde_json::{Value, json};

use crate::model::state::{State, StateEntry};
use crate::util::decode::JsonError;
use crate::util::digest::digest;
use crate::util::encoding::EncodingError;
use crate::util::nesting;
use crate::util::text::excerpt;

/// None of these quotes a value, since the files have secrets in them.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum StateProblem {
    #[error(transparent)]
    Json(#[from] JsonError),
    #[error(transparent)]
    Encoding(#[from] EncodingError),
    #[error("it is not what `{0}` writes")]
    OtherFile(&'static str),
    #[error("it is encrypted; use the output of `tofu show -json`")]
    Encrypted,
    #[error("it has version {0}, which this version of unwind does not read")]
    OtherVersion(String),
    #[error("it needs the feature \"{}\", which this version of unwind does not know", excerpt(.0))]
    UnknownFeature(String),
    #[error("its resource {} has no kind or no name", excerpt(.0))]
    Unnamed(String),
}

/// Any resource in a file. One that is not in Kubernetes can still link two that are.
pub(super) struct StatedResource {
    /// What other resources call it. Several may share one.
    pub address: String,
    pub depends_on: Vec<String>,
    pub entry: Option<StateEntry>,
}

/// A resource's values, however deeply they are nested.
pub(super) fn values_of(raw: Option<&RawValue>) -> Result<Value, JsonError> {
    Ok(nesting::parse(raw.map_or("null", RawValue::get).as_bytes())?)
}

/// Gives each entry the nearest entries that it depends on.
pub(super) fn link(resources: &[StatedResource]) -> State {
    let mut by_address: HashMap<&str, Vec<(&StatedResource, usize)>> = HashMap::default();
    let mut position = 0;
    for resource in resources {
        by_address.entry(&resource.address).or_default().push((resource, position));
        position += usize::from(resource.entry.is_some());
    }

    let mut entries = Vec::new();
    for resource in resources {
        let Some(mut entry) = resource.entry.clone() else { continue };
        let mut unvisited: Vec<&String> = resource.depends_on.iter().collect();
        let mut visited = HashSet::default();
        while let Some(address) = unvisited.pop() {
            let needed = by_address.get(address.as_str()).filter(|_| visited.insert(address));
            for (needed, position) in needed.into_iter().flatten() {
                if needed.entry.is_none() {
                    unvisited.extend(&needed.depends_on);
                } else if *position != entries.len() {
                    entry.depends_on.insert(*position);
                }
            }
        }
        entries.push(entry);
    }
    State { id: digest(json!(entries).to_string().as_bytes()).into(), entries }
}
