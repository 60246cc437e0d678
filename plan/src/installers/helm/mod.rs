//! Helm 3 and 4: a Secret or ConfigMap for each revision of a release.

mod hooks;
mod listers;
mod revision;
mod subcharts;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

pub use self::listers::{Listers, releases_that_may_have};
use self::revision::Revision;
use self::subcharts::{Install, Provenance};
use crate::installers::{Existence, Installer, Lister, TargetForm, marks};
use crate::k8s::identity::Within;
use crate::k8s::kinds::{CONFIG_MAP, CRD, SECRET};
use crate::k8s::labels::{StringMap, is_label_text};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::{Error, RecordProblem, Result};
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::marks::{Holder, InstallationRef, InstallerId, Mark};
use crate::model::policy::Policy;
use crate::model::target::Source;
use crate::model::warning::Warning;
use crate::snapshot::best_effort::Check;
use crate::snapshot::read::Incomplete;
use crate::snapshot::view::View;
use crate::util::text::join_truncated;

const SELECTOR: &str = "owner=helm";
const RESOURCE_POLICY: &str = "helm.sh/resource-policy";

pub struct Helm;

impl Installer for Helm {
    fn id(&self) -> InstallerId {
        InstallerId::new("helm")
    }

    fn product(&self) -> &'static str {
        "helm"
    }

    fn noun(&self) -> Option<&'static str> {
        Some("Helm release")
    }

    fn target_form(&self) -> Option<TargetForm> {
        Some(TargetForm::Name)
    }

    fn read_named(&self, view: &View, release: &InstallationRef) -> Result<Option<Inventory>> {
        let records = records(view, release)?;
        let revisions = current_revisions(view, release, &records)?;
        let Some(latest) = revisions.first() else { return Ok(None) };

        // The records may be stored in another namespace than the one that the release was installed in.
        let namespace = latest.namespace.as_deref().unwrap_or(release.ns());
        let mut members = members(view, &revisions, namespace);
        members.extend(records.iter().map(|record| Member::live(record, MemberRole::Record)));

        let mark = Mark::Installation(InstallationRef::new(self.id(), namespace, &release.name));
        let mut inventory = Inventory::new(Source::Named(release.clone()), Some(mark), members);
        inventory.hooks = hooks::runs(view, latest, namespace);
        inventory.warnings = warnings(release, latest);
        leave_out_older_crds(view, latest, &records, &mut inventory);
        if let Some(install) = Install::of(latest, &records) {
            add_subchart_crds(view, release, &install, &mut inventory);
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
                lister.add_named(self, record, name, record.labels.get("status").unwrap_or(""));
                latest.insert((record.id.ns(), name), record);
            }
        }

        if lister.depth == Depth::Full {
            for ((_, name), record) in latest {
                let full_record = lister.view.best_effort(Check::Hint).get(&record.id, Depth::Full);
                let chart = full_record.and_then(|record| revision::chart_of(&record));
                lister.add_named(self, record, name, record.labels.get("status").unwrap_or("")).chart = chart;
            }
        }
    }

    fn recorded_in(&self, object: &Object) -> Option<Holder> {
        if !matches!(object.id.kind.parts(), SECRET | CONFIG_MAP) || !object.labels.match_query(SELECTOR) {
            return None;
        }
        let name = object.labels.get("name")?;
        Some(Holder::Installation(InstallationRef::new(self.id(), object.id.ns(), name)))
    }

    fn keep_marker(&self, _labels: &StringMap, annotations: &StringMap) -> Option<String> {
        // Helm keeps the object whatever the value is.
        let value = annotations.get(RESOURCE_POLICY)?;
        Some(format!("{RESOURCE_POLICY}: {value}"))
    }

    fn existence(&self, view: &View, mark: &InstallationRef) -> Result<Existence> {
        let latest = records(view, mark)?.pop();
        Ok(Existence::of(latest.is_some_and(|record| !record.labels.has("status", "uninstalled"))))
    }

    fn creates_unmarked(&self, object: &Object) -> bool {
        // Whoever applies a rendered chart creates its hooks too, and keeps no Helm record.
        let is_written = object.managers.iter().any(|manager| self.writes_as(manager));
        (self.is_hook(object) && is_written) || (object.is(CRD) && subcharts::is_from_crds_folder(object))
    }

    fn may_have(&self, view: &View, object: &Object) -> Result<bool> {
        listers::may_have(view, object)
    }

    fn named_by_label(&self, object: &Object) -> Option<InstallationRef> {
        let name = object.labels.get("app.kubernetes.io/instance").or(object.labels.get("release"))?;
        Some(InstallationRef::new(self.id(), object.id.ns(), name))
    }

    fn marks_in(&self, labels: &StringMap, annotations: &StringMap) -> Vec<InstallationRef> {
        if !labels.has("app.kubernetes.io/managed-by", "Helm") {
            return Vec::new();
        }
        marks::from_pair(self.id(), annotations, "meta.helm.sh/release-namespace", "meta.helm.sh/release-name")
    }

    fn writes_as(&self, manager: &str) -> bool {
        // It is the name of the program that runs Helm, such as Flux's helm-controller.
        manager.to_lowercase().starts_with("helm") || manager.starts_with("terraform-provider-helm")
    }

    fn marks_are_targets(&self) -> bool {
        true
    }

    fn is_hook(&self, object: &Object) -> bool {
        object.annotations.get("helm.sh/hook").is_some()
    }
}

fn revision_number(record: &Object) -> Option<u64> {
    record.labels.get("version")?.parse().ok()
}

/// The metadata of a release's records, oldest first.
fn records(view: &View, release: &InstallationRef) -> Result<Vec<LiveObject>> {
    if !is_label_text(&release.name) {
        return Ok(Vec::new());
    }
    let selector = format!("{SELECTOR},name={}", release.name);
    let within = Within::Namespace(release.ns());
    let secrets = view.require_selected(SECRET, within, &selector, Depth::Metadata);
    let config_maps = view.require_selected(CONFIG_MAP, within, &selector, Depth::Metadata);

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

/// The revisions back to the last deployed one, newest first. A failed upgrade has not pruned the older ones' objects.
fn current_revisions(view: &View, release: &InstallationRef, records: &[LiveObject]) -> Result<Vec<Arc<Revision>>> {
    let last_deployed = records.iter().rposition(|record| record.labels.has("status", "deployed")).unwrap_or(0);
    let mut full_records = Vec::new();
    for record in records[last_deployed..].iter().rev() {
        if let Some(full_record) = view.require(&record.id, Depth::Full)? {
            full_records.push(full_record);
        }
    }

    let mut revisions = Vec::new();
    for record in full_records {
        if record.depth() != Depth::Full {
            return Err(Incomplete.into());
        }
        let decoded = view.decode_once(&record, || Revision::decode(&record));
        let revision = decoded.map_err(|problem| Error::bad_record(&record.id, problem))?;
        if revision.name != *release.name {
            return Err(Error::bad_record(&record.id, RecordProblem::LabelsDisagree));
        }
        revisions.push(revision);
    }
    Ok(revisions)
}

/// If an object is listed more than once, the first entry counts.
fn members(view: &View, revisions: &[Arc<Revision>], namespace: &str) -> Vec<Member> {
    let mut members: Vec<Member> = revisions.iter().flat_map(|revision| &revision.objects).cloned().collect();
    for hook in revisions.iter().flat_map(|revision| &revision.hooks) {
        let role = if hook.manifest.id.is(CRD) { MemberRole::LeftCrd } else { MemberRole::HookLeftover };
        members.push(Member { role, ..revision::member_of(&hook.manifest) });
    }
    for crd in revisions.iter().flat_map(|revision| &revision.crds) {
        members.push(Member { role: MemberRole::LeftCrd, ..Member::listed(crd.clone(), Policy::default()) });
    }

    for member in &mut members {
        member.id.kind = member.id.kind.in_current_group();
        member.id = view.catalog().normalize(&member.id, namespace);
    }
    let mut seen = HashSet::new();
    members.retain(|member| seen.insert(member.id.clone()));
    members
}

/// Helm skips a CRD that exists, so the record also lists those that somebody else has installed.
fn leave_out_older_crds(view: &View, latest: &Revision, records: &[LiveObject], inventory: &mut Inventory) {
    let mut older = Vec::new();
    for member in inventory
        .members
        .iter_mut()
        .filter(|member| member.role == MemberRole::LeftCrd && latest.crds.contains(&member.id))
    {
        let Ok(Some(crd)) = view.get(&member.id, Depth::Metadata) else { continue };
        match subcharts::provenance(&crd, latest, records) {
            Provenance::Installed => {}
            // As an inferred CRD, it is deleted only if nothing else uses it.
            Provenance::Unsure => *member = Member::live(&crd, MemberRole::LeftCrd),
            Provenance::Older => older.push(crd.id.clone()),
        }
    }

    if !older.is_empty() {
        inventory.members.retain(|member| !older.contains(&member.id));
        let text = format!(
            "{} existed before {} was installed, and is not part of it",
            join_truncated(older, 3),
            inventory.source
        );
        inventory.warnings.push(Warning::FromInstaller { code: "helm-older-crds", text });
    }
}

fn add_subchart_crds(view: &View, release: &InstallationRef, install: &Install, inventory: &mut Inventory) {
    let Ok(crds) = view.list_if_served(CRD, Within::Cluster, Depth::Metadata) else {
        let text = format!("{release} has subcharts, and CRDs cannot be listed, so any that they installed are kept");
        inventory.warnings.push(Warning::FromInstaller { code: "helm-subchart-crds", text });
        return;
    };

    for crd in crds.iter().filter(|crd| install.evidence_for(crd).is_some()) {
        if inventory.members.iter().all(|member| member.id != crd.id) {
            inventory.members.push(Member::live(crd, MemberRole::LeftCrd));
        }
    }
}

fn warnings(release: &InstallationRef, latest: &Revision) -> Vec<Warning> {
    let mut warnings = Vec::new();
    if latest.status.starts_with("pending") {
        let text = format!("{release} has an install or upgrade pending, so Helm may still be running");
        warnings.push(Warning::FromInstaller { code: "helm-pending", text });
    }
    warnings
}
