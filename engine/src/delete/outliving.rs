//! The external resources that a teardown leaves behind. A later plan no longer has the objects that stood for them.

use kube_unwind_plan::render::wording::Wording;
use kube_unwind_plan::teardown::plan::Plan;
use kube_unwind_plan::teardown::stakes::Stake;

use crate::event::ExternalResource;

#[derive(Default)]
pub struct Outliving {
    stakes: Vec<Stake>,
}

impl Outliving {
    pub fn follow(&mut self, plan: &Plan) {
        // A policy may have changed since an earlier plan.
        self.stakes.retain(|known| !plan.risks().any(|risk| risk.is_same_resource(known)));
        for stake in plan.outliving() {
            if !self.stakes.iter().any(|known| known.is_same_resource(stake)) {
                self.stakes.push(stake.clone());
            }
        }
    }

    pub fn worded(&self, wording: &Wording) -> Vec<ExternalResource> {
        self.stakes.iter().map(|stake| ExternalResource::new(stake, wording)).collect()
    }
}
