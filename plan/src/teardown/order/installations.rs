//! Orderings that come from how installers work: their objects, hooks and records.

use super::dependence::standing_for;
use super::{Layout, before};
use crate::analysis::controllers::Controller;
use crate::analysis::rbac::Fit;
use crate::analysis::webhooks;
use crate::installers::Holder;
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{API_SERVICE, NAMESPACE};
use crate::model::inventory::{HookPhase, MemberRole};
use crate::model::target::Source;
use crate::teardown::edit::Edit;
use crate::teardown::plan::{Action, Ordering, Origin, Reason};

/// Rank 1: an installer's object goes before its controller, even where the controller is its own member.
pub(super) fn controllers(layout: &Layout) -> Vec<Ordering> {
    let controllers = &layout.scope.context.controllers;
    let mut orderings = Vec::new();
    for (index, entry) in layout.entries() {
        let Some(holder) = Holder::of(&entry.object).filter(|_| entry.id().kind.is_custom()) else { continue };
        let likelihood = |controller: &Controller| {
            let labelled = controller.workload.labels.has("app.kubernetes.io/part-of", holder.installer());
            (controller.writes, labelled, controller.fit == Fit::Named)
        };
        let candidates = controllers.of(entry.id());
        let best = candidates.iter().map(likelihood).max();
        let mut then = Vec::new();
        for Controller { workload, .. } in candidates.iter().filter(|candidate| Some(likelihood(candidate)) == best) {
            then.extend(standing_for(layout, workload));
            then.extend(controllers.needs(workload).iter().filter_map(|need| layout.find(need)));
        }
        orderings.push(layout.outlived_by(index, then, Reason::InstallerObject));
    }
    for (index, node) in layout.nodes.iter().enumerate() {
        let unmarks =
            matches!(&node.action, Action::Edit(edits) if edits.iter().any(|edit| matches!(edit, Edit::Unmark { .. })));
        if let (true, Source::Holder(holder)) = (unmarks, &node.source) {
            orderings.push(before([index], layout.find(holder), Reason::Detached));
        }
    }
    orderings
}

/// Rank 1: pre-delete hooks, the members, post-delete hooks, and then what Helm itself would have left for those.
pub(super) fn hooks(layout: &Layout) -> Vec<Ordering> {
    let mut orderings = Vec::new();
    for (index, node) in layout.nodes.iter().enumerate() {
        let Action::Hooks(run) = &node.action else { continue };
        let others = layout.tree(&node.source).into_iter().filter(|other| *other != index);
        let is_later = |other: &usize| match &layout.nodes[*other].action {
            _ if run.phase == HookPhase::PreDelete => true,
            Action::Hooks(_) => false,
            _ => matches!(
                layout.entry(*other).root.role,
                Some(MemberRole::HookLeftover | MemberRole::LeftCrd | MemberRole::Record)
            ),
        };
        let (later, earlier): (Vec<usize>, Vec<usize>) = others.partition(is_later);
        let homes = run.hooks.iter().filter_map(|hook| layout.find(&ObjectRef::new(NAMESPACE, "", hook.id.ns())));
        orderings.push(before([index], later.into_iter().chain(homes), Reason::Hooks));
        orderings.push(before(earlier, [index], Reason::Hooks));
    }
    orderings
}

/// An installer's record and its own object go after its members, as far as nothing stronger says otherwise.
pub(super) fn records(layout: &Layout) -> Vec<Ordering> {
    let mut orderings = Vec::new();
    for source in
        layout.scope.inventories.keys().filter(|source| matches!(source, Source::Installed { .. } | Source::Holder(_)))
    {
        let own = layout.by_source.get(source).map_or(&[][..], Vec::as_slice);
        let with_role =
            |role| own.iter().copied().filter(|index| layout.role(*index) == Some(role)).collect::<Vec<_>>();
        let (records, remnants) = (with_role(MemberRole::Record), with_role(MemberRole::ControllerOwnedRecord));
        let holder = if let Source::Holder(id) = source { layout.find(id) } else { None };
        let mut members = layout.tree(source);
        members.retain(|index| Some(*index) != holder && !records.contains(index) && !remnants.contains(index));
        orderings.push(before(members.clone(), records.clone(), Reason::RecordLast));
        // The newest record is the one that counts, so an interrupted run must still find it.
        if let Some((newest, older)) = records.split_last() {
            orderings.push(before(older.iter().copied(), [*newest], Reason::RecordLast));
        }
        orderings.push(before(members.into_iter().chain(records), holder, Reason::Installed));
        orderings.push(before(holder, remnants, Reason::RecordLast));
    }
    orderings
}

/// Rank 6: what runs, and what is being finalized, may read anything that was installed with it.
pub(super) fn remainder(layout: &Layout) -> Vec<Ordering> {
    let ordering = |nodes: &Vec<usize>| {
        let takes_part =
            |index: &usize| !layout.is_hook(*index) && !layout.is_holder(*index) && !layout.is_namespace(*index);
        let is_active = |index: &usize| {
            layout.entry(*index).object.workload().is_some() || layout.entry(*index).object.needs_finalizing()
        };
        let (mut active, rest): (Vec<usize>, Vec<usize>) =
            nodes.iter().copied().filter(takes_part).partition(is_active);
        active.retain(|index| layout.role(*index) != Some(MemberRole::ControllerOwnedRecord));
        let may_wait = |index: &usize| {
            let entry = layout.entry(*index);
            let is_called = webhooks::is_webhook(&entry.object) || entry.object.is(API_SERVICE);
            !is_called
                && !matches!(entry.origin, Origin::Descendant | Origin::Companion | Origin::Volume | Origin::Reclaimed)
        };
        before(active, rest.into_iter().filter(may_wait), Reason::Installation)
    };
    layout.by_source.values().map(ordering).collect()
}
