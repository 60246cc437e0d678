//! Which of the applied objects are ready only once a field of their status says so.

use std::collections::HashMap;

use kube_unwind_plan::k8s::identity::{GroupKind, ObjectRef};
use kube_unwind_plan::k8s::kinds::CRD;
use kube_unwind_plan::k8s::object::Depth;
use kube_unwind_plan::k8s::readiness::StateField;
use kube_unwind_plan::model::rules::Rules;

use super::wait::Stored;
use crate::client::objects::Found;
use crate::error::Result;
use crate::run::Run;

pub struct StateFields<'r> {
    rules: &'r Rules,
    /// Whether each kind's CRD declares its field.
    declared: HashMap<GroupKind, bool>,
}

impl<'r> StateFields<'r> {
    pub fn new(rules: &'r Rules) -> Self {
        Self { rules, declared: HashMap::new() }
    }

    /// Returns `None` if the rules name no field, or if there is no sign that this cluster's controller writes it.
    pub async fn of(&mut self, run: &Run<'_>, stored: &Stored) -> Result<Option<&'r StateField>> {
        let kind = &stored.id().kind;
        let Some(field) = self.rules.state_field(kind) else { return Ok(None) };
        if field.is_reported_by(&stored.status) {
            return Ok(Some(field));
        }

        if !self.declared.contains_key(kind) {
            self.declared.insert(kind.clone(), is_declared(run, field, stored).await?);
        }
        Ok(if self.declared[kind] { Some(field) } else { None })
    }
}

/// A caller who may not read the CRD relies on the rules.
async fn is_declared(run: &Run<'_>, field: &StateField, stored: &Stored) -> Result<bool> {
    let id = ObjectRef::new(CRD, "", &stored.crd_name);
    let Some(address) = run.api.address(&id).await? else { return Ok(true) };

    Ok(match run.api.get(&address, Depth::Full).await? {
        Found::Present(crd) => field.is_declared_by(&crd, &stored.address.version),
        Found::Absent | Found::Unknown(_) => true,
    })
}
