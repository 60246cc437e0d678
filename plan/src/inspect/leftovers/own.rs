//! What unwind itself has left.

use jiff::{SignedDuration, Timestamp};

use super::search::Search;
use super::{Cause, Suspect};
use crate::external;
use crate::installers;
use crate::k8s::kinds::{LEASE, SECRET};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::hold;
use crate::model::release::MANAGER;
use crate::model::target::{Source, Target};
use crate::snapshot::best_effort::Check;
use crate::store::journal;
use crate::store::record::{Head, ReleaseState};
use crate::store::secrets::RecordKind;
use crate::util::json::Lookup;

pub(super) fn suspect(search: &Search, object: &LiveObject, now: Timestamp) -> Option<Suspect> {
    if hold::is_held(object) && !is_bound(object) {
        let footprint = external::footprint(search.view, search.rules, object);
        return Some(Suspect { footprint, ..Suspect::new(object, Cause::HeldVolume, None) });
    }
    let cause = if object.is(SECRET) { unfinished(search, object, now) } else { suspended(search, object, now) };
    Some(Suspect::new(object, cause?, None))
}

fn is_bound(volume: &Object) -> bool {
    volume.body().is_some_and(|body| body.str("/status/phase") == "Bound")
}

fn is_journal(secret: &Object) -> bool {
    secret.labels.match_query(&RecordKind::Teardown.selector())
}

fn unfinished(search: &Search, secret: &Object, now: Timestamp) -> Option<Cause> {
    let release = Head::of(secret).filter(|head| head.state == ReleaseState::Deleting).map(|head| head.release);
    if (release.is_none() && !is_journal(secret)) || is_locked(search, secret, now) {
        return None;
    }

    let sources: Vec<Source> = match release {
        Some(release) => vec![Source::Release(release)],
        None => {
            let whole = search.view.best_effort(Check::Journals).get(&secret.id, Depth::Full)?;
            search.known(journal::decode(search.view, &whole))?.targets.into_values().collect()
        }
    };
    let targets: Option<Vec<Target>> = sources.iter().map(Source::to_target).collect();
    let targets = targets.unwrap_or_default().iter().map(ToString::to_string).collect();
    Some(Cause::UnfinishedTeardown { namespace: secret.id.ns().into(), targets })
}

fn suspended(search: &Search, object: &LiveObject, now: Timestamp) -> Option<Cause> {
    if !object.is_managed_by(MANAGER) || installers::of_object(object).is_none() {
        return None;
    }
    let whole = search.view.best_effort(Check::Installers).get(&object.id, Depth::Full)?;
    let patch = installers::undo_our_suspension(&whole)?.to_string();

    let mut secrets = search.view.seen_of(&SECRET.into());
    let is_running = secrets.any(|secret| is_journal(secret) && is_locked(search, secret, now));
    (!is_running).then_some(Cause::Suspended { patch })
}

/// Whether a run holds the lock of a record or a journal.
fn is_locked(search: &Search, head: &Object, now: Timestamp) -> bool {
    let lock = search.view.best_effort(Check::Journals).get(&head.id.with_kind(LEASE), Depth::Full);
    let Some(body) = lock.as_ref().and_then(|lock| lock.body()) else { return false };
    let Ok(renewed) = body.str("/spec/renewTime").parse::<Timestamp>() else { return false };
    now.duration_since(renewed) < SignedDuration::from_secs(body.number("/spec/leaseDurationSeconds").unwrap_or(0))
}
