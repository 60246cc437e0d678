//! Plans a teardown. Delete, prune, replace and destroy all come through here.

mod detach;
pub mod edit;
mod harm;
mod missing;
mod nodes;
pub(crate) mod order;
pub(crate) mod parents;
pub mod plan;
mod rights;
pub(crate) mod scope;

use std::collections::BTreeSet;

pub use nodes::QUIET_PERIOD;

use crate::analysis::controllers::Controllers;
use crate::installers;
use crate::k8s::identity::{Name, ObjectRef, ReleaseId, digest};
use crate::k8s::kinds::{NAMESPACE, SERVICE};
use crate::k8s::object::Depth;
use crate::model::error::{Error, Result};
use crate::model::inventory::{Inventory, Member, MemberRole};
use crate::model::keep::KeepReason;
use crate::model::options::{Matcher, Options};
use crate::model::policy::Propagation;
use crate::model::progress::{Pin, Progress};
use crate::model::target::{Source, Target};
use crate::snapshot::view::View;
use crate::snapshot::{Access, Failure};
use crate::store::record::{self, RecordEntry};
use crate::teardown::plan::{Action, Origin, Plan};
use crate::teardown::scope::{OwnerIndex, PlanContext, Scope};
use crate::util::text::{count, join_truncated, printable};

/// What a release that lives on no longer has.
#[derive(Clone, Debug)]
pub struct Prune {
    pub release: ReleaseId,
    pub members: Vec<RecordEntry>,
    /// The components that it no longer uses.
    pub dropped: BTreeSet<Name>,
}

impl Prune {
    pub(crate) fn key(release: &ReleaseId) -> String {
        format!("prune {release}")
    }
}

#[derive(Clone, Debug, Default)]
pub struct Request {
    pub targets: Vec<Target>,
    pub prune: Option<Prune>,
    pub options: Options,
}

impl Request {
    pub fn keys(&self) -> Vec<String> {
        let pruned = self.prune.iter().map(|prune| Prune::key(&prune.release));
        self.targets.iter().map(Target::key).chain(pruned).collect()
    }
}

pub fn plan(view: &View, request: &Request, progress: &Progress) -> Result<Plan> {
    let mut learned = Progress { begun: true, ..Progress::default() };
    // Asked now, so that the answer comes with the first reads and costs no round trip of its own.
    view.allows(Access::Everything);
    let context = context(view, request, progress, &mut learned)?;
    let mut scope = Scope::build(&context)?;
    let mut plan = Plan { sources: context.roots.iter().map(|root| root.source.clone()).collect(), ..Plan::default() };
    harm::assess(&scope, &mut plan);
    parents::assess(&scope, &mut plan);
    record_findings(&scope, &mut plan, &mut learned);
    let own_rights = rights::of_caller(&scope);
    let detachments = detach::plan(&scope, &mut learned);
    nodes::build(&mut scope, &own_rights, detachments, &mut plan);
    rights::assess(&scope, &mut plan);
    view.settle()?;
    let (orderings, warnings) = order::infer(&scope, &plan.nodes, &own_rights);
    plan.orderings = orderings;
    plan.warnings.extend(warnings);
    nodes::gate(&mut plan);
    learned.backends =
        plan.nodes.iter().filter_map(|node| Some((node.object.id.clone(), node.backend.clone()?))).collect();
    plan.needs_journal = needs_journal(&scope, &plan, &learned);
    order_releases(&scope, &mut plan);
    plan.learned = learned;
    Ok(plan)
}

pub(crate) fn context<'v>(
    view: &'v View<'v>,
    request: &'v Request,
    progress: &'v Progress,
    learned: &mut Progress,
) -> Result<PlanContext<'v>> {
    let read: Vec<_> = request.targets.iter().map(|target| resolve(view, target, progress)).collect();
    view.settle()?;
    if let ([first, second, ..], Some(Ok(None)), false) = (&request.targets[..], read.first(), progress.begun) {
        missing::kind_then_name(view, first, second)?;
    }
    let mut roots: Vec<Inventory> = Vec::new();
    for (target, found) in request.targets.iter().zip(read) {
        match found? {
            Some(inventory) => {
                learned.targets.insert(target.key(), inventory.source.clone());
                roots.extend(roots.iter().all(|known| known.source != inventory.source).then_some(inventory));
            }
            None if progress.begun
                || progress.is_locked
                || request.options.ignore_not_found
                || progress.targets.contains_key(&target.key()) => {}
            None => return Err(missing::error(view, target)),
        }
    }
    let ids = roots.iter().flat_map(|root| &root.members).map(|member| &member.id);
    let ids = ids.chain(request.prune.iter().flat_map(|prune| &prune.members).map(|entry| &entry.id));
    let homes =
        ids.filter_map(|id| if id.is(NAMESPACE) { Some(id.name.clone()) } else { id.namespace.clone() }).collect();
    // A resumed run may find the CRD of a kind in a flag gone already.
    let resumed = progress.begun || !progress.journals.is_empty();
    Ok(PlanContext {
        view,
        options: &request.options,
        progress,
        prune: request.prune.as_ref(),
        roots,
        keep: Matcher::keep(&request.options, view.catalog(), resumed).map_err(Error::Input)?,
        dependents: Matcher::dependents(&request.options, view.catalog(), resumed).map_err(Error::Input)?,
        controllers: Controllers::new(view, homes),
        census: OwnerIndex::new(view),
    })
}

fn resolve(view: &View, target: &Target, progress: &Progress) -> Result<Option<Inventory>> {
    let earlier = progress.targets.get(&target.key());
    // A name means the object that was there when the user confirmed, and never a later one.
    let (source, fresh) = match (target, earlier) {
        (Target::Source(source), _) => match installers::read(view, source) {
            Err(Error::Unreadable { failure: Failure::Forbidden(_), .. }) if progress.has_accepted_a_namespace() => {
                (source.clone(), None)
            }
            fresh => (source.clone(), fresh?),
        },
        (_, Some(source)) if progress.begun => (source.clone(), None),
        (_, None) if progress.begun => return Ok(None),
        (Target::Object { kind, namespace, name }, _) => {
            match (view.catalog().resolve(kind).map_err(Error::Input)?, earlier) {
                (Some(resource), _) => {
                    let source = Source::Object(resource.identify(namespace, name));
                    (source.clone(), installers::read(view, &source)?)
                }
                (None, Some(source)) => (source.clone(), None),
                (None, None) => return missing::kind(view, kind).map(|()| None),
            }
        }
        (Target::Manifests { manifests, namespace }, _) => {
            let source = Source::Manifests(digest(target.key().as_bytes()).into());
            let mut members = Vec::new();
            for manifest in manifests {
                let id = view.catalog().normalize(&manifest.id, namespace);
                let live = view.require(&id, Depth::for_planning(&id.kind))?;
                members.extend(
                    live.map(|live| Member {
                        policy: manifest.policy.clone(),
                        ..Member::live(&live, MemberRole::Pinned)
                    }),
                );
            }
            (source.clone(), (!members.is_empty()).then(|| Inventory::new(source, None, members)))
        }
    };
    Ok(progress.complete(&source, fresh))
}

fn record_findings(scope: &Scope, plan: &mut Plan, learned: &mut Progress) {
    let read = scope.entries.iter().filter(|entry| entry.unreadable.is_none());
    let owners = read.clone().filter(|entry| scope.propagation(entry) != Propagation::Orphan);
    learned.lineage = owners.map(|entry| (entry.object.uid.clone(), entry.root.clone())).collect();
    for entry in read {
        let (id, uid) = (entry.id(), &entry.object.uid);
        match entry.origin {
            Origin::Housekeeping => learned.generated.extend(scope.is_generated(id).then(|| id.clone())),
            Origin::Member | Origin::Contents if !id.is(NAMESPACE) => {}
            Origin::Descendant if !id.is(NAMESPACE) && !id.kind.is_custom() => {}
            origin => _ = learned.pins.insert(uid.clone(), Pin { id: id.clone(), origin, root: entry.root.clone() }),
        }
        learned.services.extend(id.is(SERVICE).then(|| id.clone()));
    }
    learned.reach = scope.reach.clone();
    learned.inventories = scope
        .inventories
        .values()
        .filter(|found| !matches!(found.source, Source::Release(_)))
        .map(|found| Inventory::clone(found))
        .collect();
    for (id, (entry, stay)) in &scope.stays {
        plan.stays.push((id.clone(), stay.clone()));
        if !matches!(stay, KeepReason::Shared(_) | KeepReason::NotOurs(_) | KeepReason::OtherOwner(_)) {
            learned.promised.insert(entry.object.uid.clone(), stay.clone());
        }
    }
    plan.unverified = scope.unverified.iter().cloned().collect();
    plan.warnings.extend(scope.warnings.iter().cloned());
    plan.warnings.extend(narrowed(scope));
}

fn narrowed(scope: &Scope) -> Option<String> {
    let failed = scope.unsearched.values().flatten();
    let (forbidden, failing): (Vec<_>, Vec<_>) =
        failed.partition(|(_, failure)| matches!(failure, Failure::Forbidden(_)));
    let kinds = |failed: Vec<(&crate::k8s::identity::GroupKind, _)>| {
        failed.into_iter().map(|(kind, _)| kind.to_string()).collect::<BTreeSet<_>>()
    };
    let groups = scope.context.view.catalog().unavailable.iter().map(|group| printable(group).into_owned());
    let (forbidden, unavailable): (_, BTreeSet<_>) =
        (kinds(forbidden), kinds(failing).into_iter().chain(groups).collect());
    let mut parts = Vec::new();
    parts.extend((!unavailable.is_empty()).then(|| format!("{} (unavailable)", join_truncated(&unavailable, 4))));
    parts.extend(
        (!forbidden.is_empty()).then(|| format!("{} that you may not list everywhere", count(forbidden.len(), "kind"))),
    );
    (!parts.is_empty() && !scope.entries.is_empty())
        .then(|| format!("the search for leftovers skips {}", parts.join(", and ")))
}

/// A release's record finds its members and their children again, and nothing else.
fn needs_journal(scope: &Scope, plan: &Plan, learned: &Progress) -> bool {
    let census = &scope.context.census;
    let is_middle = |entry: &crate::teardown::scope::ScopeEntry| {
        entry.origin == Origin::Descendant && !census.children(&entry.object.uid).is_empty()
    };
    let namespaces = learned.pins.values().filter(|pin| pin.id.is(NAMESPACE)).count();
    let takes_home = scope.releases.iter().any(|release| scope.has(&ObjectRef::new(NAMESPACE, "", &release.namespace)));
    plan.nodes.iter().any(|node| !matches!(node.action, Action::WithNamespace))
        && (!learned.inventories.is_empty()
            || learned.targets.len() > 1
            || !learned.generated.is_empty()
            || !learned.anchors.is_empty()
            || learned.pins.len() > namespaces
            || (takes_home && namespaces > 1)
            || scope.entries.iter().any(is_middle))
}

/// Components lose their records first, since a resumed run reaches them only through their users.
fn order_releases(scope: &Scope, plan: &mut Plan) {
    let mut waiting: Vec<_> = scope.releases.iter().cloned().collect();
    let uses = |release: &ReleaseId| {
        scope.inventories.get(&Source::Release(release.clone())).map_or(&[][..], |found| &found.depends_on)
    };
    while !waiting.is_empty() {
        let is_free =
            |release: &ReleaseId| !waiting.iter().any(|other| uses(release).contains(&Source::Release(other.clone())));
        plan.releases.push(waiting.remove(waiting.iter().position(is_free).unwrap_or(0)));
    }
    // Two users that leave at once must not each count the other as staying.
    let mut locks: BTreeSet<_> = scope.releases.clone();
    for release in &scope.releases {
        let secret = scope.context.view.peek(&record::head_of(release), Depth::Metadata);
        let Some(head) = secret.and_then(|secret| record::Head::of(&secret)) else { continue };
        plan.resumes |= head.state == record::ReleaseState::Deleting;
        locks.extend(head.uses.iter().map(|name| release.sibling(name)));
    }
    plan.locks = locks.into_iter().collect();
}
