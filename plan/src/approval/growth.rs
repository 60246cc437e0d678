//! What a later plan may add without asking again.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use super::Approval;
use crate::installers;
use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::kinds::{CRD, NAMESPACE};
use crate::model::inventory::MemberRole;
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
    // Controllers create objects while they are being removed. Before that, what is new is somebody's new work.
    let is_emptying = plan.empties_cluster() && progress.has_begun;
    let mut newcomers = new_risks(approval, plan, progress);

    // An owner is in the plan before its children are.
    for node in &plan.nodes {
        if let Action::Hooks(run) = &node.action {
            let ids = run.hooks.iter().map(|hook| &hook.id);
            newcomers.extend(ids.filter(|id| !approval.names.contains(id) && !is_emptying).cloned());
        }
        if !node.is_deletion() || approval.objects.contains(&node.object.uid) {
            continue;
        }

        let was_shown_as_kept = approval.kept.contains(&node.object.id) || approval.shared.contains(&node.object.uid);
        match judge(approval, &installations, node, progress) {
            Verdict::Harmless => {}
            Verdict::Newcomer if !is_emptying || was_shown_as_kept => newcomers.push(node.object.id.clone()),
            Verdict::Approved | Verdict::Newcomer => {
                approval.objects.insert(node.object.uid.clone());
            }
        }
    }

    newcomers.sort();
    newcomers.dedup();
    newcomers
}

/// The objects whose deletion would destroy something that the user was not shown, and that stopping can still save.
fn new_risks(approval: &Approval, plan: &Plan, progress: &Progress) -> Vec<ObjectRef> {
    // Any finalizer may stand for something, and controllers add theirs at any time. That alone is no news.
    let known = plan.risks().filter(|risk| !risk.is_guess());
    let risky: HashSet<&Uid> = known.map(|risk| &risk.uid).filter(|uid| !approval.destructive.contains(uid)).collect();
    if risky.is_empty() {
        return Vec::new();
    }

    let standing: HashSet<&Uid> =
        plan.nodes.iter().filter(|node| !node.object.terminating).map(|node| &node.object.uid).collect();
    let mut found = Vec::new();
    for node in plan.nodes.iter().filter(|node| risky.contains(&node.object.uid)) {
        let object = &node.object;
        let is_under_way = match node.origin {
            Origin::Descendant => !object.owners.iter().any(|owner| standing.contains(&owner.uid)),
            // It is a risk of its own only once its claim is gone.
            Origin::Reclaimed => true,
            _ => node.is_doomed,
        };
        let has_come_back = progress.has_deleted(&object.id);
        if !is_under_way && !has_come_back && !is_only_awaited(node) {
            found.push(object.id.clone());
        }
    }
    found
}

/// Somebody else has deleted it, and the run only waits.
fn is_only_awaited(node: &Node) -> bool {
    node.object.terminating && !node.notes.contains(&Note::IsResumed)
}

/// What shows that an installation is the one that the user saw, and not a later one of the same name.
#[derive(Default)]
struct Continuity {
    has_records: bool,
    has_shown_record: bool,
    has_shown_member: bool,
}

/// The installations whose new members are covered.
fn continuing_installations(approval: &Approval, plan: &Plan, progress: &Progress) -> BTreeSet<Source> {
    let mut evidence: HashMap<&Source, Continuity> = HashMap::default();
    for node in plan.nodes.iter().filter(|node| node.origin == Origin::Member) {
        let found = evidence.entry(node.source()).or_default();
        let is_shown = approval.objects.contains(&node.object.uid);
        // An uninstall leaves these, and may leave old records. The next install then takes them over.
        let outlives_installs =
            node.object.is(CRD) || node.object.is(NAMESPACE) || node.root.policy.keep_marker().is_some();
        match node.root.role {
            Some(MemberRole::Record) => {
                found.has_records = true;
                found.has_shown_record |= is_shown;
            }
            Some(MemberRole::Member | MemberRole::Pinned) => found.has_shown_member |= is_shown && !outlives_installs,
            _ => {}
        }
    }

    let mut installations: BTreeSet<Source> =
        approval.components.difference(&approval.installations).cloned().collect();
    for source in
        approval.installations.iter().filter(|source| !matches!(source, Source::Object(_) | Source::Manifests(_)))
    {
        // A run deletes the members before the records, so once it has begun only those can tell.
        let found = evidence.remove(source).unwrap_or_default();
        if (found.has_shown_member || progress.has_begun) && (found.has_shown_record || !found.has_records) {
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
    // Its other holders have left. The user was told of that, but not of what would then be lost.
    if approval.shared.contains(&object.uid) && !object.terminating {
        return if is_replaceable(node) { Verdict::Approved } else { Verdict::Newcomer };
    }

    // The record of an upgrade outlasts the older ones, and then has to speak for them.
    if node.origin == Origin::Member
        && node.root.role == Some(MemberRole::Record)
        && !object.terminating
        && !approval.names.contains(&object.id)
    {
        return if installations.contains(node.source()) { Verdict::Approved } else { Verdict::Newcomer };
    }

    let is_approved_child = object.owners.iter().any(|owner| approval.objects.contains(&owner.uid));
    let has_come_back = progress.has_deleted(&object.id);
    if has_come_back || approval.names.contains(&object.id) || (node.origin == Origin::Descendant && is_approved_child)
    {
        return Verdict::Approved;
    }
    if is_only_awaited(node) {
        return Verdict::Harmless;
    }

    let is_harmless = match node.origin {
        // These follow another object, which is checked itself.
        Origin::Companion | Origin::Reclaimed | Origin::Housekeeping => true,
        Origin::Descendant => is_replaceable(node),
        Origin::Member => is_replaceable(node) && installations.contains(node.source()),
        Origin::Contents => {
            let is_container = object.is(NAMESPACE) || object.is(CRD);
            node.is_doomed || (is_replaceable(node) && !is_container && !installers::is_part_of_an_installation(object))
        }
        Origin::TemplatePvc | Origin::Dependent | Origin::AlreadyTerminating | Origin::Kept => false,
    };
    if is_harmless { Verdict::Harmless } else { Verdict::Newcomer }
}

/// Whether it holds no data, and stands for neither an external resource nor an installation.
fn is_replaceable(node: &Node) -> bool {
    // Every note is about data or an external resource.
    node.notes.is_empty() && installers::of_object(&node.object).is_none()
}
