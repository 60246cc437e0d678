//! Tells a destroy from a refactor, by what else the same plan does.
//!
//! Terraform asks about each resource separately, in any order, and never says why it destroys one. But it starts one
//! process for each plan and each apply, so this process sees both halves of a rename, and can refuse the second.

use std::collections::BTreeSet;

/// What a teardown deletes, as far as that is known without a cluster.
#[derive(Clone, Debug)]
pub enum Targets {
    Keys(BTreeSet<String>),
    WholeCluster,
    NotKnownYet,
}

impl Targets {
    fn may_overlap(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Keys(ours), Self::Keys(theirs)) => !ours.is_disjoint(theirs),
            _ => true,
        }
    }

    fn names_all_of(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Keys(ours), Self::Keys(theirs)) => ours.is_superset(theirs),
            (Self::WholeCluster, Self::WholeCluster) => true,
            _ => false,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    Create,
    /// It is updated, or left as it is.
    Keep,
    Destroy,
}

#[derive(Debug, PartialEq)]
pub enum Conflict {
    CreatedAndDestroyed,
    /// A `create_before_destroy` that was cut off leaves this, and so does a rename in two steps.
    KeptAndDestroyed,
}

/// The teardowns that this process has planned.
#[derive(Default)]
pub struct Changes(Vec<(Action, Targets)>);

impl Changes {
    pub fn add(&mut self, action: Action, targets: Targets) -> Result<(), Conflict> {
        let new = (action, targets);
        let found = self.0.iter().find_map(|earlier| conflict(earlier, &new).or_else(|| conflict(&new, earlier)));
        self.0.push(new);
        found.map_or(Ok(()), Err)
    }
}

fn conflict(one: &(Action, Targets), other: &(Action, Targets)) -> Option<Conflict> {
    let (Action::Destroy, destroyed) = one else { return None };
    match other {
        (Action::Create, created) if created.may_overlap(destroyed) => Some(Conflict::CreatedAndDestroyed),
        (Action::Keep, kept) if kept.names_all_of(destroyed) => Some(Conflict::KeptAndDestroyed),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use kube_unwind::target_key;
    use rstest::rstest;

    use super::Action::{Create, Destroy, Keep};
    use super::Conflict::{CreatedAndDestroyed, KeptAndDestroyed};
    use super::*;

    fn named(words: &str) -> Targets {
        Targets::Keys(words.split(' ').map(|word| target_key(word, "default").unwrap()).collect())
    }

    #[rstest]
    #[case::renamed(Create, named("shop helm:db"), Some(CreatedAndDestroyed))]
    #[case::split(Create, named("helm:db helm:other"), Some(CreatedAndDestroyed))]
    #[case::with_its_namespace(Create, named("unwind:default/shop"), Some(CreatedAndDestroyed))]
    #[case::with_another_word_for_the_kind(Create, named("ns/media"), Some(CreatedAndDestroyed))]
    #[case::with_a_namespace_that_means_nothing(Create, Targets::Keys([target_key("namespace/media", "media").unwrap()].into()), Some(CreatedAndDestroyed))]
    #[case::widened(Create, Targets::WholeCluster, Some(CreatedAndDestroyed))]
    #[case::unknown(Create, Targets::NotKnownYet, Some(CreatedAndDestroyed))]
    #[case::another_preview(Create, named("helm:pr-2/db namespace/pr-2"), None)]
    #[case::merged(Keep, named("shop helm:db namespace/media more"), Some(KeptAndDestroyed))]
    #[case::one_shared_target(Keep, named("helm:db"), None)]
    #[case::the_cluster_stays(Keep, Targets::WholeCluster, None)]
    #[case::both_destroyed(Destroy, named("shop helm:db namespace/media"), None)]
    fn the_order_of_the_calls_does_not_matter(
        #[case] action: Action,
        #[case] targets: Targets,
        #[case] expected: Option<Conflict>,
    ) {
        let destroyed = (Destroy, named("shop helm:db namespace/media"));
        let other = (action, targets);

        for [first, second] in [[destroyed.clone(), other.clone()], [other, destroyed]] {
            let mut changes = Changes::default();
            assert_eq!(changes.add(first.0, first.1), Ok(()));
            assert_eq!(changes.add(second.0, second.1).err(), expected);
        }
    }
}
