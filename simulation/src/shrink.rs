//! Makes a failing scenario as small as it can be.

use crate::scenario::Scenario;

/// Drops one step, flag or part at a time, for as long as `still_fails` holds.
pub fn shrink(scenario: &Scenario, still_fails: impl Fn(&Scenario) -> bool) -> Scenario {
    let mut smallest = scenario.clone();
    while let Some(smaller) = one_smaller(&smallest).into_iter().find(&still_fails) {
        smallest = smaller;
    }
    smallest
}

fn one_smaller(scenario: &Scenario) -> Vec<Scenario> {
    let mut candidates = Vec::new();
    for schedule in without_one(&scenario.schedule) {
        candidates.push(Scenario { schedule, ..scenario.clone() });
    }
    for flags in without_one(&scenario.flags) {
        candidates.push(Scenario { flags, ..scenario.clone() });
    }
    for parts in without_one(&scenario.parts) {
        candidates.push(Scenario { parts, ..scenario.clone() });
    }

    candidates.retain(Scenario::is_complete);
    candidates
}

fn without_one<T: Clone>(items: &[T]) -> Vec<Vec<T>> {
    (0..items.len()).map(|index| [&items[..index], &items[index + 1..]].concat()).collect()
}
