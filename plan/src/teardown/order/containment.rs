//! Rank 1: what Kubernetes itself would delete, or hang on, if the order were wrong.

use std::collections::{BTreeMap, BTreeSet};

use super::{Layout, before};
use crate::analysis::references;
use crate::k8s::identity::{GroupKind, ObjectRef};
use crate::k8s::kinds::*;
use crate::model::policy::Propagation;
use crate::teardown::plan::{Action, Ordering, Origin, Reason, Until};
use crate::teardown::scope::volumes::bound_pvc;
use crate::util::json::Lookup;

fn after_owners(layout: &Layout, child: usize, reason: Reason) -> impl Iterator<Item = Ordering> {
    layout.owners[child].iter().map(move |owner| {
        let ordering = before([*owner], [child], reason.clone());
        // A foreground owner waits for its children, so they cannot wait for it.
        let waits = layout.nodes[*owner].propagation == Propagation::Foreground
            || layout.entry(*owner).object.has_finalizer("foregroundDeletion");
        if waits { Ordering { until: Until::Accepted, ..ordering } } else { ordering }
    })
}

/// A child whose controller goes with its own owners has to go before those, unless they then make it again.
fn would_lose_its_controller(layout: &Layout, child: usize) -> bool {
    let (context, object) = (layout.scope.context, &layout.entry(child).object);
    if !object.needs_finalizing() || layout.nodes[child].is_late || context.progress.times_back(&object.id) > 0 {
        return false;
    }
    let (owners, controllers) = (layout.ancestors(child), context.controllers.named(&object.id));
    let goes_with_them =
        |workload: usize| layout.with_top_owners([workload]).iter().any(|above| owners.contains(above));
    !controllers.is_empty()
        && controllers.iter().all(|named| layout.find(&named.workload.id).is_some_and(goes_with_them))
}

pub(super) fn owners(layout: &Layout) -> Vec<Ordering> {
    let mut orderings = Vec::new();
    for (index, entry) in layout.scope.entries.iter().enumerate() {
        match entry.origin {
            Origin::Kept => orderings.push(before(
                [index],
                layout.with_top_owners(layout.owners[index].iter().copied()),
                Reason::Detached,
            )),
            Origin::Descendant if would_lose_its_controller(layout, index) => {}
            Origin::Descendant => orderings.extend(after_owners(layout, index, Reason::Owner)),
            Origin::Companion => orderings.push(before(layout.find(&entry.root.id), [index], Reason::Owner)),
            _ => {}
        }
    }
    orderings
}

pub(super) fn owned_members(layout: &Layout) -> Vec<Ordering> {
    let members = layout.entries().filter(|(_, entry)| !matches!(entry.origin, Origin::Descendant | Origin::Kept));
    members.flat_map(|(index, _)| after_owners(layout, index, Reason::OwnedMember)).collect()
}

pub(super) fn containers(layout: &Layout) -> Vec<Ordering> {
    let (mut by_kind, mut by_namespace) = (BTreeMap::<_, Vec<_>>::new(), foldhash::HashMap::<_, Vec<_>>::default());
    for (index, entry) in layout.entries() {
        by_kind.entry(&entry.id().kind).or_default().push(index);
        by_namespace.entry(entry.id().ns()).or_default().push(index);
    }
    let of_kind = |kind: KnownKind| by_kind.get(&GroupKind::from(kind)).cloned().unwrap_or_default();
    let mut orderings = Vec::new();
    for (kind, instances) in by_kind.iter().filter(|(kind, _)| kind.is_custom()) {
        let resource = layout.scope.context.view.catalog().get(kind);
        let defines = |index: &usize| {
            let name = &layout.entry(*index).id().name;
            let in_group = name.split_once('.').is_some_and(|(_, group)| *group == *kind.group);
            // While a kind is not served, its plural is unknown.
            in_group
                && (layout.entry(*index).object.is(API_SERVICE)
                    || resource.is_none_or(|served| served.crd_name() == **name))
        };
        let definitions = of_kind(CRD).into_iter().chain(of_kind(API_SERVICE)).filter(defines);
        orderings.push(before(instances.clone(), layout.with_top_owners(definitions), Reason::Instances));
    }
    for namespace in of_kind(NAMESPACE) {
        let contents = by_namespace.get(&*layout.entry(namespace).id().name).cloned().unwrap_or_default();
        orderings.push(before(contents, layout.with_top_owners([namespace]), Reason::Contents));
    }
    orderings.push(before(of_kind(API_SERVICE), of_kind(NAMESPACE), Reason::Discovery));
    orderings
}

pub(super) fn storage(layout: &Layout) -> Vec<Ordering> {
    let mut orderings = Vec::new();
    for (index, entry) in layout.entries() {
        let (object, body) = (&entry.object, entry.object.body());
        let find = |kind: KnownKind, namespace: &str, name: &str| layout.find(&ObjectRef::new(kind, namespace, name));
        let mut then = Vec::new();
        match object.id.kind.parts() {
            POD => {
                let claims = object.workload().into_iter().flat_map(|pod| &pod.uses).filter(|(kind, _)| *kind == PVC);
                then.extend(claims.filter_map(|(_, name)| find(PVC, object.id.ns(), name)));
            }
            PVC => then.extend(find(PV, "", body.str("/spec/volumeName"))),
            PV => orderings.push(before(
                bound_pvc(object).and_then(|claim| layout.find(&claim)),
                [index],
                Reason::Storage,
            )),
            _ => {}
        }
        if object.is(PVC) || object.is(PV) {
            then.extend(find(STORAGE_CLASS, "", body.str("/spec/storageClassName")));
            for driver in references::drivers(object).filter_map(|name| find(CSI_DRIVER, "", name)) {
                // The node plugin that unmounts has no rights to be recognised by.
                let installed = layout.by_source[&layout.nodes[driver].source].iter().copied();
                then.extend(installed.filter(|part| layout.nodes[*part].object.is(DAEMON_SET)).chain([driver]));
            }
        }
        if !then.is_empty() {
            orderings.push(layout.outlived_by(index, then, Reason::Storage));
        }
    }
    orderings
}

/// What the run itself stands on: the namespace that holds a release's record, and the caller's rights.
pub(super) fn last(layout: &Layout, own_rights: &BTreeSet<usize>) -> Vec<Ordering> {
    let homes = layout
        .scope
        .releases
        .iter()
        .filter_map(|release| layout.find(&ObjectRef::new(NAMESPACE, "", &release.namespace)));
    let homes: BTreeSet<_> = homes.filter(|home| layout.entry(*home).origin != Origin::Kept).collect();
    let others = (0..layout.nodes.len()).filter(|index| !matches!(layout.nodes[*index].action, Action::WithNamespace));
    let others: Vec<_> = others.filter(|index| !homes.contains(index) && !own_rights.contains(index)).collect();
    let (namespaces, rest): (Vec<usize>, Vec<usize>) = others.iter().partition(|index| layout.is_namespace(**index));
    let rights = own_rights.iter().copied().filter(|index| layout.ordered.binary_search(index).is_ok());
    vec![
        before(rest, homes.clone(), Reason::RecordLast),
        Ordering { until: Until::Accepted, ..before(namespaces, homes.clone(), Reason::RecordLast) },
        before(others.into_iter().chain(homes), rights, Reason::CallerRights),
    ]
}
