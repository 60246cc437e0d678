//! Whether each deletion is asked for, and is not forbidden: statement 2, and the second half of statement 1.

use foldhash::{HashMap, HashSet};

use super::case::{Case, Verdict, flaw, is_named};
use crate::k8s::identity::{GroupKind, ObjectRef};
use crate::k8s::kinds::{
    CONFIG_MAP, CONTROLLER_REVISION, DAEMON_SET, DATA, DEPLOYMENT, NAMESPACE, PVC, REPLICA_SET, SECRET, STATEFUL_SET,
    SYSTEM_NAMESPACES, VOLUME_ATTACHMENT, WORKLOADS,
};
use crate::k8s::object::{Depth, Object, Owner};
use crate::k8s::shapes::Pv;
use crate::model::flaw::Problem;
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::keep::KeepReason;
use crate::model::marks::Mark;
use crate::model::options::{Include, Pattern};
use crate::model::origin::Origin;
use crate::model::release::{ReleaseId, marked_by};
use crate::model::target::{Source, Target};
use crate::teardown::plan::{Action, Node};

/// An annotation that asks to keep an object, and what its value contains.
const KEEP_MARKERS: [(&str, &str); 5] = [
    ("unwind.dev/keep", ""),
    ("helm.sh/resource-policy", ""),
    ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
    ("argocd.argoproj.io/sync-options", "Delete=false"),
    ("kapp.k14s.io/delete-strategy", "orphan"),
];

struct Reasons<'a> {
    case: &'a Case<'a>,
    /// The patterns of what to keep, each with its kind.
    keep: Vec<(&'a GroupKind, &'a Pattern)>,
    inventories: HashMap<&'a Source, &'a Inventory>,
    /// Those of them that a target names.
    named: HashSet<&'a Source>,
    /// How the inventories that are asked for list each object.
    listed: HashMap<ObjectRef, Vec<(&'a Inventory, &'a Member)>>,
    /// The PVCs that a workload outside the plan mounts.
    mounted: HashSet<ObjectRef>,
}

pub(super) fn check(case: &Case) -> Verdict {
    let reasons = Reasons::new(case);
    for node in case.deletions() {
        if (reasons.must_be_kept(node) || reasons.serves_others(node)) && !case.is_doomed(&node.object) {
            return flaw(&node.object.id, Problem::MustBeKept);
        }
        if !reasons.holds_for(node) && !case.is_doomed(&node.object) {
            return flaw(&node.object.id, Problem::NoReason);
        }
    }
    Ok(())
}

impl<'a> Reasons<'a> {
    fn new(case: &'a Case<'a>) -> Self {
        let catalog = case.view.catalog();
        let patterns = case.request.options.keep.iter();
        let mut reasons = Self {
            case,
            keep: patterns.filter_map(|pattern| Some((&catalog.resolve(&pattern.kind).ok()?.kind, pattern))).collect(),
            inventories: case.plan.inventories.iter().map(|inventory| (&inventory.source, inventory)).collect(),
            named: named_sources(case),
            listed: HashMap::default(),
            mounted: HashSet::default(),
        };

        for kind in [DEPLOYMENT, STATEFUL_SET, DAEMON_SET] {
            for user in case
                .view
                .seen_of(&kind.into())
                .filter(|user| user.owners.is_empty() && !user.terminating && !case.removes(&user.id))
            {
                let names = user.workload().into_iter().flat_map(|pods| pods.mounted_pvcs());
                reasons.mounted.extend(names.map(|name| ObjectRef::new(PVC, user.id.ns(), name)));
            }
        }
        for inventory in &case.plan.inventories {
            if reasons.is_asked_for(inventory, reasons.inventories.len()) {
                for member in &inventory.members {
                    reasons.listed.entry(catalog.normalize(&member.id, "")).or_default().push((inventory, member));
                }
            }
        }
        reasons
    }

    fn includes(&self, what: &Include) -> bool {
        self.case.request.options.includes(what)
    }

    fn must_be_kept(&self, node: &Node) -> bool {
        let case = self.case;
        let object = &node.object;
        let is_in_input = case.request.prune.as_ref().is_some_and(|prune| prune.input.contains(&object.id));
        let is_system = object.is(NAMESPACE) && SYSTEM_NAMESPACES.contains(&&*object.id.name);
        if is_in_input || is_system || case.kept.contains_key(&object.id) {
            return true;
        }
        // A pattern means an installer's record only if it has its name.
        let is_record = node.root.role == Some(MemberRole::Record);
        if self.patterns_for(&object.id).any(|pattern| pattern.name.is_some() || !is_record) {
            return true;
        }

        // A workload's controller copies its annotations to these.
        let is_copy = !object.owners.is_empty() && matches!(object.id.kind.parts(), REPLICA_SET | CONTROLLER_REVISION);
        if !self.includes(&Include::Kept) && !is_copy && has_keep_marker(object) {
            return true;
        }

        // What is kept is kept with all that it consists of.
        let is_kept =
            |id: &ObjectRef| self.is_named_to_keep(id) || matches!(case.kept.get(id), Some(KeepReason::Marked(_)));
        let is_unlisted = node.root.role.is_none() || case.request.empties_cluster();
        let is_in_kept_namespace = object.id.containing_namespace().is_some_and(|namespace| {
            (is_unlisted && is_kept(&namespace))
                || (self.is_named_to_keep(&namespace) && !self.includes(&Include::Kept))
        });
        let is_kept_owner = |owner: &Owner| {
            let id = case.view.owner_id(object, owner);
            !id.is(NAMESPACE) && is_kept(&id) && self.remains(object, owner)
        };
        is_in_kept_namespace || object.owners.iter().any(is_kept_owner)
    }

    /// Whether another release holds the object, or it has the data of something that is not deleted.
    fn serves_others(&self, node: &Node) -> bool {
        let case = self.case;
        let object = &node.object;
        let is_holding = |release: ReleaseId| {
            let record = ObjectRef::new(SECRET, &release.namespace, &format!("unwind.release.{}", release.name));
            let is_given_up = self.inventories.contains_key(&Source::Release(release.clone()));
            !is_given_up && release.has_applied(object) && !case.view.is_absent(&record)
        };
        if object.annotations.has("unwind.dev/shared", "true") && marked_by(object).any(is_holding) {
            return true;
        }

        if let Some(volume) = object.as_pv() {
            let claim = volume.claim().and_then(|id| case.view.get(&id, Depth::Metadata).ok()?);
            return claim.is_some_and(|claim| {
                volume.is_reserved_for(&claim.uid) && !claim.terminating && !case.removes(&claim.id)
            });
        }
        object.is(PVC) && !is_named(node) && self.mounted.contains(&object.id)
    }

    fn is_named_to_keep(&self, id: &ObjectRef) -> bool {
        self.patterns_for(id).next().is_some()
    }

    fn patterns_for(&self, id: &ObjectRef) -> impl Iterator<Item = &Pattern> {
        let matching = self.keep.iter().filter(move |(kind, pattern)| {
            **kind == id.kind
                && pattern.name.as_deref().is_none_or(|name| *name == *id.name)
                && pattern.namespace.as_deref().is_none_or(|namespace| namespace == id.ns())
        });
        matching.map(|(_, pattern)| *pattern)
    }

    fn holds_for(&self, node: &Node) -> bool {
        let case = self.case;
        let object = &node.object;
        let namespace = object.id.containing_namespace();
        let is_only_awaited = matches!(node.action, Action::Await(None));
        match node.origin {
            Origin::Member => self.is_member(object),
            Origin::Descendant => self.is_garbage(object),
            Origin::Contents => self.is_wanted_contents(object),
            Origin::Housekeeping => namespace.is_some_and(|id| case.removes(&id)) && !self.is_somebodys(object),
            Origin::TemplatePvc => object.is(PVC) && self.includes(&Include::Volumes),
            Origin::Reclaimed => self.is_released(object, &node.root.id),
            Origin::Companion => case.is_leaving(&node.root.id),
            Origin::Dependent => self.is_wanted_dependent(object),
            Origin::MadeFor => is_only_awaited && case.is_leaving(&node.root.id),
            Origin::AlreadyTerminating => is_only_awaited && object.is(VOLUME_ATTACHMENT),
            Origin::Kept => false,
        }
    }

    /// Whether the request leads to an inventory, within so many steps. Inventories can list each other.
    fn is_asked_for(&self, inventory: &Inventory, steps: usize) -> bool {
        let request = self.case.request;
        let source = &inventory.source;
        if request.empties_cluster() || self.named.contains(source) {
            return true;
        }
        if let Some(release) = source.release()
            && let Some(prune) = &request.prune
            && (prune.release == *release || prune.dropped.contains(&release.name))
        {
            return true;
        }
        if self.includes(&Include::Releases) && source.namespace().is_some_and(|name| self.is_target_namespace(name)) {
            return true;
        }
        if steps == 0 || self.case.plan.kept.iter().any(|kept| Some(&kept.uid) == inventory.installer_object.as_ref()) {
            return false;
        }

        // It is a part of another installation, or a component that its users give up.
        let mut users = self.inventories.values().filter(|user| {
            inventory.parent.as_ref() == Some(&user.source)
                || (source.release().is_some() && user.depends_on.contains(source))
        });
        users.any(|user| user.source != *source && self.is_asked_for(user, steps - 1))
    }

    fn is_target_namespace(&self, name: &str) -> bool {
        self.named.contains(&Source::Object(ObjectRef::cluster_scoped(NAMESPACE, name)))
    }

    /// An inventory proves nothing about an object that somebody has since created under a name that it lists.
    fn is_member(&self, object: &Object) -> bool {
        let progress = self.case.progress;
        let has_come_back = progress.has_deleted(&object.id) || progress.saw_deletion_of(&object.id);
        self.listed.get(&object.id).into_iter().flatten().any(|(inventory, member)| {
            let is_same = has_come_back || member.uid.as_ref() == Some(&object.uid);
            match (member.role, &inventory.mark) {
                (MemberRole::LeftCrd, _) => self.includes(&Include::Crds),
                (MemberRole::HookLeftover, _) => {
                    object.annotations.get("helm.sh/hook").is_some()
                        && (!object.is(PVC) || self.includes(&Include::Volumes))
                }
                (MemberRole::Member, Some(mark)) => is_same || has_mark(object, mark),
                _ => is_same,
            }
        })
    }

    /// Whether a volume or a snapshot's content loses its claim. A new PVC of the same name is not its own.
    fn is_released(&self, object: &Object, claim: &ObjectRef) -> bool {
        let has_other_uid = |volume: &Pv| match self.case.view.get(claim, Depth::Metadata) {
            Ok(Some(pvc)) => !volume.is_reserved_for(&pvc.uid),
            _ => false,
        };
        DATA.contains(&object.id.kind.parts())
            && (self.case.is_leaving(claim) || object.as_pv().is_some_and(has_other_uid))
    }

    /// Whether the garbage collector deletes the object once the plan's other deletions are made.
    fn is_garbage(&self, object: &Object) -> bool {
        !object.owners.is_empty() && !object.owners.iter().any(|owner| self.remains(object, owner))
    }

    /// An owner that unwind gave a kept object for a while does not count.
    fn remains(&self, child: &Object, owner: &Owner) -> bool {
        let case = self.case;
        let anchor = case.progress.journal.anchors.get(&child.uid);
        let is_removed =
            case.by_uid.get(&owner.uid).is_some_and(|index| case.removes(&case.plan.nodes[*index].object.id));
        !is_removed
            && !case.progress.is_gone(&owner.uid)
            && anchor.is_none_or(|anchor| anchor.temporary_owner != owner.uid)
            && matches!(case.view.owner(child, owner), Ok(Some(_)))
    }

    fn is_wanted_contents(&self, object: &Object) -> bool {
        let case = self.case;
        let crd = case.view.catalog().crd_of(&object.id.kind).and_then(|id| case.deletion(&id));
        let namespace = object.id.containing_namespace();
        if case.request.empties_cluster()
            || crd.is_some_and(|index| case.plan.nodes[index].object.terminating)
            || namespace.as_ref().is_some_and(|id| self.is_target_namespace(&id.name) && case.is_leaving(id))
            || self.is_garbage(object)
        {
            return true;
        }

        // A finalizer may delete what its controller made, and a namespace may have been forced away from its objects.
        let may_clean_up = |node: &Node| node.object.id.kind.is_custom() && !node.object.finalizers.is_empty();
        namespace.is_some_and(|id| {
            (case.progress.was_planned(object) && case.view.is_absent(&id))
                || (case.removes(&id) && !self.is_somebodys(object) && case.deletions().any(may_clean_up))
        })
    }

    fn is_wanted_dependent(&self, object: &Object) -> bool {
        let case = self.case;
        let options = &case.request.options;
        let is_included = self.includes(&Include::Dependents(None)) || options.dependent_patterns().next().is_some();

        // A selector reaches into no namespace but those that it leads to.
        let is_in_reach = case.request.selection.is_none()
            || object.id.containing_namespace().is_none_or(|id| case.removes(&id))
            || case
                .view
                .catalog()
                .crd_of(&object.id.kind)
                .is_some_and(|id| self.inventories.contains_key(&Source::Object(id)));
        is_included && is_in_reach
    }

    /// Whether the object is data, or something that a person wrote and that nothing would make again.
    fn is_somebodys(&self, object: &Object) -> bool {
        let kind = object.id.kind.parts();
        let is_by_hand = object.managers.iter().any(|manager| manager.starts_with("kubectl") || &**manager == "helm");
        let is_from_control_plane = &*object.id.name == "kube-root-ca.crt"
            || object.annotations.get("kubernetes.io/service-account.name").is_some();
        let can_be_lost =
            matches!(kind, SECRET | CONFIG_MAP) || WORKLOADS.contains(&kind) || object.id.kind.is_custom();
        let is_lost = DATA.contains(&kind) || (is_by_hand && can_be_lost && !is_from_control_plane);
        is_lost && self.case.progress.times_back(object) == 0
    }
}

fn named_sources<'a>(case: &'a Case<'a>) -> HashSet<&'a Source> {
    let mut by_name: HashMap<&str, Vec<&Target>> = HashMap::default();
    for target in &case.request.targets {
        let name = match target {
            Target::Release(release) => &*release.name,
            Target::Named(installation) => &*installation.name,
            Target::Object { name, .. } => name,
            _ => "",
        };
        by_name.entry(name).or_default().push(target);
    }

    let is_named = |source: &&Source| {
        let name = match source {
            Source::Release(release) => &*release.name,
            Source::Named(installation) => &*installation.name,
            Source::Object(id) => &*id.name,
            _ => "",
        };
        [name, ""].iter().filter_map(|name| by_name.get(name)).flatten().any(|target| is_named_by(target, source))
    };
    case.plan.inventories.iter().map(|inventory| &inventory.source).filter(is_named).collect()
}

fn is_named_by(target: &Target, source: &Source) -> bool {
    match (target, source) {
        (Target::Release(named), Source::Release(release)) => named == release,
        (Target::Named(named), Source::Named(installation)) => named == installation,
        (Target::State { file, .. }, Source::Named(installation)) => file.installer == installation.installer,
        (Target::Object { namespace, name, .. }, Source::Object(id)) => {
            *name == id.name && id.namespace.as_ref().is_none_or(|own| own == namespace)
        }
        (Target::Manifests { .. }, Source::Manifests(_)) => true,
        _ => false,
    }
}

fn has_keep_marker(object: &Object) -> bool {
    let has = |(key, text): &(&str, &str)| object.annotations.get(key).is_some_and(|value| value.contains(text));
    !object.annotations.has("unwind.dev/keep", "false") && KEEP_MARKERS.iter().any(has)
}

/// Every installer writes the name of the installation into a label or an annotation.
fn has_mark(object: &Object, mark: &Mark) -> bool {
    let mentions =
        |name: &str| object.labels.iter().chain(object.annotations.iter()).any(|(_, value)| value.contains(name));
    match mark {
        Mark::Release(release) => mentions(&format!("{}/{}", release.namespace, release.name)),
        Mark::Installation(installation) => mentions(&installation.name),
        Mark::Label { key, value } => object.labels.has(key, value),
        // A label's value is cut to 63 characters, less any punctuation at its end.
        Mark::Argo(tracking) => mentions(tracking.instance.get(..50).unwrap_or(&tracking.instance)),
    }
}
