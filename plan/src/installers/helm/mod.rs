//! Helm 3 and 4: a Secret or ConfigMap for each revision of a release.

mod listers;
mod revision;
mod subcharts;

use std::collections::BTreeMap;

use self::revision::{Revision, SELECTOR, current_revisions, hook_runs, members, revision_number};
use self::subcharts::{Evidence, Install, Provenance};
use crate::installers::installer::{FLUX_HELM, HELM};
use crate::installers::marks::marks_on;
use crate::installers::reader::{Lister, Reader};
use crate::k8s::identity::{Uid, Within};
use crate::k8s::kinds::{CONFIG_MAP, CRD, SECRET};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::{Error, RecordProblem, Result};
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::marks::{Holder, InstallationRef};
use crate::model::target::Source;
use crate::model::warning::Warning;
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;
use crate::util::text::join_truncated;

pub use self::listers::{
    Listers, is_hook, is_unmarked_member, may_be_installed, may_have_created, named_by_label, releases_that_may_have,
};
pub use self::revision::{chart_of, outline};

pub struct Helm;

impl Reader for Helm {
    fn read_named(&self, view: &View, release: &InstallationRef) -> Result<Option<Inventory>> {
        let records = records(view, release)?;
        let revisions = current_revisions(view, release, &records)?;
        let Some(latest) = revisions.first() else { return Ok(None) };

        // The records may be stored in another namespace than the one that the release was installed in.
        let namespace = latest.namespace.as_deref().unwrap_or(release.ns());
        let mut members = members(view, &revisions, namespace);
        members.extend(records.iter().map(|record| Member::live(record, MemberRole::Record)));

        let mark = HELM.mark(namespace, &release.name);
        let mut inventory = Inventory::new(Source::Named(release.clone()), Some(mark), members);
        inventory.hooks = hook_runs(view, latest, namespace);
        if latest.status.starts_with("pending") {
            let text = format!("{release} has an install or upgrade pending, so Helm may still be running");
            inventory.warnings.push(Warning::FromInstaller { code: "helm-pending", text });
        }
        if let Some(install) = Install::of(latest, &records) {
            leave_out_older_crds(view, latest, &install, &mut inventory);
            if latest.has_subcharts {
                add_subchart_crds(view, release, &install, &mut inventory);
            }
        }
        Ok(Some(inventory))
    }

    fn list(&self, lister: &mut Lister) {
        let mut records = lister.select(SECRET, SELECTOR, Depth::Metadata);
        records.extend(lister.select(CONFIG_MAP, SELECTOR, Depth::Metadata));

        // The latest revision is added last, so its status is the one that is shown.
        records.sort_by_key(|record| revision_number(record));
        let mut latest = BTreeMap::new();
        for record in &records {
            if let Some(name) = record.labels.get("name") {
                lister.add_named(record, name, record.labels.get("status").unwrap_or(""));
                latest.insert((record.id.ns(), name), record);
            }
        }

        if lister.depth == Depth::Full {
            for ((_, name), record) in latest {
                let full_record = lister.view.best_effort(Check::Hint).get(&record.id, Depth::Full);
                let chart = full_record.and_then(|record| chart_of(&record));
                lister.add_named(record, name, record.labels.get("status").unwrap_or("")).chart = chart;
            }
        }
    }

    fn exists(&self, view: &View, mark: &InstallationRef) -> Result<bool> {
        let latest = records(view, mark)?.pop();
        Ok(latest.is_some_and(|record| !record.labels.has("status", "uninstalled")))
    }
}

/// Gives the inventory of an installer's object what its Helm release has. Inferred CRDs are left out.
pub fn add_release(inventory: &mut Inventory, release: Inventory) {
    inventory.mark = release.mark;
    inventory.members = release.members;
    inventory.members.retain(|member| !member.is_inferred_crd());
    inventory.hooks = release.hooks;
}

/// The metadata of a release's records, oldest first.
pub fn records(view: &View, release: &InstallationRef) -> Result<Vec<LiveObject>> {
    // The server scans the whole namespace for any selector, so all releases in it share one list.
    let [secrets, config_maps] = [SECRET, CONFIG_MAP].map(|kind| {
        let mut records = view.require_selected(kind, Within::Namespace(release.ns()), SELECTOR, Depth::Metadata)?;
        records.retain(|record| record.labels.has("name", &release.name));
        Ok::<_, Error>(records)
    });

    // Helm uses Secrets unless it is told otherwise, so only a failure to read those is an error.
    let mut records = match (secrets, config_maps) {
        (Ok(found), _) | (_, Ok(found)) if !found.is_empty() => found,
        (secrets, _) => secrets?,
    };
    if let Some(record) = records.iter().find(|record| revision_number(record).is_none()) {
        return Err(Error::bad_record(&record.id, RecordProblem::Lacks("version label")));
    }
    records.sort_by_key(|record| revision_number(record));
    Ok(records)
}

/// What the Helm release that has marked an object means to do with it.
#[derive(Clone, Debug, PartialEq)]
pub enum HelmIntent {
    Unknown,
    /// It is being uninstalled, or upgraded to a revision without the object.
    Drops,
    /// Its latest record, which has this UID, lists the object.
    Wants(Uid),
}

pub fn helm_intent(view: &View, object: &Object) -> Result<HelmIntent> {
    let marks = marks_on(object);
    let Some(release) = marks.iter().find(|mark| HELM.has(mark)) else { return Ok(HelmIntent::Unknown) };
    // Flux stores the records beside its HelmRelease, unless it is told otherwise.
    let mut found = None;
    for mark in [release].into_iter().chain(marks.iter().filter(|mark| FLUX_HELM.has(mark))) {
        let stored = InstallationRef { namespace: mark.namespace.clone(), ..release.clone() };
        found = found.or(records(view, &stored)?.pop().map(|latest| (stored, latest)));
    }
    let Some((stored, latest)) = found else { return Ok(HelmIntent::Unknown) };
    let status = latest.labels.get("status").unwrap_or_default();
    match status {
        "uninstalling" => return Ok(HelmIntent::Drops),
        "uninstalled" => return Ok(HelmIntent::Unknown),
        _ => {}
    }

    let revision = current_revisions(view, &stored, std::slice::from_ref(&latest))?;
    if members(view, &revision, release.ns()).iter().any(|member| member.id == object.id) {
        return Ok(HelmIntent::Wants(latest.uid.clone()));
    }
    Ok(if status.starts_with("pending") { HelmIntent::Drops } else { HelmIntent::Unknown })
}

/// Helm skips a CRD that exists, so the record also lists those that somebody else has installed.
fn leave_out_older_crds(view: &View, latest: &Revision, install: &Install, inventory: &mut Inventory) {
    let mut older = Vec::new();
    let is_in_chart = |member: &&mut Member| member.role == MemberRole::LeftCrd && latest.crds.contains(&member.id);
    for member in inventory.members.iter_mut().filter(is_in_chart) {
        let Ok(Some(crd)) = view.get(&member.id, Depth::Metadata) else { continue };
        match install.provenance(&crd) {
            Provenance::Installed => {}
            // As an inferred CRD, it is deleted only if nothing else uses it.
            Provenance::Unsure => *member = Member::live(&crd, MemberRole::LeftCrd),
            Provenance::Older => older.push(crd.id.clone()),
        }
    }

    if !older.is_empty() {
        inventory.members.retain(|member| !older.contains(&member.id));
        let older = join_truncated(older, 3);
        let text = format!("{older} existed before {} was installed, and is not part of it", inventory.source);
        inventory.warnings.push(Warning::FromInstaller { code: "helm-older-crds", text });
    }
}

fn add_subchart_crds(view: &View, release: &InstallationRef, install: &Install, inventory: &mut Inventory) {
    let Ok(crds) = view.list_if_served(CRD, Within::Cluster, Depth::Metadata) else {
        let text = format!("{release} has subcharts, and CRDs cannot be listed, so any that they installed are kept");
        inventory.warnings.push(Warning::FromInstaller { code: "helm-subchart-crds", text });
        return;
    };

    let records = || view.best_effort(Check::Hint).select(SECRET, Within::Cluster, SELECTOR, Depth::Metadata);
    let mut doubtful = Vec::new();
    for crd in &crds {
        match install.evidence_for(crd) {
            None => {}
            Some(_) if inventory.members.iter().any(|member| member.id == crd.id) => {}
            // The install that came next after a CRD is the likely one to have made it.
            Some(Evidence::Doubtful) if install.follows_another(crd, &records()) => {}
            Some(Evidence::Doubtful) => doubtful.push(&crd.id),
            Some(Evidence::Time | Evidence::TimeAndName) => {
                inventory.members.push(Member::live(crd, MemberRole::LeftCrd))
            }
        }
    }
    if !doubtful.is_empty() {
        let text = format!(
            "a subchart of {release} may have installed {}, but nothing shows that for sure. Such a CRD is kept unless \
             you add it as a target",
            join_truncated(doubtful, 10)
        );
        inventory.warnings.push(Warning::FromInstaller { code: "helm-doubtful-crds", text });
    }
}

/// The release of which this Secret or ConfigMap is a record.
pub fn recorded_in(object: &Object) -> Option<Holder> {
    if !object.labels.has("owner", "helm") {
        return None;
    }
    let name = object.labels.get("name")?;
    Some(Holder::Installation(HELM.installation(object.id.ns(), name)))
}
