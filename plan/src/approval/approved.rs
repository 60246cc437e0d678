//! What the user has approved, what a later plan may add to that or fail to check, and the permits that follow from it.

use std::collections::BTreeSet;

use foldhash::{HashMap, HashSet};

use crate::installers;
use crate::k8s::identity::{ObjectRef, Uid};
use crate::k8s::kinds::{CONFIG_MAP, CRD, LEASE, NAMESPACE, SECRET, VOLUME_ATTACHMENT};
use crate::k8s::object::{Depth, Object};
use crate::model::error::Result as Planned;
use crate::model::inventory::MemberRole;
use crate::model::keep::KeepReason;
use crate::model::origin::Origin;
use crate::model::progress::Progress;
use crate::model::refusal::Refusal;
use crate::model::request::Request;
use crate::model::target::Source;
use crate::snapshot::best_effort::{Check, SkippedCheck};
use crate::snapshot::coverage::Coverage;
use crate::snapshot::view::View;
use crate::store::promise::StoredPromise;
use crate::teardown;
use crate::teardown::plan::{Action, Node, Note, Plan};
use crate::verify::{Verified, verify};

/// Plans a teardown, and has the plan verified.
pub fn propose(view: &View, request: &Request, progress: &Progress) -> Planned<Verified> {
    verify(view, request, progress, teardown::plan(view, request, progress)?)
}

/// What the user has seen of one request, and agreed to.
#[derive(Clone, Debug, Default)]
pub struct Approval {
    /// The UID of the Namespace `kube-system`, if the caller may read it.
    pub(super) cluster: Option<Uid>,
    /// The objects that were shown as deleted, and their descendants.
    pub(super) objects: HashSet<Uid>,
    /// Those of them whose deletion was shown to destroy a disk or an external resource.
    pub(super) destructive: HashSet<Uid>,
    /// The objects that were shown as kept for their other holders.
    pub(super) shared: HashSet<Uid>,
    /// What was shown without a UID: hooks, and members that could not be read.
    pub(super) names: BTreeSet<ObjectRef>,
    /// What was shown as kept.
    pub(super) kept: BTreeSet<ObjectRef>,
    pub(super) installations: BTreeSet<Source>,
    /// The components that were shown as deleted, or as deleted with their last user.
    pub(super) components: BTreeSet<Source>,
    pub(super) coverage: Coverage,
}

/// Why an approval does not cover a plan.
#[derive(Clone, Debug, PartialEq)]
pub enum NotCovered {
    /// The same address now leads to another cluster.
    OtherCluster,
    Refused(Vec<Refusal>),
    /// The plan would also delete these objects, or run them as hooks, or destroy what they stand for.
    Newcomers(Vec<ObjectRef>),
    /// This check was made for a saved plan, and cannot be made now.
    NotChecked(Box<SkippedCheck>),
}

/// A plan that may be carried out.
#[derive(Debug)]
pub struct ApprovedPlan {
    plan: Plan,
    gaps: Gaps,
    /// The position of each deletion among the nodes.
    deletions: HashMap<Uid, usize>,
}

impl Approval {
    /// Adds a plan that the user has seen and confirmed.
    pub fn grant(&mut self, plan: &Plan) {
        self.cluster.clone_from(&plan.cluster);
        self.coverage.clone_from(&plan.coverage);
        let releases = plan.releases.locked.iter().map(|release| Source::Release(release.clone()));
        self.components.extend(releases.filter(|source| !plan.sources.contains(source)));

        self.kept.clear();
        for kept in &plan.kept {
            if matches!(kept.reason, KeepReason::Shared(_)) {
                self.shared.insert(kept.uid.clone());
            } else {
                self.kept.insert(kept.id.clone());
            }
        }
        for node in &plan.nodes {
            self.grant_node(node);
        }
        self.destructive.extend(plan.risks().map(|risk| risk.uid.clone()));
    }

    fn grant_node(&mut self, node: &Node) {
        match &node.action {
            Action::Edit(_) => return,
            Action::Hooks(run) => self.names.extend(run.hooks.iter().map(|hook| hook.id.clone())),
            Action::Blocked(_) => {
                self.names.insert(node.object.id.clone());
            }
            Action::Delete | Action::Await(_) | Action::WithNamespace => {
                self.objects.insert(node.object.uid.clone());
                if node.may_destroy() {
                    self.destructive.insert(node.object.uid.clone());
                }
            }
        }
        if !self.installations.contains(node.source()) {
            self.installations.insert(node.source().clone());
        }
    }

    /// Returns the plan too if it is not covered, so that it can be shown.
    pub fn check(&mut self, plan: Verified, progress: &Progress) -> Result<ApprovedPlan, Box<Unapproved>> {
        if !plan.refusals.is_empty() {
            return Err(Box::new(Unapproved { cause: NotCovered::Refused(plan.refusals.clone()), plan }));
        }
        if let (Some(approved), Some(current)) = (&self.cluster, &plan.cluster)
            && approved != current
        {
            return Err(Box::new(Unapproved { plan, cause: NotCovered::OtherCluster }));
        }

        let newcomers = newcomers(self, &plan, progress);
        if !newcomers.is_empty() {
            return Err(Box::new(Unapproved { plan, cause: NotCovered::Newcomers(newcomers) }));
        }
        let gaps = Gaps::of(self, &plan, progress);
        let nodes = plan.nodes.iter().enumerate().filter(|(_, node)| node.is_deletion());
        let deletions = nodes.map(|(index, node)| (node.object.uid.clone(), index)).collect();
        Ok(ApprovedPlan { plan: plan.into_plan(), gaps, deletions })
    }
}

#[derive(Debug)]
pub struct Unapproved {
    pub plan: Verified,
    pub cause: NotCovered,
}

impl ApprovedPlan {
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    pub fn into_plan(self) -> Plan {
        self.plan
    }

    /// The checks that were made for the plan that was shown, and could not be made for this one.
    pub fn new_gaps(&self) -> &[SkippedCheck] {
        &self.gaps.checks
    }

    /// The failed check because of which a node may not start under this plan.
    pub fn hold_on(&self, node: &Node) -> Option<&SkippedCheck> {
        self.gaps.hold_on(node)
    }
}

enum Verdict {
    /// It counts as approved from now on, and so do its descendants.
    Approved,
    /// It is covered as it is now. It may still gain a finalizer or data, so each plan decides again.
    Harmless,
    Newcomer,
}

fn newcomers(approval: &mut Approval, plan: &Plan, progress: &Progress) -> Vec<ObjectRef> {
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
        Origin::Companion | Origin::MadeFor | Origin::Reclaimed | Origin::Housekeeping => true,
        Origin::Descendant => is_replaceable(node),
        Origin::Member => is_replaceable(node) && installations.contains(node.source()),
        Origin::Contents => {
            let is_container = object.is(NAMESPACE) || object.is(CRD);
            node.is_doomed || (is_replaceable(node) && !is_container && !installers::is_part_of_an_installation(object))
        }
        Origin::AlreadyTerminating => object.is(VOLUME_ATTACHMENT),
        Origin::TemplatePvc | Origin::Dependent | Origin::Kept => false,
    };
    if is_harmless { Verdict::Harmless } else { Verdict::Newcomer }
}

/// Whether it holds no data, and stands for neither an external resource nor an installation.
fn is_replaceable(node: &Node) -> bool {
    // Every note is about data or an external resource.
    node.notes.is_empty() && installers::of_object(&node.object).is_none()
}

#[derive(Debug)]
struct Gaps {
    checks: Vec<SkippedCheck>,
    /// The one that holds back every node. The others hold back only namespaces.
    serious: Option<usize>,
}

impl Gaps {
    fn of(approval: &Approval, plan: &Plan, progress: &Progress) -> Self {
        let lost_kinds = plan.coverage.lost_since(&approval.coverage);
        let mut checks = Vec::new();
        for skipped in &plan.skipped_checks {
            let is_own_doing = skipped.failure.is_forbidden() && progress.has_deleted_own_permissions;
            let mut lost = skipped.clone();
            lost.kinds.retain(|kind| lost_kinds.contains(kind));
            lost.groups.retain(|group| lost_kinds.iter().any(|kind| kind.group == *group));
            if !is_own_doing && (!lost.kinds.is_empty() || !lost.groups.is_empty()) {
                checks.push(lost);
            }
        }
        let serious = checks.iter().position(|skipped| is_serious(approval, progress, skipped));
        Self { checks, serious }
    }

    fn hold_on(&self, node: &Node) -> Option<&SkippedCheck> {
        let writes =
            matches!(node.action, Action::Delete | Action::Edit(_) | Action::Hooks(_) | Action::Await(Some(_)));
        if !writes || node.object.terminating {
            return None;
        }
        match self.serious {
            Some(index) => self.checks.get(index),
            None if node.object.is(NAMESPACE) => self.checks.first(),
            None => None,
        }
    }
}

/// The search covers every kind, and an unrelated API that is down must not stop a whole teardown. It matters if it
/// hides an object of the plan, whose controller is then unknown, or a kept one, which is then not detached.
fn is_serious(approval: &Approval, progress: &Progress, skipped: &SkippedCheck) -> bool {
    let mut known = progress.outstanding().map(|planned| &planned.object.id).chain(&approval.kept);
    skipped.check != Check::Search || known.any(|id| skipped.concerns(&id.kind))
}

/// The client sends DELETE only for one of these, and only with its UID as a precondition.
#[derive(Clone, Debug)]
pub struct Permit {
    id: ObjectRef,
    uid: Uid,
}

impl Permit {
    /// For unwind's own records and locks, which are in no plan. `None` for any other object.
    pub fn for_bookkeeping(id: &ObjectRef, uid: &Uid) -> Option<Self> {
        let is_ours = matches!(id.kind.parts(), SECRET | LEASE | CONFIG_MAP) && id.name.starts_with("unwind.");
        is_ours.then(|| Self { id: id.clone(), uid: uid.clone() })
    }

    /// For a deletion that the guard has put off: of the very object, or of something in the very namespace. `None`
    /// unless the view shows that the promise is still stored as it was, and that its object still exists.
    pub fn for_promise(view: &View, stored: &StoredPromise, object: &Object) -> Option<Self> {
        let StoredPromise { promise, config_map } = stored;
        let record = view.get(&config_map.id, Depth::Metadata).ok()??;
        let promised = view.get(&promise.object, Depth::Metadata).ok()??;

        let holds = record.version == config_map.version && promise.lapsed.is_none() && promised.uid == promise.uid;
        let is_inside = promised.is(NAMESPACE) && object.id.namespace.as_ref() == Some(&promised.id.name);
        (holds && (object.uid == promise.uid || is_inside))
            .then(|| Self { id: object.id.clone(), uid: object.uid.clone() })
    }

    pub fn id(&self) -> &ObjectRef {
        &self.id
    }

    pub fn uid(&self) -> &Uid {
        &self.uid
    }
}

impl ApprovedPlan {
    /// `None` unless the plan deletes this very object, and no failed check holds that back.
    pub fn permit(&self, uid: &Uid) -> Option<Permit> {
        let node = &self.plan.nodes[*self.deletions.get(uid)?];
        self.hold_on(node).is_none().then(|| Permit { id: node.object.id.clone(), uid: uid.clone() })
    }

    /// For cleaning up an object that the run has created. `None` unless that is one of the plan's hooks, and not kept.
    pub fn permit_for_hook(&self, id: &ObjectRef, uid: &Uid) -> Option<Permit> {
        let is_hook = self.plan.nodes.iter().any(|node| match &node.action {
            Action::Hooks(run) => run.hooks.iter().any(|hook| hook.id == *id),
            _ => false,
        });
        let is_kept = self.plan.kept.iter().any(|kept| kept.id == *id);
        (is_hook && !is_kept).then(|| Permit { id: id.clone(), uid: uid.clone() })
    }
}
