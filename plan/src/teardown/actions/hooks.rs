//! The delete hooks that are still to be run.

use std::sync::Arc;

use foldhash::HashSet;

use crate::k8s::object::Object;
use crate::model::inventory::{HookRun, Inventory, MemberRole};
use crate::model::keep::KeepReason;
use crate::model::origin::{Origin, Root};
use crate::model::policy::Policy;
use crate::model::target::Source;
use crate::model::warning::Warning;
use crate::teardown::plan::{Action, Node, QUIET_PERIOD};
use crate::teardown::scope::Scope;

#[derive(Default)]
pub(super) struct Hooks {
    pub nodes: Vec<Node>,
    pub skipped: Vec<Warning>,
}

pub(super) fn plan(scope: &Scope) -> Hooks {
    let already_run = &scope.context.progress.journal.hooks_run;
    let mut hooks = Hooks::default();
    // Two inventories can lead to one record, as a HelmRelease and its Helm release do.
    let mut planned = HashSet::default();
    for (source, inventory) in scope.inventories.iter().filter(|(_, inventory)| !is_kept_whole(scope, inventory)) {
        for run in inventory.hooks.iter().filter(|run| !already_run.contains(&run.id)) {
            if scope.context.options.no_hooks {
                hooks.skipped.push(Warning::HooksSkipped { source: source.clone(), phase: run.id.phase });
            } else if planned.insert(&run.id) {
                hooks.nodes.push(node(run, source));
            }
        }
    }
    hooks
}

/// Its namespace may be marked to keep during the run. A post-delete hook would then clean up under a live release.
fn is_kept_whole(scope: &Scope, inventory: &Inventory) -> bool {
    let mut records = inventory.members.iter().filter(|member| member.role == MemberRole::Record);
    records
        .any(|record| scope.kept.get(&record.id).is_some_and(|kept| matches!(kept.reason, KeepReason::FollowsKept(_))))
}

fn node(run: &HookRun, source: &Source) -> Node {
    let id = &run.hooks[0].id;
    let root = Root { id: id.clone(), source: source.clone(), policy: Policy::default(), role: None };
    let placeholder = Arc::new(Object::placeholder(id, None));
    let mut node = Node::new(&placeholder, Action::Hooks(run.clone()), Origin::Member, &Arc::new(root));
    node.quiet_period = QUIET_PERIOD;
    node
}
