//! Finds the needed objects of a cluster, so that a request is answered by a look-up.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use jiff::Timestamp;

use crate::graph::controllers::Controller;
use crate::graph::finalizers::Evidence;
use crate::graph::{Effort, Graph, IfGone, Need, rbac};
use crate::installers;
use crate::k8s::catalog::Resource;
use crate::k8s::identity::{GroupKind, Name, ObjectRef, Within};
use crate::k8s::kinds::{CLUSTER_ROLE, CONFIG_MAP, CRD, KnownKind, NAMESPACE, POD, PV, ROLE, SECRET, SERVICE};
use crate::k8s::object::{Depth, LiveObject, Object};
use crate::model::error::Result;
use crate::model::policy::PROTECTED;
use crate::model::rules::Rules;
use crate::snapshot::best_effort::Check;
use crate::snapshot::view::View;

/// The built-in kinds whose finalizers stand for something outside the cluster.
const FINALIZED: [KnownKind; 3] = [SERVICE, PV, ("networking.k8s.io", "Ingress")];
/// Of a kind with more blockers, only the terminating ones are read for what they name.
const MOST_READ_WHOLE: usize = 500;

#[derive(Default)]
pub struct Needs {
    groups: Vec<Group>,
    /// The positions of the groups that need each object.
    by_object: HashMap<ObjectRef, BTreeSet<usize>>,
    /// The CRDs and namespaces that have a protected custom resource.
    protected: HashMap<ObjectRef, ObjectRef>,
}

/// Blockers that need the same objects.
#[derive(Default)]
struct Group {
    blockers: Vec<LiveObject>,
    /// The user names of their controllers.
    controllers: Vec<String>,
}

/// What a deletion would have to wait for.
#[derive(Clone, Default)]
pub struct Blockers {
    pub objects: Vec<LiveObject>,
    pub controllers: BTreeSet<String>,
}

impl Blockers {
    pub fn live(&self) -> impl Iterator<Item = &LiveObject> {
        self.objects.iter().filter(|object| !object.terminating)
    }

    pub fn is_any_terminating(&self) -> bool {
        self.objects.iter().any(|object| object.terminating)
    }

    /// Whether each is terminating, or is in the namespace that is to be deleted.
    pub fn are_leaving_with(&self, id: &ObjectRef) -> bool {
        self.live().all(|object| id.is(NAMESPACE) && object.id.namespace.as_ref() == Some(&id.name))
    }

    /// The same blockers as the view has them.
    pub fn refreshed(&self, view: &View) -> Self {
        let now = |old: &LiveObject| {
            let live = view.best_effort(Check::Hint).get(&old.id, Depth::Metadata);
            live.filter(|live| live.uid == old.uid && live.needs_finalizing())
        };
        Self { objects: self.objects.iter().filter_map(now).collect(), controllers: self.controllers.clone() }
    }
}

impl Needs {
    pub fn survey(view: &View, rules: &Rules) -> Result<Self> {
        let reads = view.best_effort(Check::Search);
        let mut kinds: Vec<GroupKind> = FINALIZED.map(Into::into).into();
        for crd in reads.list(CRD, Within::Cluster, Depth::Metadata) {
            kinds.extend(view.catalog().by_plural(&crd.id.name).map(|resource| resource.kind.clone()));
        }
        // Roles are read one by one, and only what has been listed is watched.
        for kind in kinds.iter().cloned().chain([ROLE.into(), CLUSTER_ROLE.into()]) {
            reads.search(&kind, Within::Cluster);
        }
        view.settle()?;

        let graph = Graph::new(view, rules, BTreeSet::new(), Effort::DuringTeardown);
        let mut survey =
            Survey { graph, needs: Self::default(), by_controller: BTreeMap::new(), attributed: HashMap::default() };
        for kind in &kinds {
            survey.add_kind(kind);
        }
        Ok(survey.needs)
    }

    /// For a namespace, what has been made in it after `asked` does not count. Something would make that again.
    pub fn blockers(&self, id: &ObjectRef, asked: Timestamp) -> Blockers {
        let mut found = Blockers::default();
        let mut seen = HashSet::default();
        let is_newer = |object: &Object| {
            id.is(NAMESPACE)
                && *object.id.ns() == *id.name
                && object.created.parse().is_ok_and(|created: Timestamp| created > asked)
        };
        for group in self.by_object.get(id).into_iter().flatten().map(|index| &self.groups[*index]) {
            let blockers = group.blockers.iter().filter(|object| object.id != *id && !is_newer(object));
            found.objects.extend(blockers.filter(|object| seen.insert(&object.uid)).cloned());
            found.controllers.extend(group.controllers.iter().cloned());
        }
        found
    }

    /// A protected object in a CRD or a namespace. Admission does not see a CRD's objects being deleted with it, and a
    /// namespace would lose everything else. The built-in kinds are not watched, so they are read.
    pub fn protected_in(&self, view: &View, container: &ObjectRef) -> Option<ObjectRef> {
        let mut found = self.protected.get(container).cloned();
        let is_read =
            |resource: &&Resource| container.is(NAMESPACE) && resource.namespaced && !resource.kind.is_custom();
        for resource in view.catalog().searchable().filter(is_read) {
            let within = Within::Namespace(&container.name);
            let protected = view.select(resource.kind.clone(), within, &format!("{PROTECTED}=true"), Depth::Metadata);
            found = found.or(protected.unwrap_or_default().pop().map(|object| object.id.clone()));
        }
        found
    }

    /// No object with any other name is needed.
    pub fn names(&self) -> BTreeSet<Name> {
        self.by_object.keys().map(|id| id.name.clone()).collect()
    }

    fn add_group(&mut self, group: Group, needed: impl IntoIterator<Item = ObjectRef>) -> usize {
        let index = self.groups.len();
        self.groups.push(group);
        for id in needed {
            for id in id.containing_namespace().into_iter().chain([id]) {
                self.by_object.entry(id).or_default().insert(index);
            }
        }
        index
    }
}

/// A kind, a namespace, a finalizer and its field manager.
type Finalizer = (GroupKind, Option<Name>, Name, Option<Box<str>>);

struct Survey<'v> {
    graph: Graph<'v>,
    needs: Needs,
    by_controller: BTreeMap<ObjectRef, usize>,
    attributed: HashMap<Finalizer, Rc<[Controller]>>,
}

impl Survey<'_> {
    fn add_kind(&mut self, kind: &GroupKind) {
        let view = self.graph.view;
        let finalized: Vec<LiveObject> =
            view.seen_of(kind).filter(|object| object.needs_finalizing()).cloned().collect();
        if let Some(crd) = view.catalog().crd_of(kind).filter(|_| kind.is_custom()) {
            for object in view.seen_of(kind).filter(|object| object.labels.has(PROTECTED, "true")) {
                let containers = object.id.containing_namespace().into_iter().chain([crd.clone()]);
                self.needs.protected.extend(containers.map(|container| (container, object.id.clone())));
            }
            if !finalized.is_empty() {
                self.needs.add_group(Group { blockers: finalized.clone(), controllers: Vec::new() }, [crd]);
            }
        }

        let mut by_namespace: BTreeMap<ObjectRef, Group> = BTreeMap::new();
        for blocker in &finalized {
            let controllers = self.controllers_of(blocker);
            if controllers.is_empty() {
                continue;
            }
            for controller in &controllers {
                let index = self.group_of(controller);
                self.needs.groups[index].blockers.push(blocker.clone());
            }
            // A terminating namespace starts no Job, and issues no token.
            if let Some(namespace) = blocker.id.containing_namespace() {
                by_namespace.entry(namespace).or_default().blockers.push(blocker.clone());
            }
            if kind.is_custom() && (blocker.terminating || finalized.len() <= MOST_READ_WHOLE) {
                let group = Group {
                    blockers: vec![blocker.clone()],
                    controllers: controllers.iter().filter_map(user_name).collect(),
                };
                self.needs.add_group(group, named_by(&self.graph, blocker));
            }
        }
        for (namespace, group) in by_namespace {
            self.needs.add_group(group, [namespace]);
        }
    }

    /// A guess is no reason to stand in somebody's way, and neither is a controller that has stopped.
    fn controllers_of(&mut self, object: &LiveObject) -> Vec<Controller> {
        let mut found = Vec::new();
        for finalizer in object.controller_finalizers() {
            let attribute = || {
                let sure =
                    self.graph.finalizer_of(object, finalizer).filter(|found| found.evidence == Evidence::Strong);
                sure.into_iter().flat_map(|found| found.controllers).filter(Controller::is_running).collect()
            };
            // An Ingress or a volume has its controller by its own class. The objects of a custom kind share theirs.
            let controllers: Rc<[Controller]> = if object.id.kind.is_custom() {
                let manager = object.manager_of_finalizer(finalizer).map(Into::into);
                let key = (object.id.kind.clone(), object.id.namespace.clone(), finalizer.clone(), manager);
                self.attributed.entry(key).or_insert_with(attribute).clone()
            } else {
                attribute()
            };
            found.extend(controllers.iter().cloned());
        }
        found
    }

    fn group_of(&mut self, controller: &Controller) -> usize {
        *self.by_controller.entry(controller.workload.id.clone()).or_insert_with(|| {
            let group = Group { blockers: Vec::new(), controllers: Vec::from_iter(user_name(controller)) };
            self.needs.add_group(group, runs_with(&self.graph, &controller.workload))
        })
    }
}

fn user_name(controller: &Controller) -> Option<String> {
    let workload = &controller.workload;
    Some(format!("system:serviceaccount:{}:{}", workload.id.ns(), workload.workload()?.service_account))
}

/// The workload, what its pods run with, and the Services through which its webhooks are called.
fn runs_with(graph: &Graph, workload: &Object) -> Vec<ObjectRef> {
    let Some(pods) = workload.workload() else { return Vec::new() };
    let links = graph.needs(workload).into_iter().filter(|link| link.is(Need::Pod) && !rbac::is_rbac(&link.to.kind));
    let mut needed: Vec<ObjectRef> = links.map(|link| link.to).collect();
    needed.extend((!workload.is(POD)).then(|| workload.id.clone()));

    for grant in graph.controllers.rbac().granted_to(workload.id.ns(), &pods.service_account) {
        needed.extend_from_slice(grant.needed_objects(graph.view));
    }
    for service in graph.view.seen_in(&SERVICE.into(), workload.id.namespace.as_ref()) {
        if graph.controllers.behind(&service.id).iter().any(|behind| behind.uid == workload.uid) {
            needed.push(service.id.clone());
        }
    }
    needed
}

/// The credentials, settings and servers that a custom resource names.
fn named_by(graph: &Graph, blocker: &LiveObject) -> Vec<ObjectRef> {
    // An installer's object names things for installing, and not for its clean-up.
    if installers::of_object(blocker).is_some() {
        return Vec::new();
    }
    // A child names its parent, whose deletion is what deletes the child.
    let counts = |id: &ObjectRef| {
        matches!(id.kind.parts(), SECRET | CONFIG_MAP) || (id.kind.is_custom() && blocker.owners.is_empty())
    };
    let links = graph.needs(&graph.view.best_effort(Check::Hint).detailed(blocker)).into_iter();
    let sure = links.filter(|link| link.is(Need::Reference) && !link.is_guess && link.if_gone != IfGone::Nothing);
    sure.map(|link| link.to).filter(counts).collect()
}
