//! What the reader of an installer's records implements, and the parts that readers share.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize, Serializer};

use super::installer::{Form, Installer, UNWIND, installer_of};
use crate::k8s::identity::{GroupKind, Name, ObjectRef, Within};
use crate::k8s::kinds::KnownKind;
use crate::k8s::labels::StringMap;
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::readiness::{self, Readiness};
use crate::model::error::{Error, RecordProblem, Result};
use crate::model::inventory::{Inventory, Member};
use crate::model::marks::{InstallationRef, InstallerId};
use crate::model::policy::Policy;
use crate::model::release::ReleaseId;
use crate::model::target::Source;
use crate::snapshot::read::{Failure, Incomplete};
use crate::snapshot::view::View;
use crate::util::decode::{self, null_as_default};
use crate::util::json::{Lookup, without_nulls};
use crate::util::text::printable;

/// An installer whose form is an object implements `read_object`, and any other `read_named` and `list`.
pub(super) trait Reader: Sync {
    /// Reads an installation that a target names with a prefix. `None` means that it has no record.
    fn read_named(&self, _view: &View, _installation: &InstallationRef) -> Result<Option<Inventory>> {
        Ok(None)
    }

    /// Reads what one of its objects installed. The object has been read in full.
    fn read_object(&self, _view: &View, object: &Object) -> Result<Inventory> {
        Ok(Inventory::of_installer_object(object, None, Vec::new()))
    }

    /// Adds its installations to the output of `unwind list`.
    fn list(&self, lister: &mut Lister) {
        if let Some(kind) = lister.installer.object_kind() {
            lister.add_installer_objects(kind, "", Depth::Full);
        }
    }

    /// Whether the installation that one of its marks names exists.
    fn exists(&self, view: &View, mark: &InstallationRef) -> Result<bool> {
        Ok(match installer_of(mark).and_then(Installer::object_kind) {
            Some(kind) => view.require(&ObjectRef::new(kind, mark.ns(), &mark.name), Depth::Metadata)?.is_some(),
            None => self.read_named(view, mark)?.is_some(),
        })
    }
}

/// Reads an installer's object as a struct. If it does not fit the struct, it is a bad record.
pub(super) fn decode_body<T: DeserializeOwned>(object: &Object) -> Result<T> {
    let body = object.body().ok_or(Incomplete)?;
    decode::from_value(&without_nulls(body)).map_err(|problem| Error::bad_record(&object.id, problem))
}

/// A list of the inventory ids that cli-utils defines.
#[derive(Default, Deserialize)]
pub struct IdList {
    entries: Option<Vec<IdEntry>>,
}

#[derive(Deserialize)]
struct IdEntry {
    id: String,
}

impl IdList {
    pub fn members(&self, record: &ObjectRef, policy: &Policy) -> Result<Vec<Member>> {
        let entries = self.entries.as_deref().unwrap_or_default();
        members_from_ids(record, entries.iter().map(|entry| entry.id.as_str()), policy)
    }
}

pub fn members_from_ids<'a>(
    record: &ObjectRef,
    ids: impl Iterator<Item = &'a str>,
    policy: &Policy,
) -> Result<Vec<Member>> {
    let mut members = Vec::new();
    for id in ids {
        let Some(objects) = parse_id(id) else {
            return Err(Error::bad_record(record, RecordProblem::BadInventoryId(id.into())));
        };
        members.extend(objects.into_iter().map(|object| Member::listed(object, policy.clone())));
    }
    Ok(members)
}

/// The objects that `NAMESPACE_NAME_GROUP_KIND` could mean.
///
/// A colon in an RBAC name is written `__`, but a name may also contain `__` itself. So both readings are returned,
/// and the mark on the live object decides between them.
fn parse_id(id: &str) -> Option<Vec<ObjectRef>> {
    let (namespace, rest) = id.split_once('_')?;
    let (rest, kind) = rest.rsplit_once('_')?;
    let (name, group) = rest.rsplit_once('_')?;
    if name.is_empty() || kind.is_empty() {
        return None;
    }

    let mut names = vec![name.replace("__", ":"), name.to_owned()];
    names.dedup();
    Some(names.iter().map(|name| ObjectRef::new(GroupKind::new(group, kind), namespace, name)).collect())
}

/// An entry with a field for each part of an identity. It has either an `apiVersion` or a `group`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ObjectEntry {
    #[serde(default, deserialize_with = "null_as_default")]
    api_version: String,
    #[serde(default, deserialize_with = "null_as_default")]
    group: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub kind: String,
    #[serde(default, deserialize_with = "null_as_default")]
    namespace: String,
    #[serde(default, deserialize_with = "null_as_default")]
    pub name: String,
}

impl ObjectEntry {
    pub fn id(&self, record: &ObjectRef) -> Result<ObjectRef> {
        if self.kind.is_empty() || self.name.is_empty() {
            return Err(Error::bad_record(record, RecordProblem::UnnamedMember));
        }
        let kind = if self.api_version.is_empty() {
            GroupKind::new(&self.group, &self.kind)
        } else {
            GroupKind::from_api_version(&self.api_version, &self.kind)
        };
        Ok(ObjectRef::new(kind, &self.namespace, &self.name))
    }
}

/// One row of `unwind list`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Installation {
    #[serde(serialize_with = "empty_if_none")]
    pub namespace: Option<Name>,
    /// The product, as in `flux`.
    pub installer: String,
    pub name: String,
    /// How a command line names it, beside `-n`.
    pub target: String,
    /// In the installer's own words.
    pub state: String,
    /// How a command line names it in any namespace.
    pub qualified_target: String,
    /// When its oldest record was created, in RFC 3339.
    pub created: String,
    /// When its newest record was created. An old record may be from an earlier install of the same name.
    #[doc(hidden)]
    #[serde(skip)]
    pub last_recorded: String,
    #[serde(flatten)]
    pub chart: Option<ChartVersion>,
    #[doc(hidden)]
    #[serde(skip)]
    pub installer_id: InstallerId,
    /// `None` for an unfinished teardown.
    #[doc(hidden)]
    #[serde(skip)]
    pub source: Option<Source>,
    /// Those of its latest record.
    #[doc(hidden)]
    #[serde(skip)]
    pub labels: StringMap,
}

/// The Helm chart of an installation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct ChartVersion {
    #[serde(rename = "chart")]
    pub name: String,
    #[serde(rename = "chartVersion")]
    pub version: String,
}

/// Collects the installations that the readers find, and the reads that fail.
pub(super) struct Lister<'a> {
    pub view: &'a View<'a>,
    pub within: Within<'a>,
    /// With `Full`, records are also read for details that their metadata lacks.
    pub depth: Depth,
    /// Whose turn it is.
    pub installer: &'static Installer,
    /// By namespace and target.
    pub found: BTreeMap<(Option<Name>, String), Installation>,
    pub failures: BTreeMap<GroupKind, Failure>,
}

impl Lister<'_> {
    /// A failed read gives no objects, and is reported with the listing.
    pub fn select(&mut self, kind: impl Into<GroupKind>, labels: &str, depth: Depth) -> Vec<LiveObject> {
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
    fn add(&mut self, record: &Object, name: &str, target: &str, qualified: &str, state: &str) -> &mut Installation {
        let key = (record.id.namespace.clone(), printable(target).into_owned());
        let time = record.created.to_string();
        let (created, last_recorded) = match self.found.remove(&key) {
            Some(earlier) => (earlier.created.min(time.clone()), earlier.last_recorded.max(time)),
            None => (time.clone(), time),
        };

        let installation = Installation {
            namespace: record.id.namespace.clone(),
            installer: self.installer.product.to_owned(),
            name: printable(name).into_owned(),
            target: key.1.clone(),
            state: printable(state).into_owned(),
            qualified_target: printable(qualified).into_owned(),
            created,
            last_recorded,
            chart: None,
            installer_id: self.installer.id(),
            source: None,
            labels: record.labels.clone(),
        };
        self.found.entry(key).or_insert(installation)
    }

    /// Adds one of unwind's own releases.
    pub fn add_release(&mut self, record: &Object, release: &ReleaseId, state: &str) {
        let qualified = format!("{}:{}", UNWIND.word, release.mark());
        self.add(record, &release.name, &release.name, &qualified, state).source =
            Some(Source::Release(release.clone()));
    }

    /// Adds an installation whose target is the record itself.
    pub fn add_object(&mut self, record: &Object, name: &str, state: &str) -> &mut Installation {
        let qualified = format!("{}/{}", record.id.kind.word(), record.id.path());
        self.add(record, name, &record.id.argument(), &qualified, state)
    }

    /// Adds an installation that is named with a prefix.
    pub fn add_named(&mut self, record: &Object, name: &str, state: &str) -> &mut Installation {
        let namespace = if self.installer.form == Form::Namespace { "" } else { record.id.ns() };
        let named = self.installer.installation(namespace, name);
        let installation = self.add(record, name, &format!("{}:{name}", self.installer.word), &named.key(), state);
        installation.source = Some(Source::Named(named));
        installation
    }

    pub fn add_installer_objects(&mut self, kind: KnownKind, labels: &str, depth: Depth) {
        for object in self.select(kind, labels, depth) {
            let state = state_of(self.installer, &object);
            self.add_object(&object, &object.id.name, &state).source = Some(Source::InstallerObject(object.id.clone()));
        }
    }
}

fn state_of(installer: &Installer, object: &Object) -> String {
    if object.terminating {
        return "terminating".into();
    }
    if installer.is_suspended(object) {
        return "suspended".into();
    }

    let body = object.body_or_null();
    if !matches!(readiness::of(&object.id.kind, body), Readiness::Ready) {
        return "not ready".into();
    }
    let own_word = body.text("/status/sync/status").or(body.text("/status/status"));
    own_word.unwrap_or("ready").to_lowercase()
}

fn empty_if_none<S: Serializer>(name: &Option<Name>, serializer: S) -> std::result::Result<S::Ok, S::Error> {
    serializer.serialize_str(name.as_deref().unwrap_or(""))
}
