//! kapp: a ConfigMap that names a label, and whatever carries that label.

use serde::Deserialize;

use super::reader::{Lister, Reader};
use crate::k8s::identity::{GroupKind, ObjectRef, Within};
use crate::k8s::kinds::CONFIG_MAP;
use crate::k8s::labels::is_label_text;
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::secret::ConfigMap;
use crate::model::error::{Error, RecordProblem, Result};
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::marks::{InstallationRef, Mark};
use crate::model::policy::Policy;
use crate::model::target::Source;
use crate::snapshot::best_effort::Check;
use crate::snapshot::read::{Failure, Unreadable};
use crate::snapshot::view::View;
use crate::util::decode::{self, null_as_default};

const SELECTOR: &str = "kapp.k14s.io/is-app";
const SUFFIX: &str = ".apps.k14s.io";

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    #[serde(default)]
    label_key: String,
    #[serde(default)]
    label_value: String,
    #[serde(default, rename = "usedGKs", deserialize_with = "null_as_default")]
    used_kinds: Vec<UsedKind>,
    #[serde(default, deserialize_with = "null_as_default")]
    last_change: LastChange,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct UsedKind {
    #[serde(default)]
    group: String,
    kind: String,
}

#[derive(Default, Deserialize)]
struct LastChange {
    #[serde(default, deserialize_with = "null_as_default")]
    namespaces: Vec<String>,
}

pub struct Kapp;

impl Reader for Kapp {
    fn read_named(&self, view: &View, app: &InstallationRef) -> Result<Option<Inventory>> {
        let Some(record) = find_record(view, app)? else { return Ok(None) };
        let spec = Spec::of(&record).map_err(|problem| Error::bad_record(&record.id, problem))?;

        let mut members = Vec::new();
        for kind in spec.kinds(view) {
            for object in labelled_objects(view, app, &spec, &kind)? {
                if was_applied_directly(&object) {
                    members.push(Member::listed(object.id.clone(), Policy::default()));
                }
            }
        }
        for change in history(view, app, &spec)? {
            members.push(Member::live(&change, MemberRole::Record));
        }
        members.push(Member::live(&record, MemberRole::Record));

        let mark = Mark::Label { key: spec.label_key.into(), value: spec.label_value.into() };
        Ok(Some(Inventory::new(Source::Named(app.clone()), Some(mark), members)))
    }

    fn list(&self, lister: &mut Lister) {
        for record in lister.select(CONFIG_MAP, SELECTOR, Depth::Metadata) {
            let name = record.id.name.strip_suffix(SUFFIX).unwrap_or(&record.id.name);
            lister.add_named(&record, name, "applied");
        }
    }

    fn exists(&self, view: &View, mark: &InstallationRef) -> Result<bool> {
        for record in view.require_selected(CONFIG_MAP, Within::Cluster, SELECTOR, Depth::Full)? {
            let spec = Spec::of(&record).map_err(|problem| Error::bad_record(&record.id, problem))?;
            if spec.label_value == *mark.name {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

impl Spec {
    fn of(record: &Object) -> Result<Self, RecordProblem> {
        let config_map = ConfigMap::of(record)?;
        let json = config_map.value("spec").ok_or(RecordProblem::Lacks("spec"))?;
        let spec: Self = decode::from_slice(json.as_bytes())?;
        if !is_label_text(&spec.label_key) || !is_label_text(&spec.label_value) {
            return Err(RecordProblem::NoMemberLabel);
        }
        Ok(spec)
    }

    /// If the record names no kinds, a member may be of any kind.
    fn kinds(&self, view: &View) -> Vec<GroupKind> {
        if self.used_kinds.is_empty() {
            return view.catalog().searchable().map(|resource| resource.kind.clone()).collect();
        }
        self.used_kinds.iter().map(|used| GroupKind::new(&used.group, &used.kind)).collect()
    }
}

fn find_record(view: &View, app: &InstallationRef) -> Result<Option<LiveObject>> {
    let mut candidates = Vec::new();
    for name in [format!("{}{SUFFIX}", app.name), app.name.to_string()] {
        if let Some(config_map) = view.require(&ObjectRef::new(CONFIG_MAP, app.ns(), &name), Depth::Full)? {
            candidates.push(config_map);
        }
    }
    view.settle()?;
    Ok(candidates.into_iter().find(|config_map| config_map.labels.match_query(SELECTOR)))
}

/// Searches the whole cluster. If that is forbidden, it searches the namespaces that the app is known to use.
fn labelled_objects(view: &View, app: &InstallationRef, spec: &Spec, kind: &GroupKind) -> Result<Vec<LiveObject>> {
    let selector = format!("{}={}", spec.label_key, spec.label_value);
    match view.select(kind.clone(), Within::Cluster, &selector, Depth::Metadata) {
        Ok(objects) => return Ok(objects),
        Err(failure @ Failure::Forbidden(_)) => view.best_effort(Check::Members).note(kind, failure),
        Err(failure) => return Err(Unreadable::kind(kind.clone(), failure).into()),
    }

    let changed = spec.last_change.namespaces.iter().map(String::as_str).filter(|name| *name != "(cluster)");
    let mut objects = Vec::new();
    for namespace in changed.chain([app.ns()]) {
        let within = Within::Namespace(namespace);
        objects.extend(view.require_selected(kind.clone(), within, &selector, Depth::Metadata)?);
    }
    Ok(objects)
}

/// The ConfigMaps in which kapp recorded each change to the app.
fn history(view: &View, app: &InstallationRef, spec: &Spec) -> Result<Vec<LiveObject>> {
    let within = Within::Namespace(app.ns());
    let mut changes = view.require_selected(CONFIG_MAP, within, "kapp.k14s.io/is-app-change", Depth::Metadata)?;
    changes.retain(|change| {
        change.labels.has("kapp.k14s.io/app-change-app-label", &spec.label_value)
            || change.labels.has("kapp.k14s.io/app-change-app", &app.name)
    });
    Ok(changes)
}

/// The label also reaches pods and PVCs through templates. An object that kapp applied names itself in an annotation.
fn was_applied_directly(object: &Object) -> bool {
    if object.annotations.get("kapp.k14s.io/owned-for-deletion").is_some() {
        return true;
    }
    let Some(identity) = object.annotations.get("kapp.k14s.io/identity") else { return false };
    let id = &object.id;
    let own_identity = format!("{}/{}/{}/{}", id.ns(), id.kind.group, id.kind.kind, id.name);
    identity.split(';').nth(1) == Some(&own_identity)
}
