//! Which leftovers a saved plan deletes.

use std::collections::BTreeSet;

use super::{Cause, Report, Suspect};
use crate::installers;
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{CRD, DATA, NAMESPACE};
use crate::model::inventory::Member;
use crate::model::options::{Include, Options};
use crate::model::policy::Policy;
use crate::model::request::Request;
use crate::model::target::Target;
use crate::snapshot::view::View;

impl Suspect {
    pub fn is_kept(&self) -> bool {
        installers::policy_of(&self.object.labels, &self.object.annotations).keep_marker().is_some()
    }

    /// Whether deleting it is the fix, and nothing else has to be decided.
    fn can_be_planned(&self) -> bool {
        let needs_a_person = matches!(
            self.cause,
            Cause::NoController { .. }
                | Cause::Suspended { .. }
                | Cause::UnfinishedTeardown { .. }
                | Cause::StaleJournal
        );
        !needs_a_person && self.instances == 0 && !self.has_unchecked_users
    }

    fn is_included(&self, options: &Options) -> bool {
        let kind = &self.object.id.kind;
        let holds_data =
            self.owns_data || DATA.contains(&kind.parts()) || (kind.is_custom() && self.footprint.is_some());
        (!holds_data || options.includes(&Include::Volumes))
            && (!self.object.is(CRD) || options.includes(&Include::Crds))
            && (!self.is_kept() || options.includes(&Include::Kept))
    }
}

/// Data, CRDs and kept objects are in the request only if `options` include them.
pub fn request_for(report: &Report, mut options: Options) -> Request {
    let (mut chosen, left_out): (Vec<&Suspect>, Vec<&Suspect>) =
        report.suspects.iter().partition(|suspect| suspect.can_be_planned() && suspect.is_included(&options));

    // A namespace or a CRD would take with it what was left out.
    let namespaces: BTreeSet<&str> = left_out.iter().map(|suspect| suspect.object.id.ns()).collect();
    let groups: BTreeSet<&str> = left_out.iter().map(|suspect| &*suspect.object.id.kind.group).collect();
    chosen.retain(|suspect| {
        let id = &suspect.object.id;
        match id.kind.parts() {
            NAMESPACE => !namespaces.contains(&*id.name),
            CRD => id.name.split_once('.').is_none_or(|(_, group)| !groups.contains(group)),
            _ => true,
        }
    });

    // Any other inclusion would reach objects that are no leftovers.
    options.include.retain(|include| *include == Include::Kept);
    options.ignore_not_found = true;
    let objects = chosen.iter().map(|suspect| Member::listed(suspect.object.id.clone(), Policy::default())).collect();
    Request::new(vec![Target::Manifests { objects, namespace: "default".into() }], options)
}

/// The objects of a saved request that still exist, and are no longer leftovers. A new install may have adopted them.
pub fn without_reused(view: &View, request: &Request, report: &Report) -> Reviewed {
    let planned = report.suspects.iter().filter(|suspect| suspect.can_be_planned());
    let leftovers: BTreeSet<&ObjectRef> = planned.map(|suspect| &suspect.object.id).collect();
    let mut reviewed = Reviewed { request: request.clone(), reused: Vec::new() };
    for target in &mut reviewed.request.targets {
        let Target::Manifests { objects, .. } = target else { continue };
        let is_reused = |member: &mut Member| !leftovers.contains(&member.id) && !view.is_absent(&member.id);
        reviewed.reused.extend(objects.extract_if(.., is_reused).map(|member| member.id));
    }
    reviewed
}

pub struct Reviewed {
    pub request: Request,
    pub reused: Vec<ObjectRef>,
}
