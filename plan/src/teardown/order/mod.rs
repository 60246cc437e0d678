//! Infers the order of a teardown. Each rule proposes orderings; the graph takes them strongest first.

mod containment;
mod declared;
mod dependence;
mod graph;
mod installations;

use std::collections::{BTreeMap, BTreeSet};

pub use graph::waves;

use foldhash::HashSet;

use self::graph::Graph;
use crate::installers::Holder;
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::NAMESPACE;
use crate::model::inventory::MemberRole;
use crate::model::target::Source;
use crate::teardown::edit::Edit;
use crate::teardown::plan::{Action, Node, Ordering, Origin, Reason, Until};
use crate::teardown::scope::{Scope, ScopeEntry};
use crate::util::text::join_truncated;

/// The nodes are the scope's entries in their order, followed by the hooks.
struct Layout<'a, 'v> {
    scope: &'a Scope<'v>,
    nodes: &'a [Node],
    /// The entries that the general rules apply to.
    ordered: Vec<usize>,
    owners: Vec<Vec<usize>>,
    by_source: BTreeMap<&'a Source, Vec<usize>>,
}

fn before(first: impl IntoIterator<Item = usize>, then: impl IntoIterator<Item = usize>, reason: Reason) -> Ordering {
    let until = match reason {
        Reason::Instances | Reason::Contents | Reason::Discovery | Reason::Owner | Reason::Storage => Until::Gone,
        Reason::Controller | Reason::WildcardController | Reason::InstallerObject => Until::Gone,
        _ => Until::Released,
    };
    Ordering { first: first.into_iter().collect(), then: then.into_iter().collect(), reason, until }
}

fn is_ordered(node: &Node) -> bool {
    match &node.action {
        Action::WithNamespace => false,
        // Leaving may turn into deleting, so it takes a deletion's place.
        Action::Edit(edits) => edits.iter().any(Edit::may_become_deletion),
        _ => true,
    }
}

pub(crate) fn infer(scope: &Scope, nodes: &[Node], own_rights: &BTreeSet<usize>) -> (Vec<Ordering>, Vec<String>) {
    let takes_part = |index: &usize| is_ordered(&nodes[*index]);
    let mut by_source: BTreeMap<_, Vec<_>> = BTreeMap::new();
    (0..nodes.len())
        .filter(takes_part)
        .for_each(|index| by_source.entry(&nodes[index].source).or_default().push(index));
    let owners = scope.entries.iter().map(|entry| scope.owners_of(&entry.object).collect()).collect();
    let layout =
        Layout { scope, nodes, ordered: (0..scope.entries.len()).filter(takes_part).collect(), owners, by_source };
    let (named, wildcard) = dependence::controllers(&layout);
    let mut graph = Graph::new(nodes.len());
    for batch in [
        [containment::owners(&layout), containment::containers(&layout), containment::storage(&layout)].concat(),
        [installations::controllers(&layout), installations::hooks(&layout), containment::last(&layout, own_rights)]
            .concat(),
        declared::all(&layout),
        [named, dependence::needs(&layout), dependence::backends(&layout)].concat(),
        dependence::references(&layout),
        installations::records(&layout),
        wildcard,
        [containment::owned_members(&layout), installations::remainder(&layout)].concat(),
    ] {
        graph.add(batch);
    }
    let warnings = layout.warnings(&graph);
    (graph.orderings, warnings)
}

impl<'a> Layout<'a, '_> {
    fn entry(&self, index: usize) -> &'a ScopeEntry {
        &self.scope.entries[index]
    }

    fn entries(&self) -> impl Iterator<Item = (usize, &'a ScopeEntry)> {
        self.ordered.iter().map(|index| (*index, self.entry(*index)))
    }

    fn find(&self, id: &ObjectRef) -> Option<usize> {
        self.scope.index_of(id).filter(|index| is_ordered(&self.nodes[*index]))
    }

    fn is_namespace(&self, index: usize) -> bool {
        self.nodes[index].object.is(NAMESPACE)
    }

    fn is_hook(&self, index: usize) -> bool {
        index >= self.scope.entries.len()
    }

    fn is_holder(&self, index: usize) -> bool {
        !self.is_hook(index) && Holder::of(&self.entry(index).object).is_some()
    }

    /// The role of an entry that is a root itself.
    fn role(&self, index: usize) -> Option<MemberRole> {
        let entry = self.scope.entries.get(index)?;
        entry.root.role.filter(|_| entry.root.id == *entry.id())
    }

    fn ancestors(&self, index: usize) -> BTreeSet<usize> {
        let (mut found, mut open) = (BTreeSet::new(), vec![index]);
        while let Some(next) = open.pop() {
            open.extend(self.owners.get(next).into_iter().flatten().filter(|owner| found.insert(**owner)));
        }
        found
    }

    /// The garbage collector ignores our graph, so an object outlives something only if its top owners do.
    fn with_top_owners(&self, then: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let tops = |index| self.ancestors(index).into_iter().filter(|owner| self.owners[*owner].is_empty());
        then.into_iter().flat_map(|index| tops(index).chain([index])).collect()
    }

    /// One object before others. Its own owners are left out, since they precede it.
    fn outlived_by(&self, first: usize, then: impl IntoIterator<Item = usize>, reason: Reason) -> Ordering {
        let above =
            if self.entry(first).origin == Origin::Descendant { self.ancestors(first) } else { BTreeSet::new() };
        before(
            [first],
            self.with_top_owners(then).into_iter().filter(|next| *next != first && !above.contains(next)),
            reason,
        )
    }

    /// An installation's nodes, and those of the installations inside it, without namespaces.
    fn tree(&self, source: &Source) -> Vec<usize> {
        let (mut seen, mut open, mut nodes) = (HashSet::from_iter([source.clone()]), vec![source.clone()], Vec::new());
        while let Some(source) = open.pop() {
            let own = self.by_source.get(&source).into_iter().flatten().copied();
            let inventory = self.scope.inventories.get(&source);
            let listed = inventory
                .into_iter()
                .flat_map(|inventory| &inventory.members)
                .filter_map(|member| self.find(&member.id));
            let start = nodes.len();
            nodes.extend(own.chain(listed).filter(|index| !self.is_namespace(*index)));
            let held = nodes[start..]
                .iter()
                .filter(|index| self.is_holder(**index))
                .map(|i| Source::Holder(self.entry(*i).id().clone()));
            let parts = inventory.into_iter().flat_map(|inventory| inventory.includes.iter().cloned());
            open.extend(held.chain(parts).filter(|inner| seen.insert(inner.clone())));
        }
        nodes
    }

    /// Nodes together with what the installers among them installed.
    fn with_installed(&self, nodes: &[usize]) -> Vec<usize> {
        let holders = nodes.iter().filter(|index| self.is_holder(**index));
        let installed = holders.flat_map(|index| self.tree(&Source::Holder(self.entry(*index).id().clone())));
        installed.chain(nodes.iter().copied()).collect()
    }

    fn warnings(&self, graph: &Graph) -> Vec<String> {
        let mut pairs: BTreeMap<&Reason, Vec<(usize, usize)>> = BTreeMap::new();
        for skipped in graph
            .skipped
            .iter()
            .filter(|skipped| matches!(skipped.reason.rank(), 2 | 3) && !self.is_hook(skipped.first))
        {
            let (first, above) = (self.entry(skipped.first), self.ancestors(skipped.first));
            let at_risk = skipped.reason == Reason::Controller && first.object.needs_finalizing();
            let matters = |then: &&usize| {
                let other = self.scope.entries.get(**then).filter(|_| **then != skipped.first);
                other.is_some_and(|other| at_risk || (other.root.id != first.root.id && !above.contains(then)))
            };
            // An installer's object precedes its own controller by design.
            if skipped.reason != Reason::InstallerLast && !(skipped.reason.rank() == 2 && self.is_holder(skipped.first))
            {
                pairs
                    .entry(&skipped.reason)
                    .or_default()
                    .extend(skipped.then.iter().filter(matters).map(|then| (skipped.first, *then)));
            }
        }
        let pair =
            |(first, then): &(usize, usize)| format!("{} before {}", self.entry(*first).id(), self.entry(*then).id());
        let warning = |(reason, pairs): (&&Reason, &Vec<_>)| {
            format!(
                "a stronger rule overrides \"{reason}\", so this order is not kept: {}",
                join_truncated(pairs.iter().map(pair), 3)
            )
        };
        pairs.iter().filter(|(_, pairs)| !pairs.is_empty()).map(warning).collect()
    }
}
