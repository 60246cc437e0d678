//! The graph's queries. Each asks for the reads that it depends on.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use serde_json::Value;

use super::controllers::{self, Controllers};
use super::edge::{Edge, IfGone, Need, Vertex};
use super::index::{Incoming, Key};
use super::rbac::{self, ServiceAccounts};
use super::relationships::{self, RELATIONSHIPS, Relationship};
use crate::external::{self, Footprint};
use crate::installers;
use crate::k8s::catalog::Resource;
use crate::k8s::identity::{GroupKind, Name, ObjectRef, Uid, Within};
use crate::k8s::kinds::{
    CONFIG_MAP, CRD, ENDPOINTS, NAMESPACE, NETWORK_POLICY, PVC, SECRET, SERVICE, SERVICE_ACCOUNT, VOLUME_SNAPSHOT,
};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::k8s::shapes::Shape;
use crate::k8s::storage;
use crate::model::marks::Holder;
use crate::model::rules::Rules;
use crate::snapshot::best_effort::Check;
use crate::snapshot::read::{Access, Unreadable};
use crate::snapshot::view::View;
use crate::util::json::Lookup;

/// A teardown reads all objects of a custom kind whole only if there are no more than this.
const MOST_READ_WHOLE: usize = 500;
/// It deletes the claim's composite resource, and by default does not wait for that.
const CLAIM_FINALIZER: &str = "finalizer.apiextensions.crossplane.io";

/// How much is read in order to find an object's users.
#[derive(Clone, Copy, PartialEq)]
pub enum Effort {
    /// Whatever could be a user. Each read that fails is a gap.
    Everything,
    /// In other namespaces, only what the caller may list. Of a numerous custom kind, only what has a finalizer.
    BeforeTeardown,
    /// Only what could stop a teardown, since its warnings have been given.
    DuringTeardown,
}

/// An edge, followed to one object. That object may not exist.
#[derive(Clone)]
pub struct Link {
    pub to: ObjectRef,
    pub relationship: &'static Relationship,
    pub if_gone: IfGone,
    /// Only its name suggests that this object is meant.
    pub is_guess: bool,
    /// If any one of some objects will do, all of them.
    pub alternatives: Vec<ObjectRef>,
}

impl Link {
    pub fn is(&self, need: Need) -> bool {
        self.relationship.need == Some(need)
    }
}

pub struct Use {
    pub user: LiveObject,
    pub link: Link,
}

#[derive(Default)]
pub struct Users {
    pub found: Vec<Use>,
    /// A read has failed that could have shown more.
    pub has_gap: bool,
}

/// The objects of one namespace that a program wrote and nothing in it owns, by the values of their labels.
pub(super) type ByLabel = HashMap<Name, Vec<LiveObject>>;

type Memo<K, V> = RefCell<HashMap<K, V>>;

pub struct Graph<'v> {
    pub view: &'v View<'v>,
    pub rules: Rules,
    pub controllers: Controllers<'v>,
    effort: Effort,
    incoming: &'v Incoming,
    /// The served kinds, by their names in lower case.
    kinds: HashMap<String, Vec<&'v Resource>>,
    /// Whether the search for one relationship's users was complete: in a namespace, and for one kind in all others.
    searches: Memo<(&'static str, Option<Name>), bool>,
    far_searches: Memo<(&'static str, &'v GroupKind), bool>,
    /// Only for objects that were found as users, by their address in the snapshot.
    links: Memo<*const Object, Rc<[Link]>>,
    network_policies: Memo<Name, Vec<LiveObject>>,
    /// The object that has made each CRD, among those that have been read.
    definitions: OnceCell<BTreeMap<ObjectRef, ObjectRef>>,
    pub(super) unowned: Memo<Name, Rc<ByLabel>>,
}

impl<'v> Graph<'v> {
    /// A caller who may not read the whole cluster is taken to see the `fallback` namespaces.
    pub fn new(view: &'v View<'v>, rules: &Rules, fallback: BTreeSet<Name>, effort: Effort) -> Self {
        let mut kinds: HashMap<_, Vec<_>> = HashMap::default();
        for resource in view.catalog().all() {
            kinds.entry(resource.kind.kind.to_lowercase()).or_default().push(resource);
        }
        Self {
            view,
            rules: rules.clone(),
            controllers: Controllers::new(view, fallback),
            effort,
            incoming: view.index(),
            kinds,
            searches: Memo::default(),
            far_searches: Memo::default(),
            links: Memo::default(),
            network_policies: Memo::default(),
            definitions: OnceCell::new(),
            unowned: Memo::default(),
        }
    }

    fn filed_under(&self, keys: &[Key], fits: impl Fn(&LiveObject) -> bool) -> Vec<&'v LiveObject> {
        let mut found: Vec<_> =
            keys.iter().flat_map(|key| self.incoming.get(key)).filter(|object| fits(object)).collect();
        found.sort_by(|a, b| a.id.cmp(&b.id));
        found.dedup_by(|a, b| a.id == b.id);
        found
    }

    /// The objects with an owner reference to this UID, among the kinds that have been searched.
    pub fn children(&self, owner: &Uid) -> Vec<&'v LiveObject> {
        self.filed_under(&[Key::ChildOf(owner)], |child| child.is_owned_by(owner))
    }

    /// The objects in a namespace, among the kinds that have been searched.
    pub fn contents(&self, namespace: &Name) -> Vec<&'v LiveObject> {
        let kinds = self.view.catalog().searchable().filter(|resource| resource.namespaced);
        kinds.flat_map(|resource| self.view.seen_in(&resource.kind, Some(namespace))).collect()
    }

    /// All objects of the kind that a CRD defines.
    pub fn instances(&self, crd: &Object) -> Result<Vec<LiveObject>, Unreadable> {
        let kind = match self.view.catalog().by_plural(&crd.id.name) {
            Some(resource) => Some(resource.kind.clone()),
            None => {
                self.view.require(&crd.id, Depth::Full)?.and_then(|crd| Some(Resource::defined_by(crd.body()?)?.kind))
            }
        };
        kind.map_or(Ok(Vec::new()), |kind| self.view.require_selected(kind, Within::Cluster, "", Depth::Metadata))
    }

    /// The object whose deletion makes the control plane or a driver delete this one, although it is no owner.
    pub fn deleted_with(&self, object: &Object) -> Option<ObjectRef> {
        self.follow(object, |row| row.need.is_none()).pop().map(|link| link.to)
    }

    /// The reverse of [`Self::deleted_with`].
    pub fn companions(&self, object: &Object) -> Vec<LiveObject> {
        if object.has_finalizer(CLAIM_FINALIZER) {
            return Vec::from_iter(self.composite_of(object));
        }
        if !matches!(object.id.kind.parts(), SERVICE | SERVICE_ACCOUNT | PVC | VOLUME_SNAPSHOT) {
            return Vec::new();
        }
        // A search of the namespace may have failed, and has no volumes.
        self.volume_of(object);
        if object.is(SERVICE) {
            self.view.best_effort(Check::Descendants).get(&object.id.with_kind(ENDPOINTS), Depth::Metadata);
        }

        let is_companion = |found: &LiveObject| self.deleted_with(found).as_ref() == Some(&object.id);
        let mut companions = Vec::new();
        for found in self.filed_under(&[Key::Names(object.id.ns(), &object.id.name)], is_companion) {
            let depth = if found.is(SECRET) { Depth::Full } else { Depth::Metadata };
            companions.extend(self.view.best_effort(Check::Descendants).get(&found.id, depth).filter(is_companion));
        }
        companions
    }

    fn composite_of(&self, claim: &Object) -> Option<LiveObject> {
        let reference = claim.body()?.at("/spec/resourceRef");
        let kind = GroupKind::from_api_version(reference.text("/apiVersion")?, reference.text("/kind")?);
        let id = ObjectRef::cluster_scoped(kind, reference.text("/name")?);
        let composite = self.view.best_effort(Check::Descendants).get(&id, Depth::Full)?;
        (self.deleted_with(&composite).as_ref() == Some(&claim.id)).then_some(composite)
    }

    /// The custom resources that have the same namespace and name.
    pub fn namesakes_of(&self, id: &ObjectRef) -> Vec<&'v LiveObject> {
        let is_namesake =
            |other: &LiveObject| other.id != *id && other.id.name == id.name && other.id.namespace == id.namespace;
        self.filed_under(&[Key::Is(id.ns(), &id.name)], is_namesake)
    }

    /// A CRD shows what has made it by an owner reference, or by a label with that object's UID.
    fn definitions(&self) -> &BTreeMap<ObjectRef, ObjectRef> {
        self.definitions.get_or_init(|| {
            let kinds = self.view.catalog().all().filter(|resource| resource.kind.is_custom() && !resource.namespaced);
            let objects = kinds.flat_map(|resource| self.view.seen_of(&resource.kind));
            let by_uid: HashMap<&str, &ObjectRef> = objects.map(|object| (&*object.uid.0, &object.id)).collect();

            let mut found = BTreeMap::new();
            for crd in self.view.seen_of(&CRD.into()) {
                let owners =
                    crd.owners.iter().filter(|owner| owner.controller == Some(true)).map(|owner| &*owner.uid.0);
                let mut uids = owners.chain(crd.labels.iter().map(|(_, value)| value));
                found.extend(uids.find_map(|uid| by_uid.get(uid)).map(|&id| (crd.id.clone(), id.clone())));
            }
            found
        })
    }

    /// All that Kubernetes or a driver deletes with these objects, among the kinds that have been searched.
    pub fn cascade_from(&self, subjects: &[LiveObject]) -> Vec<LiveObject> {
        let mut deleted: HashSet<Uid> = subjects.iter().map(|object| object.uid.clone()).collect();
        let mut all = subjects.to_vec();
        let mut next = 0;
        while let Some(object) = all.get(next).cloned() {
            let mut taken = self.companions(&object);
            let has_no_other_owner = |child: &&LiveObject| {
                child
                    .owners
                    .iter()
                    .all(|owner| deleted.contains(&owner.uid) || matches!(self.view.owner(child, owner), Ok(None)))
            };
            taken.extend(self.children(&object.uid).into_iter().filter(has_no_other_owner).cloned());
            match object.id.kind.parts() {
                NAMESPACE => taken.extend(self.contents(&object.id.name).into_iter().cloned()),
                CRD => taken.extend(self.instances(&object).unwrap_or_default()),
                _ => {}
            }
            taken.retain(|found| deleted.insert(found.uid.clone()));
            all.extend(taken.iter().map(|found| self.view.best_effort(Check::Descendants).detailed(found)));
            next += 1;
        }
        all.split_off(subjects.len())
    }

    /// The PersistentVolume that is bound to a PVC, or the content of a snapshot.
    pub fn volume_of(&self, claim: &Object) -> Option<LiveObject> {
        let volume = self.view.best_effort(Check::Volumes).get(&storage::bound_object(claim)?, Depth::Full)?;
        (storage::claimant(&volume).as_ref() == Some(&claim.id)).then_some(volume)
    }

    /// The PVCs that are named like those of one template of a StatefulSet.
    pub fn pvcs_in_series(&self, namespace: &str, series: &str) -> Vec<&'v LiveObject> {
        self.view.best_effort(Check::Pvcs).search(&PVC.into(), Within::Namespace(namespace));
        let is_in_series = |pvc: &LiveObject| pvc.id.ns() == namespace && storage::series_of(&pvc.id) == Some(series);
        self.filed_under(&[Key::Is(namespace, series)], is_in_series)
    }

    /// The installations whose marks the object has, or whose record it is.
    pub fn installations(&self, object: &Object) -> Vec<Holder> {
        let mut holders = installers::marking(object);
        holders.extend(installers::recorded_in(object));
        holders
    }

    /// What the object stands for outside the cluster.
    pub fn stands_for(&self, object: &LiveObject) -> Option<Footprint> {
        external::footprint(self.view, &self.rules, &self.view.best_effort(Check::ExternalResources).detailed(object))
    }

    /// What the object stops working without. It has to have been read whole.
    pub fn needs(&self, object: &Object) -> Vec<Link> {
        self.follow(object, |row| row.need.is_some())
    }

    /// What has to be kept if the object is.
    pub fn needs_to_be_kept(&self, object: &Object) -> Vec<ObjectRef> {
        let links = self.follow(object, |row| row.need.is_some_and(|need| need != Need::Node));
        links.into_iter().map(|link| link.to).collect()
    }

    /// An object that this one exists for, if all such objects are known to be gone.
    pub fn dangling(&self, object: &LiveObject) -> Option<Link> {
        for purpose in RELATIONSHIPS.iter().filter(|row| row.is_purpose && (row.from)(&object.id.kind)) {
            let reads = self.view.best_effort(Check::Search);
            let mut links = self.follow(&reads.detailed(object), |row| row.code == purpose.code);
            links.sort_by_key(|link| link.if_gone != IfGone::RequestsFail);
            if !links.is_empty() && links.iter().all(|link| reads.is_absent(&link.to)) {
                return links.into_iter().next();
            }
        }
        None
    }

    fn follow(&self, object: &Object, is_wanted: impl Fn(&Relationship) -> bool) -> Vec<Link> {
        let mut links = Vec::new();
        for relationship in RELATIONSHIPS.iter().filter(|row| is_wanted(row) && (row.from)(&object.id.kind)) {
            for edge in (relationship.edges)(object) {
                let Ends { ids, is_guess, any_will_do, if_gone } = self.ends_of(object, &edge);
                let alternatives = if any_will_do { ids.clone() } else { Vec::new() };
                for to in ids.into_iter().filter(|id| (relationship.to)(&id.kind) && *id != object.id) {
                    links.push(Link { to, relationship, if_gone, is_guess, alternatives: alternatives.clone() });
                }
            }
        }
        links
    }

    fn ends_of(&self, from: &Object, edge: &Edge) -> Ends {
        let mut ends = Ends { ids: Vec::new(), is_guess: false, any_will_do: false, if_gone: edge.if_gone };
        match &edge.to {
            Vertex::Object(kind) => ends.ids = self.named(from, edge, self.view.catalog().known(*kind)),
            Vertex::OfKind(kind) => ends.ids = self.named(from, edge, self.kinds_called(&kind.to_lowercase())),
            Vertex::OfStem(stem) => {
                let endings = stem.char_indices().map(|(start, _)| &stem[start..]);
                ends.ids = self.named(from, edge, endings.flat_map(|ending| self.kinds_called(ending)));
                if !ends.ids.iter().any(|id| self.view.find(id).is_some()) {
                    let namesakes = self.namesakes(from, edge);
                    // An `issuerRef` may mean a ClusterIssuer.
                    let (fitting, others): (Vec<_>, Vec<_>) =
                        namesakes.into_iter().partition(|id| id.kind.kind.to_lowercase().ends_with(stem));
                    if !fitting.is_empty() {
                        ends.ids = fitting;
                    } else if !others.is_empty() {
                        ends.ids = others;
                        ends.is_guess = true;
                    }
                }
            }
            Vertex::Series => ends.ids = ids_of(self.pvcs_in_series(edge.namespace, &edge.name)),
            Vertex::Backends => {
                ends.ids = ids_of(&self.controllers.behind(&ObjectRef::new(SERVICE, edge.namespace, &edge.name)));
                ends.any_will_do = true;
            }
            Vertex::Permissions => {
                let grants = self.controllers.rbac().granted_to(edge.namespace, &edge.name);
                ends.ids = grants.flat_map(|grant| grant.objects(self.view)).cloned().collect();
            }
            Vertex::NetworkPolicies => ends.ids = self.network_policies_of(from),
            Vertex::Definition if self.definitions().is_empty() => {}
            Vertex::Definition => {
                let crd = self.view.catalog().crd_of(&from.id.kind);
                ends.ids.extend(crd.and_then(|crd| self.definitions().get(&crd)).cloned());
            }
            Vertex::Parameters { policy, selector } => self.find_parameters(edge, policy, selector, &mut ends),
        }
        ends.ids.retain(|id| !edge.may_be_no_name || self.view.find(id).is_some());
        ends
    }

    fn kinds_called(&self, lower_case: &str) -> impl Iterator<Item = &'v Resource> + use<'_, 'v> {
        self.kinds.get(lower_case).into_iter().flatten().copied()
    }

    fn named(&self, from: &Object, edge: &Edge, kinds: impl IntoIterator<Item = &'v Resource>) -> Vec<ObjectRef> {
        let mut ids = Vec::new();
        for resource in kinds {
            if !resource.namespaced || !edge.namespace.is_empty() {
                ids.push(resource.identify(edge.namespace, &edge.name));
            } else if from.id.kind.is_custom() {
                let controllers = self.controllers.named(&from.id);
                ids.extend(controllers.iter().map(|found| resource.identify(found.workload.id.ns(), &edge.name)));
            }
        }
        ids
    }

    /// What a field that does not show its kind, such as `credentialsRef`, could mean.
    fn namesakes(&self, from: &Object, edge: &Edge) -> Vec<ObjectRef> {
        let likely = [SECRET, CONFIG_MAP].into_iter().flat_map(|kind| self.view.catalog().known(kind));
        let mut ids = self.named(from, edge, likely);
        ids.retain(|id| self.view.find(id).is_some());
        let is_meant =
            |found: &LiveObject| found.id.kind.is_custom() && *found.id.name == *edge.name && found.id != from.id;
        ids.extend(ids_of(self.filed_under(&[Key::Is(edge.namespace, &edge.name), Key::Is("", &edge.name)], is_meant)));
        ids
    }

    fn network_policies_of(&self, workload: &Object) -> Vec<ObjectRef> {
        let (Some(pods), Some(namespace)) = (workload.workload(), &workload.id.namespace) else { return Vec::new() };
        let list =
            || self.view.best_effort(Check::Order).list(NETWORK_POLICY, Within::Namespace(namespace), Depth::Full);
        let selects = |policy: &&LiveObject| match policy.shape() {
            Some(Shape::NetworkPolicy(shape)) => pods.pod_labels.match_selector(&shape.spec.pod_selector),
            _ => false,
        };
        ids_of(self.network_policies.borrow_mut().entry(namespace.clone()).or_insert_with(list).iter().filter(selects))
    }

    fn find_parameters(&self, edge: &Edge, policy: &ObjectRef, selector: &Value, ends: &mut Ends) {
        let policy = self.view.best_effort(Check::Webhooks).get(policy, Depth::Full);
        let Some(spec) = policy.as_ref().and_then(|policy| policy.body()?.get("spec")) else { return };
        let kind = GroupKind::from_api_version(spec.str("/paramKind/apiVersion"), spec.str("/paramKind/kind"));
        let Some(resource) = self.view.catalog().get(&kind) else { return };

        // With no namespace, each request takes the parameters of its own.
        let is_per_namespace = resource.namespaced && edge.namespace.is_empty();
        if edge.name.is_empty() || is_per_namespace {
            let is_meant = |object: &&LiveObject| {
                let is_in_place = is_per_namespace || object.id.ns() == edge.namespace;
                is_in_place
                    && (*object.id.name == *edge.name
                        || (edge.name.is_empty() && object.labels.match_selector(selector)))
            };
            ends.ids = ids_of(self.view.seen_of(&kind).filter(is_meant));
            ends.any_will_do = !is_per_namespace;
        } else {
            ends.ids.push(resource.identify(edge.namespace, &edge.name));
        }
        if spec["failurePolicy"] == "Ignore" {
            ends.if_gone = IfGone::StopsWorking;
        } else if is_per_namespace && ends.if_gone == IfGone::RequestsFail {
            ends.if_gone = IfGone::RequestsFailInNamespace;
        }
    }

    /// The reverse of [`Self::needs`], among the objects that count.
    pub fn users(&self, object: &Object, counts: impl Fn(&LiveObject) -> bool) -> Users {
        self.users_by(object, |_| true, counts)
    }

    /// Like [`Self::users`], for some ways of needing it.
    pub fn users_by(
        &self,
        object: &Object,
        is_wanted: impl Fn(Need) -> bool,
        counts: impl Fn(&LiveObject) -> bool,
    ) -> Users {
        let id = &object.id;
        let is_wanted = |row: &Relationship| row.need.is_some_and(&is_wanted);
        let mut users = Users::default();
        for row in RELATIONSHIPS.iter().filter(|row| is_wanted(row) && (row.to)(&id.kind)) {
            // RBAC leads to the workloads that a role or a binding is for, so not all workloads are read for that.
            if row.need != Some(Need::Pod) || !rbac::is_rbac(&id.kind) {
                users.has_gap |= !self.search(row, id.namespace.as_ref());
            }
        }

        for user in self.possible_users(object, counts) {
            let known = self.links.borrow().get(&Arc::as_ptr(&user)).cloned();
            let links = known.unwrap_or_else(|| self.needs(&user).into());
            for link in links.iter().filter(|link| link.to == *id && is_wanted(link.relationship)) {
                users.found.push(Use { user: user.clone(), link: link.clone() });
            }
            self.links.borrow_mut().insert(Arc::as_ptr(&user), links);
        }
        users
    }

    fn possible_users(&self, object: &Object, counts: impl Fn(&LiveObject) -> bool) -> Vec<LiveObject> {
        let id = &object.id;
        let namespace = id.ns();
        // A selector is filed under no name.
        let mut keys = vec![Key::Names(namespace, &id.name), Key::Names(namespace, "")];
        match &id.namespace {
            Some(_) => keys.extend([Key::Names("", &id.name), Key::Names("", "")]),
            None => keys.push(Key::MayName(&id.name)),
        }
        keys.extend(storage::series_of(id).map(|series| Key::Names(namespace, series)));
        keys.extend(object.workload().map(|_| Key::CallsInto(namespace)));
        let mut found: Vec<LiveObject> = self.filed_under(&keys, &counts).into_iter().cloned().collect();

        if id.kind.is_custom() && id.namespace.is_none() {
            let crds = self.definitions().iter().filter(|(_, definition)| *definition == id);
            for resource in crds.filter_map(|(crd, _)| self.view.catalog().by_plural(&crd.name)) {
                found.extend(self.view.seen_of(&resource.kind).filter(|instance| counts(instance)).cloned());
            }
        }

        let mut accounts = Vec::new();
        if rbac::is_rbac(&id.kind) {
            accounts
                .extend(self.controllers.rbac().with(self.view, id).flat_map(|grant| &grant.service_accounts).cloned());
        } else if id.is(NETWORK_POLICY) {
            accounts.push(ServiceAccounts::all_in(namespace));
        }
        found.extend(accounts.iter().flat_map(|accounts| self.controllers.running_as(accounts)).filter(counts));
        found
    }

    /// Reads what could start an edge to an object in a namespace. Returns whether all of that could be read.
    fn search(&self, row: &'static Relationship, namespace: Option<&Name>) -> bool {
        let searched = (row.code, namespace.cloned());
        if let Some(is_complete) = self.searches.borrow().get(&searched) {
            return *is_complete;
        }
        let mut is_complete = true;
        if self.effort != Effort::DuringTeardown || !matches!(row.need, Some(Need::Pod | Need::Node)) {
            for resource in self.view.catalog().searchable().filter(|resource| (row.from)(&resource.kind)) {
                is_complete &= self.search_kind(row, resource, namespace);
            }
        }
        self.searches.borrow_mut().insert(searched, is_complete);
        is_complete
    }

    fn search_kind(&self, row: &'static Relationship, resource: &'v Resource, namespace: Option<&Name>) -> bool {
        let is_far = namespace.is_some() && (row.crosses_namespaces || !resource.namespaced);
        let mut is_complete = true;
        if is_far {
            let mut known = self.far_searches.borrow_mut();
            is_complete = *known.entry((row.code, &resource.kind)).or_insert_with(|| self.search_far(row, resource));
            if is_complete || !resource.namespaced {
                return is_complete;
            }
        }
        let within = Within::from(namespace.map(|name| &**name));
        self.view.best_effort(check_for(row, resource)).search(&resource.kind, within)
            && self.read_whole(row, resource, namespace)
            && is_complete
    }

    /// A tenant is not told at each teardown what they may not list, and sends no request for each custom kind.
    fn search_far(&self, row: &Relationship, resource: &Resource) -> bool {
        if self.effort != Effort::Everything && resource.kind.is_custom() && !self.view.allows(Access::Everything) {
            return false;
        }
        let Err(failure) = self.view.search(&resource.kind, Within::Cluster) else {
            return self.read_whole(row, resource, None);
        };
        if self.effort == Effort::Everything || !failure.is_forbidden() || relationships::is_caller(&resource.kind) {
            self.view.best_effort(check_for(row, resource)).note(&resource.kind, failure);
        }
        false
    }

    fn read_whole(&self, row: &Relationship, resource: &Resource, namespace: Option<&Name>) -> bool {
        let objects = || self.view.seen_in(&resource.kind, namespace);
        let reads_all = match self.effort {
            _ if matches!(row.need, Some(Need::Mount | Need::Call)) => true,
            Effort::Everything => true,
            Effort::BeforeTeardown => !resource.kind.is_custom() || objects().nth(MOST_READ_WHOLE).is_none(),
            Effort::DuringTeardown => false,
        };
        let mut is_complete = true;
        for object in objects().filter(|object| object.depth() < Depth::Full) {
            // The workload that runs a pod names all that the pod does, except for its node and a StatefulSet's PVCs.
            let repeats_its_owner = row.need == Some(Need::Pod) && controllers::is_run_by_a_workload(object);
            if (reads_all || object.needs_finalizing())
                && !repeats_its_owner
                && (object.may_convert || !object.is(CRD))
                && let Err(failure) = self.view.get(&object.id, Depth::Full)
            {
                self.view.best_effort(check_for(row, resource)).note(&resource.kind, failure);
                is_complete = false;
            }
        }
        is_complete
    }
}

/// The objects at the end of one edge.
struct Ends {
    ids: Vec<ObjectRef>,
    is_guess: bool,
    any_will_do: bool,
    if_gone: IfGone,
}

fn check_for(row: &Relationship, resource: &Resource) -> Check {
    match row.need {
        // It is the very list that the search for descendants makes.
        _ if resource.kind.is_custom() => Check::Search,
        Some(Need::Mount) => Check::Pvcs,
        Some(Need::Call) => Check::Webhooks,
        Some(Need::Storage) => Check::Volumes,
        _ => Check::Users,
    }
}

fn ids_of<'o>(objects: impl IntoIterator<Item = &'o LiveObject>) -> Vec<ObjectRef> {
    objects.into_iter().map(|object| object.id.clone()).collect()
}
