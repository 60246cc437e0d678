//! Lists what is installed, by any installer.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::installers::{self, Installation, Installer};
use crate::k8s::identity::{GroupKind, Name, Within};
use crate::k8s::kinds::{KnownKind, SECRET};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::readiness::{self, Readiness};
use crate::model::error::Result;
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

pub fn list(view: &View, within: Within) -> Result<Listing> {
    let mut lister = Lister { view, within, found: BTreeMap::new(), failures: BTreeMap::new() };
    for installer in installers::all() {
        installer.list(&mut lister);
    }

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
    pub(super) fn add(&mut self, installer: &dyn Installer, record: &Object, name: &str, target: &str, state: &str) {
        let installation = Installation {
            namespace: record.id.namespace.clone(),
            installer: installer.product().to_owned(),
            name: printable(name).into_owned(),
            target: printable(target).into_owned(),
            state: printable(state).into_owned(),
        };
        self.found.insert((installation.namespace.clone(), installation.target.clone()), installation);
    }

    /// Adds an installation that is named with a prefix.
    pub(super) fn add_named(&mut self, installer: &dyn Installer, record: &Object, name: &str, state: &str) {
        let target = format!("{}:{name}", installer.id().word());
        self.add(installer, record, name, &target, state);
    }

    pub(super) fn add_installer_objects(&mut self, kind: KnownKind) {
        for object in self.select(kind, "", Depth::Full) {
            self.add_installer_object(&object);
        }
    }

    pub(super) fn add_installer_object(&mut self, object: &Object) {
        if let Some(installer) = installers::of_object(object) {
            self.add(installer, object, &object.id.name, &object.id.argument(), &state_of(installer, object));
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
