//! What Kubernetes deletes along with an object: statements 1 and 5.
//!
//! All that disappears has to be in the plan, so one step from each deletion is enough.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use foldhash::{HashMap, HashSet};

use super::case::{Case, Verdict, flaw, is_named};
use crate::k8s::identity::{ObjectRef, Within};
use crate::k8s::kinds::{
    ENDPOINTS, NAMESPACE, PVC, SECRET, SERVICE, SERVICE_ACCOUNT, VOLUME_SNAPSHOT, VOLUME_SNAPSHOT_CONTENT,
};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::propagation::Propagation;
use crate::k8s::shapes::ReclaimPolicy;
use crate::model::flaw::Problem;
use crate::model::origin::Origin;
use crate::snapshot::read::Failure;
use crate::teardown::edit::Edit;
use crate::teardown::plan::{Action, Node, Plan};
use crate::util::json::Lookup;

pub(super) fn check(case: &Case) -> Verdict {
    check_searches(case)?;

    let mut order = Order::new(case.plan);
    for resource in case.view.catalog().searchable() {
        let crd = case.view.catalog().crd_of(&resource.kind).and_then(|id| case.deletion(&id));
        for object in case.view.seen_of(&resource.kind).filter(|object| !is_removed(case, object)) {
            let namespace = object.id.containing_namespace().and_then(|id| case.deletion(&id));
            for cause in [namespace, crd, companion_of(case, object)].into_iter().flatten() {
                check_unprotected(case, object, cause)?;
            }
            check_owners(case, &mut order, object)?;
        }
    }

    for (index, node) in case.plan.nodes.iter().enumerate().filter(|(_, node)| node.is_deletion()) {
        let Ok(Some(storage)) = reclaimed_with(case, &node.object) else { continue };
        match edit_of(case, &storage, |edit| *edit == Edit::HoldVolume) {
            Some(hold) => order.require(hold, index)?,
            None if is_removed(case, &storage) => {}
            None => check_unprotected(case, &storage, index)?,
        }
    }
    Ok(())
}

/// Any object may own any other, so every kind has to be listed around each deletion, or the plan has to name the gap.
fn check_searches(case: &Case) -> Verdict {
    let mut places: BTreeMap<Within, &Node> = BTreeMap::new();
    for node in case.deletions() {
        places.entry(node.object.id.surroundings()).or_insert(node);
        if node.object.is(NAMESPACE) {
            places.entry(Within::Namespace(&node.object.id.name)).or_insert(node);
        }
    }

    let options = &case.request.options;
    let is_promised = (options.protect_data || options.hold_volumes) && !case.progress.has_begun;
    for resource in case.view.catalog().searchable() {
        let kind = &resource.kind;
        if places.contains_key(&Within::Cluster) && case.view.search(kind, Within::Cluster).is_ok() {
            continue;
        }
        for (&within, node) in &places {
            if (within != Within::Cluster && !resource.namespaced) || case.view.search(kind, within).is_ok() {
                continue;
            }
            if !case.plan.skipped_checks.iter().any(|skipped| skipped.concerns(kind)) {
                return flaw(&node.object.id, Problem::HiddenGap(kind.clone()));
            }
            // Only a namespace that the user has named may be deleted unseen.
            let namespace =
                within.namespace().and_then(|name| case.deletion(&ObjectRef::cluster_scoped(NAMESPACE, name)));
            if let Some(namespace) = namespace.map(|index| &case.plan.nodes[index])
                && !kind.is_custom()
                && !is_named(namespace)
                && !namespace.object.terminating
            {
                return flaw(&namespace.object.id, Problem::MustBeKept);
            }
            if is_promised && kind.parts() == PVC && within != Within::Cluster {
                return flaw(&node.object.id, Problem::BreaksPromise);
            }
        }
    }
    Ok(())
}

/// A platform may serve one object under two names, so this goes by UID first.
fn is_removed(case: &Case, object: &Object) -> bool {
    match case.by_uid.get(&object.uid) {
        Some(index) => !matches!(case.plan.nodes[*index].action, Action::Edit(_)),
        None => case.removes(&object.id) || case.plan.unverified.contains(&object.id),
    }
}

/// The deletion at `cause` takes an object with it that the plan neither deletes nor protects.
fn check_unprotected(case: &Case, object: &Object, cause: usize) -> Verdict {
    let cause = &case.plan.nodes[cause].object;
    if case.is_doomed(object) || case.is_doomed(cause) {
        return Ok(());
    }
    flaw(&object.id, Problem::DeletedUnseen(cause.id.clone()))
}

fn edit_of(case: &Case, object: &Object, is_wanted: impl Fn(&Edit) -> bool) -> Option<usize> {
    case.by_uid.get(&object.uid).copied().filter(|index| case.plan.nodes[*index].edits().iter().any(&is_wanted))
}

/// The garbage collector deletes an object once none of its owners exists.
fn check_owners(case: &Case, order: &mut Order, child: &Object) -> Verdict {
    let (deleted, others): (Vec<_>, Vec<_>) = child.owners.iter().partition(|owner| {
        let node = case.by_uid.get(&owner.uid).map(|index| &case.plan.nodes[*index]);
        node.is_some_and(|node| {
            let can_own = node.object.id.namespace.is_none() || node.object.id.namespace == child.id.namespace;
            // A driver that reclaims a volume does not use our propagation policy.
            let orphans = node.propagation == Propagation::Orphan && node.origin != Origin::Reclaimed;
            can_own && node.is_deletion() && !orphans
        })
    });
    if deleted.is_empty() || others.iter().any(|owner| !matches!(case.view.owner(child, owner), Ok(None))) {
        return Ok(());
    }

    for owner in deleted {
        let cause = case.by_uid[&owner.uid];
        let detaches = |edit: &Edit| matches!(edit, Edit::Detach { owners, .. } if owners.contains(&owner.uid));
        match edit_of(case, child, detaches) {
            Some(detachment) => order.require(detachment, cause)?,
            None => check_unprotected(case, child, cause)?,
        }
    }
    Ok(())
}

/// The control plane deletes Endpoints with their Service, and a token with its ServiceAccount.
fn companion_of(case: &Case, object: &Object) -> Option<usize> {
    if object.is(ENDPOINTS) {
        return case.deletion(&object.id.with_kind(SERVICE));
    }
    let name = object.annotations.get("kubernetes.io/service-account.name").filter(|_| object.is(SECRET))?;
    let service_account = case.deletion(&ObjectRef::new(SERVICE_ACCOUNT, object.id.ns(), name))?;
    let whole = case.view.get(&object.id, Depth::Full).ok()??;
    (whole.body()?.str("/type") == "kubernetes.io/service-account-token").then_some(service_account)
}

/// The PersistentVolume or VolumeSnapshotContent that a driver destroys once this object is gone.
pub(super) fn reclaimed_with(case: &Case, object: &Object) -> Result<Option<LiveObject>, Failure> {
    if let Some(id) = object.as_pvc().and_then(|pvc| pvc.volume()) {
        return Ok(case.view.get(&id, Depth::Full)?.filter(|volume| {
            volume.as_pv().is_some_and(|volume| {
                volume.spec.persistent_volume_reclaim_policy == ReclaimPolicy::Delete
                    && volume.claim().as_ref() == Some(&object.id)
            })
        }));
    }

    let snapshot = object.body().filter(|_| object.is(VOLUME_SNAPSHOT));
    let Some(name) = snapshot.and_then(|body| body.text("/status/boundVolumeSnapshotContentName")) else {
        return Ok(None);
    };
    let content = case.view.get(&ObjectRef::cluster_scoped(VOLUME_SNAPSHOT_CONTENT, name), Depth::Full)?;
    Ok(content.filter(|content| {
        content.body().is_some_and(|body| {
            body.str("/spec/deletionPolicy") == "Delete"
                && body.str("/spec/volumeSnapshotRef/namespace") == object.id.ns()
                && *body.str("/spec/volumeSnapshotRef/name") == *object.id.name
        })
    }))
}

/// Answers whether one node of a plan comes before another.
struct Order<'a> {
    plan: &'a Plan,
    /// For each node, the orderings in which it comes first. It is built when it is first needed.
    first_in: HashMap<usize, Vec<usize>>,
    /// The later nodes of each ordering that has been asked about.
    then_of: HashMap<usize, HashSet<usize>>,
}

impl<'a> Order<'a> {
    fn new(plan: &'a Plan) -> Self {
        Self { plan, first_in: HashMap::default(), then_of: HashMap::default() }
    }

    /// An edit has to precede a deletion. What is left to its namespace is deleted when that is.
    fn require(&mut self, edit: usize, deletion: usize) -> Verdict {
        let nodes = &self.plan.nodes;
        let deleted = &nodes[deletion];
        let mut trigger = Some(deletion);
        if matches!(deleted.action, Action::WithNamespace) {
            let namespace = deleted.object.id.containing_namespace();
            trigger = nodes.iter().position(|node| Some(&node.object.id) == namespace.as_ref());
        }

        if deleted.object.terminating || trigger.is_some_and(|trigger| self.precedes(edit, trigger)) {
            return Ok(());
        }
        flaw(&nodes[edit].object.id, Problem::ProtectedTooLate(deleted.object.id.clone()))
    }

    fn precedes(&mut self, first: usize, then: usize) -> bool {
        let orderings = &self.plan.orderings;
        if self.first_in.is_empty() {
            for (number, ordering) in orderings.iter().enumerate() {
                for node in &ordering.first {
                    self.first_in.entry(*node).or_default().push(number);
                }
            }
        }

        let mut unvisited = VecDeque::from_iter(self.first_in.get(&first).into_iter().flatten().copied());
        let mut visited = Vec::new();
        let mut known = BTreeSet::from_iter(unvisited.iter().copied());
        // Nearly always one ordering joins the two, so a whole level is tried before the next is gathered.
        while let Some(number) = unvisited.pop_front() {
            let later = self.then_of.entry(number).or_insert_with(|| orderings[number].then.iter().copied().collect());
            if later.contains(&then) {
                return true;
            }
            visited.push(number);
            if unvisited.is_empty() {
                let nodes = visited.drain(..).flat_map(|number| &orderings[number].then);
                let next = nodes.filter_map(|node| self.first_in.get(node)).flatten();
                unvisited.extend(next.filter(|number| known.insert(**number)));
            }
        }
        false
    }
}
