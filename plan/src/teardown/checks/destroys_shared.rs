//! Deleting one holder of an external resource would destroy it for the others.

use std::collections::BTreeMap;

use crate::external::{self, HolderDeletion};
use crate::k8s::identity::{ObjectRef, Uid};
use crate::model::refusal::{RefusalCause, Resolution};
use crate::model::warning::Warning;
use crate::teardown::plan::Objections;
use crate::teardown::scope::Scope;

pub(super) fn check(scope: &Scope, objections: &mut Objections) {
    let mut doubts: BTreeMap<String, Vec<ObjectRef>> = BTreeMap::new();
    for entry in scope.entries.iter().filter(|entry| !entry.object.terminating) {
        let Some(sharing) = scope.context.sharing(&entry.object) else { continue };
        let id = entry.id();
        if let Some(doubt) = &sharing.resource.doubt {
            doubts.entry(doubt.clone()).or_default().push(id.clone());
        }

        // A wrong guess either destroys what another object uses, or leaves a resource running.
        let unconfirmed: Vec<ObjectRef> =
            sharing.unconfirmed(&entry.object).iter().map(|other| other.id.clone()).collect();
        if !unconfirmed.is_empty() && sharing.resource.destroys_when_last(&entry.object) {
            let cause = RefusalCause::UncertainHolders { object: id.clone(), resource: sharing.resource.key.clone() };
            let resolutions =
                vec![Resolution::Keep(vec![id.clone()]), Resolution::MarkShared, Resolution::MarkSeparate];
            objections.refuse(cause, unconfirmed, resolutions);
        }

        let deletion = sharing.deletion(scope.context.options, &entry.object, &|uid: &Uid| scope.deletes_uid(uid));
        if let HolderDeletion::Unsafe(hazard) = deletion {
            let cause = RefusalCause::DestroysShared { object: id.clone(), resource: sharing.resource.key, hazard };
            let resolutions = vec![
                Resolution::Keep(vec![id.clone()]),
                Resolution::UpgradeTerraformController,
                Resolution::BypassController { finalizer: external::BYPASSED_FINALIZER },
            ];
            objections.refuse(cause, sharing.others.iter().map(|other| other.id.clone()).collect(), resolutions);
        }
    }

    for (doubt, objects) in doubts {
        objections.warn(Warning::UncertainSharing { objects, doubt });
    }
}
