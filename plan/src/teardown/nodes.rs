//! Turns a scope's entries into the actions of a plan.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use crate::external;
use crate::installers::Holder;
use crate::installers::marks::Mark;
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::*;
use crate::k8s::object::{Depth, Object};
use crate::model::keep::KeepReason;
use crate::model::policy::Propagation;
use crate::model::target::Source;
use crate::snapshot::{Access, Verb};
use crate::store::record;
use crate::teardown::detach::Detachments;
use crate::teardown::edit::Edit;
use crate::teardown::plan::{Action, Node, Note, Origin, Plan, Reason, Suspension};
use crate::teardown::rights::may;
use crate::teardown::scope::volumes::bound_pvc;
use crate::teardown::scope::{Scope, ScopeEntry};
use crate::util::json::{Lookup, inverse};

/// Long enough for a reconcile that was in flight to land its writes.
pub const QUIET_PERIOD: Duration = Duration::from_secs(1);
/// A workload's controller with nothing left to make only has to notice the deletion.
const BRIEF_QUIET: Duration = Duration::from_millis(25);
/// A volume that nothing provisioned may have nothing to reclaim it either.
const STATIC_RECLAIM: Duration = Duration::from_secs(10);

pub fn build(scope: &mut Scope, own_rights: &BTreeSet<usize>, detachments: Detachments, plan: &mut Plan) {
    plan.nodes = scope
        .entries
        .iter()
        .enumerate()
        .map(|(index, entry)| going(scope, entry, own_rights.contains(&index)))
        .collect();
    plan.suspensions = suspensions(scope);
    for (owner, orphans) in detachments.orphaning {
        (plan.nodes[owner].propagation, plan.nodes[owner].orphans) = (Propagation::Orphan, orphans);
    }
    plan.warnings.extend(detachments.warning);
    let mut staying: BTreeMap<_, _> = scope
        .stays
        .iter()
        .map(|(id, (entry, stay))| (id.clone(), (entry.clone(), edits(scope, entry, stay))))
        .collect();
    for (entry, edit) in detachments.edits {
        staying.entry(entry.id().clone()).or_insert((entry, Vec::new())).1.push(edit);
    }
    for (entry, edits) in staying.into_values().filter(|(_, edits)| !edits.is_empty()) {
        let entry = ScopeEntry { origin: Origin::Kept, ..entry };
        // A reconcile in flight may put an owner reference back, so both sides of a detachment wait for calm.
        let gated = edits.iter().any(|edit| matches!(edit, Edit::Detach { .. }));
        let quiet = if gated { QUIET_PERIOD } else { Duration::ZERO };
        plan.nodes.push(Node {
            gated,
            quiet,
            ..node(&entry.object, Action::Edit(edits), entry.origin, &entry.root.source)
        });
        scope.push(entry);
    }
    let context = scope.context;
    let mut planned = HashSet::new();
    for (source, inventory) in &scope.inventories {
        for run in
            inventory.hooks.iter().filter(|run| !context.progress.hooks_run.contains(&(run.record.clone(), run.phase)))
        {
            if context.options.no_hooks {
                plan.warnings.push(format!("--no-hooks skips the {} hooks of {source}", run.phase.word()));
            } else if planned.insert((&run.record, run.phase)) {
                let stand_in = Arc::new(Object::placeholder(&run.hooks[0].id, None));
                plan.nodes.push(Node {
                    quiet: QUIET_PERIOD,
                    ..node(&stand_in, Action::Hooks(run.clone()), Origin::Member, source)
                });
            }
        }
    }
}

fn node(object: &Arc<Object>, action: Action, origin: Origin, source: &Source) -> Node {
    Node {
        object: object.clone(),
        action,
        origin,
        source: source.clone(),
        propagation: Propagation::Background,
        orphans: Vec::new(),
        wait: true,
        timeout: None,
        quiet: Duration::ZERO,
        is_late: false,
        gated: false,
        resume: None,
        backend: None,
        controller_lives: false,
        notes: Vec::new(),
    }
}

fn going(scope: &Scope, entry: &ScopeEntry, grants_our_rights: bool) -> Node {
    let (context, object) = (scope.context, &entry.object);
    let holder = Holder::of(object);
    let sharing = external::sharing(context.view, &context.options.rules, object).filter(|_| !object.terminating);
    let is_forced = context.options.remove_finalizers.iter().any(|name| object.has_finalizer(name));
    let mut notes = notes(object);
    if let Some(sharing) = &sharing {
        match sharing.others.iter().find(|other| !scope.has(&other.id)) {
            Some(other) => notes = vec![Note::LeavesBackend(other.id.clone())],
            None if sharing.backend.destroys_when_last(object) => notes = vec![Note::LastOfBackend],
            None => {}
        }
    }
    let is_late = context.progress.begun
        && scope.propagation(entry) != Propagation::Orphan
        && !context.progress.lineage.contains_key(&object.uid);
    let quiet = match object.workload() {
        _ if object.id.kind.is_custom() || is_late => QUIET_PERIOD,
        Some(pods) if !pods.settled => QUIET_PERIOD,
        Some(_) if !object.is(POD) => BRIEF_QUIET,
        _ => Duration::ZERO,
    };
    let pause = holder.filter(|holder| holder.hangs_while_paused()).and_then(Holder::pause);
    Node {
        propagation: if holder == Some(Holder::ApplicationSet) {
            Propagation::Orphan
        } else {
            scope.propagation(entry)
        },
        wait: entry.policy.wait_deleted.unwrap_or(true) && !context.options.no_wait,
        timeout: entry.policy.timeout,
        quiet,
        is_late,
        resume: pause.map(|pause| inverse(&serde_json::Value::Null, &pause)),
        backend: sharing
            .filter(|sharing| sharing.needs_a_second_look(context.view, object))
            .map(|sharing| sharing.backend.key),
        controller_lives: is_forced && context.controllers.of(&object.id).iter().any(|c| c.writes && c.is_running()),
        notes,
        ..node(object, action(scope, entry, grants_our_rights), entry.origin, &entry.root.source)
    }
}

fn action(scope: &Scope, entry: &ScopeEntry, grants_our_rights: bool) -> Action {
    let (view, object) = (scope.context.view, &*entry.object);
    let in_going_namespace = || scope.has(&ObjectRef::new(NAMESPACE, "", object.id.ns()));
    if let Some(failure) = &entry.unreadable {
        return Action::Blocked(failure.clone());
    }
    if entry.origin == Origin::Housekeeping || (grants_our_rights && in_going_namespace()) {
        return Action::WithNamespace;
    }
    let body = object.body();
    if object.is(PV) && body.str("/spec/persistentVolumeReclaimPolicy") == "Delete" && !object.terminating {
        // Deleting a volume before its driver has reclaimed it can leak the disk.
        let is_provisioned = object.annotations.get("pv.kubernetes.io/provisioned-by").is_some();
        let is_released = bound_pvc(object).is_some() && body.str("/status/phase") != "Failed";
        if entry.origin == Origin::Reclaimed || is_released {
            return Action::Await((entry.origin != Origin::Reclaimed && !is_provisioned).then_some(STATIC_RECLAIM));
        }
    }
    let is_indirect = matches!(entry.origin, Origin::Descendant | Origin::Companion | Origin::Contents);
    match entry.origin {
        Origin::AlreadyTerminating => Action::Await(None),
        // The garbage collector and the namespace controller have rights that the caller may lack.
        _ if is_indirect && !view.allows(Access::Everything) && !may(view, Verb::Delete, &object.id) => {
            if entry.origin == Origin::Contents && in_going_namespace() {
                Action::WithNamespace
            } else {
                Action::Await(None)
            }
        }
        _ => Action::Delete,
    }
}

fn notes(object: &Object) -> Vec<Note> {
    let is_balancer = object.is(SERVICE) && object.body().str("/spec/type") == "LoadBalancer";
    let data = (object.is(PVC) || object.is(PV)).then_some(Note::HoldsData);
    data.into_iter()
        .chain(
            (is_balancer || object.needs_finalizing() && Holder::of(object).is_none())
                .then_some(Note::StandsForSomethingOutside),
        )
        .collect()
}

fn edits(scope: &Scope, entry: &ScopeEntry, stay: &KeepReason) -> Vec<Edit> {
    let object = &*entry.object;
    let mut edits = Vec::new();
    if entry.unreadable.is_some() || matches!(stay, KeepReason::NotOurs(_)) || object.terminating {
        return edits;
    }
    let shared = matches!(stay, KeepReason::Shared(_));
    let others = if shared { scope.remaining_releases(object) } else { Vec::new() };
    let marked: BTreeSet<_> = record::marked_by(object).filter(|_| entry.origin == Origin::Member).collect();
    for release in marked.into_iter().filter(|release| scope.is_let_go_by(release, object)) {
        edits.push(Edit::Leave { release, others: others.clone() });
    }
    let endangering = entry.mark.as_deref().filter(|mark| mark.endangers_kept_members() && mark.is_on(object));
    edits.extend(endangering.map(|mark| Edit::Unmark { mark: Mark::clone(mark), shared: shared && others.is_empty() }));
    edits
}

fn suspensions(scope: &Scope) -> Vec<Suspension> {
    let depth = |id: &ObjectRef| {
        let parent = |source: &&Source| scope.inventories.get(*source)?.parent.as_ref();
        let own = scope.index_of(id).map(|index| &scope.entries[index].root.source);
        std::iter::successors(own.filter(|source| **source != Source::Holder(id.clone())), parent)
            .take(scope.inventories.len())
            .count()
    };
    let pause = |entry: &ScopeEntry| {
        let holder =
            Holder::of(&entry.object).filter(|_| entry.object.depth() == Depth::Full && !entry.object.terminating)?;
        let is_remote =
            scope.inventories.get(&Source::Holder(entry.id().clone())).is_some_and(|found| found.remote.is_some());
        let (patch, done) = (holder.pause(), holder.is_paused(&entry.object));
        let children = scope.context.census.children(&entry.object.uid).iter().filter(|_| patch.is_none());
        let orphans = children.map(|child| Arc::clone(child)).collect();
        let can_be_stopped = patch.is_some() || holder == Holder::ApplicationSet;
        (can_be_stopped && !is_remote).then(|| Suspension {
            object: entry.object.clone(),
            patch,
            orphans,
            depth: depth(entry.id()),
            done,
        })
    };
    let mut suspensions: Vec<_> = scope.entries.iter().filter_map(pause).collect();
    suspensions.sort_by_key(|pause| pause.depth);
    suspensions
}

/// What follows an object that a controller may still act on waits for a sweep. So does whatever deletes in bulk.
pub fn gate(plan: &mut Plan) {
    for ordering in plan.orderings.iter().filter(|ordering| ordering.reason != Reason::Owner) {
        let needs_quiet_period = ordering.first.iter().any(|first| plan.nodes[*first].quiet >= QUIET_PERIOD);
        if needs_quiet_period || matches!(ordering.reason, Reason::Controller | Reason::Hooks) {
            ordering.then.iter().for_each(|then| plan.nodes[*then].gated = true);
        }
    }
    for node in plan.nodes.iter_mut().filter(|node| node.object.is(NAMESPACE) || node.object.is(CRD)) {
        node.gated = true;
    }
}
