//! Counts, for one plan, which nodes have come how far, and so whose turn it is.

use kube_unwind_plan::teardown::plan::{Plan, Until};

pub struct Schedule<'p> {
    plan: &'p Plan,
    reached: Vec<Option<Until>>,
    /// For each node, the orderings in which it is among the first.
    leads: Vec<Vec<usize>>,
    /// For each node, how many orderings still hold it back.
    held_by: Vec<usize>,
    /// For each ordering, how many of its first nodes have not come far enough.
    lagging: Vec<usize>,
    unreleased: usize,
}

impl<'p> Schedule<'p> {
    pub fn new(plan: &'p Plan) -> Self {
        let size = plan.nodes.len();
        let mut leads = vec![Vec::new(); size];
        let mut held_by = vec![0; size];
        for (number, ordering) in plan.orderings.iter().enumerate() {
            for node in &ordering.first {
                leads[*node].push(number);
            }
            for node in &ordering.then {
                held_by[*node] += 1;
            }
        }
        let lagging = plan.orderings.iter().map(|ordering| ordering.first.len()).collect();
        Self { plan, reached: vec![None; size], leads, held_by, lagging, unreleased: size }
    }

    pub fn is_free(&self, node: usize) -> bool {
        self.held_by[node] == 0
    }

    /// Whether the run no longer waits for the node.
    pub fn is_released(&self, node: usize) -> bool {
        self.reached[node] >= Some(Until::Released)
    }

    pub fn are_all_released(&self) -> bool {
        self.unreleased == 0
    }

    /// Returns the nodes whose turn has come because of this.
    pub fn reach(&mut self, node: usize, milestone: Until) -> Vec<usize> {
        let before = self.reached[node];
        self.reached[node] = before.max(Some(milestone));
        let is_passed_now = |until: Until| before < Some(until) && until <= milestone;
        if is_passed_now(Until::Released) {
            self.unreleased -= 1;
        }

        let mut freed = Vec::new();
        for &number in &self.leads[node] {
            let ordering = &self.plan.orderings[number];
            if !is_passed_now(ordering.until) {
                continue;
            }
            self.lagging[number] -= 1;
            if self.lagging[number] > 0 {
                continue;
            }
            for &next in &ordering.then {
                self.held_by[next] -= 1;
                if self.held_by[next] == 0 {
                    freed.push(next);
                }
            }
        }
        freed
    }
}
