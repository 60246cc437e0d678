//! The file of a saved plan: JSON with a format version, and a checksum of the plan.

use serde_json::{Value, json};

use crate::k8s::selector::BadSelector;
use crate::model::saved_plan::SavedPlan;
use crate::store::format1::saved_plan as format1;
use crate::store::saved_reasons::Reasons;
use crate::util::decode::{self, JsonError};
use crate::util::digest::sha256_hex;

const KIND: &str = "unwind.dev/SavedPlan";
const FORMAT: u64 = 2;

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
