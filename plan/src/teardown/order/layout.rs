//! The nodes of a plan, with the lookups that ordering rules need.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};

use crate::graph::edge::Need;
use crate::installers;
use crate::k8s::identity::{Name, ObjectRef};
use crate::k8s::kinds::{
    CLUSTER_ROLE, CLUSTER_ROLE_BINDING, CONFIG_MAP, KnownKind, NAMESPACE, ROLE, ROLE_BINDING, SECRET, SERVICE_ACCOUNT,
};
use crate::k8s::object::Object;
use crate::model::inventory::MemberRole;
use crate::model::origin::Origin;
use crate::model::target::Source;
use crate::teardown::actions::Actions;
use crate::teardown::plan::{Action, Node, Until};
use crate::teardown::scope::Scope;

pub(super) struct Layout<'a, 'v> {
    pub scope: &'a Scope<'v>,
    pub nodes: &'a [Node],
    pub own_permissions: &'a BTreeSet<ObjectRef>,
    /// For each node, its owners whose deletion makes the garbage collector delete it.
    pub owners: Vec<Vec<usize>>,
    /// For each ordered node, the ordered nodes that it needs.
    needs: Vec<Vec<(Need, usize)>>,
    /// The ordered nodes of each installation, its hooks included.
    pub by_source: BTreeMap<&'a Source, Vec<usize>>,
    /// The ordered nodes that stand for an object.
    objects: Vec<usize>,
    by_id: HashMap<&'a ObjectRef, usize>,
    installer_objects: HashSet<usize>,
}

/// Whether the general rules apply to a node.
fn is_ordered(node: &Node) -> bool {
    match node.action {
        Action::WithNamespace => false,
        // Giving up a shared object may turn into deleting it, so it takes a deletion's place.
        Action::Edit(_) => node.may_become_deletion(),
        _ => true,
    }
}

impl<'a, 'v> Layout<'a, 'v> {
    pub fn new(scope: &'a Scope<'v>, actions: &'a Actions) -> Self {
        let nodes = &actions.nodes;
        let mut layout = Self {
            scope,
            nodes,
            own_permissions: &actions.own_permissions,
            owners: Vec::with_capacity(nodes.len()),
            needs: Vec::with_capacity(nodes.len()),
            by_source: BTreeMap::new(),
            objects: Vec::new(),
            by_id: HashMap::with_capacity_and_hasher(nodes.len(), Default::default()),
            installer_objects: HashSet::default(),
        };
        for (index, node) in nodes.iter().enumerate() {
            layout.index(index, node);
        }
        for node in nodes {
            let owners = scope.owners_of(&node.object).map(|owner| layout.by_id[owner.id()]).collect();
            layout.owners.push(owners);
            let links = scope.context.graph.needs(&node.object).into_iter();
            let needs = links.filter_map(|link| Some((link.relationship.need?, layout.find(&link.to)?))).collect();
            layout.needs.push(needs);
        }
        layout
    }

    fn index(&mut self, index: usize, node: &'a Node) {
        if is_ordered(node) {
            self.by_source.entry(node.source()).or_default().push(index);
        }
        if self.is_hook(index) {
            return;
        }
        self.by_id.insert(&node.object.id, index);
        if is_ordered(node) {
            self.objects.push(index);
        }
        if installers::of_object(&node.object).is_some() {
            self.installer_objects.insert(index);
        }
    }

    /// The nodes that the general rules apply to, without hooks.
    pub fn objects(&self) -> impl Iterator<Item = (usize, &'a Node)> {
        self.objects.iter().map(|index| (*index, &self.nodes[*index]))
    }

    pub fn objects_where(&self, fits: impl Fn(&Object) -> bool) -> Vec<usize> {
        self.objects.iter().copied().filter(|index| fits(self.object(*index))).collect()
    }

    pub fn of_kind(&self, kind: KnownKind) -> Vec<usize> {
        self.objects_where(|object| object.is(kind))
    }

    pub fn object(&self, index: usize) -> &'a Object {
        &self.nodes[index].object
    }

    /// The node of an object, if the general rules apply to it.
    pub fn find(&self, id: &ObjectRef) -> Option<usize> {
        self.by_id.get(id).copied().filter(|index| is_ordered(&self.nodes[*index]))
    }

    pub fn find_all(&self, ids: &[ObjectRef]) -> Vec<usize> {
        ids.iter().filter_map(|id| self.find(id)).collect()
    }

    /// The node of the object that stands for an installation.
    pub fn find_installer_object(&self, source: &Source) -> Option<usize> {
        self.find(source.installer_object()?)
    }

    pub fn needed_by(&self, index: usize, ways: &[Need]) -> Vec<usize> {
        self.needs[index].iter().filter(|(need, _)| ways.contains(need)).map(|(_, needed)| *needed).collect()
    }

    /// The nodes that an object needs in order to run, whether or not it is in the plan.
    pub fn needed_to_run(&self, object: &Object) -> Vec<usize> {
        self.find_all(&self.scope.context.graph.needs_to_be_kept(object))
    }

    /// Each object before what it needs in one of these ways.
    pub fn before_their_needs(&self, objects: impl IntoIterator<Item = usize>, ways: &[Need]) -> Vec<Edge> {
        let with_needs = objects.into_iter().map(|index| (index, self.needed_by(index, ways)));
        with_needs.filter(|(_, needs)| !needs.is_empty()).map(|(index, needs)| self.outlived_by(index, needs)).collect()
    }

    pub fn is_namespace(&self, index: usize) -> bool {
        self.object(index).is(NAMESPACE)
    }

    pub fn is_hook(&self, index: usize) -> bool {
        matches!(self.nodes[index].action, Action::Hooks(_))
    }

    pub fn is_installer_object(&self, index: usize) -> bool {
        self.installer_objects.contains(&index)
    }

    /// The role of a node that is a root itself.
    pub fn role(&self, index: usize) -> Option<MemberRole> {
        let node = &self.nodes[index];
        if node.root.id == node.object.id { node.root.role } else { None }
    }

    pub fn ancestors(&self, index: usize) -> BTreeSet<usize> {
        let mut found = BTreeSet::new();
        let mut unvisited = self.owners[index].clone();
        while let Some(owner) = unvisited.pop() {
            if found.insert(owner) {
                unvisited.extend(&self.owners[owner]);
            }
        }
        found
    }

    /// The garbage collector ignores our order, so an object outlives something only if its top owners do too.
    pub fn with_top_owners(&self, nodes: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut all = Vec::new();
        for index in nodes {
            all.extend(self.ancestors(index).into_iter().filter(|owner| self.owners[*owner].is_empty()));
            all.push(index);
        }
        all
    }

    /// One object before others. A descendant's own owners are left out, since they come before it.
    pub fn outlived_by(&self, first: usize, then: impl IntoIterator<Item = usize>) -> Edge {
        let mut then = self.with_top_owners(then);
        then.retain(|next| *next != first);
        if self.nodes[first].origin == Origin::Descendant {
            let ancestors = self.ancestors(first);
            then.retain(|next| !ancestors.contains(next));
        }
        before([first], then)
    }

    /// The nodes to hold back so that a workload keeps running. That is the workload itself, which holds back its own needs.
    /// If it is outside the plan, it is its needs: for an operator that is kept, its RoleBinding.
    pub fn standing_for(&self, workload: &Object) -> Vec<usize> {
        match self.find(&workload.id) {
            Some(index) => self.with_top_owners([index]),
            None => self.with_top_owners(self.needed_to_run(workload)),
        }
    }

    /// An installation's nodes, and those of the installations inside it, without namespaces.
    pub fn installation(&self, source: &Source) -> Vec<usize> {
        let mut nodes = Vec::new();
        let mut visited = HashSet::default();
        let mut unvisited = vec![source.clone()];
        while let Some(source) = unvisited.pop() {
            if !visited.insert(source.clone()) {
                continue;
            }

            let mut own = self.by_source.get(&source).cloned().unwrap_or_default();
            if let Some(inventory) = self.scope.inventories.get(&source) {
                own.extend(inventory.members.iter().filter_map(|member| self.find(&member.id)));
                unvisited.extend(inventory.includes.iter().cloned());
            }
            own.retain(|index| !self.is_namespace(*index));
            unvisited.extend(self.installations_among(&own));
            nodes.extend(own);
        }
        nodes
    }

    /// Some nodes, together with what the installers among them installed.
    pub fn with_installed(&self, nodes: &[usize]) -> Vec<usize> {
        let mut all = nodes.to_vec();
        for source in self.installations_among(nodes) {
            all.extend(self.installation(&source));
        }
        all
    }

    fn installations_among(&self, nodes: &[usize]) -> Vec<Source> {
        let installer_objects = nodes.iter().filter(|index| self.is_installer_object(**index));
        installer_objects.map(|index| Source::InstallerObject(self.object(*index).id.clone())).collect()
    }
}

/// What a rule proposes: every node of `first` comes before every node of `then`.
pub(super) struct Edge {
    pub first: Vec<usize>,
    pub then: Vec<usize>,
    /// Replaces the rule's own milestone for this edge.
    pub until: Option<Until>,
    pub detail: Option<Name>,
}

pub(super) fn before(first: impl IntoIterator<Item = usize>, then: impl IntoIterator<Item = usize>) -> Edge {
    Edge { first: first.into_iter().collect(), then: then.into_iter().collect(), until: None, detail: None }
}

/// Whether an object does nothing itself, and only gives settings, credentials or permissions to others.
pub(super) fn is_configuration(object: &Object) -> bool {
    matches!(
        object.id.kind.parts(),
        SECRET | CONFIG_MAP | SERVICE_ACCOUNT | ROLE | ROLE_BINDING | CLUSTER_ROLE | CLUSTER_ROLE_BINDING
    )
}
