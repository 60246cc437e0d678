//! Claims made from templates, and the volumes behind claims.

use super::{Entry, Scope};
use crate::identity::ObjectRef;
use crate::json::Lookup;
use crate::kinds::*;
use crate::object::{Depth, Object};
use crate::options::Include;
use crate::plan::Origin;
use crate::stay::Stay;

/// A StatefulSet names its claims `TEMPLATE-SET-ORDINAL`.
fn is_made_for(claim: &Object, set: &Object) -> bool {
    let Some((stem, ordinal)) = claim.id.name.rsplit_once('-') else { return false };
    let template = stem.strip_suffix(&*set.id.name).and_then(|rest| rest.strip_suffix('-'));
    ordinal.parse::<u32>().is_ok()
        && set.workload().is_some_and(|pods| pods.claim_templates.iter().any(|known| Some(&**known) == template))
}

impl Scope<'_> {
    pub(super) fn add_volumes(&mut self) {
        let view = self.ground.view;
        let has_templates = |set: &Entry| set.object.workload().is_some_and(|pods| !pods.claim_templates.is_empty());
        for set in self.of_kind(STATEFUL_SET).into_iter().filter(has_templates) {
            let claims = view.list(CLAIM, set.id().ns(), Depth::Full).unwrap_or_default();
            for claim in claims.iter().filter(|claim| is_made_for(claim, &set.object)) {
                let entry = Entry::under(&set.root, claim, Origin::Volume);
                if self.ground.options.includes(&Include::Volumes) {
                    self.admit(entry);
                } else {
                    self.leave(entry, Stay::TemplateVolume(set.id().clone()));
                }
            }
        }
        for claim in self.of_kind(CLAIM) {
            let volume =
                view.peek(&ObjectRef::new(VOLUME, "", claim.object.body().str("/spec/volumeName")), Depth::Full);
            let Some(volume) = volume.filter(|volume| claim_of(volume).as_ref() == Some(claim.id())) else { continue };
            let root = std::sync::Arc::new(crate::plan::Root { id: claim.id().clone(), ..(*claim.root).clone() });
            let entry = Entry::under(&root, &volume, Origin::Reclaimed);
            match volume.body().str("/spec/persistentVolumeReclaimPolicy") {
                "Delete" => self.admit(entry),
                _ => self.leave(entry, Stay::RetainedVolume),
            }
        }
    }

    /// A workload outside the scope that uses a claim, or would once it is scaled up.
    pub fn outside_user(&self, claim: &Object) -> Option<ObjectRef> {
        let mounts = |object: &Object| {
            let uses = object.workload().into_iter().filter(|pods| !pods.finished).flat_map(|pods| &pods.uses);
            uses.into_iter().any(|(kind, name)| *kind == CLAIM && **name == *claim.id.name)
        };
        let list = |kind| self.ground.view.list(kind, claim.id.ns(), Depth::Full).unwrap_or_default();
        let mut users = [STATEFUL_SET, DEPLOYMENT, POD].map(list).into_iter().flatten();
        let user =
            users.find(|user| (mounts(user) || is_made_for(claim, user)) && !self.has(&user.id) && !user.terminating);
        user.map(|user| user.id.clone())
    }
}

pub fn claim_of(volume: &Object) -> Option<ObjectRef> {
    let claim = volume.body().at("/spec/claimRef");
    Some(ObjectRef::new(CLAIM, claim.text("/namespace")?, claim.text("/name")?))
}
