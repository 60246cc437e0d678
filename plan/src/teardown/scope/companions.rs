//! Objects that were made for another one, but have no owner reference to it.

use std::sync::Arc;

use crate::external;
use crate::k8s::identity::Uid;
use crate::k8s::kinds::{ENDPOINTS, SECRET, SERVICE};
use crate::k8s::object::{Depth, Object};
use crate::model::origin::Origin;
use crate::model::progress::Pin;
use crate::snapshot::best_effort::Check;
use crate::teardown::scope::{Scope, ScopeEntry, pins, review, verdict};
use crate::util::json::Lookup;

pub(super) fn add(scope: &mut Scope) {
    let mut companions = Vec::new();
    for entry in scope.entries.iter().filter(|entry| entry.unreadable.is_none()) {
        companions.extend(companions_of(scope, entry));
    }
    for (uid, pin) in &scope.context.progress.journal.pins {
        companions.extend(pinned_companion(scope, uid, pin));
    }

    for companion in companions {
        scope.admit(companion);
    }
    add_tokens(scope);
}

/// The control plane deletes a token with its ServiceAccount. Once the token is kept, the review keeps that too.
fn add_tokens(scope: &mut Scope) {
    for token in scope.context.view.seen_of(&SECRET.into()) {
        let Some(service_account) = review::deleted_together_with(token) else { continue };
        let kept = scope.kept.get(&service_account).map(|kept| &kept.entry);
        let Some(owner) = scope.entry(&service_account).or(kept) else { continue };
        let entry = ScopeEntry::under(&Arc::new(owner.root.moved_to(owner.id())), token, Origin::Companion);
        // Those that are left to their namespace have no place in the order.
        let is_deleted = scope.has(&service_account) && owner.origin != Origin::Housekeeping;
        if let Some(reason) = verdict::reason_to_keep(scope, &entry) {
            scope.keep(entry, reason);
        } else if is_deleted && !scope.is_decided(&token.id) && is_token(scope, token) {
            scope.admit(entry);
        }
    }
}

/// Any Secret can have the annotation. Only its type makes it a token.
fn is_token(scope: &Scope, secret: &Object) -> bool {
    let whole = scope.context.view.best_effort(Check::Descendants).get(&secret.id, Depth::Full);
    whole.is_some_and(|whole| {
        whole.body().is_some_and(|body| body.str("/type") == "kubernetes.io/service-account-token")
    })
}

fn companions_of(scope: &Scope, entry: &ScopeEntry) -> Vec<ScopeEntry> {
    let context = scope.context;
    let mut ids = external::bypassed_leftovers(context.view, context.options, &entry.object);
    if entry.object.is(SERVICE) {
        // The endpoints controller deletes these with their Service, whoever made them.
        ids.push(entry.id().with_kind(ENDPOINTS));
    }

    let mut companions = Vec::new();
    for id in ids {
        if let Some(live) = context.view.best_effort(Check::Descendants).get(&id, Depth::Metadata) {
            companions.push(ScopeEntry::under(&Arc::new(entry.root.moved_to(entry.id())), &live, Origin::Companion));
        }
    }
    companions
}

/// Since it was pinned, its root may have left the target and been kept, or somebody else may have adopted it.
fn pinned_companion(scope: &Scope, uid: &Uid, pin: &Pin) -> Option<ScopeEntry> {
    if pin.origin != Origin::Companion || !pins::is_for_a_target(scope, pin) {
        return None;
    }
    let view = scope.context.view;
    let live = view.best_effort(Check::Descendants).get(&pin.id, Depth::Metadata).filter(|live| live.uid == *uid)?;

    let is_root_kept = !scope.has(&pin.root.id) && !view.is_absent(&pin.root.id);
    let is_adopted = live.owners.iter().any(|owner| !scope.has_uid(&owner.uid) && !scope.is_owner_gone(&live, owner));
    if is_root_kept || is_adopted {
        return None;
    }
    Some(ScopeEntry::under(&pin.root, &live, pin.origin))
}
