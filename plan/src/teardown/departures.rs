//! Accounts for each object that was in an earlier plan and is not in this one. Leaving the plan proves nothing.

use crate::installers;
use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::object::Object;
use crate::model::keep::KeepReason;
use crate::model::origin::Origin;
use crate::model::progress::Outstanding;
use crate::model::release::marked_by;
use crate::model::target::Source;
use crate::snapshot::presence::{Presence, Proof};
use crate::teardown::scope::Scope;

#[derive(Clone, Debug, PartialEq)]
pub struct Departure {
    pub id: ObjectRef,
    pub uid: Uid,
    pub fate: Fate,
}

/// An object that cannot be read has no fate yet. It is still in the plan, as a blocked node.
#[derive(Clone, Debug, PartialEq)]
pub enum Fate {
    Gone(Proof),
    Kept(KeepReason),
    /// Its deletion was accepted, and the run has since deleted its own permission to look.
    Unverified,
}

pub(super) fn of(scope: &Scope) -> Vec<Departure> {
    let mut departures = Vec::new();
    for earlier in scope.unaccounted() {
        let object = &earlier.object;
        if let Some(fate) = fate(scope, earlier) {
            departures.push(Departure { id: object.id.clone(), uid: object.uid.clone(), fate });
        }
    }
    departures
}

fn fate(scope: &Scope, earlier: &Outstanding) -> Option<Fate> {
    let id = &earlier.object.id;
    let stated = scope.kept.get(id).map(|kept| kept.reason.clone());
    match scope.context.view.presence(id, &earlier.object.uid) {
        Presence::Absent(proof) => Some(Fate::Gone(proof)),
        Presence::Present(live) => Some(Fate::Kept(stated.unwrap_or_else(|| why_unreached(scope, earlier, &live)))),
        Presence::Unknown(_) if scope.unverified.contains(id) => Some(Fate::Unverified),
        Presence::Unknown(_) => stated.map(Fate::Kept),
    }
}

/// Why the scope no longer reaches a live object at all.
fn why_unreached(scope: &Scope, earlier: &Outstanding, live: &Object) -> KeepReason {
    let root = &earlier.root;
    match earlier.origin {
        Origin::Member => why_not_listed(scope, &root.source, live),
        Origin::Descendant => {
            let mut owners = live.owners.iter();
            match owners.find(|owner| earlier.object.is_owned_by(&owner.uid)) {
                Some(owner) => KeepReason::FollowsKept(scope.context.view.owner_id(live, owner)),
                None => KeepReason::LostOwner,
            }
        }
        Origin::Housekeeping | Origin::Contents => match live.id.containing_namespace() {
            Some(namespace) if !scope.deletes(&namespace) => KeepReason::InKeptNamespace,
            _ => KeepReason::NoLongerPart(root.source.clone()),
        },
        _ if root.id != live.id => KeepReason::FollowsKept(root.id.clone()),
        _ => KeepReason::NoLongerPart(root.source.clone()),
    }
}

fn why_not_listed(scope: &Scope, source: &Source, live: &Object) -> KeepReason {
    // An apply has written a new record by the time it prunes. A release that gives an object up removes its mark.
    if let Some(prune) = &scope.context.request.prune
        && source.release() == Some(&prune.release)
        && marked_by(live).any(|release| release == prune.release)
    {
        return KeepReason::RecordLost(source.clone());
    }

    let has_record =
        scope.inventories.contains_key(source) || matches!(installers::read(scope.context.view, source), Ok(Some(_)));
    if has_record { KeepReason::NoLongerPart(source.clone()) } else { KeepReason::RecordLost(source.clone()) }
}
