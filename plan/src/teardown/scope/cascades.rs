//! Follows `Cascades`: what Kubernetes, a driver or a finalizer deletes along with the scope.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::housekeeping;
use super::protected::{self, admit};
use super::state::{Contained, Scope, ScopeEntry};
use crate::external;
use crate::graph::Graph;
use crate::installers;
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{
    CONFIG_MAP, CONTROLLER_REVISION, CRD, DEPLOYMENT, ENDPOINTS, NAMESPACE, PV, PVC, SECRET, STATEFUL_SET,
};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::storage;
use crate::model::hold;
use crate::model::inventory::MemberRole;
use crate::model::keep::KeepReason;
use crate::model::options::Include;
use crate::model::origin::{Origin, Root};
use crate::model::policy::Policy;
use crate::model::target::Source;
use crate::snapshot::best_effort::Check;
use crate::teardown::context::PlanContext;

/// Follows owner references downwards from the entries that are `new`. The list grows as children join, so this reaches
/// every generation.
pub(super) fn add_descendants(scope: &mut Scope, new: usize) {
    let mut next = new;
    while let Some(owner) = scope.entries.get(next) {
        let (uid, root) = (owner.object.uid.clone(), owner.root.clone());
        for child in scope.context.graph.children(&uid) {
            if scope.owners_of(child).any(|owner| owner.object.uid == uid) {
                add_child(scope, child, &root);
            }
        }
        next += 1;
    }
}

pub(super) fn add_child(scope: &mut Scope, child: &LiveObject, root: &Arc<Root>) {
    if scope.is_decided(&child.id) {
        return;
    }

    // An owner that lasts as long as its namespace would put the child back.
    let has_lasting_owner = scope.owners_of(child).any(|owner| owner.origin == Origin::Housekeeping);
    if has_lasting_owner && !housekeeping::follows_its_owner(scope, child) {
        return;
    }

    let origin = if has_lasting_owner {
        Origin::Housekeeping
    } else if !child.is(CONTROLLER_REVISION) && scope.owners_of(child).any(|owner| owner.origin == Origin::MadeFor) {
        // An operator may orphan the pods, and delete them itself. It never deletes a revision.
        Origin::MadeFor
    } else {
        Origin::Descendant
    };
    let entry = ScopeEntry::under(root, child, origin);
    if has_anchor_of_another_teardown(scope, child) {
        scope.keep(entry, KeepReason::Anchored);
        return;
    }
    match remaining_owner(scope, child) {
        Some(owner) => scope.keep(entry, KeepReason::OtherOwner(owner)),
        None => admit(scope, entry),
    }
}

/// That teardown promised to keep the child. Its anchor must not be what brings the child into this one.
fn has_anchor_of_another_teardown(scope: &Scope, child: &Object) -> bool {
    let journal = &scope.context.progress.journal;
    !journal.anchors.contains_key(&child.uid) && child.owners.iter().any(|owner| journal.is_anchor(child, owner))
}

/// An owner that will still exist, so that the garbage collector would keep the child too.
fn remaining_owner(scope: &Scope, child: &Object) -> Option<ObjectRef> {
    for owner in &child.owners {
        let is_deleted = scope.owners_of(child).any(|deleted| deleted.object.uid == owner.uid);
        let is_anchor = scope.context.progress.journal.is_anchor(child, owner);
        if !is_deleted && !is_anchor && !scope.is_owner_gone(child, owner) {
            return Some(scope.context.view.owner_id(child, owner));
        }
    }
    None
}

/// Objects that were made for an entry, but have no owner reference to it.
pub(super) fn add_companions(scope: &mut Scope, new: usize) {
    let context = scope.context;
    for index in new..scope.entries.len() {
        let entry = scope.entries[index].clone();
        if entry.unreadable.is_some() {
            continue;
        }
        add_template_pvcs(scope, &entry);
        add_made_for(scope, &entry);
        let root = || Arc::new(entry.root.moved_to(entry.id()));
        if let Some(volume) = context.graph.volume_of(&entry.object) {
            add_volume(scope, &volume, &root());
            continue;
        }

        let mut companions = context.graph.companions(&entry.object);
        let left = external::bypassed_leftovers(context.view, context.options, &entry.object);
        companions
            .extend(left.iter().filter_map(|id| context.view.best_effort(Check::Descendants).get(id, Depth::Metadata)));
        for companion in companions {
            let companion = if entry.origin == Origin::MadeFor {
                ScopeEntry::under(&entry.root, &companion, Origin::MadeFor)
            } else {
                ScopeEntry::under(&root(), &companion, Origin::Companion)
            };
            // What is left to its namespace has no place in the order. If its companion is kept, so is it.
            if entry.origin != Origin::Housekeeping
                || companion.object.is(ENDPOINTS)
                || protected::reason_to_keep(scope, &companion).is_some()
            {
                admit(scope, companion);
            }
        }
    }
}

fn add_made_for(scope: &mut Scope, resource: &ScopeEntry) {
    let graph = &scope.context.graph;
    if resource.origin == Origin::MadeFor {
        return;
    }

    // An operator that uses owner references and no finalizer has left them out on purpose. With a disk, that is too
    // much of a guess: some give a PVC no owner, and delete it themselves.
    let cleans_up = resource.object.needs_finalizing() || graph.children(&resource.object.uid).is_empty();
    for made in graph.made_for(&resource.object) {
        let is_for_another = |other: &&LiveObject| {
            !scope.deletes(&other.id) && graph.made_for(other).iter().any(|theirs| theirs.uid == made.uid)
        };
        if graph.namesakes_of(resource.id()).iter().any(is_for_another) {
            continue;
        }

        let entry = ScopeEntry::under(&Arc::new(resource.root.moved_to(resource.id())), &made, Origin::MadeFor);
        if cleans_up || made.is(PVC) {
            admit(scope, entry);
        } else {
            scope.keep(entry, KeepReason::LeftByOperator(resource.id().clone()));
        }
    }
}

/// Names what the deleted operators leave of their own, such as the Lease of their leader.
pub(super) fn name_operators_own(scope: &mut Scope) {
    let graph = &scope.context.graph;
    let mut found = Vec::new();
    for operator in [DEPLOYMENT, STATEFUL_SET].into_iter().flat_map(|kind| scope.of_kind(kind)) {
        for own in graph.made_for_itself(&operator.object) {
            found.push((ScopeEntry::under(&operator.root, &own, Origin::Companion), operator.id().clone()));
        }
    }
    for (entry, operator) in found {
        if !scope.kept.contains_key(entry.id()) {
            scope.keep(entry, KeepReason::LeftByOperator(operator));
        }
    }
}

fn add_template_pvcs(scope: &mut Scope, stateful_set: &ScopeEntry) {
    let Some(pods) = stateful_set.object.workload() else { return };
    let PlanContext { graph, options, .. } = scope.context;
    let id = stateful_set.id();
    let ordinals = pods.first_ordinal..pods.first_ordinal.saturating_add(pods.replicas.unwrap_or(1));
    for pvc in
        pods.claim_templates.iter().flat_map(|name| graph.pvcs_in_series(id.ns(), &format!("{name}-{}", id.name)))
    {
        // The name alone proves nothing, since a copy called `data-db-20261224` fits it too. Without managed fields, only
        // the PVC of a current replica counts.
        let is_its_own = match &pvc.pvc_creator {
            Some(creator) => options.rules.products().is_control_plane(creator),
            None => {
                pvc.id.name.rsplit('-').next().and_then(|end| end.parse().ok()).is_some_and(|at| ordinals.contains(&at))
            }
        };
        let detailed = graph.view.best_effort(Check::Pvcs).detailed(pvc);
        let entry = ScopeEntry::under(&stateful_set.root, &detailed, Origin::TemplatePvc);
        if !is_its_own {
            scope.keep(entry, KeepReason::LookalikePvc(id.clone()));
        } else if options.includes(&Include::Volumes) {
            admit(scope, entry);
        } else if stateful_set.origin == Origin::MadeFor
            && may_be_deleted_by_operator(graph, &stateful_set.root.id, &pvc.id)
        {
            admit(scope, ScopeEntry { origin: Origin::MadeFor, ..entry });
        } else {
            scope.keep(entry, KeepReason::TemplatePvc(id.clone()));
        }
    }
}

fn may_be_deleted_by_operator(graph: &Graph, resource: &ObjectRef, id: &ObjectRef) -> bool {
    let operators = graph.controllers.named(resource);
    let writers = graph.controllers.of(id);
    writers.iter().any(|writer| operators.iter().any(|operator| operator.workload.id == writer.workload.id))
}

pub(super) fn add_volume(scope: &mut Scope, live: &LiveObject, root: &Arc<Root>) {
    let entry = ScopeEntry::under(root, live, Origin::Reclaimed);
    if storage::is_deleted_with_its_claim(live) {
        admit(scope, entry);
    } else if hold::is_held(live) {
        scope.keep(entry, KeepReason::HeldVolume);
    } else if live.is(PV) {
        scope.keep(entry, KeepReason::RetainedVolume);
    }
}

/// What is in a namespace, or of a CRD. Owners join first, so that the rest can join as their descendants.
pub(super) fn add_contents(scope: &mut Scope, new: usize) {
    let graph = &scope.context.graph;
    let mut contained = std::mem::take(&mut scope.contained);
    for (container, entry) in scope.entries.iter().enumerate().skip(new).filter(|(_, entry)| entry.unreadable.is_none())
    {
        let objects = match entry.id().kind.parts() {
            NAMESPACE => graph.contents(&entry.id().name).into_iter().cloned().collect(),
            // If the instances cannot be listed, the CRD is kept.
            CRD => graph.instances(&entry.object).unwrap_or_default(),
            _ => continue,
        };
        contained.extend(objects.into_iter().map(|object| Contained { container, object }));
    }
    contained.retain(|found| !scope.is_decided(&found.object.id) && !housekeeping::is_mirror(scope, &found.object));
    contained.sort_by_cached_key(|found| (turn(scope, &found.object), scope.entries[found.container].object.is(CRD)));

    let before = scope.entries.len();
    let turns: Vec<Turn> = contained.iter().map(|found| turn(scope, &found.object)).collect();
    for (index, found) in contained.iter().enumerate() {
        if scope.entries.len() > before && turns[index] != turns[index - 1] {
            break;
        }
        add_contained(scope, found);
    }
    if scope.entries.len() == before {
        add_what_finalizers_delete(scope, &contained);
    }
    scope.contained = contained;
}

/// The fields count in their order.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Turn {
    has_namespaced_owner: bool,
    has_owner: bool,
    /// Whether such an object is housekeeping depends on which workloads, Services and ServiceAccounts are deleted.
    depends_on_the_rest: bool,
}

fn turn(scope: &Scope, object: &Object) -> Turn {
    Turn {
        has_namespaced_owner: !object.owners.iter().all(|owner| housekeeping::is_cluster_scoped(scope, object, owner)),
        has_owner: !object.owners.is_empty(),
        depends_on_the_rest: matches!(object.id.kind.parts(), SECRET | CONFIG_MAP | ENDPOINTS),
    }
}

/// These do not keep their namespace, since they will be gone in any case.
fn add_what_finalizers_delete(scope: &mut Scope, contained: &[Contained]) {
    if contained.is_empty() {
        return;
    }
    let PlanContext { view, options, .. } = scope.context;
    let mut deleted = BTreeSet::new();
    for entry in &scope.entries {
        deleted
            .extend(external::deleted_by_finalizer(view, &options.rules, &entry.object, &|uid| scope.deletes_uid(uid)));
    }
    for Contained { container, object } in contained {
        if deleted.contains(&object.id) && !housekeeping::was_made_by_somebody(scope, object) {
            let entry = ScopeEntry::unlisted(object, Origin::Contents, &scope.entries[*container].root.source);
            admit(scope, entry);
        }
    }
}

fn add_contained(scope: &mut Scope, Contained { container, object }: &Contained) {
    if housekeeping::is_generated(scope, object) {
        scope.generated.insert(object.id.clone());
    }
    let container = &scope.entries[*container];
    let Some(origin) = origin_in(scope, container, object) else { return };

    // The contents of a container that the user named follow their own steps.
    let is_named = container.is_target() || container.root.source == Source::Cluster;
    let is_requested = origin == Origin::Contents && is_named && takes_everything(scope, container);
    let role = is_requested.then_some(MemberRole::Pinned);
    let entry = ScopeEntry::rooted(object, origin, &container.root.source, role, &Policy::default());
    admit(scope, entry);
}

/// `None` means that the object is somebody else's, and so keeps its container.
fn origin_in(scope: &Scope, container: &ScopeEntry, object: &Object) -> Option<Origin> {
    if container.object.is(NAMESPACE) && housekeeping::is_housekeeping(scope, object) {
        return Some(Origin::Housekeeping);
    }
    let dependents = &scope.context.dependents;
    let is_dependent = if is_wanted_only_if_empty(scope, container) {
        dependents.patterns.iter().any(|pattern| pattern.matches(&object.id))
    } else {
        dependents.matches(&object.id)
    };
    let is_wanted = takes_everything(scope, container) || is_dependent;
    if is_wanted && container.object.is(NAMESPACE) && housekeeping::is_put_back(scope, object) {
        return Some(Origin::Housekeeping);
    }
    if takes_everything(scope, container) || object.terminating || is_garbage(scope, object) {
        return Some(Origin::Contents);
    }
    if is_dependent { Some(Origin::Dependent) } else { None }
}

/// `--include namespace` adds a namespace that nobody has named, so `all` must not empty it.
fn is_wanted_only_if_empty(scope: &Scope, container: &ScopeEntry) -> bool {
    let include = &scope.context.options.include;
    include.contains(&Include::Namespace)
        && !include.contains(&Include::Dependents(None))
        && container.object.is(NAMESPACE)
        && !container.is_target()
        && !installers::is_part_of_an_installation(&container.object)
}

fn takes_everything(scope: &Scope, container: &ScopeEntry) -> bool {
    scope.context.platform.is_some()
        || container.object.terminating
        || (container.object.is(NAMESPACE) && container.is_target())
}

/// Whether the garbage collector is about to delete the object anyway.
fn is_garbage(scope: &Scope, object: &Object) -> bool {
    !object.owners.is_empty() && object.owners.iter().all(|owner| scope.is_owner_gone(object, owner))
}
