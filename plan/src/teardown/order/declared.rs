//! Rank 2: the order that authors declared, reversed. Namespace objects are exempt; their contents are not.

use std::collections::BTreeMap;

use foldhash::HashSet;

use super::{Layout, before};
use crate::k8s::identity::ObjectRef;
use crate::model::inventory::MemberRole;
use crate::model::policy::GroupRule;
use crate::model::target::Source;
use crate::store::record;
use crate::teardown::plan::{Ordering, Origin, Reason};

pub(super) fn all(layout: &Layout) -> Vec<Ordering> {
    [steps(layout), annotations(layout), change_rules(layout), installations(layout), installer_last(layout)].concat()
}

fn declared(layout: &Layout, first: &[usize], then: &[usize], reason: Reason) -> Ordering {
    let first = layout.with_installed(first);
    let among_first: HashSet<_> = first.iter().copied().collect();
    let then = layout.with_installed(then).into_iter().filter(|index| !among_first.contains(index));
    before(first, then, reason)
}

/// The entries under each member that may take part in a declared order.
fn families<'a>(layout: &Layout<'a, '_>) -> BTreeMap<&'a ObjectRef, Vec<usize>> {
    let mut families: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (index, entry) in layout.entries().filter(|(index, _)| !layout.is_namespace(*index)) {
        families.entry(&entry.root.id).or_default().push(index);
    }
    families
}

fn steps(layout: &Layout) -> Vec<Ordering> {
    let mut ladders: BTreeMap<_, BTreeMap<(i32, i32), Vec<usize>>> = BTreeMap::new();
    for (index, entry) in layout.entries().filter(|(index, _)| !layout.is_namespace(*index)) {
        if matches!(entry.root.role, Some(MemberRole::Member | MemberRole::Pinned)) {
            // In a namespace, the steps of different releases have nothing to do with each other.
            let top = matches!(entry.root.source, Source::Object(_)).then(|| layout.find(&entry.root.id)).flatten();
            let release = top.and_then(|top| record::marked_by(&layout.entry(top).object).next());
            ladders
                .entry((&entry.root.source, release))
                .or_default()
                .entry(entry.root.policy.position())
                .or_default()
                .push(index);
        }
    }
    let descend = |rungs: Vec<Vec<usize>>| {
        rungs.windows(2).map(|pair| declared(layout, &pair[1], &pair[0], Reason::Step)).collect::<Vec<_>>()
    };
    ladders.into_values().flat_map(|ladder| descend(ladder.into_values().collect())).collect()
}

fn annotations(layout: &Layout) -> Vec<Ordering> {
    if layout.entries().all(|(_, entry)| entry.root.policy.depends_on.is_empty()) {
        return Vec::new();
    }
    let ordering = |family: Vec<usize>| {
        let named = layout.entry(family[0]).root.policy.depends_on.iter().filter_map(|id| layout.find(id));
        declared(
            layout,
            &family,
            &layout.with_top_owners(named.filter(|index| !layout.is_namespace(*index))),
            Reason::DependsOn,
        )
    };
    families(layout).into_values().map(ordering).collect()
}

fn change_rules(layout: &Layout) -> Vec<Ordering> {
    let mut groups: BTreeMap<_, [Vec<usize>; 3]> = BTreeMap::new();
    for (index, entry) in layout.entries().filter(|(index, _)| !layout.is_namespace(*index)) {
        for rule in &entry.root.policy.groups {
            let (place, name) = match rule {
                GroupRule::Before(name) => (0, name),
                GroupRule::In(name) => (1, name),
                GroupRule::After(name) => (2, name),
            };
            groups.entry((&entry.root.source, name)).or_default()[place].push(index);
        }
    }
    let orderings = groups.iter().flat_map(|((_, name), places)| {
        places.windows(2).map(|pair| declared(layout, &pair[0], &pair[1], Reason::ChangeRule((*name).clone())))
    });
    orderings.collect()
}

fn installations(layout: &Layout) -> Vec<Ordering> {
    let whole = |source: &Source| {
        let holder = if let Source::Holder(id) = source { layout.find(id) } else { None };
        layout.tree(source).into_iter().chain(holder).collect::<Vec<_>>()
    };
    let mut orderings = Vec::new();
    for (source, inventory) in &layout.scope.inventories {
        for needed in &inventory.depends_on {
            orderings.push(declared(layout, &whole(source), &whole(needed), Reason::DependsOn));
        }
        for pair in inventory.includes.windows(2) {
            orderings.push(declared(layout, &whole(&pair[0]), &whole(&pair[1]), Reason::Step));
        }
    }
    orderings
}

fn installer_last(layout: &Layout) -> Vec<Ordering> {
    let is_machinery = |index: &usize| {
        layout.scope.entries.get(*index).is_some_and(|entry| {
            entry.root.role == Some(MemberRole::InstallerComponent) && entry.origin != Origin::Kept
        })
    };
    let ordering = |source| {
        let (machinery, rest): (Vec<usize>, Vec<usize>) = layout.tree(source).into_iter().partition(is_machinery);
        before(rest, machinery, Reason::InstallerLast)
    };
    layout.scope.inventories.keys().filter(|source| matches!(source, Source::Flux(_))).map(ordering).collect()
}
