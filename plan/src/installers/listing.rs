//! Lists what is installed, by any installer.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::installers::target::RELEASE_PREFIX;
use crate::installers::{self, Installation, Installer, TargetForm};
use crate::k8s::identity::{GroupKind, Name, Within};
use crate::k8s::kinds::{KnownKind, SECRET};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::readiness::{self, Readiness};
use crate::model::error::Result;
use crate::model::marks::InstallationRef;
use crate::model::release::ReleaseId;
use crate::model::target::Source;
use crate::model::warning::Warning;
use crate::snapshot::read::{Failure, Unreadable};
use crate::snapshot::view::View;
use crate::util::json::Lookup;
use crate::util::text::printable;

/// The installations that could be found.
#[derive(Clone, Debug, Default)]
pub struct Listing {
    pub installations: Vec<Installation>,
    pub warnings: Vec<Warning>,
}

/// A target, and the two ways to write it.
struct Spellings {
    /// This needs `-n`.
    short: String,
    qualified: String,
    source: Option<Source>,
}

pub fn list(view: &View, within: Within) -> Result<Listing> {
    list_at(view, within, Depth::Full)
}

/// Like [`list`], but without the charts, which cost a read each.
pub fn list_names(view: &View, within: Within) -> Result<Listing> {
    list_at(view, within, Depth::Metadata)
}

/// Like [`list_names`], but any read that fails is an error.
pub fn require_all(view: &View, within: Within) -> Result<Vec<Installation>> {
    let lister = run_lister(view, within, Depth::Metadata);
    match lister.failures.into_iter().next() {
        Some((kind, failure)) => Err(Unreadable::kind(kind, failure).into()),
        None => Ok(lister.found.into_values().collect()),
    }
}

fn run_lister<'a>(view: &'a View<'a>, within: Within<'a>, depth: Depth) -> Lister<'a> {
    let mut lister = Lister { view, within, depth, found: BTreeMap::new(), failures: BTreeMap::new() };
    for installer in installers::all() {
        installer.list(&mut lister);
    }
    lister
}

fn list_at(view: &View, within: Within, depth: Depth) -> Result<Listing> {
    let lister = run_lister(view, within, depth);

    // Most records are Secrets. Without them, an empty list would wrongly say that nothing is installed.
    if lister.found.is_empty()
        && let Some(failure) = lister.failures.get(&SECRET.into())
    {
        return Err(Unreadable::kind(SECRET, failure.clone()).into());
    }

    let mut listing = Listing { installations: lister.found.into_values().collect(), warnings: Vec::new() };
    listing.installations.sort();
    if !lister.failures.is_empty() {
        listing.warnings.push(Warning::IncompleteList(lister.failures.into_keys().collect()));
    }
    Ok(listing)
}

/// Collects the installations that the installers find, and the reads that fail.
pub struct Lister<'a> {
    pub(super) view: &'a View<'a>,
    within: Within<'a>,
    /// With `Full`, records are also read for details that their metadata lacks.
    pub(super) depth: Depth,
    /// By namespace and target.
    found: BTreeMap<(Option<Name>, String), Installation>,
    failures: BTreeMap<GroupKind, Failure>,
}

impl Lister<'_> {
    /// A failed read gives no objects, and is reported with the listing.
    pub(super) fn select(&mut self, kind: impl Into<GroupKind>, labels: &str, depth: Depth) -> Vec<LiveObject> {
        let kind = kind.into();
        if !self.view.catalog().serves(&kind) {
            return Vec::new();
        }
        match self.view.select(kind.clone(), self.within, labels, depth) {
            Ok(objects) => objects,
            Err(failure) => {
                self.failures.insert(kind, failure);
                Vec::new()
            }
        }
    }

    /// Adds the installation that `record` shows. It replaces an earlier one with the same namespace and target.
    fn add(
        &mut self,
        installer: &dyn Installer,
        record: &Object,
        name: &str,
        target: &Spellings,
        state: &str,
    ) -> &mut Installation {
        let key = (record.id.namespace.clone(), printable(&target.short).into_owned());
        let (created, last_recorded) = match self.found.remove(&key) {
            Some(earlier) => {
                (earlier.created.min(record.created.to_string()), earlier.last_recorded.max(record.created.to_string()))
            }
            None => (record.created.to_string(), record.created.to_string()),
        };

        let installation = Installation {
            namespace: record.id.namespace.clone(),
            installer: installer.product().to_owned(),
            name: printable(name).into_owned(),
            target: printable(&target.short).into_owned(),
            state: printable(state).into_owned(),
            qualified_target: printable(&target.qualified).into_owned(),
            created,
            last_recorded,
            chart: None,
            installer_id: installer.id(),
            source: target.source.clone(),
            labels: record.labels.clone(),
        };
        self.found.entry(key).or_insert(installation)
    }

    /// Adds one of unwind's own releases.
    pub(super) fn add_release(&mut self, installer: &dyn Installer, record: &Object, name: &str, state: &str) {
        let qualified = format!("{RELEASE_PREFIX}:{}/{name}", record.id.ns());
        let source = Some(Source::Release(ReleaseId::new(record.id.ns(), name)));
        self.add(installer, record, name, &Spellings { short: name.to_owned(), qualified, source }, state);
    }

    /// Adds an installation whose target is the record itself.
    pub(super) fn add_object(&mut self, installer: &dyn Installer, record: &Object, name: &str, state: &str) {
        let short = record.id.argument();
        let qualified = match &record.id.namespace {
            Some(namespace) => format!("{}/{namespace}/{}", record.id.kind.word(), record.id.name),
            None => short.clone(),
        };
        let source = installers::of_object(record).map(|_| Source::InstallerObject(record.id.clone()));
        self.add(installer, record, name, &Spellings { short, qualified, source }, state);
    }

    /// Adds an installation that is named with a prefix.
    pub(super) fn add_named(
        &mut self,
        installer: &dyn Installer,
        record: &Object,
        name: &str,
        state: &str,
    ) -> &mut Installation {
        let id = installer.id();
        let short = format!("{}:{name}", id.word());
        let qualified = match (installer.target_form(), &record.id.namespace) {
            (Some(TargetForm::Name | TargetForm::NameInAnyNamespace), Some(namespace)) => {
                format!("{}:{namespace}/{name}", id.word())
            }
            _ => short.clone(),
        };
        let namespace = if installer.target_form() == Some(TargetForm::Namespace) { "" } else { record.id.ns() };
        let source = Some(Source::Named(InstallationRef::new(id, namespace, name)));
        self.add(installer, record, name, &Spellings { short, qualified, source }, state)
    }

    pub(super) fn add_installer_objects(&mut self, kind: KnownKind) {
        for object in self.select(kind, "", Depth::Full) {
            self.add_installer_object(&object);
        }
    }

    pub(super) fn add_installer_object(&mut self, object: &Object) {
        if let Some(installer) = installers::of_object(object) {
            self.add_object(installer, object, &object.id.name, &state_of(installer, object));
        }
    }
}

fn state_of(installer: &dyn Installer, object: &Object) -> String {
    if object.terminating {
        return "terminating".into();
    }
    if installer.is_suspended(object) {
        return "suspended".into();
    }

    let body = object.body().unwrap_or(&Value::Null);
    if !matches!(readiness::of(&object.id.kind, body), Readiness::Ready) {
        return "not ready".into();
    }
    let own_word = body.text("/status/sync/status").or(body.text("/status/status"));
    own_word.unwrap_or("ready").to_lowercase()
}
