//! The file of a saved plan: JSON with a format version, and a checksum of the plan.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::format1::saved_plan as format1;
use crate::k8s::identity::Name;
use crate::k8s::selector::BadSelector;
use crate::model::marks::InstallerId;
use crate::model::request::{Among, Selection};
use crate::model::saved_plan::SavedPlan;
use crate::util::decode::{self, JsonError};
use crate::util::digest::sha256_hex;

const KIND: &str = "unwind.dev/SavedPlan";
/// Format 3 adds the targets that are a Pulumi stack or a Terraform state.
const FORMAT: u64 = 3;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SavedPlanProblem {
    #[error("it is not a plan that --save-plan wrote")]
    OtherFile,
    #[error(
        "it has format {0}, and this version of unwind reads formats up to {FORMAT}; upgrade unwind, or save the plan again"
    )]
    OtherFormat(u64),
    #[error("it was changed or damaged after it was saved; save the plan again")]
    WrongChecksum,
    #[error("it is damaged: {0}")]
    Json(#[from] JsonError),
    #[error("it is damaged: {0}")]
    Option(#[from] format1::BadOption),
    #[error("it is damaged: {0}")]
    Selector(#[from] BadSelector),
}

pub fn encode(plan: &SavedPlan) -> String {
    let mut stored = json!(format1::SavedPlan::from(plan));
    stored["reasons"] = json!(Reasons::of(plan));
    let file = json!({"kind": KIND, "format": FORMAT, "checksum": checksum(&mut stored), "plan": stored});
    format!("{file:#}\n")
}

pub fn decode(text: &str) -> Result<SavedPlan, SavedPlanProblem> {
    let mut file: Value = decode::from_slice(text.as_bytes())?;
    if file["kind"] != KIND {
        return Err(SavedPlanProblem::OtherFile);
    }
    match file["format"].as_u64() {
        Some(1..=FORMAT) => {}
        Some(other) => return Err(SavedPlanProblem::OtherFormat(other)),
        None => return Err(SavedPlanProblem::OtherFile),
    }
    if checksum(&mut file["plan"]) != file["checksum"] {
        return Err(SavedPlanProblem::WrongChecksum);
    }

    let reasons = file["plan"].as_object_mut().and_then(|fields| fields.remove("reasons"));
    let mut plan = decode::from_value::<format1::SavedPlan>(&file["plan"])?.try_into()?;
    if reasons.is_some() || file["format"] != 1 {
        decode::from_value::<Reasons>(&reasons.unwrap_or_default())?.add_to(&mut plan)?;
    }
    Ok(plan)
}

/// It covers the values and not their layout, so a formatter or other line endings do no harm. It is no signature.
fn checksum(plan: &mut Value) -> String {
    // A sorted copy would double the memory that a large plan takes.
    plan.sort_all_objects();
    sha256_hex(plan.to_string().as_bytes())
}

/// What format 2 adds to format 1: why each object was in the plan.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
struct Reasons {
    selector: Option<Selector>,
    /// By UID, for the objects that had any.
    holders: BTreeMap<Name, BTreeSet<String>>,
    shared: BTreeSet<Name>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
struct Selector {
    among: String,
    labels: String,
    older_than_seconds: Option<u64>,
    namespace: Option<Name>,
}

impl Reasons {
    fn of(plan: &SavedPlan) -> Self {
        let selector = plan.request.selection.as_ref().map(|selection| Selector {
            among: selection.among.word(),
            labels: selection.selector.to_string(),
            older_than_seconds: selection.older_than.map(|age| age.as_secs()),
            namespace: selection.namespace.clone(),
        });

        let mut reasons = Self { selector, holders: BTreeMap::new(), shared: BTreeSet::new() };
        for object in &plan.objects {
            if let Some(holders) = object.holders.as_ref().filter(|holders| !holders.is_empty()) {
                reasons.holders.insert(object.uid.0.clone(), holders.clone());
            }
            if object.is_shared {
                reasons.shared.insert(object.uid.0.clone());
            }
        }
        reasons
    }

    fn add_to(mut self, plan: &mut SavedPlan) -> Result<(), BadSelector> {
        for object in &mut plan.objects {
            object.holders = Some(self.holders.remove(&object.uid.0).unwrap_or_default());
            object.is_shared = self.shared.contains(&object.uid.0);
        }

        let Some(stored) = self.selector else { return Ok(()) };
        let among = match stored.among.strip_suffix(':') {
            Some(installer) => Among::Installations(InstallerId::from_stored(installer)),
            None => Among::Objects(stored.among),
        };
        let older_than = stored.older_than_seconds.map(Duration::from_secs);
        plan.request.selection = Some(Selection {
            among,
            selector: stored.labels.parse()?,
            older_than,
            made_at: None,
            namespace: stored.namespace,
        });
        Ok(())
    }
}
