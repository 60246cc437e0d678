//! Claims made from templates, and the volumes behind claims.

use super::{Scope, ScopeEntry};
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::*;
use crate::k8s::object::{Depth, Object};
use crate::model::keep::KeepReason;
use crate::model::options::Include;
use crate::teardown::plan::Origin;
use crate::util::json::Lookup;

/// A StatefulSet names its claims `TEMPLATE-SET-ORDINAL`.
fn is_made_for(claim: &Object, set: &Object) -> bool {
    let Some((stem, ordinal)) = claim.id.name.rsplit_once('-') else { return false };
    let template = stem.strip_suffix(&*set.id.name).and_then(|rest| rest.strip_suffix('-'));
    ordinal.parse::<u32>().is_ok()
        && set.workload().is_some_and(|pods| pods.claim_templates.iter().any(|known| Some(&**known) == template))
}

impl Scope<'_> {
    pub(super) fn add_volumes(&mut self) {
        let view = self.context.view;
        let has_templates =
            |set: &ScopeEntry| set.object.workload().is_some_and(|pods| !pods.claim_templates.is_empty());
        for set in self.of_kind(STATEFUL_SET).into_iter().filter(has_templates) {
            let claims = view.list(PVC, set.id().ns(), Depth::Full).unwrap_or_default();
            for claim in claims.iter().filter(|claim| is_made_for(claim, &set.object)) {
                let entry = ScopeEntry::under(&set.root, claim, Origin::Volume);
                if self.context.options.includes(&Include::Volumes) {
                    self.admit(entry);
                } else {
                    self.leave(entry, KeepReason::TemplateVolume(set.id().clone()));
                }
            }
        }
        for claim in self.of_kind(PVC) {
            let volume = view.peek(&ObjectRef::new(PV, "", claim.object.body().str("/spec/volumeName")), Depth::Full);
            let Some(volume) = volume.filter(|volume| bound_pvc(volume).as_ref() == Some(claim.id())) else { continue };
            let root =
                std::sync::Arc::new(crate::teardown::plan::Root { id: claim.id().clone(), ..(*claim.root).clone() });
            let entry = ScopeEntry::under(&root, &volume, Origin::Reclaimed);
            match volume.body().str("/spec/persistentVolumeReclaimPolicy") {
                "Delete" => self.admit(entry),
                _ => self.leave(entry, KeepReason::RetainedVolume),
            }
        }
    }

    /// A workload outside the scope that uses a claim, or would once it is scaled up.
    pub fn outside_user(&self, claim: &Object) -> Option<ObjectRef> {
        let mounts = |object: &Object| {
            let uses = object.workload().into_iter().filter(|pods| !pods.finished).flat_map(|pods| &pods.uses);
            uses.into_iter().any(|(kind, name)| *kind == PVC && **name == *claim.id.name)
        };
        let list = |kind| self.context.view.list(kind, claim.id.ns(), Depth::Full).unwrap_or_default();
        let mut users = [STATEFUL_SET, DEPLOYMENT, POD].map(list).into_iter().flatten();
        let user =
            users.find(|user| (mounts(user) || is_made_for(claim, user)) && !self.has(&user.id) && !user.terminating);
        user.map(|user| user.id.clone())
    }
}

pub fn bound_pvc(volume: &Object) -> Option<ObjectRef> {
    let claim = volume.body().at("/spec/claimRef");
    Some(ObjectRef::new(PVC, claim.text("/namespace")?, claim.text("/name")?))
}
