//! Adds orderings strongest first, and leaves out exactly the single edges that would close a cycle.

use foldhash::HashSet;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::teardown::plan::{Ordering, Reason};

/// Steps of search after which the remaining contested orderings are left out whole, to keep planning linear.
const SEARCH_BUDGET: usize = 50_000_000;

/// The rank of the rules that are only precautions.
const WEAKEST: u8 = 6;

/// Edges that were left out.
pub struct Skipped {
    pub first: usize,
    pub then: Vec<usize>,
    pub reason: &'static Reason,
}

#[derive(Clone, Copy)]
enum Direction {
    Successors,
    Predecessors,
}

/// Some nodes, split by whether an edge to or from them would close a cycle.
#[derive(Default)]
struct Split {
    safe: Vec<usize>,
    cyclic: Vec<usize>,
}

/// The first vertices are the plan's nodes. Each ordering adds one more, a hub between its two sides.
pub struct Acyclic {
    successors: Vec<Vec<usize>>,
    predecessors: Vec<Vec<usize>>,
    /// The strongly connected component that each vertex would be in, if the current batch were added whole.
    component: Vec<usize>,
    searched: usize,
    pub orderings: Vec<Ordering>,
    pub skipped: Vec<Skipped>,
}

impl Acyclic {
    pub fn new(nodes: usize) -> Self {
        Self {
            successors: vec![Vec::new(); nodes],
            predecessors: vec![Vec::new(); nodes],
            component: Vec::new(),
            searched: 0,
            orderings: Vec::new(),
            skipped: Vec::new(),
        }
    }

    /// Within one batch, earlier orderings win.
    pub fn add(&mut self, mut batch: Vec<Ordering>) {
        batch.retain(|ordering| !ordering.first.is_empty() && !ordering.then.is_empty());
        if batch.is_empty() {
            return;
        }
        for ordering in &mut batch {
            for side in [&mut ordering.first, &mut ordering.then] {
                side.sort_unstable();
                side.dedup();
            }
        }

        self.component = self.components_with(&batch);
        let hub_components = self.component.split_off(self.successors.len());
        let mut contested = Vec::new();
        for (ordering, component) in batch.into_iter().zip(hub_components) {
            if ordering.then.iter().any(|node| self.component[*node] == component) {
                contested.push((ordering, component));
            } else {
                self.link(ordering, component);
            }
        }
        for (ordering, component) in contested {
            self.add_acyclic_part(&ordering, component);
        }
    }

    fn components_with(&self, batch: &[Ordering]) -> Vec<usize> {
        let vertices = self.successors.len() + batch.len();
        let mut graph = DiGraph::<(), ()>::new();
        for _ in 0..vertices {
            graph.add_node(());
        }
        let first_hub = self.successors.len() - self.orderings.len();
        for (hub, ordering) in (first_hub..).zip(self.orderings.iter().chain(batch)) {
            for first in &ordering.first {
                graph.add_edge(NodeIndex::new(*first), NodeIndex::new(hub), ());
            }
            for then in &ordering.then {
                graph.add_edge(NodeIndex::new(hub), NodeIndex::new(*then), ());
            }
        }

        let mut component = vec![0; vertices];
        for (number, members) in kosaraju_scc(&graph).into_iter().enumerate() {
            for vertex in members {
                component[vertex.index()] = number;
            }
        }
        component
    }

    /// Links in bulk the nodes that cannot be on a cycle, and then goes through the smaller side of the rest one by one.
    fn add_acyclic_part(&mut self, ordering: &Ordering, component: usize) {
        let first = self.split(&ordering.first, &ordering.then, Direction::Successors, component);
        self.link_part(ordering, first.safe, ordering.then.clone(), component);
        let then = self.split(&ordering.then, &first.cyclic, Direction::Predecessors, component);
        self.link_part(ordering, first.cyclic.clone(), then.safe, component);

        // Part of a mere precaution would string out objects that could be deleted side by side.
        if ordering.reason.rank == WEAKEST {
            return;
        }

        if first.cyclic.len() <= then.cyclic.len() {
            for node in first.cyclic {
                let later = self.split(&then.cyclic, &[node], Direction::Predecessors, component);
                self.skipped.push(Skipped { first: node, then: later.cyclic, reason: ordering.reason });
                self.link_part(ordering, vec![node], later.safe, component);
            }
            return;
        }
        for node in then.cyclic {
            let earlier = self.split(&first.cyclic, &[node], Direction::Successors, component);
            for first in earlier.cyclic {
                self.skipped.push(Skipped { first, then: vec![node], reason: ordering.reason });
            }
            self.link_part(ordering, earlier.safe, vec![node], component);
        }
    }

    /// Splits `candidates` by whether they can be reached from `from`. Any cycle lies within one component.
    fn split(&mut self, candidates: &[usize], from: &[usize], direction: Direction, component: usize) -> Split {
        let reached = self.reach(from, direction, component);
        let mut split = Split::default();
        for &node in candidates {
            let may_be_reached = reached.as_ref().is_none_or(|reached| reached.contains(&node));
            if self.component[node] == component && may_be_reached {
                split.cyclic.push(node);
            } else {
                split.safe.push(node);
            }
        }
        split
    }

    /// `None` once the search budget is spent.
    fn reach(&mut self, from: &[usize], direction: Direction, component: usize) -> Option<HashSet<usize>> {
        let edges = match direction {
            Direction::Successors => &self.successors,
            Direction::Predecessors => &self.predecessors,
        };
        let mut unvisited: Vec<usize> =
            from.iter().copied().filter(|node| self.component[*node] == component).collect();
        let mut reached: HashSet<usize> = unvisited.iter().copied().collect();
        while let Some(vertex) = unvisited.pop() {
            self.searched += edges[vertex].len();
            if self.searched > SEARCH_BUDGET {
                return None;
            }
            for &next in &edges[vertex] {
                if self.component[next] == component && reached.insert(next) {
                    unvisited.push(next);
                }
            }
        }
        Some(reached)
    }

    fn link_part(&mut self, whole: &Ordering, first: Vec<usize>, then: Vec<usize>, component: usize) {
        if !first.is_empty() && !then.is_empty() {
            let detail = whole.detail.clone();
            self.link(Ordering { first, then, reason: whole.reason, detail, until: whole.until }, component);
        }
    }

    fn link(&mut self, ordering: Ordering, component: usize) {
        let hub = self.successors.len();
        for first in &ordering.first {
            self.successors[*first].push(hub);
        }
        for then in &ordering.then {
            self.predecessors[*then].push(hub);
        }
        self.successors.push(ordering.then.clone());
        self.predecessors.push(ordering.first.clone());
        self.component.push(component);
        self.orderings.push(ordering);
    }
}
