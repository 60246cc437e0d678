//! Finds what another tool has deleted. Most of these questions are asked of the cluster as it was.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::checks;
use crate::graph::{Effort, Graph};
use crate::installers;
use crate::k8s::identity::{Name, ObjectRef, Uid, Within};
use crate::k8s::kinds::{CRD, NAMESPACE, PV, PVC, SECRET};
use crate::k8s::object::{Depth, LiveObject};
use crate::model::backup::IndexEntry;
use crate::model::error::{InputError, Result};
use crate::model::inventory::MemberRole;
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
    /// How many members there are, where the installer deletes those before its record shows anything. Otherwise 0.
    pub members: usize,
}

impl Presence {
    /// Whether both are one object or one install, and not two of one name.
    pub fn is_same_as(&self, other: &Self) -> bool {
        self.records.iter().any(|(uid, _)| other.records.iter().any(|(other, _)| uid == other))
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
        Target::Manifests { .. } | Target::Cluster { .. } => {
            let expected = "an object or an installation".into();
            Err(InputError::TargetSyntax { text: target.to_string(), expected }.into())
        }
    }
}

pub fn presence(view: &View, target: &Target) -> Result<Option<Presence>> {
    let read = |ids: &mut dyn Iterator<Item = &ObjectRef>| -> Result<Vec<LiveObject>> {
        let found: Vec<_> = ids.map(|id| view.require(&view.catalog().normalize(id, ""), Depth::Metadata)).collect();
        Ok(found.into_iter().collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect())
    };
    let (records, members) = match target {
        Target::Named(installation) => {
            let Some(inventory) = installers::read(view, &Source::Named(installation.clone()))? else {
                return Ok(None);
            };
            let has_records = inventory.members.iter().any(|member| member.role == MemberRole::Record);
            let records = inventory.members.iter().filter(|member| member.role == MemberRole::Record || !has_records);
            let records = read(&mut records.map(|member| &member.id))?;
            let is_announced = records.iter().any(|record| installers::recorded_in(record).is_some());
            let members = read(&mut inventory.members.iter().filter(|_| !is_announced).map(|member| &member.id))?;
            (records, members.iter().filter(|member| !member.terminating).count())
        }
        _ => (read(&mut [witness(view, target)?].iter())?, 0),
    };
    // Helm's latest record is the last.
    if records.last().is_none_or(|record| installers::is_being_uninstalled(record)) {
        return Ok(None);
    }
    Ok(Some(Presence {
        records: records.iter().map(|record| (record.uid.clone(), record.version.clone())).collect(),
        members,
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

pub struct Deleted {
    pub entries: Vec<IndexEntry>,
    /// The CRDs that existed then, and whose kinds are not served now.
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
        if root.is_none() && backup::is_made_again(object, Origin::Companion) {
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
    let unserved = crds.iter().filter(|crd| view.catalog().by_plural(&crd.id.name).is_none());
    let mut gaps = view.skipped_checks();
    gaps.retain(|gap| gap.check == Check::Search);
    Ok(Deleted { entries, unserved_crds: unserved.map(|crd| crd.id.clone()).collect(), gaps })
}
