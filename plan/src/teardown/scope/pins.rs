//! Brings back what earlier plans found, as far as this run's options still ask for it.

use std::sync::Arc;

use crate::k8s::identity::Uid;
use crate::k8s::kinds::NAMESPACE;
use crate::k8s::object::{Depth, Object};
use crate::model::options::Include;
use crate::model::origin::Origin;
use crate::model::progress::{Anchor, Pin};
use crate::snapshot::best_effort::Check;
use crate::teardown::scope::{Scope, ScopeEntry, members, verdict};

pub(super) fn add(scope: &mut Scope) {
    for (uid, pin) in &scope.context.progress.journal.pins {
        if !scope.is_decided(&pin.id) && is_for_a_target(scope, pin) {
            add_pinned(scope, uid, pin);
        }
    }
}

/// All runs with one selector share a journal, which may know of targets that the selector no longer matches.
pub(super) fn is_for_a_target(scope: &Scope, pin: &Pin) -> bool {
    scope.context.request.selection.is_none() || scope.inventories.contains_key(&pin.root.source)
}

/// Once a kept descendant is detached, nothing else reaches it. What it needs must still be kept.
pub(super) fn keep_anchored(scope: &mut Scope) {
    for (uid, anchor) in &scope.context.progress.journal.anchors {
        keep_if_still_kept(scope, uid, anchor);
    }
}

fn keep_if_still_kept(scope: &mut Scope, uid: &Uid, anchor: &Anchor) {
    let reads = scope.context.view.best_effort(Check::Descendants);
    let live = reads.get(&anchor.id, Depth::for_planning(&anchor.id.kind));
    let Some(live) = live.filter(|live| live.uid == *uid) else { return };

    let entry = ScopeEntry::under(&anchor.root, &live, Origin::Descendant);
    if let Some(reason) = verdict::reason_to_keep(scope, &entry) {
        scope.keep(entry, reason);
    }
}

fn add_pinned(scope: &mut Scope, uid: &Uid, pin: &Pin) {
    let context = scope.context;
    let live = match context.view.get(&pin.id, Depth::Metadata) {
        Ok(Some(live)) if live.uid == *uid => live,
        Ok(_) => return,
        // A kind that stops answering must not make its objects look gone.
        Err(failure) => {
            let placeholder = Arc::new(Object::placeholder(&pin.id, Some(uid)));
            members::add_unreadable(scope, ScopeEntry::under(&pin.root, &placeholder, pin.origin), failure);
            return;
        }
    };

    // A dependent joins only through what it depends on, which may have been spared since.
    let is_requested = pin.origin == Origin::TemplatePvc && context.options.includes(&Include::Volumes);
    // A descendant joins through its owners, so that it keeps its place in the order.
    let is_awaited = live.terminating && (pin.origin != Origin::Descendant || pin.id.is(NAMESPACE));
    if is_requested || is_awaited {
        scope.admit(ScopeEntry::under(&pin.root, &live, pin.origin));
    }
}
