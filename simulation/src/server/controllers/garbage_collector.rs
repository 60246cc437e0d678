//! Deletes objects whose owners are gone, and carries out foreground and orphan deletions.

use fastrand::Rng;
use kube_unwind_plan::util::json::Lookup;
use serde_json::Value;

use super::{Controller, Reconciled, USUAL_DELAY_MS};
use crate::server::change::group_of;
use crate::server::deletion::{DeleteOptions, Propagation};
use crate::server::kinds::Scope;
use crate::server::object::{
    FOREGROUND, ORPHAN, has_finalizer, is_terminating, owner_references, reference_to, remove_finalizer, remove_owner,
    uid,
};
use crate::server::store::Store;
use crate::server::writes::Writer;
use crate::server::{Actor, Key, Rejection};

pub(super) const CONTROLLER: Controller = Controller { affected, reconcile, delay_ms: USUAL_DELAY_MS };
const WRITER: Writer = Writer::of(Actor::GarbageCollector);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Owner {
    Present,
    /// It is being deleted in the foreground.
    WaitingForDependents,
    Absent,
}

fn affected(store: &Store, key: &Key, object: &Value) -> Vec<Key> {
    let mut keys = Vec::new();
    if is_terminating(object) {
        keys = dependents(store, object);
    }
    if is_terminating(object) || !owner_references(object).is_empty() {
        keys.push(key.clone());
    }

    for reference in owner_references(object) {
        if let Ok(owner) = owner_key(store, key, reference)
            && store.get(&owner).is_some_and(|owner| is_terminating(&owner))
        {
            keys.push(owner);
        }
    }
    keys
}

fn reconcile(store: &mut Store, key: &Key, object: &Value, _: &mut Rng) -> Reconciled {
    if !is_terminating(object) {
        return collect(store, key, object);
    }

    if has_finalizer(object, ORPHAN) {
        for dependent in dependents(store, object) {
            store.edit(WRITER, &dependent, |dependent| remove_owner(dependent, uid(object)))?;
        }
        store.edit(WRITER, key, |object| remove_finalizer(object, ORPHAN))?;
    } else if has_finalizer(object, FOREGROUND) && !is_blocked(store, object) {
        store.edit(WRITER, key, |object| remove_finalizer(object, FOREGROUND))?;
    }
    Ok(())
}

/// One present owner keeps an object, which then only loses its references to the others.
fn collect(store: &mut Store, key: &Key, object: &Value) -> Reconciled {
    let mut states = Vec::new();
    let mut lost_owners = Vec::new();
    for reference in owner_references(object) {
        let state = owner_state(store, key, reference)?;
        if state != Owner::Present {
            lost_owners.push(reference.str("/uid"));
        }
        states.push(state);
    }

    if lost_owners.is_empty() {
        return Ok(());
    }
    if states.contains(&Owner::Present) {
        for owner in lost_owners {
            store.edit(WRITER, key, |object| remove_owner(object, owner))?;
        }
        return Ok(());
    }

    let mut options = DeleteOptions::default();
    if states.contains(&Owner::WaitingForDependents) && !dependents(store, object).is_empty() {
        options.propagation_policy = Some(Propagation::Foreground);
    }
    store.delete(WRITER, key, &options)?;
    Ok(())
}

/// Fails if the owner cannot be looked up. The dependent is then left alone.
fn owner_state(store: &Store, dependent: &Key, reference: &Value) -> Result<Owner, Rejection> {
    let key = match owner_key(store, dependent, reference) {
        Ok(key) => key,
        // The garbage collector remembers a removal that it saw, even after the kind's CRD is gone.
        Err(rejection) if rejection.code == 404 && store.was_removed(reference.str("/uid")) => {
            return Ok(Owner::Absent);
        }
        Err(rejection) => return Err(rejection),
    };

    let Some(owner) = store.get(&key).filter(|owner| reference["uid"] == uid(owner)) else {
        return Ok(Owner::Absent);
    };
    if is_terminating(&owner) && has_finalizer(&owner, FOREGROUND) {
        return Ok(Owner::WaitingForDependents);
    }
    Ok(Owner::Present)
}

fn owner_key(store: &Store, dependent: &Key, reference: &Value) -> Result<Key, Rejection> {
    let kind = store.reach((group_of(reference), reference.str("/kind")))?;
    let namespace = match kind.scope {
        Scope::Cluster => "",
        Scope::Namespaced if dependent.namespace.is_empty() => {
            return Err(Rejection::bad_request("a cluster-scoped object cannot have a namespaced owner"));
        }
        Scope::Namespaced => &dependent.namespace,
    };
    Ok(Key::named(kind.group_kind(), namespace, reference.str("/name")))
}

fn dependents(store: &Store, owner: &Value) -> Vec<Key> {
    let owned = store.all().filter(|(_, object)| reference_to(object, owner).is_some());
    owned.map(|(key, _)| key.clone()).collect()
}

fn is_blocked(store: &Store, owner: &Value) -> bool {
    let mut references = store.all().filter_map(|(_, object)| reference_to(object, owner));
    references.any(|reference| reference.is_true("/blockOwnerDeletion"))
}
