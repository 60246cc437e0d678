//! What is installed, by any installer, and how far each member has come.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::external;
use crate::installers::{Holder, applyset, flux, helm, kapp, kpt, timoni};
use crate::k8s::identity::{GroupKind, ObjectRef};
use crate::k8s::kinds::{CONFIG_MAP, DEPLOYMENT, SECRET};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::readiness::{self, Readiness};
use crate::model::error::{Error, Result};
use crate::model::inventory::MemberRole;
use crate::model::keep::KeepReason;
use crate::model::progress::Progress;
use crate::model::target::{Prefix, Source, Target};
use crate::snapshot::view::View;
use crate::store::record::{self, Head};
use crate::store::secrets;
use crate::teardown::plan::Origin;
use crate::teardown::scope::{Scope, ScopeEntry};
use crate::teardown::{self, Request};
use crate::util::json::Lookup;
use crate::util::text::{argument, join_truncated, printable};

/// Something that `delete` and `status` take as a target.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[non_exhaustive]
pub struct Installation {
    /// Empty if it has none.
    pub namespace: String,
    pub installer: String,
    pub name: String,
    /// How a command line names it, beside `-n`.
    pub target: String,
    /// In the installer's own words.
    pub state: String,
}

/// The installations that could be found.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Listing {
    pub installations: Vec<Installation>,
    pub warnings: Vec<String>,
}

/// An empty namespace means all.
pub fn installations(view: &View, namespace: &str) -> Result<Listing> {
    let (mut found, mut failed) = (BTreeMap::new(), BTreeMap::new());
    let mut select = |kind: GroupKind, labels: &str, depth| -> Vec<LiveObject> {
        let served = view.catalog().get(&kind).map(|_| view.select(kind.clone(), namespace, labels, depth));
        served.unwrap_or(Ok(Vec::new())).map_err(|failure| failed.insert(kind, failure)).unwrap_or_default()
    };
    let mut add = |object: &Object, installer: &str, name: &str, target: String, state: &str| {
        let (namespace, installer, name) =
            (object.id.ns().to_owned(), installer.to_owned(), printable(name).into_owned());
        let (target, state) = (printable(&target).into_owned(), printable(state).into_owned());
        found.insert((namespace.clone(), target.clone()), Installation { namespace, installer, name, target, state });
    };
    let mut add_prefixed = |object: &Object, by: Prefix, name: &str, state: &str| {
        add(object, by.word(), name, format!("{}:{name}", by.word()), state);
    };
    let mut revisions = [SECRET, CONFIG_MAP].map(|kind| select(kind.into(), helm::SELECTOR, Depth::Metadata)).concat();
    revisions.sort_by_key(|record| helm::revision(record));
    for (record, name) in revisions.iter().filter_map(|record| Some((record, record.labels.get("name")?))) {
        add_prefixed(record, Prefix::Helm, name, record.labels.get("status").unwrap_or(""));
    }
    for secret in select(SECRET.into(), timoni::SELECTOR, Depth::Metadata) {
        timoni::instance_in(&secret)
            .into_iter()
            .for_each(|name| add_prefixed(&secret, Prefix::Timoni, name, "applied"));
        secret
            .labels
            .get(timoni::BUNDLE)
            .into_iter()
            .for_each(|name| add_prefixed(&secret, Prefix::TimoniBundle, name, "applied"));
    }
    for app in select(CONFIG_MAP.into(), kapp::SELECTOR, Depth::Metadata) {
        add_prefixed(&app, Prefix::Kapp, app.id.name.strip_suffix(kapp::SUFFIX).unwrap_or(&app.id.name), "applied");
    }
    for parent in
        applyset::parent_kinds(view).into_iter().flat_map(|kind| select(kind, applyset::SELECTOR, Depth::Metadata))
    {
        add_prefixed(&parent, Prefix::Applyset, &parent.id.name, "applied");
    }
    for secret in select(SECRET.into(), &secrets::RecordKind::Release.selector(), Depth::Metadata) {
        let Some(head) = Head::of(&secret) else { continue };
        let state = format!("{}{}", head.state.word(), if head.component { " (component)" } else { "" });
        add(&secret, "unwind", &head.release.name, head.release.name.to_string(), &state);
    }
    for journal in select(SECRET.into(), &secrets::RecordKind::Teardown.selector(), Depth::Full) {
        let targets = secrets::decode::<Progress>(view, &journal).map(|progress| progress.targets).unwrap_or_default();
        let name = secrets::RecordKind::Teardown.name_in(&journal.id).unwrap_or_default();
        let state = format!(
            "unfinished teardown of {}",
            if targets.is_empty() { "a prune".into() } else { join_truncated(targets.values(), 10) }
        );
        add(&journal, "unwind", name, argument(&journal.id), &state);
    }
    for controller in select(DEPLOYMENT.into(), flux::SELECTOR, Depth::Metadata) {
        if controller.labels.has(flux::INSTANCE, controller.id.ns()) {
            add(&controller, "flux", controller.id.ns(), format!("flux:{}", controller.id.ns()), "installed");
        }
    }
    let mut holders = select(CONFIG_MAP.into(), kpt::INVENTORY_ID, Depth::Metadata);
    holders.extend(Holder::ALL.into_iter().flat_map(|holder| select(holder.kind().into(), "", Depth::Full)));
    for (object, holder) in holders.iter().filter_map(|object| Some((object, Holder::of(object)?))) {
        add(object, holder.installer(), &object.id.name, argument(&object.id), &holder_state(object, holder));
    }
    if let Some(failure) = failed.get(&SECRET.into()).filter(|_| found.is_empty()) {
        return Err(Error::unreadable("the installers' records")(failure.clone()));
    }
    let warning = (!failed.is_empty())
        .then(|| format!("the list is incomplete: cannot read {}", join_truncated(failed.keys(), 5)));
    let mut installations: Vec<_> = found.into_values().collect();
    installations.sort();
    Ok(Listing { installations, warnings: warning.into_iter().collect() })
}

fn holder_state(object: &Object, holder: Holder) -> String {
    let stated = object.body().text("/status/sync/status").or(object.body().text("/status/status"));
    match readiness::of(&object.id.kind, object.body()) {
        _ if object.terminating => "terminating".into(),
        _ if holder.is_paused(object) => "suspended".into(),
        Readiness::Ready => stated.unwrap_or("ready").to_lowercase(),
        _ => "not ready".into(),
    }
}

/// How one member stands.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Condition {
    Ready,
    NotReady,
    Terminating,
    Missing,
    /// The name now stands for somebody else's object.
    NotOurs,
    Unreadable,
}

/// One member of an installation.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct MemberStatus {
    pub object: ObjectRef,
    pub step: i32,
    pub condition: Condition,
    /// What it waits for, who else holds it, and what keeps it.
    pub details: Vec<String>,
}

/// An installation's members, holders and progress.
#[derive(Clone, Debug, Default, Serialize)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct Status {
    pub target: String,
    /// `applying`, `applied` or `deleting`, where a record of ours says so.
    pub state: Option<String>,
    pub uses: Vec<String>,
    pub used_by: Vec<String>,
    pub members: Vec<MemberStatus>,
    pub warnings: Vec<String>,
}

pub fn status(view: &View, request: &Request, progress: &Progress) -> Result<Status> {
    let context = teardown::context(view, request, progress, &mut Progress::default())?;
    let scope = Scope::build(&context)?;
    let target = context.roots.first().map_or_else(|| request.keys().concat(), |root| root.source.to_string());
    let mut status = Status { target, warnings: scope.warnings.clone(), ..Status::default() };
    status.state = (!progress.journals.is_empty()).then(|| record::ReleaseState::Deleting.word().into());
    if let Some(Target::Source(Source::Release(release))) = request.targets.first() {
        for (head, _) in record::heads(view, &release.namespace)? {
            if head.release == *release {
                status.state = Some(head.state.word().into());
                status.uses = head.uses.iter().map(|name| printable(name).into_owned()).collect();
            }
            status.used_by.extend(head.is_using(release).then(|| printable(&head.release.name).into_owned()));
        }
    }
    let is_component = |source: &Source| {
        matches!(source, Source::Release(_)) && context.roots.iter().all(|root| root.source != *source)
    };
    let entries = scope
        .entries
        .iter()
        .map(|entry| (entry, None))
        .chain(scope.stays.values().map(|(entry, stay)| (entry, Some(stay))));
    for (entry, stay) in
        entries.filter(|(entry, _)| !is_component(&entry.root.source) && entry.root.role != Some(MemberRole::Record))
    {
        if matches!(entry.origin, Origin::Member | Origin::Contents) || entry.object.terminating {
            status.members.push(member(&scope, entry, stay));
        }
    }
    for inventory in scope.inventories.values().filter(|inventory| !is_component(&inventory.source)) {
        status.warnings.extend(
            inventory.remote.iter().map(|why| format!("{} describes another cluster ({why})", inventory.source)),
        );
        for listed in
            inventory.members.iter().filter(|listed| matches!(listed.role, MemberRole::Member | MemberRole::Pinned))
        {
            let object = view.catalog().normalize(&listed.id, "");
            // Of the two readings of a Flux id, at most one exists.
            if matches!(view.get(&object, Depth::Metadata), Ok(None)) && !object.name.contains("__") {
                status.members.push(MemberStatus {
                    object,
                    step: listed.policy.position().0,
                    condition: Condition::Missing,
                    details: Vec::new(),
                });
            }
        }
    }
    status
        .members
        .sort_by(|a, b| (a.step, &a.object.kind.kind, &a.object).cmp(&(b.step, &b.object.kind.kind, &b.object)));
    status.members.dedup_by(|a, b| a.object == b.object);
    Ok(status)
}

fn member(scope: &Scope, entry: &ScopeEntry, stay: Option<&KeepReason>) -> MemberStatus {
    let (view, object) = (scope.context.view, &*entry.object);
    let by_body =
        || if object.body().is_null() { Readiness::Ready } else { readiness::of(&object.id.kind, object.body()) };
    let (condition, detail) =
        match (object.workload().map_or_else(by_body, |pods| pods.readiness.clone()), stay, &entry.unreadable) {
            (_, _, Some(failure)) => (Condition::Unreadable, Some(failure.to_string())),
            (_, Some(KeepReason::NotOurs(why)), _) => (Condition::NotOurs, Some(why.clone())),
            _ if object.terminating => {
                let finalizers = join_truncated(object.finalizers.iter().map(|name| printable(name)), 5);
                (Condition::Terminating, (!finalizers.is_empty()).then(|| format!("waits for {finalizers}")))
            }
            (Readiness::Ready, ..) => (Condition::Ready, None),
            (Readiness::Waiting(why) | Readiness::Failed(why), ..) => (Condition::NotReady, Some(why)),
        };
    let held = match stay {
        Some(KeepReason::Shared(holders)) => Some(format!("also held by {}", join_truncated(holders, 20))),
        Some(stay @ KeepReason::Marked(_)) => Some(stay.to_string()),
        _ => None,
    };
    let sharing =
        external::sharing(view, &scope.context.options.rules, object).filter(|sharing| !sharing.others.is_empty());
    let shares = sharing.map(|found| {
        format!("shares {} with {}", found.backend.key, join_truncated(found.others.iter().map(|other| &other.id), 20))
    });
    MemberStatus {
        object: object.id.clone(),
        step: entry.root.policy.position().0,
        condition,
        details: [detail, held, shares].into_iter().flatten().collect(),
    }
}
