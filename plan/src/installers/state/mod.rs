//! Pulumi and Terraform keep no record in the cluster, so their own files are the inventory.
//!
//! Such a file does not say which cluster it is about. Only the UIDs in it can show that.

mod pulumi;
mod resources;
mod terraform;

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

pub use self::resources::StateProblem;
use super::installer::{APPLY_SET, HELM, KPT};
use super::marks::{has_written, marks_on};
use super::{helm, installations};
use crate::k8s::catalog::Resource;
use crate::k8s::identity::{Name, ObjectRef};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::{InputError, Result};
use crate::model::inventory::{Dependency, Inventory, Member, MemberRole};
use crate::model::marks::InstallationRef;
use crate::model::options::{Include, Options};
use crate::model::policy::Policy;
use crate::model::release::marked_by;
use crate::model::state::{State, StateEntry, Stated};
use crate::model::target::Source;
use crate::model::warning::Warning;
use crate::snapshot::read::Unreadable;
use crate::snapshot::view::View;

pub(super) const WORDS: [&str; 2] = ["pulumi", "terraform"];

/// How many seconds a release's record may be from the time that its tool has noted, which is by another clock.
const LONGEST_DEPLOYMENT: u64 = 120;

/// Reads the text of the file that a target names.
pub fn parse(file: &InstallationRef, text: &str) -> Result<State, StateProblem> {
    if file.installer.word() == "pulumi" { pulumi::parse(text) } else { terraform::parse(text) }
}

/// What the UIDs of some entries show. A later variant outweighs an earlier one.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    /// They have no UIDs.
    #[default]
    Unknown,
    /// None of those objects exists.
    Absent,
    /// Other objects have their names.
    Elsewhere,
    Here,
}

/// `None` means that nothing of it exists. With `was_here`, an earlier run has found it in this cluster.
pub fn read(
    view: &View,
    file: &InstallationRef,
    state: &State,
    options: &Options,
    was_here: bool,
) -> Result<Option<Inventory>> {
    let live: Vec<_> = state.entries.iter().map(|entry| live_object(view, entry)).collect();
    view.settle()?;

    let mut places: BTreeMap<&Name, Place> = BTreeMap::new();
    for (entry, live) in state.entries.iter().zip(&live) {
        let Stated::Object { uid: Some(uid), .. } = &entry.subject else { continue };
        let place = match live {
            Ok(Some(live)) if live.uid == *uid => Place::Here,
            Ok(Some(_)) => Place::Elsewhere,
            Ok(None) | Err(_) => Place::Absent,
        };
        let known = places.entry(&entry.provider).or_default();
        *known = place.max(*known);
    }
    let overall = if was_here { Place::Here } else { places.values().copied().max().unwrap_or_default() };
    if overall == Place::Elsewhere {
        return Err(InputError::StateOfOtherCluster(file.clone()).into());
    }

    let mut inventory = Inventory::new(Source::Named(file.clone()), None, Vec::new());
    let mut parts = Vec::new();
    for (entry, live) in state.entries.iter().zip(live) {
        let place = match places.get(&entry.provider) {
            Some(Place::Absent) if was_here => overall,
            Some(place) => *place,
            // A second provider of objects is often there for a second cluster. Helm's never has UIDs.
            None if !places.is_empty() && matches!(entry.subject, Stated::Object { .. }) => Place::Absent,
            None => overall,
        };
        parts.push(match (&entry.subject, live?) {
            (Stated::Object { .. }, Some(live)) => Some(add_object(&mut inventory, entry, &live, place)),
            (Stated::Object { .. }, None) => None,
            (Stated::HelmRelease { .. }, _) => add_release(view, &mut inventory, entry, place, options)?,
        });
    }

    for (entry, part) in state.entries.iter().zip(&parts) {
        let needs: Vec<Source> = entry.depends_on.iter().filter_map(|position| parts.get(*position)?.clone()).collect();
        if let Some(part) = part.clone().filter(|_| !needs.is_empty()) {
            inventory.dependencies.push(Dependency { part, needs });
        }
    }

    // A replaced resource is in the file twice. The first entry of a name counts, and any entry may keep it.
    inventory.members.sort_by_key(|member| (member.uid.is_none(), member.policy.keep.is_none()));
    let mut listed = BTreeSet::new();
    inventory.members.retain(|member| listed.insert(member.id.clone()));

    if inventory.members.is_empty() && inventory.includes.is_empty() {
        let has_only_strangers = !inventory.warnings.is_empty() && !was_here;
        return if has_only_strangers { Err(InputError::StateOfOtherCluster(file.clone()).into()) } else { Ok(None) };
    }
    if overall == Place::Unknown {
        let text = format!("{file} has no UIDs, so only names and field managers tie it to this cluster");
        inventory.warnings.push(Warning::FromInstaller { code: "state-without-uids", text });
    }
    if inventory.members.iter().any(|member| member.uid.is_none()) {
        let text = format!(
            "{file} has objects that are kept, because they may be others of the same name. If they were restored, refresh the file and run this again"
        );
        inventory.warnings.push(Warning::FromInstaller { code: "state-out-of-date", text });
    }
    Ok(Some(inventory))
}

fn live_object(view: &View, entry: &StateEntry) -> Result<Option<LiveObject>, Unreadable> {
    let Stated::Object { id, .. } = &entry.subject else { return Ok(None) };
    let mut id = ObjectRef { kind: id.kind.in_current_group(), ..id.clone() };
    if id.kind.kind.starts_with(|first: char| first.is_ascii_lowercase()) {
        let is_meant =
            |resource: &&Resource| !resource.kind.is_custom() && resource.kind.kind.eq_ignore_ascii_case(&id.kind.kind);
        let Some(resource) = view.catalog().all().find(is_meant) else { return Ok(None) };
        id.kind = resource.kind.clone();
    }
    view.require(&view.catalog().normalize(&id, "default"), Depth::for_planning(&id.kind))
}

/// A member gets its UID only if it is shown to be the entry's object. Without one, it is kept.
fn add_object(inventory: &mut Inventory, entry: &StateEntry, live: &Object, place: Place) -> Source {
    let is_proven = match &entry.subject {
        Stated::Object { uid: Some(uid), .. } => *uid == live.uid,
        Stated::Object { field_manager: Some(manager), .. } => {
            matches!(place, Place::Here | Place::Unknown) && live.is_managed_by(manager)
        }
        _ => false,
    };
    let is_taken_over =
        marks_on(live).iter().any(|mark| !APPLY_SET.has(mark) && !KPT.has(mark) && has_written(mark, live))
            || marked_by(live).any(|release| release.has_applied(live));

    inventory.members.push(Member {
        id: live.id.clone(),
        uid: (is_proven && !is_taken_over).then(|| live.uid.clone()),
        policy: entry.keep.as_deref().map(Policy::kept_by).unwrap_or_default(),
        role: MemberRole::Pinned,
    });
    Source::Object(live.id.clone())
}

/// A release has no UID. Its chart, its revision and the time of that tell it from one of the same name in another cluster.
fn add_release(
    view: &View,
    inventory: &mut Inventory,
    entry: &StateEntry,
    place: Place,
    options: &Options,
) -> Result<Option<Source>> {
    let Stated::HelmRelease { namespace, name, revision, deployed, chart, chart_version } = &entry.subject else {
        return Ok(None);
    };
    let release = HELM.installation(namespace, name);
    let Some(record) = helm::records(view, &release)?.pop() else { return Ok(None) };

    let recorded = record.created.parse::<Timestamp>().map_or(0, Timestamp::as_second);
    let is_same_revision = revision.is_none_or(|revision| record.labels.has("version", &revision.to_string()));
    let live_chart = view.require(&record.id, Depth::Full)?.and_then(|record| helm::chart_of(&record));
    let (live_name, live_version) = live_chart.map(|live| (live.name, live.version)).unzip();
    let fits = |stated: &Option<Name>, live: Option<String>| stated.is_none() || stated.as_deref() == live.as_deref();
    let is_same_chart = fits(chart, live_name) && fits(chart_version, live_version);
    let is_proven = is_same_revision
        && is_same_chart
        && match deployed {
            Some(deployed) => recorded.abs_diff(*deployed) <= LONGEST_DEPLOYMENT && place != Place::Elsewhere,
            None => place == Place::Here || (place == Place::Unknown && revision.is_some()),
        };

    let source = Source::Named(release);
    if let Some(option) = entry.keep.as_deref().filter(|_| !options.includes(&Include::Kept)) {
        // Its objects join as kept ones, so that neither its hooks run nor its namespace or CRD takes them along.
        let listed = installations::read(view, &source)?.into_iter().flat_map(|release| release.members);
        for member in listed.filter(|member| matches!(member.role, MemberRole::Member | MemberRole::Record)) {
            if let Some(live) = view.require(&view.catalog().normalize(&member.id, ""), Depth::Metadata)? {
                inventory
                    .members
                    .push(Member { policy: Policy::kept_by(option), ..Member::live(&live, MemberRole::Pinned) });
            }
        }
        return Ok(None);
    }
    if !is_proven {
        let text = format!(
            "{source} is kept, because its chart, revision or time is not that of the release in the file. To delete it, add it as a target"
        );
        inventory.warnings.push(Warning::FromInstaller { code: "release-kept", text });
        return Ok(None);
    }
    inventory.includes.insert(0, source.clone());
    Ok(Some(source))
}
