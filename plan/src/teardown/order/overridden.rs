//! Warns of the orderings that a stronger rule has overridden, where that may matter.

use std::collections::BTreeMap;

use super::acyclic::Skipped;
use super::layout::Layout;
use super::rules::{IfOverridden, Rule};
use crate::model::warning::{OrderedPair, Warning};

pub(super) fn warnings(layout: &Layout, skipped: &[Skipped]) -> Vec<Warning> {
    let mut by_reason: BTreeMap<(u8, &'static str), Vec<OrderedPair>> = BTreeMap::new();
    for skipped in skipped {
        for then in worth_a_warning(layout, skipped) {
            let pair =
                OrderedPair { first: layout.object(skipped.first).id.clone(), then: layout.object(then).id.clone() };
            by_reason.entry((skipped.reason.rank, skipped.reason.text)).or_default().push(pair);
        }
    }
    by_reason.into_iter().map(|((_, reason), pairs)| Warning::OrderOverridden { reason, pairs }).collect()
}

fn worth_a_warning(layout: &Layout, skipped: &Skipped) -> Vec<usize> {
    let policy = Rule::of(skipped.reason).if_overridden;
    let is_by_design =
        policy == IfOverridden::WarnExceptForInstallerObjects && layout.is_installer_object(skipped.first);
    if policy == IfOverridden::Silent || is_by_design || layout.is_hook(skipped.first) {
        return Vec::new();
    }

    let mut then = skipped.then.clone();
    then.retain(|other| *other != skipped.first && !layout.is_hook(*other));

    let first = &layout.nodes[skipped.first];
    let risks_a_finalizer = policy == IfOverridden::WarnOfAnyFinalizer && first.object.needs_finalizing();
    if !risks_a_finalizer {
        // Within one tree of owners, the order follows the owner references, which surprises nobody.
        let ancestors = layout.ancestors(skipped.first);
        then.retain(|other| layout.nodes[*other].root.id != first.root.id && !ancestors.contains(other));
    }
    then
}
