//! The file of a saved plan: JSON with a format version, and a checksum of the plan.

use serde_json::{Value, json};

use crate::model::saved_plan::SavedPlan;
use crate::store::format1::saved_plan as format1;
use crate::util::decode::{self, JsonError};
use crate::util::digest::sha256_hex;

const KIND: &str = "unwind.dev/SavedPlan";
const FORMAT: u64 = 1;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum SavedPlanProblem {
    #[error("it is not a plan that --save-plan wrote")]
    OtherFile,
    #[error(
        "it has format {0}, and this version of unwind reads format {FORMAT}; upgrade unwind, or save the plan again"
    )]
    OtherFormat(u64),
    #[error("it was changed or damaged after it was saved; save the plan again")]
    WrongChecksum,
    #[error("it is damaged: {0}")]
    Json(#[from] JsonError),
    #[error("it is damaged: {0}")]
    Option(#[from] format1::BadOption),
}

pub fn encode(plan: &SavedPlan) -> String {
    let stored = json!(format1::SavedPlan::from(plan));
    let file = json!({"kind": KIND, "format": FORMAT, "checksum": checksum(&stored), "plan": stored});
    format!("{file:#}\n")
}

pub fn decode(text: &str) -> Result<SavedPlan, SavedPlanProblem> {
    let file: Value = decode::from_slice(text.as_bytes())?;
    if file["kind"] != KIND {
        return Err(SavedPlanProblem::OtherFile);
    }
    match file["format"].as_u64() {
        Some(FORMAT) => {}
        Some(other) => return Err(SavedPlanProblem::OtherFormat(other)),
        None => return Err(SavedPlanProblem::OtherFile),
    }
    if file["checksum"] != checksum(&file["plan"]) {
        return Err(SavedPlanProblem::WrongChecksum);
    }

    let stored: format1::SavedPlan = decode::from_value(&file["plan"])?;
    Ok(stored.try_into()?)
}

/// It covers the values and not their layout, so a formatter or other line endings do no harm. It is no signature.
fn checksum(plan: &Value) -> String {
    let mut sorted = plan.clone();
    sorted.sort_all_objects();
    sha256_hex(sorted.to_string().as_bytes())
}
