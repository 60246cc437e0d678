//! Refuses a teardown that would break something outside it, and warns of what it leaves worse off.

use std::collections::BTreeMap;

use crate::analysis::webhooks;
use crate::external::{self, HolderDeletion};
use crate::installers::helm;
use crate::installers::marks::{self, Installer};
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{CONFIG_MAP, CRD, NAMESPACE, PVC, SECRET};
use crate::k8s::object::Object;
use crate::model::keep::KeepReason;
use crate::model::refusal::Refusal;
use crate::model::target::{Prefix, Source};
use crate::store::record;
use crate::teardown::plan::{Origin, Plan};
use crate::teardown::scope::Scope;
use crate::teardown::scope::stranded::{self, Stranded};
use crate::util::text::{argument, join_truncated, quote};

pub fn assess(scope: &Scope, plan: &mut Plan) {
    breakage(scope, plan);
    targets_that_stay(scope, plan);
    users(scope, plan);
    remote(scope, plan);
    backends(scope, plan);
    bystanders(scope, plan);
    idle_keeps(scope, plan);
}

/// A misspelt name would leave unprotected the very object that the user means to keep.
fn idle_keeps(scope: &Scope, plan: &mut Plan) {
    let idle = scope.context.keep.idle(scope.stays.keys()).filter(|_| !scope.context.progress.begun);
    plan.warnings.extend(idle.map(|pattern| format!("--keep {} matches nothing in this plan", quote(&pattern))));
}

fn keep_flag(id: &ObjectRef) -> String {
    format!("--keep {}", quote(&argument(id)))
}

fn breakage(scope: &Scope, plan: &mut Plan) {
    let view = scope.context.view;
    let live = |found: Vec<Stranded>| found.into_iter().filter(|stranded| !stranded.object.terminating);
    let is_fatal_call = |caller: &Stranded| {
        let mut calls = webhooks::calls(&caller.object).into_iter();
        !caller.object.is(CRD)
            && calls.any(|call| call.fails_closed && stranded::lost_backend(scope, &call.service).is_some())
    };
    let (finalized, unfinalized): (Vec<_>, _) =
        live(stranded::resources(scope)).partition(|found| found.object.needs_finalizing());
    let (closed, open): (Vec<_>, _) = live(stranded::callers(scope)).partition(is_fatal_call);
    let is_of_our_crd = |stranded: &Stranded| {
        let resource = view.catalog().get(&stranded.object.id.kind);
        resource.is_some_and(|resource| scope.stays.contains_key(&ObjectRef::new(CRD, "", &resource.crd_name())))
    };
    let takes_resources = finalized.iter().all(is_of_our_crd);
    let cases = [
        (finalized, "have finalizers and would lose their only controller", true, takes_resources),
        (closed, "would fail every request they get, with no backend", true, true),
        (live(stranded::volumes(scope)).collect(), "are bound volumes that would lose their driver", true, false),
        (unfinalized, "will be left with no controller", false, false),
        (open, "will be left with no backend", false, false),
    ];
    for (found, fate, is_fatal, can_be_included) in cases.into_iter().filter(|(found, ..)| !found.is_empty()) {
        let mut by_loss: BTreeMap<ObjectRef, Vec<ObjectRef>> = BTreeMap::new();
        found
            .into_iter()
            .for_each(|stranded| by_loss.entry(stranded.loses).or_default().push(stranded.object.id.clone()));
        for (loss, objects) in by_loss {
            if !is_fatal || scope.context.options.abandon {
                plan.warnings.push(format!("these {fate} once {loss} is gone: {}", join_truncated(&objects, 5)));
                continue;
            }
            let first = view.commands().on("unwind", "delete", &objects[0], &[]);
            let mut ways = vec![
                format!("keep what they need: add {}", keep_flag(&loss)),
                format!("have their owners remove them first, as with `{first}`"),
            ];
            ways.extend(can_be_included.then(|| "delete them too, in order: add --include dependents".to_owned()));
            ways.push("go on and leave them broken: add --abandon".into());
            plan.refusals.push(Refusal::new(
                format!("without {loss}, these objects outside the plan {fate}:"),
                objects,
                ways,
            ));
        }
    }
}

/// Leaving what the user named, and reporting success, would be a false "done".
fn targets_that_stay(scope: &Scope, plan: &mut Plan) {
    let way = |stay: &KeepReason| match stay {
        KeepReason::Shared(_) => Some("delete its holders first, or name them as targets too".to_owned()),
        _ => stay.taken_by().map(|flag| format!("add {flag}")),
    };
    for (id, (entry, stay)) in &scope.stays {
        if entry.is_target() && !matches!(stay, KeepReason::KeepFlag | KeepReason::NotOurs(_)) {
            let objects = if let KeepReason::Holds(held) = stay { held.clone() } else { Vec::new() };
            plan.refusals.push(Refusal::new(format!("{id} cannot go: {stay}"), objects, way(stay)));
        }
    }
    for namespace in scope.of_kind(NAMESPACE).iter().filter(|entry| entry.is_target() && !entry.object.terminating) {
        let held =
            scope.stays.iter().filter(|(id, (_, stay))| id.ns() == &*namespace.id().name && !stay.is_provisional());
        let held: Vec<_> = held.map(|(id, (_, stay))| (id, stay)).collect();
        if held.is_empty() {
            continue;
        }
        let mut causes: Vec<_> = held.iter().filter(|(_, stay)| !matches!(stay, KeepReason::NeededBy(_))).collect();
        if causes.is_empty() {
            causes = held.iter().collect();
        }
        let mut ways: Vec<_> = causes.iter().filter_map(|(_, stay)| way(stay)).collect();
        ways.sort();
        ways.dedup();
        ways.insert(0, "move them to another namespace first".into());
        let why = join_truncated(causes.iter().map(|(id, stay)| format!("{id} ({stay})")), 3);
        let problem = format!("{} holds objects that must stay: {why}", namespace.id());
        plan.refusals.push(Refusal::new(problem, held.iter().map(|(id, _)| (*id).clone()).collect(), ways));
    }
}

fn users(scope: &Scope, plan: &mut Plan) {
    let view = scope.context.view;
    for release in &scope.releases {
        let heads = record::heads(view, &release.namespace).unwrap_or_default().into_iter().map(|(head, _)| head);
        let stays = |user: &record::Head| {
            let drops = scope
                .context
                .prune
                .is_some_and(|prune| prune.release == user.release && prune.dropped.contains(&release.name));
            user.is_using(release) && !drops && !scope.releases.contains(&user.release)
        };
        let users: Vec<_> = heads.filter(stays).map(|head| head.release).collect();
        if let Some(first) = users.first() {
            let delete = view.commands().line("unwind", &["delete", &first.name], &first.namespace);
            let ways =
                ["apply its users again without --uses".to_owned(), format!("delete its users, as with `{delete}`")];
            plan.refusals.push(Refusal::new(
                format!("release {release} is still used by release {}", join_truncated(&users, 10)),
                Vec::new(),
                ways,
            ));
        }
    }
}

fn remote(scope: &Scope, plan: &mut Plan) {
    for inventory in scope.inventories.values() {
        let (Some(why), Source::Holder(id)) = (&inventory.remote, &inventory.source) else { continue };
        if scope.index_of(id).is_some_and(|index| !scope.context.view.is_being_deleted(&scope.entries[index].object)) {
            let by_controller = scope.context.view.commands().on("kubectl", "delete", id, &[]);
            let ways = [
                format!("leave it: add {}", keep_flag(id)),
                format!("let its own controller take it down first: `{by_controller}`"),
            ];
            plan.refusals.push(Refusal::new(
                format!("{id} describes another cluster ({why}), which unwind does not touch"),
                vec![id.clone()],
                ways,
            ));
        }
    }
}

fn backends(scope: &Scope, plan: &mut Plan) {
    let context = scope.context;
    let mut doubts: BTreeMap<String, Vec<&ObjectRef>> = BTreeMap::new();
    for entry in scope.entries.iter().filter(|entry| !entry.object.terminating) {
        let Some(sharing) = external::sharing(context.view, &context.options.rules, &entry.object) else { continue };
        if let Some(doubt) = &sharing.backend.doubt {
            doubts.entry(doubt.clone()).or_default().push(entry.id());
        }
        let going = |uid: &_| sharing.others.iter().any(|other| other.uid == *uid && scope.has(&other.id));
        if let HolderDeletion::Unsafe(hazard) = sharing.departure(context.options, &entry.object, &going) {
            let problem = format!(
                "deleting {} would delete {}, since {hazard}; these hold it too:",
                entry.id(),
                sharing.backend.key
            );
            let ways = [
                format!("leave it: add {}", keep_flag(entry.id())),
                "upgrade terraform-controller to v0.8.0 or later, with that version as its image tag".into(),
                format!(
                    "back the state up, and delete it unseen by the controller: add --remove-finalizer {}",
                    external::BYPASSED_FINALIZER
                ),
            ];
            plan.refusals.push(Refusal::new(
                problem,
                sharing.others.iter().map(|other| other.id.clone()).collect(),
                ways,
            ));
        }
    }
    let warning = |(doubt, ids)| {
        format!("cannot tell for sure whether others share the backend of {}: {doubt}", join_truncated(ids, 3))
    };
    plan.warnings.extend(doubts.into_iter().map(warning));
}

fn bystanders(scope: &Scope, plan: &mut Plan) {
    for claim in scope.of_kind(PVC) {
        let warning = |user| {
            format!("{} is in use by {user}, outside this plan, and goes only once no pod mounts it", claim.id())
        };
        plan.warnings.extend(scope.outside_user(&claim.object).map(warning));
    }
    let mut others = std::collections::BTreeSet::new();
    for entry in scope
        .entries
        .iter()
        .filter(|entry| entry.mark.is_none() && !matches!(entry.origin, Origin::Descendant | Origin::Housekeeping))
    {
        others.extend(scope.remaining_releases(&entry.object).iter().map(|release| format!("release {release}")));
        let installers = marks::claimants_of(&entry.object)
            .into_iter()
            .filter(|claimant| matches!(claimant.by, Installer::Helm | Installer::Timoni));
        others.extend(installers.filter(|_| entry.origin != Origin::Companion).map(|claimant| claimant.to_string()));
        others.extend(recorded_in(&entry.object).map(|source| source.to_string()));
    }
    if !others.is_empty() {
        plan.warnings.push(format!(
            "this takes members or records of {}; name those as targets too, to take them whole",
            join_truncated(others, 5)
        ));
    }
}

/// Without its record, an installation's members elsewhere could never be found again.
fn recorded_in(object: &Object) -> Option<Source> {
    let is_helms = matches!(object.id.kind.parts(), SECRET | CONFIG_MAP) && object.labels.match_query(helm::SELECTOR);
    let by_helm = object.labels.get("name").filter(|_| is_helms);
    let ours = || record::Head::of(object).filter(|_| object.is(SECRET)).map(|head| Source::Release(head.release));
    by_helm.map(|name| Source::installed(Prefix::Helm, object.id.ns(), name)).or_else(ours)
}
