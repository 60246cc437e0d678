//! Operator Lifecycle Manager: a Subscription installs a ClusterServiceVersion, and does not own it.

use std::collections::BTreeSet;

use super::installer::OLM;
use super::reader::Reader;
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::KnownKind;
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::Result;
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;
use crate::util::json::Lookup;

const SERVICE_VERSION: KnownKind = ("operators.coreos.com", "ClusterServiceVersion");
const INSTALL_PLAN: KnownKind = ("operators.coreos.com", "InstallPlan");

pub struct Subscription;

impl Reader for Subscription {
    fn read_object(&self, view: &View, subscription: &Object) -> Result<Inventory> {
        let (id, body) = (&subscription.id, subscription.body_or_null());
        let mut inventory = Inventory::of_installer_object(subscription, None, Vec::new());

        // One plan can serve several Subscriptions.
        for plan in view.require_selected(INSTALL_PLAN, id.surroundings(), "", Depth::Metadata)? {
            if matches!(&plan.owners[..], [only] if only.uid == subscription.uid) {
                inventory.members.push(Member::live(&plan, MemberRole::Pinned));
            }
        }

        // During an upgrade there are two.
        let names: BTreeSet<&str> =
            ["/status/installedCSV", "/status/currentCSV"].iter().filter_map(|field| body.text(field)).collect();
        for name in names {
            let version = view.require(&ObjectRef::new(SERVICE_VERSION, id.ns(), name), Depth::Metadata)?;
            inventory.members.extend(version.map(|version| Member::live(&version, MemberRole::Pinned)));
        }
        Ok(inventory)
    }
}

/// The Subscriptions to the package of a ClusterServiceVersion.
pub fn subscribers(view: &View, version: &Object) -> Vec<LiveObject> {
    let Some(kind) = OLM.object_kind().filter(|_| version.is(SERVICE_VERSION)) else { return Vec::new() };
    let mut found = view.best_effort(Check::Users).list_if_served(kind, version.id.surroundings(), Depth::Full);
    found.retain(|subscription| {
        let body = subscription.body_or_null();
        let is_of_package =
            version.id.name.strip_prefix(body.str("/spec/name")).is_some_and(|rest| rest.starts_with('.'));
        !subscription.terminating && (is_of_package || *body.str("/status/installedCSV") == *version.id.name)
    });
    found
}
