//! The writes of one release, what it no longer has, and what is refused.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::sync::Arc;

use super::adoption;
use super::input::Item;
use super::updates::{Loss, loss_by};
use super::write::{Choices, Write, decide, is_shared};
use crate::external::{self, ExternalResource, Sharing};
use crate::installers;
use crate::k8s::identity::{Name, ObjectRef, Uid, Within};
use crate::k8s::kinds::{CONFIG_MAP, DEPLOYMENT, PV, REPLICA_SET, STATEFUL_SET};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::Result;
use crate::model::external::ExternalKey;
use crate::model::hold;
use crate::model::manifest::{Manifest, not_at_install};
use crate::model::options::{Options, Pattern};
use crate::model::progress::Progress;
use crate::model::refusal::{Refusal, RefusalCause, Resolution};
use crate::model::release::ReleaseId;
use crate::model::request::{Prune, RecordEntry};
use crate::model::rules::Rules;
use crate::model::warning::Warning;
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;
use crate::store::record::Record;
use crate::teardown::matcher::Matcher;

#[derive(Debug)]
pub struct ApplyPlan {
    pub release: ReleaseId,
    pub writes: Vec<Write>,
    pub prune: Prune,
    /// Members that are neither written nor pruned: hooks that are skipped, and what a rollback needs.
    pub skipped_members: Vec<RecordEntry>,
    pub refusals: Vec<Refusal>,
    pub warnings: Vec<Warning>,
}

pub fn plan(
    view: &View,
    release: &ReleaseId,
    items: &[Item],
    uses: &BTreeSet<Name>,
    choices: &Choices,
) -> Result<ApplyPlan> {
    // Every read is asked for before any error is returned, so that they all take one round trip.
    let previous = Record::read(view, release);
    let live: Vec<_> = items.iter().map(|item| item.live(view)).collect();
    view.settle()?;
    let previous = previous?;
    let live = live.into_iter().collect::<Result<Vec<_>>>()?;

    let input = Arc::new(items.iter().map(|item| item.id.clone()).collect());
    let mut prune = Prune { release: release.clone(), members: Vec::new(), dropped: BTreeSet::new(), input };
    let mut recorded = HashSet::new();
    if let Some(record) = &previous {
        prune.members = dropped_members(record, items, &live);
        prune.dropped = record.head.uses.difference(uses).cloned().collect();
        recorded = record.entries.iter().filter_map(|entry| entry.uid.as_ref()).collect();
    }

    let decided = decide(view, release, items, &live, &recorded, choices);
    let mut plan = ApplyPlan {
        release: release.clone(),
        writes: decided.writes,
        prune,
        skipped_members: Vec::new(),
        refusals: decided.refusals,
        warnings: Vec::new(),
    };
    keep_for_rollbacks(view, &mut plan);
    check_sharing(view, &choices.rules, &mut plan);
    plan.refusals.extend(destructive_updates(view, choices, &plan)?);
    plan.warnings.extend(adoption::warnings(&plan.writes));
    Ok(plan)
}

/// An overlay gives a ConfigMap a new name at each change. `kubectl rollout undo` needs the old one for as long as the
/// Deployment keeps the ReplicaSet that names it, so it remains a member until then.
fn keep_for_rollbacks(view: &View, plan: &mut ApplyPlan) {
    let input = &plan.prune.input;
    let mut by_namespace: BTreeMap<Option<Name>, BTreeSet<Box<str>>> = BTreeMap::new();
    let is_for_rollback = |member: &mut RecordEntry| {
        let id = &member.id;
        let find = || config_maps_of_revisions(view, id.surroundings(), input);
        id.is(CONFIG_MAP) && by_namespace.entry(id.namespace.clone()).or_insert_with(find).contains(&*id.name)
    };
    plan.skipped_members.extend(plan.prune.members.extract_if(.., is_for_rollback));
}

/// The names of the ConfigMaps that the ReplicaSets of the input's Deployments use.
fn config_maps_of_revisions(view: &View, within: Within, input: &BTreeSet<ObjectRef>) -> BTreeSet<Box<str>> {
    let is_applied = |id: ObjectRef| id.is(DEPLOYMENT) && input.contains(&id);
    let mut names = BTreeSet::new();
    for set in view.best_effort(Check::Hint).list(REPLICA_SET, within, Depth::Full) {
        if let Some(pods) = set.workload()
            && set.owners.iter().any(|owner| is_applied(view.owner_id(&set, owner)))
        {
            names.extend(pods.uses.iter().filter(|used| used.kind == CONFIG_MAP).map(|used| used.name.clone()));
        }
    }
    names
}

/// A manifest that states the loss has asked for it, and is refused only if the user protects data.
fn destructive_updates(view: &View, choices: &Choices, plan: &ApplyPlan) -> Result<Option<Refusal>> {
    let mut objects = Vec::new();
    let mut resolutions = vec![Resolution::UndoChange];
    resolutions.extend(choices.protect_data.then_some(Resolution::AllowDataLoss));
    let manager = plan.release.manager();
    // A kind that this apply defines is not served yet, and is no PVC.
    let keep = |pattern: &Pattern| {
        let options = Options { keep: vec![pattern.clone()], ..Options::default() };
        Matcher::keep(&options, view.catalog(), &Progress::default()).unwrap_or_default()
    };
    let matchers: Vec<Matcher> = choices.keep.iter().map(keep).collect();
    let is_kept = |claim: &LiveObject| {
        matchers.iter().any(|matcher| matcher.matches(&claim.id))
            || installers::policy_of(&claim.labels, &claim.annotations).keep_marker().is_some()
    };

    for write in plan.writes.iter().filter(|write| write.live().is_some()) {
        let id = write.id();
        if !choices.protect_data && !matches!(id.kind.parts(), STATEFUL_SET | PV) {
            continue;
        }
        let Some(live) = view.require(id, Depth::for_planning(&id.kind))? else { continue };
        let is_replaced = |other: &str| other == manager || (choices.adopt && adoption::is_taken_over(other));
        match loss_by(view, &choices.rules, &live, &write.item.body(), is_replaced) {
            Some(Loss::Claims { is_by_omission: true, .. }) => resolutions = vec![Resolution::StateReplicas],
            Some(Loss::Claims { claims, .. })
                if choices.protect_data || choices.hold_volumes || claims.clone()?.iter().any(is_kept) => {}
            Some(Loss::ExternalResource)
                if choices.protect_data || (choices.hold_volumes && id.is(PV)) || hold::is_held(&live) => {}
            _ => continue,
        }
        objects.push(id.clone());
    }
    Ok((!objects.is_empty()).then_some(Refusal { cause: RefusalCause::UpdateDestroys, objects, resolutions }))
}

/// The recorded members that the input no longer has.
fn dropped_members(record: &Record, items: &[Item], live: &[Option<LiveObject>]) -> Vec<RecordEntry> {
    let wanted: HashSet<&ObjectRef> = items.iter().map(|item| &item.id).collect();
    // One object can be served under two groups, so a UID that is kept is never pruned under its old name.
    let wanted_uids: HashSet<&Uid> = live.iter().flatten().map(|object| &object.uid).collect();

    let mut dropped = Vec::new();
    for entry in &record.entries {
        let has_wanted_uid = entry.uid.as_ref().is_some_and(|uid| wanted_uids.contains(uid));
        if !wanted.contains(&entry.id) && !has_wanted_uid {
            dropped.push(entry.clone());
        }
    }
    dropped
}

/// The warning for a hook that is not applied. Returns `None` if the manifest is applied.
pub fn skipped_hook(manifest: &Manifest) -> Option<Warning> {
    let annotations = not_at_install(&manifest.annotations);
    if annotations.is_empty() {
        return None;
    }
    Some(Warning::HookNotApplied { object: manifest.id.clone(), annotations })
}

impl ApplyPlan {
    /// Keeps the members that are now skipped hooks out of the prune.
    ///
    /// The user has not removed them from the input, so the user has not asked for their deletion.
    pub fn keep_skipped_hooks(&mut self, view: &View, hooks: &[Manifest]) {
        for hook in hooks {
            let id = view.catalog().normalize(&hook.id, &self.release.namespace);
            let Some(index) = self.prune.members.iter().position(|member| member.id == id) else { continue };

            self.skipped_members.push(self.prune.members.remove(index));
            self.warnings.push(Warning::SkippedHookIsMember(id));
        }
    }
}

/// An object that a rule covers, as it will be once applied.
struct Incoming {
    /// Its place in the plan's writes.
    index: usize,
    object: Object,
}

/// Whether the apply would make an object share an external resource, and whether that is meant.
///
/// Sets `joins` on the plan's writes, and adds refusals and warnings.
fn check_sharing(view: &View, rules: &Rules, plan: &mut ApplyPlan) {
    let incoming = incoming_objects(rules, plan);
    let rewritten: HashSet<&ObjectRef> = incoming.iter().map(|each| &each.object.id).collect();
    let mut earlier_in_input: BTreeMap<ExternalKey, Vec<&Object>> = BTreeMap::new();

    for Incoming { index, object } in &incoming {
        let Some(sharing) = external::sharing(view, rules, object) else {
            continue;
        };
        let resource = &sharing.resource;
        warn_of_doubt(resource, object, plan);

        // A live holder that this apply rewrites counts as it will be, and not as it is.
        let mut others: Vec<&Object> = sharing.others.iter().map(|other| &**other).collect();
        others.retain(|other| !rewritten.contains(&other.id));
        let earlier = earlier_in_input.entry(resource.key.clone()).or_default();
        others.extend(earlier.iter());
        earlier.push(object);

        let is_new_holder = !already_holds(view, rules, &plan.writes[*index], &resource.key);
        if is_new_holder && is_held_by_others(view, rules, &sharing, object) {
            plan.writes[*index].joins = Some(resource.key.clone());
        }

        let undeclared = undeclared_sharers(object, &others);
        if !undeclared.is_empty() {
            if is_new_holder {
                plan.refusals.push(accidental_sharing(object, &resource.key, undeclared));
            } else {
                plan.warnings.push(Warning::UndeclaredSharing {
                    object: object.id.clone(),
                    resource: resource.key.clone(),
                    others: undeclared,
                });
            }
        }
        warn_of_differing_inputs(resource, object, &others, plan);
    }
}

fn incoming_objects(rules: &Rules, plan: &ApplyPlan) -> Vec<Incoming> {
    let mut incoming = Vec::new();
    for (index, write) in plan.writes.iter().enumerate() {
        let kind = &write.id().kind;
        let has_rule = kind.is_custom() && rules.all().iter().any(|rule| rule.covers(kind));
        if has_rule && let Some(object) = write.as_applied(&plan.release) {
            incoming.push(Incoming { index, object });
        }
    }
    incoming
}

fn already_holds(view: &View, rules: &Rules, write: &Write, key: &ExternalKey) -> bool {
    let Some(live) = write.live() else {
        return false;
    };
    let live = view.best_effort(Check::ExternalResources).detailed(live);
    external::of(view, rules, &live).is_some_and(|resource| resource.key == *key)
}

fn is_held_by_others(view: &View, rules: &Rules, sharing: &Sharing, object: &Object) -> bool {
    !sharing.others.is_empty() || !external::destroyers(view, rules, object).is_empty()
}

/// Sharing is declared only when both objects are marked as shared.
fn undeclared_sharers(object: &Object, others: &[&Object]) -> Vec<ObjectRef> {
    let undeclared = others.iter().filter(|other| !is_shared(other) || !is_shared(object));
    undeclared.map(|other| other.id.clone()).collect()
}

fn accidental_sharing(object: &Object, key: &ExternalKey, others: Vec<ObjectRef>) -> Refusal {
    Refusal {
        cause: RefusalCause::SharesByAccident { object: object.id.clone(), resource: key.clone() },
        objects: others,
        resolutions: vec![Resolution::UseOwnExternalResource, Resolution::MarkShared],
    }
}

fn warn_of_doubt(resource: &ExternalResource, object: &Object, plan: &mut ApplyPlan) {
    // Without a resolver, the identity is often a field that the controller fills in later. That is no cause to warn.
    if resource.rule.is_resolved()
        && let Some(doubt) = &resource.doubt
    {
        plan.warnings.push(Warning::UncertainSharing { objects: vec![object.id.clone()], doubt: doubt.clone() });
    }
}

fn warn_of_differing_inputs(resource: &ExternalResource, object: &Object, others: &[&Object], plan: &mut ApplyPlan) {
    for other in others {
        let fields = resource.differing_inputs(object, other);
        if !fields.is_empty() {
            plan.warnings.push(Warning::DifferingInputs { object: object.id.clone(), other: other.id.clone(), fields });
        }
    }
}
