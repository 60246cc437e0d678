//! Finds what another tool has deleted. Most of these questions are asked of the cluster as it was.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::checks;
use crate::graph::{Effort, Graph};
use crate::installers;
use crate::k8s::identity::{Name, ObjectRef, Uid, Within};
use crate::k8s::kinds::{CRD, JOB, NAMESPACE, POD, PV, PVC, SECRET};
use crate::k8s::object::{Depth, LiveObject};
use crate::model::backup::IndexEntry;
use crate::model::error::{InputError, Result};
use crate::model::inventory::{Member, MemberRole};
use crate::model::keep::KeepReason;
use crate::model::options::{Include, Options};
use crate::model::origin::{Origin, Root};
use crate::model::progress::Progress;
use crate::model::request::Request;
use crate::model::rules::Rules;
use crate::model::target::{Source, Target};
use crate::snapshot::best_effort::{Check, SkippedCheck};
use crate::snapshot::view::View;
use crate::store::record;
use crate::teardown::{self, backup};

/// A target whose deletion has not begun.
#[derive(Clone, Debug, PartialEq)]
pub struct Presence {
    /// The object itself, or the installation's records. Each has its `resourceVersion`.
    records: BTreeSet<(Uid, Name)>,
    /// How many members exist.
    pub members: usize,
    /// The members that the record lists, and that are deleted or terminating.
    pub missing: Vec<ObjectRef>,
    /// Those that may be missing.
    pub unreadable: Vec<ObjectRef>,
    /// Members are found by their labels, so nothing shows whether one is missing.
    is_unlisted: bool,
}

impl Presence {
    /// Whether both are one object or one install, and not two of one name.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.records.iter().any(|(uid, _)| other.records.iter().any(|(other, _)| uid == other))
    }

    pub fn may_lack_members(&self) -> bool {
        self.is_unlisted || !self.missing.is_empty()
    }

    pub fn has_same_records(&self, other: &Self) -> bool {
        self.records == other.records
    }
}

/// An object whose list says which version the cluster is at. Whoever may read the target may list it.
pub fn witness(view: &View, target: &Target) -> Result<ObjectRef> {
    match target {
        Target::Object { kind, namespace, name, .. } => {
            Ok(view.catalog().resolve(kind).map_err(InputError::TargetKind)?.identify(namespace, name))
        }
        Target::Release(release) => Ok(record::head_of(release)),
        Target::Named(installation) => {
            Ok(ObjectRef::new(SECRET, installation.namespace.as_deref().unwrap_or("default"), &installation.name))
        }
        Target::Manifests { .. } | Target::State { .. } | Target::Cluster { .. } => {
            let expected = "an object or an installation".into();
            Err(InputError::TargetSyntax { text: target.to_string(), expected }.into())
        }
    }
}

pub fn presence(view: &View, target: &Target) -> Result<Option<Presence>> {
    let source = match target {
        Target::Named(installation) => Some(Source::Named(installation.clone())),
        Target::Release(release) => Some(Source::Release(release.clone())),
        _ => None,
    };
    let inventory = source.map(|source| installers::read(view, &source)).transpose()?.flatten();
    let members = inventory.iter().flat_map(|inventory| &inventory.members);
    let id_of = |member: &Member| view.catalog().normalize(&member.id, "");

    let mut records: Vec<ObjectRef> =
        members.clone().filter(|member| member.role == MemberRole::Record).map(id_of).collect();
    match target {
        Target::Named(_) if records.is_empty() => records.extend(members.clone().map(id_of)),
        Target::Named(_) => {}
        _ => records = vec![witness(view, target)?],
    }
    let records: Vec<_> = records.iter().map(|id| view.require(id, Depth::Metadata)).collect();
    let records: Vec<LiveObject> = records.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();
    // Helm's latest record is the last.
    if records.last().is_none_or(|record| installers::is_being_uninstalled(record)) {
        return Ok(None);
    }

    // What runs may have been cleared away when it had finished.
    let lasting =
        members.filter(|member| member.role == MemberRole::Member && !matches!(member.id.kind.parts(), JOB | POD));
    let is_missing =
        |id: &ObjectRef| view.get(id, Depth::Metadata).is_ok_and(|live| live.is_none_or(|live| live.terminating));
    let missing: Vec<ObjectRef> = lasting.clone().map(id_of).filter(is_missing).collect();
    let unreadable = lasting.map(id_of).filter(|id| view.get(id, Depth::Metadata).is_err()).collect();
    Ok(Some(Presence {
        members: inventory.as_ref().map_or(0, |inventory| inventory.members.len()) - missing.len(),
        is_unlisted: inventory.is_some() && installers::recorded_in(&records[0]).is_none(),
        records: records.iter().map(|record| (record.uid.clone(), record.version.clone())).collect(),
        missing,
        unreadable,
    }))
}

/// Something that the target consisted of.
pub struct Part {
    object: LiveObject,
    root: Option<Arc<Root>>,
}

/// Other tools follow their own markers, so what a teardown would keep may be gone too.
pub fn parts(view: &View, target: &Target, rules: &Rules) -> Result<Vec<Part>> {
    let options = Options { include: vec![Include::Kept], rules: rules.clone(), ..Options::default() };
    let plan = teardown::plan(view, &Request::new(vec![target.clone()], options), &Progress::default())?;

    let mut parts = Vec::new();
    for node in plan.nodes.iter().filter(|node| node.origin == Origin::Member) {
        parts.extend(
            view.find(&node.object.id).map(|object| Part { object: object.clone(), root: Some(node.root.clone()) }),
        );
    }
    let kept = plan.kept.iter().filter(|kept| !matches!(kept.reason, KeepReason::NotOurs(_))).map(|kept| &kept.id);
    for id in kept.chain(plan.releases.records.iter().map(|record| &record.id)) {
        parts.extend(view.find(id).map(|object| Part { object: object.clone(), root: None }));
    }
    Ok(parts)
}

/// This is asked of the cluster as it is now. A part that cannot be read is taken to be deleted.
pub fn deleted<'p>(view: &View, parts: &'p [Part]) -> Vec<&'p Part> {
    let is_intact = |part: &Part| {
        let live = view.best_effort(Check::Hint).get(&part.object.id, Depth::Metadata);
        live.is_some_and(|live| live.uid == part.object.uid && !checks::is_doomed(view, &live))
    };
    parts.iter().filter(|part| !is_intact(part)).collect()
}

#[derive(Default)]
pub struct Deleted {
    pub entries: Vec<IndexEntry>,
    /// The CRDs that are gone, and that may have had objects among the deleted ones.
    pub unserved_crds: Vec<ObjectRef>,
    /// The lists that failed, and that may hide more.
    pub gaps: Vec<SkippedCheck>,
}

/// The deleted parts, and all that Kubernetes has deleted with them.
pub fn with_cascade(view: &View, rules: &Rules, parts: &[&Part]) -> Result<Deleted> {
    let graph = Graph::new(view, rules, BTreeSet::new(), Effort::Everything);
    let objects: Vec<LiveObject> = parts.iter().map(|part| part.object.clone()).collect();
    for namespace in objects.iter().filter(|object| object.is(NAMESPACE)) {
        for resource in view.catalog().searchable().filter(|resource| resource.namespaced) {
            view.best_effort(Check::Search).search(&resource.kind, Within::Namespace(&namespace.id.name));
        }
    }

    let mut entries = Vec::new();
    let cascade = graph.cascade_from(&objects);
    let members = parts.iter().map(|part| (&part.object, part.root.as_ref()));
    for (object, root) in members.chain(cascade.iter().map(|object| (object, None))) {
        if root.is_none() && backup::is_made_again(object, Origin::Contents) {
            continue;
        }
        let mut entry = backup::entry_for(object, root.map_or(String::new(), |root| root.source.to_string()).into());
        entry.position = root.map(|root| root.policy.position()).unwrap_or_default();
        entry.is_member = root.is_some();
        // Only a restore can tell whether a disk is still there.
        entry.loss = graph
            .stands_for(object)
            .filter(|_| !object.is(PV) && !object.is(PVC))
            .and_then(|found| backup::loss_of(&found));
        entries.push(entry);
    }

    let crds = view.best_effort(Check::Hint).list_if_served(CRD, Within::Cluster, Depth::Metadata);
    let has_namespace = objects.iter().any(|object| object.is(NAMESPACE));
    let matters = |crd: &&LiveObject| has_namespace || objects.iter().any(|object| object.id == crd.id);
    let unserved = crds.iter().filter(|crd| view.catalog().by_plural(&crd.id.name).is_none()).filter(matters);
    let mut gaps = view.skipped_checks();
    gaps.retain(|gap| gap.check == Check::Search);
    Ok(Deleted { entries, unserved_crds: unserved.map(|crd| crd.id.clone()).collect(), gaps })
}
