//! What unwind itself has left.

use super::search::Search;
use super::teardowns::Teardowns;
use super::{Cause, Suspect};
use crate::external;
use crate::installers;
use crate::k8s::kinds::SECRET;
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::hold;
use crate::model::release::MANAGER;
use crate::snapshot::best_effort::Check;
use crate::util::json::Lookup;

pub(super) fn suspect(search: &Search, teardowns: &Teardowns, object: &LiveObject) -> Option<Suspect> {
    if hold::is_held(object) && !is_bound(object) {
        let footprint = external::footprint(search.view, search.rules, object);
        return Some(Suspect { footprint, ..Suspect::new(object, Cause::HeldVolume, None) });
    }
    let cause = if object.is(SECRET) { teardowns.unfinished(object) } else { suspended(search, teardowns, object) };
    Some(Suspect::new(object, cause?, None))
}

fn is_bound(volume: &Object) -> bool {
    volume.body().is_some_and(|body| body.str("/status/phase") == "Bound")
}

fn suspended(search: &Search, teardowns: &Teardowns, object: &LiveObject) -> Option<Cause> {
    if !object.is_managed_by(MANAGER) || installers::of_object(object).is_none() || teardowns.is_any_running() {
        return None;
    }
    let whole = search.view.best_effort(Check::Installers).get(&object.id, Depth::Full)?;
    Some(Cause::Suspended { patch: installers::undo_our_suspension(&whole)?.to_string() })
}
