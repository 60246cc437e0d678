//! Operator Lifecycle Manager: a Subscription installs a ClusterServiceVersion, and does not own it.

use std::collections::BTreeSet;

use super::reader::Reader;
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::KnownKind;
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::Result;
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::warning::Warning;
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
        let others = view.require_selected(id.kind.clone(), id.surroundings(), "", Depth::Full)?;
        let has_same_package = |other: &&LiveObject| {
            other.id != *id && !other.terminating && other.body_or_null().at("/spec/name") == body.at("/spec/name")
        };
        for name in names {
            let Some(version) = view.require(&ObjectRef::new(SERVICE_VERSION, id.ns(), name), Depth::Metadata)? else {
                continue;
            };
            match others.iter().find(has_same_package) {
                Some(other) => {
                    let text = format!("{} is kept, because {} subscribes to it too", version.id, other.id);
                    inventory.warnings.push(Warning::FromInstaller { code: "another-subscription", text });
                }
                None => inventory.members.push(Member::live(&version, MemberRole::Pinned)),
            }
        }
        Ok(inventory)
    }
}
