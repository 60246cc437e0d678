//! What an installer would prune for new manifests, and what that would cost.
//!
//! Such an installer deletes in no order, and asks nobody. So nothing is kept here that only unwind would keep.

use std::collections::BTreeSet;

use serde_json::json;

use crate::apply::updates::loss_by;
use crate::graph::{Effort, Graph};
use crate::installers::{self, pruning};
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::CRD;
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::{InputError, Result};
use crate::model::inventory::MemberRole;
use crate::model::manifest::Manifest;
use crate::model::options::{Include, Options, Pattern};
use crate::model::progress::Progress;
use crate::model::refusal::{Harm, Refusal, RefusalCause};
use crate::model::request::Request;
use crate::model::target::{Source, Target};
use crate::model::warning::Warning;
use crate::snapshot::best_effort::{Check, SkippedCheck};
use crate::snapshot::view::View;
use crate::teardown::plan::Stake;
use crate::teardown::{self, context::PlanContext};
use crate::util::json::combine;

pub struct Dropped {
    pub source: Source,
    pub pruned: Vec<LiveObject>,
    /// With the marker for which the installer leaves each.
    pub spared: Vec<(ObjectRef, String)>,
    /// These stay in the manifests, with a change that destroys their disks or external resources.
    pub destructive: Vec<ObjectRef>,
    pub skipped_checks: Vec<SkippedCheck>,
}

/// Also returns the manifests as they will be in the cluster. `request` has the installation as its one target.
pub fn dropped(view: &View, request: &Request, manifests: &[Manifest]) -> Result<(Dropped, Vec<Object>)> {
    let progress = Progress::default();
    let mut inventory = PlanContext::new(view, request, &progress)?.targets.remove(0);
    let mut installer_object = None;
    if let Source::Object(id) = inventory.source.clone() {
        installer_object = view.require(&id, Depth::Full)?;
        let expected = "an installation, such as helm:NAME or kustomization/NAME".into();
        let read = installers::read(view, &Source::InstallerObject(id.clone()))?;
        inventory = read.ok_or(InputError::TargetSyntax { text: id.argument(), expected })?;
    }
    if inventory.other_cluster.is_some() {
        let expected = "an installation whose objects are in this cluster".into();
        return Err(InputError::TargetSyntax { text: inventory.source.to_string(), expected }.into());
    }

    let members: Vec<_> = inventory.members.iter().filter(|member| member.role == MemberRole::Member).collect();
    let id_of = |id: &ObjectRef| view.catalog().normalize(id, "");

    let stated = ["/spec/targetNamespace", "/spec/destination/namespace"]
        .map(|field| installer_object.as_ref()?.body()?.pointer(field)?.as_str());
    let usual =
        stated.into_iter().flatten().next().or(inventory.source.namespace().map(|name| &**name)).unwrap_or("default");
    let forced = installer_object.as_deref().and_then(pruning::forced_namespace);

    let mut input = BTreeSet::new();
    let (mut applied, mut destructive) = (Vec::new(), Vec::new());
    for manifest in
        manifests.iter().filter(|manifest| !pruning::is_hook(&inventory, installer_object.as_deref(), manifest))
    {
        let id = view.catalog().normalize(
            &ObjectRef::new(manifest.id.kind.clone(), forced.unwrap_or(manifest.id.ns()), &manifest.id.name),
            usual,
        );
        // An update destroys something only by a field that planning reads.
        let depth = Depth::for_planning(&id.kind);
        let check = if depth == Depth::Full { Check::ExternalResources } else { Check::Hint };
        let live = view.best_effort(check).get(&id, depth);
        let uid =
            live.as_ref().map_or_else(|| format!("foreseen {} {}", id.kind, id.path()), |live| live.uid.to_string());
        let mut body = manifest.body();
        let loss =
            |live: &LiveObject| loss_by(view, &request.options.rules, live, &body, |manager| !manager.is_empty());
        destructive.extend(live.as_ref().and_then(loss).map(|_| id.clone()));
        combine(
            &mut body,
            &json!({"metadata": {"uid": uid, "finalizers": live.as_ref().map(|live| &live.finalizers)}}),
        );
        body["metadata"]["namespace"] = json!(id.namespace);
        applied.extend(Object::from_value(&body, Depth::for_planning(&id.kind)).ok());
        input.insert(id);
    }

    let (mut pruned, mut spared) = (Vec::new(), Vec::new());
    for member in members.into_iter().filter(|member| !input.contains(&id_of(&member.id))) {
        let Some(live) = view.require(&id_of(&member.id), Depth::Metadata)?.filter(|live| !live.terminating) else {
            continue;
        };
        // Helm deletes by name. The others leave what has lost their mark.
        let is_by_name =
            installers::marks_on(&live).is_empty() && pruning::is_by_name(&inventory, installer_object.as_deref());
        if !is_by_name && inventory.mark.as_ref().is_some_and(|mark| !installers::is_marked(mark, &live)) {
            continue;
        }
        match pruning::spares(&inventory, installer_object.as_deref(), member, &live) {
            Some(marker) => spared.push((live.id.clone(), marker)),
            None => pruned.push(live),
        }
    }
    let skipped_checks = view.skipped_checks();
    Ok((Dropped { source: inventory.source, pruned, spared, destructive, skipped_checks }, applied))
}

/// Objects that suffer from the loss of one that is pruned.
pub struct Suffering {
    pub objects: Vec<ObjectRef>,
    pub lost: String,
}

#[derive(Default)]
pub struct Cost {
    pub destroyed: Vec<Stake>,
    /// Nothing could finalize these, or find them again.
    pub stranded: Vec<Suffering>,
    pub broken: Vec<Suffering>,
    /// What is deleted with the pruned objects, as the contents of a namespace are.
    pub deleted_too: Vec<ObjectRef>,
    /// Those of `--protect-data`.
    pub refusals: Vec<Refusal>,
    pub skipped_checks: Vec<SkippedCheck>,
}

/// The view must have the new manifests as if they were applied.
pub fn cost(view: &View, dropped: &Dropped, options: &Options) -> Result<Cost> {
    let mut cost = Cost { skipped_checks: dropped.skipped_checks.clone(), ..Cost::default() };
    if options.protect_data && !dropped.destructive.is_empty() {
        let objects = dropped.destructive.clone();
        cost.refusals.push(Refusal { cause: RefusalCause::UpdateDestroys, objects, resolutions: Vec::new() });
    }
    if dropped.pruned.is_empty() {
        return Ok(cost);
    }
    let mut options = Options { include: vec![Include::Kept], ignore_not_found: true, ..options.clone() };
    let crds = dropped.pruned.iter().filter(|object| object.is(CRD));
    for resource in crds.filter_map(|crd| view.catalog().by_plural(&crd.id.name)) {
        options.include.push(Include::Dependents(Some(Pattern {
            kind: resource.kind.word(),
            namespace: None,
            name: None,
        })));
    }
    let request = Request::new(dropped.pruned.iter().map(|object| Target::naming(&object.id)).collect(), options);
    let plan = teardown::plan(view, &request, &Progress::default())?;

    cost.destroyed = plan.risks().cloned().collect();
    cost.skipped_checks.extend(plan.skipped_checks.iter().filter(|new| !dropped.skipped_checks.contains(new)).cloned());
    let suffering =
        |objects: &[ObjectRef], lost: &dyn ToString| Suffering { objects: objects.to_vec(), lost: lost.to_string() };
    for refusal in &plan.refusals {
        match &refusal.cause {
            RefusalCause::BreaksOthers {
                lost,
                harm: Harm::FinalizerLosesController | Harm::FinalizerLosesConfiguration,
                ..
            } => {
                cost.stranded.push(suffering(&refusal.objects, lost));
            }
            RefusalCause::StrandsInstallation(source) => {
                cost.stranded.push(suffering(&refusal.objects, &format!("the record of {source}")))
            }
            RefusalCause::BreaksOthers { lost, .. } => cost.broken.push(suffering(&refusal.objects, lost)),
            RefusalCause::DestroysData | RefusalCause::MayHideData { .. } => {
                cost.refusals.push(Refusal { resolutions: Vec::new(), ..refusal.clone() });
            }
            _ => {}
        }
    }
    for warning in &plan.warnings {
        match warning {
            Warning::HarmsOthers { lost, objects, .. } | Warning::UsedByOthers { used: lost, users: objects } => {
                cost.broken.push(suffering(objects, lost))
            }
            Warning::PvcInUse { pvc, user } => cost.broken.push(suffering(std::slice::from_ref(user), pvc)),
            _ => {}
        }
    }

    // A teardown would delete these before their controller. A prune deletes both at once.
    let graph = Graph::new(view, &request.options.rules, BTreeSet::new(), Effort::BeforeTeardown);
    let pruned: BTreeSet<&ObjectRef> = dropped.pruned.iter().map(|object| &object.id).collect();
    for node in plan.nodes.iter().filter(|node| node.is_deletion()) {
        let object = &node.object;
        let controllers = if object.needs_finalizing() { graph.controllers.named(&object.id) } else { Vec::new() };
        if let Some(first) =
            controllers.first().filter(|_| controllers.iter().all(|each| plan.deletes(&each.workload.id)))
        {
            cost.stranded.push(suffering(std::slice::from_ref(&object.id), &first.workload.id));
        }
        if !pruned.contains(&object.id) && object.owners.is_empty() {
            cost.deleted_too.push(object.id.clone());
        }
    }
    Ok(cost)
}
