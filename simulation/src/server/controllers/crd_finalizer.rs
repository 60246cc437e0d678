//! Deletes every object of a terminating CRD's kind, and releases the CRD when none is left.

use fastrand::Rng;
use kube_unwind_plan::k8s::kinds::CRD;
use serde_json::Value;

use super::{Controller, Reconciled, USUAL_DELAY_MS};
use crate::server::deletion::DeleteOptions;
use crate::server::kinds::Kind;
use crate::server::object::{CRD_CLEANUP, has_finalizer, is_terminating, remove_finalizer};
use crate::server::store::Store;
use crate::server::writes::Writer;
use crate::server::{Actor, Key};

pub(super) const CONTROLLER: Controller = Controller { affected, reconcile, delay_ms: USUAL_DELAY_MS };
const WRITER: Writer = Writer::of(Actor::CrdFinalizer);

fn affected(store: &Store, key: &Key, object: &Value) -> Vec<Key> {
    if !is_terminating(object) {
        return Vec::new();
    }
    if key.group_kind() == CRD {
        return vec![key.clone()];
    }

    let Ok(kind) = store.reach(key.group_kind()) else { return Vec::new() };
    let Some(crd) = &kind.crd else { return Vec::new() };
    vec![Key::named(CRD, "", crd)]
}

fn reconcile(store: &mut Store, key: &Key, crd: &Value, _: &mut Rng) -> Reconciled {
    if !is_terminating(crd) || !has_finalizer(crd, CRD_CLEANUP) {
        return Ok(());
    }

    let kind = store.reach(Kind::defined_by(crd).group_kind())?;
    let instances: Vec<_> = store.list(kind.group_kind(), "").map(|(key, _)| key.clone()).collect();
    if instances.is_empty() {
        store.edit(WRITER, key, |crd| remove_finalizer(crd, CRD_CLEANUP))?;
    }
    for instance in instances {
        store.delete(WRITER, &instance, &DeleteOptions::default())?;
    }
    Ok(())
}
