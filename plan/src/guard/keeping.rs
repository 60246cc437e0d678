//! What becomes of a promise.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::answer::{Patience, holders_of};
use super::needs::{Blockers, Needs};
use crate::approval::Permit;
use crate::graph::{Effort, Graph};
use crate::installers::{self, HelmIntent};
use crate::k8s::identity::Within;
use crate::k8s::kinds::{CRD, JOB, NAMESPACE, POD};
use crate::k8s::object::{Depth, LiveObject};
use crate::model::error::Result;
use crate::model::policy::PROTECTED;
use crate::model::promise::{Promise, Requester};
use crate::model::rules::Rules;
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;
use crate::store::promise::StoredPromise;

/// For so many seconds after a lapse, the same deletion passes. The garbage collector backs off for up to 1,000.
const PASSES_FOR: i64 = 1200;
const MOST_GENERATIONS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Step {
    Wait,
    /// Delete the blockers in its namespace.
    Empty,
    Keep,
    Lapse,
    Forget,
}

/// `active` is when a blocker was last seen to be terminating. Times are in Unix seconds.
pub fn next_step(promise: &Promise, blockers: &Blockers, active: i64, patience: &Patience, now: i64) -> Step {
    if let Some(lapsed) = promise.lapsed {
        return if now - lapsed > PASSES_FOR { Step::Forget } else { Step::Wait };
    }
    let is_over = patience.is_over(promise, now);
    // A guard that was down must not make a deletion that was refused long ago.
    if is_over && !promise.is_final {
        return Step::Lapse;
    }
    if blockers.objects.is_empty() {
        return if now > promise.due_back { Step::Keep } else { Step::Wait };
    }

    let is_idle =
        !blockers.is_any_terminating() && now.abs_diff(active.max(promise.made)) >= patience.lapse_after.as_secs();
    if !is_idle && !is_over {
        let can_empty = promise.object.is(NAMESPACE)
            && blockers.are_leaving_with(&promise.object)
            && blockers.live().next().is_some();
        return if can_empty { Step::Empty } else { Step::Wait };
    }
    match (promise.is_final && !promise.object.is(CRD), patience.is_strict) {
        (true, false) => Step::Keep,
        (true, true) => Step::Wait,
        (false, _) => Step::Lapse,
    }
}

/// What new reads make of a promise that is to be kept.
pub enum Due {
    /// Its object is gone, or is being deleted.
    Done,
    /// Somebody wants the object again.
    Cancelled,
    /// The watches were behind.
    NotYet,
    Delete {
        object: Permit,
        contents: Vec<Permit>,
    },
}

/// With [`Step::Empty`], it also gives the permits for what is to be deleted first.
pub fn due(view: &View, stored: &StoredPromise, step: Step, needs: &Needs) -> Result<Due> {
    let promise = &stored.promise;
    let live = view.require(&promise.object, Depth::Metadata)?;
    let Some(object) = live.filter(|live| live.uid == promise.uid && !live.terminating) else { return Ok(Due::Done) };

    let is_listed_anew = match installers::helm_intent(view, &object)? {
        HelmIntent::Wants(record) => promise.record.as_ref() != Some(&record),
        HelmIntent::Drops | HelmIntent::Unknown => false,
    };
    let is_in_use_again = step == Step::Keep && object.is(NAMESPACE) && has_newcomer(view, promise);
    if is_listed_anew || is_in_use_again || !holders_of(&object).is_subset(&promise.holders) {
        return Ok(Due::Cancelled);
    }
    view.require_no_outage(Check::Search)?;
    if object.is(CRD) {
        let instances =
            Graph::new(view, &Rules::default(), BTreeSet::new(), Effort::DuringTeardown).instances(&object)?;
        if instances.iter().any(|each| each.needs_finalizing() || each.labels.has(PROTECTED, "true")) {
            return Ok(Due::NotYet);
        }
    }

    let first = if step == Step::Empty { first_to_delete(view, promise, needs) } else { Vec::new() };
    let contents = first.iter().filter_map(|each| Permit::for_promise(view, stored, each)).collect();
    Ok(Permit::for_promise(view, stored, &object).map_or(Due::NotYet, |object| Due::Delete { object, contents }))
}

/// Whether a write to the object shows that somebody wants it again. Flux and Timoni send only a dry run for an object
/// that is unchanged, so the requester's own counts too. Controllers write to what they do not want.
pub fn is_taken_back(promise: &Promise, writer: &Requester, is_dry_run: bool) -> bool {
    if writer.username == promise.requester.username {
        return !writer.is_control_plane();
    }
    !is_dry_run && !writer.username.starts_with("system:")
}

/// Whether an installer or a person has put something into the namespace since its deletion was asked for. A clean-up
/// may start Jobs.
fn has_newcomer(view: &View, promise: &Promise) -> bool {
    let asked = Timestamp::from_second(promise.made).unwrap_or_default();
    let (reads, within) = (view.best_effort(Check::Search), Within::Namespace(&promise.object.name));
    let mut found = false;
    for resource in view.catalog().searchable().filter(|resource| resource.namespaced) {
        for object in reads.list(resource.kind.clone(), within, Depth::Metadata) {
            let is_new = object.created.parse().is_ok_and(|created: Timestamp| created > asked);
            let is_installed =
                !holders_of(&object).is_empty() || object.managers.iter().any(|manager| manager.starts_with("kubectl"));
            found |= is_new && is_installed && object.owners.is_empty() && !object.is(JOB) && !object.is(POD);
        }
    }
    found
}

/// The live blockers in a namespace that no other blocker needs. An owner is deleted in its child's place, because it
/// would create that again.
fn first_to_delete(view: &View, promise: &Promise, needs: &Needs) -> Vec<LiveObject> {
    let asked = Timestamp::from_second(promise.made).unwrap_or_default();
    let blockers = needs.blockers(&promise.object, asked);
    let mut all: Vec<LiveObject> =
        blockers.live().map(|blocker| top_owner(view, blocker)).filter(|top| !top.terminating).collect();
    all.sort_by(|a, b| a.id.cmp(&b.id));
    all.dedup_by(|a, b| a.id == b.id);

    let unneeded: Vec<LiveObject> =
        all.iter().filter(|each| needs.blockers(&each.id, asked).objects.is_empty()).cloned().collect();
    // Objects that name each other are deleted together.
    let is_cycle = unneeded.is_empty() && !blockers.is_any_terminating();
    if is_cycle { all } else { unneeded }
}

fn top_owner(view: &View, object: &LiveObject) -> LiveObject {
    let owner_of = |child: &LiveObject| {
        let mut owners = child.owners.iter().filter_map(|owner| view.owner(child, owner).ok()?);
        owners.find(|owner| owner.id.namespace == object.id.namespace && !owner.terminating)
    };
    std::iter::successors(Some(object.clone()), owner_of)
        .take(MOST_GENERATIONS)
        .last()
        .unwrap_or_else(|| object.clone())
}
