//! The depth of each node in a graph whose edges lead from one set of nodes to another.

/// Every node of `first` comes before every node of `then`.
#[derive(Clone, Copy)]
pub struct Precedence<'a> {
    pub first: &'a [usize],
    pub then: &'a [usize],
}

/// For each node, the length of the longest chain of precedences before it. A cycle leaves its nodes too shallow.
pub fn depths(nodes: usize, precedences: &[Precedence]) -> Vec<usize> {
    let mut leads = vec![Vec::new(); nodes];
    let mut unmet = vec![0; nodes];
    for (index, precedence) in precedences.iter().enumerate() {
        for node in precedence.first {
            leads[*node].push(index);
        }
        for node in precedence.then {
            unmet[*node] += 1;
        }
    }

    let mut depths = vec![0; nodes];
    let mut unvisited_first: Vec<usize> = precedences.iter().map(|precedence| precedence.first.len()).collect();
    let mut deepest_first = vec![0; precedences.len()];
    let mut ready: Vec<usize> = (0..nodes).filter(|node| unmet[*node] == 0).collect();
    while let Some(node) = ready.pop() {
        for &index in &leads[node] {
            unvisited_first[index] -= 1;
            deepest_first[index] = deepest_first[index].max(depths[node]);
            if unvisited_first[index] > 0 {
                continue;
            }
            for &next in precedences[index].then {
                depths[next] = depths[next].max(deepest_first[index] + 1);
                unmet[next] -= 1;
                if unmet[next] == 0 {
                    ready.push(next);
                }
            }
        }
    }
    depths
}
