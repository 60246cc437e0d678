//! What format 2 of a saved plan adds to format 1: why each object was in the plan.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::k8s::identity::Name;
use crate::k8s::selector::BadSelector;
use crate::model::marks::InstallerId;
use crate::model::request::{Among, Selection};
use crate::model::saved_plan::SavedPlan;

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reasons {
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
    pub fn of(plan: &SavedPlan) -> Self {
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

    pub fn add_to(mut self, plan: &mut SavedPlan) -> Result<(), BadSelector> {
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
        plan.request.selection =
            Some(Selection { among, selector: stored.labels.parse()?, older_than, namespace: stored.namespace });
        Ok(())
    }
}
