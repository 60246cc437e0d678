//! What a later plan may add without asking again.

use std::collections::BTreeSet;

use super::Approval;
use crate::installers;
use crate::k8s::identity::ObjectRef;
use crate::model::origin::Origin;
use crate::model::progress::Progress;
use crate::model::target::Source;
use crate::teardown::plan::{Action, Node, Note, Plan};

enum Verdict {
    /// It counts as approved from now on, and so do its descendants.
    Approved,
    /// It is covered as it is now. It may still gain a finalizer or data, so each plan decides again.
    Harmless,
    Newcomer,
}

pub(super) fn newcomers(approval: &mut Approval, plan: &Plan, progress: &Progress) -> Vec<ObjectRef> {
    let installations = continuing_installations(approval, plan, progress);

    // An owner is in the plan before its children are.
    let mut newcomers = Vec::new();
    for node in &plan.nodes {
        if let Action::Hooks(run) = &node.action {
            let ids = run.hooks.iter().map(|hook| &hook.id);
            newcomers.extend(ids.filter(|id| !approval.names.contains(id) && !plan.empties_cluster()).cloned());
            continue;
        }
        if !node.is_deletion() {
            continue;
        }
        if approval.objects.contains(&node.object.uid) {
            if node.may_destroy() && !approval.destructive.contains(&node.object.uid) && !node.object.terminating {
                newcomers.push(node.object.id.clone());
            }
            continue;
        }

        match judge(approval, &installations, node, progress) {
            Verdict::Approved => approval.add_deletion(node),
            Verdict::Harmless => {}
            // Whatever appears in a cluster that is emptied is covered, unless the user was told that it is kept.
            Verdict::Newcomer if plan.empties_cluster() && !approval.kept.contains(&node.object.id) => {
                approval.add_deletion(node);
            }
            Verdict::Newcomer => newcomers.push(node.object.id.clone()),
        }
    }
    newcomers.sort();
    newcomers.dedup();
    newcomers
}

/// The installations whose new members are covered.
fn continuing_installations(approval: &Approval, plan: &Plan, progress: &Progress) -> BTreeSet<Source> {
    let mut installations = approval.components.clone();
    for source in &approval.installations {
        // If all that was shown is gone before we have begun, somebody has installed anew under the same name.
        let is_shown = |node: &Node| approval.objects.contains(&node.object.uid) && node.source() == source;
        let is_same = progress.has_begun || plan.nodes.iter().any(is_shown);
        if is_same && !matches!(source, Source::Object(_) | Source::Manifests(_)) {
            installations.insert(source.clone());
        }
    }
    installations
}

fn judge(approval: &Approval, installations: &BTreeSet<Source>, node: &Node, progress: &Progress) -> Verdict {
    let object = &node.object;
    if approval.kept.contains(&object.id) && !object.terminating {
        return Verdict::Newcomer;
    }

    let is_approved_child = object.owners.iter().any(|owner| approval.objects.contains(&owner.uid));
    let has_come_back = progress.deleted.contains(&object.id);
    if has_come_back || approval.names.contains(&object.id) || (node.origin == Origin::Descendant && is_approved_child)
    {
        return Verdict::Approved;
    }
    // Somebody else has deleted it, and the run only waits.
    if object.terminating && !node.notes.contains(&Note::IsResumed) {
        return Verdict::Harmless;
    }

    let is_harmless = match node.origin {
        // These follow another object, which is checked itself.
        Origin::Companion | Origin::Reclaimed | Origin::Housekeeping => true,
        Origin::Descendant => is_replaceable(node),
        Origin::Member => is_replaceable(node) && installations.contains(node.source()),
        Origin::Contents => node.is_doomed || (is_replaceable(node) && !installers::is_part_of_an_installation(object)),
        Origin::TemplatePvc | Origin::Dependent | Origin::AlreadyTerminating | Origin::Kept => false,
    };
    if is_harmless { Verdict::Harmless } else { Verdict::Newcomer }
}

/// Whether it holds no data, and stands for neither an external resource nor an installation.
fn is_replaceable(node: &Node) -> bool {
    // Every note is about data or an external resource.
    node.notes.is_empty() && installers::of_object(&node.object).is_none()
}
