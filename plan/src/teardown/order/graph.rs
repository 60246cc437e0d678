//! Adds orderings strongest first, and leaves out exactly the single edges that would close a cycle.

use foldhash::HashSet;
use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use crate::teardown::plan::{Ordering, Reason};

/// Steps of search after which the remaining contested orderings are left out whole, to keep planning linear.
const SEARCH_BUDGET: usize = 50_000_000;

pub struct Skipped {
    pub first: usize,
    pub then: Vec<usize>,
    pub reason: Reason,
}

/// The first vertices are the plan's nodes. Each ordering adds one more, between its two sides.
pub struct Graph {
    nodes: usize,
    successors: Vec<Vec<usize>>,
    predecessors: Vec<Vec<usize>>,
    searched: usize,
    pub orderings: Vec<Ordering>,
    pub skipped: Vec<Skipped>,
}

impl Graph {
    pub fn new(nodes: usize) -> Self {
        let (successors, predecessors) = (vec![Vec::new(); nodes], vec![Vec::new(); nodes]);
        Self { nodes, successors, predecessors, searched: 0, orderings: Vec::new(), skipped: Vec::new() }
    }

    /// Within one batch, earlier orderings win.
    pub fn add(&mut self, mut batch: Vec<Ordering>) {
        for ordering in &mut batch {
            for side in [&mut ordering.first, &mut ordering.then] {
                side.sort_unstable();
                side.dedup();
            }
        }
        batch.retain(|ordering| !ordering.first.is_empty() && !ordering.then.is_empty());
        if batch.is_empty() {
            return;
        }
        let mut component = self.components(&batch);
        let hubs = component.split_off(self.successors.len());
        let mut contested = Vec::new();
        for (ordering, hub) in batch.into_iter().zip(hubs) {
            if ordering.then.iter().any(|node| component[*node] == hub) {
                contested.push((ordering, hub));
            } else {
                component.push(hub);
                self.link(ordering);
            }
        }
        for (ordering, hub) in contested {
            self.split(&ordering, hub, &mut component);
        }
    }

    /// The strongly connected component of each vertex, were the whole batch added.
    fn components(&self, batch: &[Ordering]) -> Vec<usize> {
        let mut graph = DiGraph::<(), ()>::new();
        let size = self.successors.len() + batch.len();
        (0..size).for_each(|_| _ = graph.add_node(()));
        for (hub, ordering) in (self.nodes..).zip(self.orderings.iter().chain(batch)) {
            let edges =
                ordering.first.iter().map(|node| (*node, hub)).chain(ordering.then.iter().map(|node| (hub, *node)));
            edges.for_each(|(from, to)| _ = graph.add_edge(NodeIndex::new(from), NodeIndex::new(to), ()));
        }
        let mut component = vec![0; size];
        for (number, vertices) in kosaraju_scc(&graph).into_iter().enumerate() {
            vertices.into_iter().for_each(|vertex| component[vertex.index()] = number);
        }
        component
    }

    /// Any cycle lies within one component, so only the pairs inside it need a search.
    fn split(&mut self, ordering: &Ordering, knot: usize, component: &mut Vec<usize>) {
        let inside = |side: &[usize]| side.iter().partition::<Vec<usize>, _>(|node| component[**node] == knot);
        let ((first_in, first_out), (then_in, then_out)) = (inside(&ordering.first), inside(&ordering.then));
        let link = |graph: &mut Self, component: &mut Vec<usize>, first: Vec<usize>, then: Vec<usize>| {
            if !first.is_empty() && !then.is_empty() {
                component.push(knot);
                graph.link(Ordering { first, then, reason: ordering.reason.clone(), until: ordering.until });
            }
        };
        let (reason, is_free) = (&ordering.reason, |reached: &Option<HashSet<usize>>, node: &usize| {
            reached.as_ref().is_some_and(|reached| !reached.contains(node))
        });
        let after = self.reach(&then_in, true, knot, component);
        let (mut free, first_in): (Vec<usize>, Vec<usize>) =
            first_in.into_iter().partition(|node| is_free(&after, node));
        free.extend(first_out);
        link(self, component, free, ordering.then.clone());
        let before = self.reach(&first_in, false, knot, component);
        let (mut free, then_in): (Vec<usize>, Vec<usize>) =
            then_in.into_iter().partition(|node| is_free(&before, node));
        free.extend(then_out);
        link(self, component, first_in.clone(), free);
        if first_in.len() <= then_in.len() {
            for first in first_in {
                let before = self.reach(&[first], false, knot, component);
                let (then, skipped) = then_in.iter().partition::<Vec<usize>, _>(|node| is_free(&before, node));
                self.skipped.push(Skipped { first, then: skipped, reason: reason.clone() });
                link(self, component, vec![first], then);
            }
        } else {
            for then in then_in {
                let after = self.reach(&[then], true, knot, component);
                let (first, skipped) = first_in.iter().partition::<Vec<usize>, _>(|node| is_free(&after, node));
                self.skipped.extend(skipped.into_iter().map(|first| Skipped {
                    first,
                    then: vec![then],
                    reason: reason.clone(),
                }));
                link(self, component, first, vec![then]);
            }
        }
    }

    fn reach(&mut self, from: &[usize], forwards: bool, knot: usize, component: &[usize]) -> Option<HashSet<usize>> {
        let edges = if forwards { &self.successors } else { &self.predecessors };
        let (mut reached, mut open): (HashSet<_>, _) = (from.iter().copied().collect(), from.to_vec());
        while let Some(vertex) = open.pop() {
            self.searched += edges[vertex].len();
            if self.searched > SEARCH_BUDGET {
                return None;
            }
            open.extend(edges[vertex].iter().filter(|next| component[**next] == knot && reached.insert(**next)));
        }
        Some(reached)
    }

    fn link(&mut self, ordering: Ordering) {
        let hub = self.successors.len();
        ordering.first.iter().for_each(|node| self.successors[*node].push(hub));
        ordering.then.iter().for_each(|node| self.predecessors[*node].push(hub));
        self.successors.push(ordering.then.clone());
        self.predecessors.push(ordering.first.clone());
        self.orderings.push(ordering);
    }
}

/// For each node, the length of the longest chain of orderings before it.
pub fn waves(nodes: usize, orderings: &[Ordering]) -> Vec<usize> {
    let (mut waiting, mut leads_to) = (vec![0; nodes], vec![Vec::new(); nodes]);
    for (index, ordering) in orderings.iter().enumerate() {
        ordering.first.iter().for_each(|node| leads_to[*node].push(index));
        ordering.then.iter().for_each(|node| waiting[*node] += 1);
    }
    let mut hubs: Vec<_> = orderings.iter().map(|ordering| (ordering.first.len(), 0)).collect();
    let (mut wave, mut ready) = (vec![0; nodes], (0..nodes).filter(|node| waiting[*node] == 0).collect::<Vec<_>>());
    while let Some(node) = ready.pop() {
        for index in &leads_to[node] {
            let (left, latest) = &mut hubs[*index];
            (*left, *latest) = (*left - 1, wave[node].max(*latest));
            for next in orderings[*index].then.iter().filter(|_| *left == 0) {
                wave[*next] = wave[*next].max(*latest + 1);
                waiting[*next] -= 1;
                ready.extend((waiting[*next] == 0).then_some(*next));
            }
        }
    }
    wave
}
