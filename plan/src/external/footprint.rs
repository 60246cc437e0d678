//! The one classifier of what an object stands for outside the cluster.

use serde_json::Value;

use super::resource;
use crate::installers;
use crate::k8s::object::Object;
use crate::model::external_kinds::{ExternalKind, Nature};
use crate::model::rules::Rules;
use crate::snapshot::view::View;
use crate::util::json::Lookup;

/// What an object stands for outside the cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Footprint {
    pub nature: Nature,
    /// Its ID or address in the cloud, as the cluster states it.
    pub id: Option<String>,
    pub size: Option<String>,
    pub on_deletion: OnDeletion,
}

/// What becomes of an external resource when its object is deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum OnDeletion {
    Destroyed,
    /// No rule knows the kind, or the policy cannot be read.
    MayBeDestroyed,
    Outlives,
}

impl Footprint {
    /// Whether nothing but a finalizer suggests that there is such a resource.
    pub fn is_guess(&self) -> bool {
        self.nature == Nature::Resource && self.on_deletion == OnDeletion::MayBeDestroyed
    }

    pub fn uncertain(nature: Nature) -> Self {
        Self { nature, id: None, size: None, on_deletion: OnDeletion::MayBeDestroyed }
    }
}

/// `None` means that the object stands for nothing outside the cluster. It has to have been read whole.
pub fn footprint(view: &View, rules: &Rules, object: &Object) -> Option<Footprint> {
    let described = rules.products().external_kind(object).map(|kind| as_described(kind, object.body_or_null()));
    if described.as_ref().is_some_and(|described| described.nature == Nature::Nothing) {
        return None;
    }
    let Some(shareable) = resource::of(view, rules, object) else {
        return described.or_else(|| of_unknown_kind(object));
    };

    let plain = Footprint { on_deletion: OnDeletion::Destroyed, ..Footprint::uncertain(Nature::Resource) };
    let mut footprint = described.unwrap_or(plain);
    if !shareable.destroys_when_last(object) {
        footprint.on_deletion = OnDeletion::Outlives;
    }
    if footprint.id.is_none() && shareable.doubt.is_none() {
        footprint.id = Some(shareable.key.name.to_string());
    }
    Some(footprint)
}

fn as_described(kind: &ExternalKind, body: &Value) -> Footprint {
    Footprint {
        nature: kind.what,
        id: kind.id.iter().find_map(|field| body.text(field)).map(str::to_owned),
        size: kind.size.as_ref().and_then(|field| body.text(field)).map(str::to_owned),
        on_deletion: if kind.decided_elsewhere {
            OnDeletion::MayBeDestroyed
        } else if kind.outlives(body) {
            OnDeletion::Outlives
        } else {
            OnDeletion::Destroyed
        },
    }
}

/// A controller sets a finalizer because it has something to clean up. An installer cleans up its members.
fn of_unknown_kind(object: &Object) -> Option<Footprint> {
    if object.id.kind.is_custom() && object.needs_finalizing() && installers::of_object(object).is_none() {
        return Some(Footprint::uncertain(Nature::Resource));
    }
    None
}
