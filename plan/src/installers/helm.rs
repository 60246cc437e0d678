//! Helm 3 and 4: a Secret or ConfigMap for each revision.

use std::collections::{BTreeMap, HashSet};

use super::helm_record::{HelmRecord, StoredHook};
use super::marks::{Installer, Mark};
use crate::k8s::identity::ObjectRef;
use crate::k8s::kinds::{CONFIG_MAP, CRD, SECRET};
use crate::k8s::labels::is_label_text;
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::{Error, Result};
use crate::model::inventory::{Hook, HookPhase, HookRun, Inventory, Member, MemberRole};
use crate::model::policy::Policy;
use crate::model::target::{Prefix, Source};
use crate::snapshot::view::View;

pub const SELECTOR: &str = "owner=helm";

pub fn revision(record: &Object) -> Option<u64> {
    record.labels.get("version")?.parse().ok()
}

/// The records of a release, oldest first.
fn records(view: &View, namespace: &str, name: &str) -> Result<Vec<LiveObject>> {
    let select = |kind| view.select(kind, namespace, &format!("{SELECTOR},name={name}"), Depth::Metadata);
    let mut records = match (select(SECRET), select(CONFIG_MAP)) {
        (Ok(found), _) | (_, Ok(found)) if !found.is_empty() => found,
        (Err(failure), _) => return Err(Error::unreadable("Helm's records")(failure)),
        (Ok(_), _) => Vec::new(),
    };
    if let Some(odd) = records.iter().find(|record| revision(record).is_none()) {
        return Err(Error::bad_record(&odd.id, "its version label is not a number"));
    }
    records.sort_by_key(|record| revision(record));
    Ok(records)
}

pub fn read(view: &View, namespace: &str, name: &str) -> Result<Option<Inventory>> {
    let records = if is_label_text(name) { records(view, namespace, name)? } else { Vec::new() };
    // An upgrade that failed has not pruned what only the revisions back to the last deployed one have.
    let oldest = records.iter().rposition(|record| record.labels.has("status", "deployed")).unwrap_or(0);
    let whole: Vec<_> = records[oldest..].iter().rev().map(|record| view.require(&record.id, Depth::Full)).collect();
    let whole: Vec<LiveObject> = whole.into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;
    let mut revisions = Vec::new();
    for record in &whole {
        match record.helm_record() {
            Some(Ok(revision)) if revision.name == name => revisions.push(revision),
            Some(Ok(_)) => {
                return Err(Error::bad_record(&record.id, "its labels and its contents name different releases"));
            }
            Some(Err(problem)) => return Err(Error::bad_record(&record.id, problem)),
            None => return Err(Error::Incomplete),
        }
    }
    let Some(&latest) = revisions.first() else { return Ok(None) };
    let home = if latest.namespace.is_empty() { namespace } else { &latest.namespace };
    let mut members = members(view, &revisions, home);
    members.extend(records.iter().map(|record| Member::live(record, MemberRole::Record)));
    let source = Source::installed(Prefix::Helm, namespace, name);
    let mut inventory = Inventory::new(source.clone(), Mark::claim(Installer::Helm, home, name), members);
    if latest.status != "uninstalled" {
        let run = |phase| HookRun { record: whole[0].uid.clone(), phase, hooks: hooks(view, latest, phase, home) };
        inventory.hooks = [HookPhase::PreDelete, HookPhase::PostDelete].map(run).into();
        inventory.hooks.retain(|run| !run.hooks.is_empty());
    }
    if latest.status.starts_with("pending") {
        inventory.warnings.push(format!("{source} has an install or upgrade pending, so Helm may still be running"));
    }
    if latest.has_subcharts {
        inventory
            .warnings
            .push(format!("{source} has subcharts; Helm does not record their crds/ folders, so those CRDs stay"));
    }
    Ok(Some(inventory))
}

fn members(view: &View, revisions: &[&HelmRecord], home: &str) -> Vec<Member> {
    let (mut members, mut listed) = (Vec::new(), HashSet::new());
    let mut add = |id: &ObjectRef, policy: &Policy, role| {
        let id = view.catalog().normalize(id, home);
        if listed.insert(id.clone()) {
            members.push(Member { role, ..Member::listed(id, policy.clone()) });
        }
    };
    for (id, policy) in revisions.iter().flat_map(|revision| &revision.objects) {
        add(id, policy, MemberRole::Member);
    }
    for StoredHook { manifest, .. } in revisions.iter().flat_map(|revision| &revision.hooks) {
        add(
            &manifest.id,
            &manifest.policy,
            if manifest.id.is(CRD) { MemberRole::LeftCrd } else { MemberRole::HookLeftover },
        );
    }
    for id in revisions.iter().flat_map(|revision| &revision.crds).filter(|id| id.is(CRD)) {
        add(id, &Policy::default(), MemberRole::LeftCrd);
    }
    members
}

fn hooks(view: &View, record: &HelmRecord, phase: HookPhase, home: &str) -> Vec<Hook> {
    let due: Vec<_> =
        record.hooks.iter().filter(|hook| hook.events.iter().any(|event| event == phase.word())).collect();
    // An uninstall that broke off may have removed what a hook needs to pass a second time.
    let only_this_phase = |hook: &StoredHook| hook.events.len() == 1;
    if record.status == "uninstalling"
        && due.iter().all(|hook| hook.succeeded)
        && due.iter().any(|h| only_this_phase(h))
    {
        return Vec::new();
    }
    let ordered: BTreeMap<_, _> =
        due.iter().enumerate().map(|(n, h)| ((h.weight, &h.manifest.id.name, n), h)).collect();
    let hook = |stored: &&StoredHook| {
        let has = |policy: &str| stored.delete_policies.iter().any(|known| known == policy);
        Hook {
            id: view.catalog().normalize(&stored.manifest.id, home),
            manifest: stored.manifest.clone(),
            delete_on_success: has("hook-succeeded"),
            delete_on_failure: has("hook-failed"),
        }
    };
    ordered.into_values().map(hook).collect()
}
