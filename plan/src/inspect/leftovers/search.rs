//! What the rules share: which installations exist or still run, and what could not be found out.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};

use super::finding::Doubt;
use crate::graph::{Effort, Graph};
use crate::installers::{self, Existence};
use crate::k8s::identity::{Name, ObjectRef, Within};
use crate::k8s::kinds::{JOB, WORKLOADS};
use crate::k8s::object::{Depth, Object};
use crate::model::error::Result;
use crate::model::marks::Holder;
use crate::model::release::MANAGER;
use crate::model::rules::Rules;
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;
use crate::util::json::Lookup;

pub(super) struct Search<'v> {
    pub view: &'v View<'v>,
    pub within: Within<'v>,
    pub rules: &'v Rules,
    pub graph: Graph<'v>,
    pub expired_locks: RefCell<BTreeMap<ObjectRef, Name>>,
    now: Timestamp,
    gone: RefCell<BTreeMap<Holder, bool>>,
    running: OnceCell<BTreeSet<Holder>>,
    doubts: RefCell<Vec<Doubt>>,
}

impl<'v> Search<'v> {
    pub fn new(view: &'v View<'v>, within: Within<'v>, rules: &'v Rules, now: Timestamp) -> Self {
        let graph =
            Graph::new(view, rules, within.namespace().map(Name::from).into_iter().collect(), Effort::Everything);
        Self {
            view,
            within,
            rules,
            graph,
            expired_locks: RefCell::default(),
            now,
            gone: RefCell::default(),
            running: OnceCell::new(),
            doubts: RefCell::default(),
        }
    }

    /// The Lease has to have been read whole. That it has expired is noted, since the clocks may disagree.
    pub fn has_expired(&self, lease: &Object) -> bool {
        let body = lease.body_or_null();
        let Ok(renewed) = body.str("/spec/renewTime").parse::<Timestamp>() else { return true };
        let duration = SignedDuration::from_secs(body.number("/spec/leaseDurationSeconds").unwrap_or(0));
        let has_expired = self.now.duration_since(renewed) >= duration;
        if has_expired {
            self.expired_locks.borrow_mut().insert(lease.id.clone(), Name::clone(&lease.version));
        }
        has_expired
    }

    /// Where to look if the whole cluster may not be read.
    pub fn namespaces(&self) -> BTreeSet<Name> {
        self.within.namespace().map(Name::from).into_iter().collect()
    }

    pub fn doubts(&self) -> Vec<Doubt> {
        self.doubts.borrow().clone()
    }

    fn doubt(&self, doubt: Doubt) {
        let mut doubts = self.doubts.borrow_mut();
        if !doubts.contains(&doubt) {
            doubts.push(doubt);
        }
    }

    /// An answer that cannot be had is noted.
    pub fn known<T>(&self, answer: Result<T>) -> Option<T> {
        answer.map_err(|error| self.doubt(Doubt::Unreadable(error))).ok()
    }

    fn running(&self) -> &BTreeSet<Holder> {
        self.running.get_or_init(|| running_installations(self))
    }

    /// Whether its record would be in this cluster and is not, and nothing of it runs.
    pub fn is_gone(&self, holder: &Holder) -> bool {
        if let Some(known) = self.gone.borrow().get(holder) {
            return *known;
        }
        let mut existence = self.known(installers::existence(self.view, holder));
        if existence != Some(Existence::Exists) && self.running().contains(holder) {
            existence = Some(Existence::Exists);
        }
        if let (Some(Existence::MayBeElsewhere), Holder::Installation(mark)) = (existence, holder) {
            self.doubt(Doubt::MayBeElsewhere(mark.installer.clone()));
        }

        let is_gone = existence == Some(Existence::Gone);
        self.gone.borrow_mut().insert(holder.clone(), is_gone);
        is_gone
    }

    /// Whether its installer wrote the object, and nobody has managed it since. Otherwise its marks are no evidence.
    pub fn is_as_installed(&self, object: &Object) -> bool {
        object.managers.iter().any(|manager| installers::is_written_as(object, manager))
            && !self.is_managed_by_others(object)
    }

    /// Kubernetes, a teardown and the controller of a finalizer write to objects that they do not manage.
    pub fn is_managed_by_others(&self, object: &Object) -> bool {
        let products = self.rules.products();
        let is_bystander = |manager: &str| {
            let finalizes = object.finalizers.iter().any(|name| object.manager_of_finalizer(name) == Some(manager));
            products.is_control_plane(manager)
                || matches!(
                    manager,
                    MANAGER | "kube-apiserver" | "kube-scheduler" | "clusterrole-aggregation-controller"
                )
                || (finalizes && !products.is_author(manager))
        };
        object.managers.iter().any(|manager| !is_bystander(manager) && !installers::is_written_as(object, manager))
    }

    pub fn runs(&self, object: &Object) -> bool {
        let Some(pods) = object.workload() else { return false };
        // Whoever has scaled it to zero may wake it again.
        let is_stopped = pods.replicas == Some(0) && !self.is_managed_by_others(object);
        // A Job runs only while a pod of it does.
        !(object.terminating || pods.finished || is_stopped || object.is(JOB))
    }

    /// A failed read gives `false`, and is noted.
    pub fn is_absent(&self, id: &ObjectRef) -> bool {
        self.view.best_effort(Check::Search).is_absent(id)
    }

    pub fn is_platforms(&self, object: &Object) -> bool {
        let products = self.rules.products();
        products.is_managed_by_platform(object)
            || products.is_network_or_dns(object)
            || (products.may_be_platforms(object) && !installers::is_unmarked_member(object))
    }

    /// Whether it is certain that neither the platform nor an installation that exists has the object.
    pub fn is_nobodys(&self, object: &Object) -> bool {
        installers::marking(object).iter().all(|holder| self.is_gone(holder))
            && !self.is_platforms(object)
            && self.known(installers::may_be_installed(self.view, object)) == Some(false)
            && !self.may_be_of_unrecorded(object)
    }

    /// Whether it may be a hook or a CRD of an installation that runs, and has no record here to say so.
    fn may_be_of_unrecorded(&self, object: &Object) -> bool {
        let is_unrecorded = |holder| self.known(installers::existence(self.view, holder)) != Some(Existence::Exists);
        installers::is_unmarked_member(object)
            && self.running().iter().any(|holder| installers::may_have_created(holder, object) && is_unrecorded(holder))
    }

    /// Without this, the lack of a controller proves nothing. Ask it after the controllers have been looked for.
    pub fn sees_all_controllers(&self) -> bool {
        self.view.skipped_checks().iter().all(|skipped| skipped.check != Check::Controllers)
    }
}

/// The installations that have marked a running workload, or an owner of one. An installation may span namespaces.
fn running_installations(search: &Search) -> BTreeSet<Holder> {
    let mut unvisited = Vec::new();
    for kind in WORKLOADS {
        unvisited.extend(search.view.best_effort(Check::Users).list_visible(kind, &search.namespaces(), Depth::Full));
    }
    unvisited.retain(|workload| search.runs(workload));

    let mut holders = BTreeSet::new();
    let mut visited = BTreeSet::new();
    while let Some(object) = unvisited.pop() {
        if object.terminating || !visited.insert(object.uid.clone()) {
            continue;
        }
        holders.extend(installers::marking(&object));
        for owner in &object.owners {
            let id = search.view.owner_id(&object, owner);
            unvisited.extend(search.view.best_effort(Check::Users).get(&id, Depth::Metadata));
        }
    }
    holders
}
