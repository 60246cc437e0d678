//! Format 1 of a backup's index.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::k8s::identity::{Name, ObjectRef, Uid};
use crate::model::backup::{self as model, Treatment};
use crate::model::external_kinds::Nature;
use crate::model::policy::Position;

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct IndexEntry {
    #[serde(flatten)]
    id: ObjectRef,
    uid: Uid,
    version: Name,
    installation: Name,
    #[serde(default)]
    step: i32,
    #[serde(default)]
    wave: i32,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    member: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    owned: bool,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    touched: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    kept_with: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    destroys: Option<Loss>,
}

#[derive(Serialize, Deserialize)]
struct Loss {
    what: String,
    id: Option<String>,
    size: Option<String>,
}

impl From<&model::IndexEntry> for IndexEntry {
    fn from(entry: &model::IndexEntry) -> Self {
        let kept_with = match &entry.treatment {
            Treatment::Deleted => None,
            Treatment::Kept { unmarking } => Some(unmarking.clone()),
        };
        Self {
            id: entry.id.clone(),
            uid: entry.uid.clone(),
            version: entry.version.clone(),
            installation: entry.installation.clone(),
            step: entry.position.step,
            wave: entry.position.wave,
            member: entry.is_member,
            owned: entry.has_owners,
            touched: entry.is_touched,
            kept_with,
            destroys: entry.loss.as_ref().map(Into::into),
        }
    }
}

impl From<IndexEntry> for model::IndexEntry {
    fn from(entry: IndexEntry) -> Self {
        Self {
            id: entry.id,
            uid: entry.uid,
            version: entry.version,
            treatment: entry.kept_with.map_or(Treatment::Deleted, |unmarking| Treatment::Kept { unmarking }),
            installation: entry.installation,
            position: Position { step: entry.step, wave: entry.wave },
            is_member: entry.member,
            has_owners: entry.owned,
            is_touched: entry.touched,
            loss: entry.destroys.map(Into::into),
        }
    }
}

impl From<&model::Loss> for Loss {
    fn from(loss: &model::Loss) -> Self {
        Self { what: loss.nature.code().into(), id: loss.id.clone(), size: loss.size.clone() }
    }
}

impl From<Loss> for model::Loss {
    fn from(loss: Loss) -> Self {
        // A later release may know more sorts of resource.
        let nature = serde_json::from_value(loss.what.into()).unwrap_or(Nature::Resource);
        Self { nature, id: loss.id, size: loss.size }
    }
}
