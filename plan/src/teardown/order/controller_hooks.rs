//! Orderings for delete hooks that only an installer's controller can run, which it does while its object terminates.

use std::collections::BTreeSet;

use crate::installers;
use crate::k8s::kinds::NAMESPACE;
use crate::model::inventory::HookPhase;
use crate::model::origin::Origin;
use crate::model::target::Source;
use crate::teardown::order::layout::Layout;
use crate::teardown::order::{Edge, before};

pub(super) fn edges(layout: &Layout) -> Vec<Edge> {
    if layout.scope.context.options.no_hooks {
        return Vec::new();
    }

    let mut edges = Vec::new();
    for (source, inventory) in &layout.scope.inventories {
        let Some(index) = layout.find_installer_object(source) else { continue };
        let object = &layout.nodes[index].object;
        let finalization = installers::Finalization::of(object);
        let has_pre_delete = finalization.runs_hooks(HookPhase::PreDelete);
        if !has_pre_delete && !finalization.runs_hooks(HookPhase::PostDelete) {
            continue;
        }

        // The hooks are not known before they run. They are expected in the namespaces of the members.
        let namespaces: BTreeSet<&str> = inventory.members.iter().map(|member| member.id.ns()).collect();
        let mut later = if has_pre_delete { layout.installation(source) } else { Vec::new() };
        for (other, node) in layout.objects() {
            let id = &node.object.id;
            let is_their_namespace = id.is(NAMESPACE) && namespaces.contains(&*id.name);
            let is_beside_them = id.namespace.is_some() && namespaces.contains(id.ns());
            let may_be_needed = if has_pre_delete {
                // Other installations have an order of their own.
                node.origin == Origin::Contents && installers::of_object(&node.object).is_none()
            } else {
                installers::is_post_delete_hook(&node.object)
            };
            if is_their_namespace || (is_beside_them && may_be_needed) {
                later.push(other);
            }
        }

        later.sort_unstable();
        later.dedup();
        later.retain(|other| *other != index && layout.nodes[*other].is_deletion());
        edges.push(before([index], later));

        if finalization.needs_cascade() {
            edges.push(before(detachments_in(layout, source), [index]));
        }
    }
    edges
}

/// What is kept has to be detached from its owners before a cascade deletes those.
fn detachments_in(layout: &Layout, source: &Source) -> Vec<usize> {
    let mut edits = Vec::new();
    for (index, node) in layout.nodes.iter().enumerate() {
        if node.source() == source && node.detaches() {
            edits.push(index);
        }
    }
    edits
}
