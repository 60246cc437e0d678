//! Lists the metadata of everything that could be a descendant, or could share a namespace with the scope.

use std::cell::OnceCell;

use foldhash::HashMap;

use super::Scope;
use crate::analysis::webhooks;
use crate::k8s::identity::{GroupKind, ObjectRef, Uid};
use crate::k8s::kinds::{NAMESPACE, POD, REPLICA_SET, SERVICE_ACCOUNT, WORKLOADS};
use crate::k8s::object::{Depth, LiveObject};
use crate::model::error::Result;
use crate::snapshot::view::{View, WORTH_A_LIST};

/// Indexes over all that has been read.
pub struct OwnerIndex<'v> {
    view: &'v View<'v>,
    children: OnceCell<HashMap<&'v Uid, Vec<&'v LiveObject>>>,
    contents: OnceCell<HashMap<&'v str, Vec<&'v LiveObject>>>,
}

impl<'v> OwnerIndex<'v> {
    pub fn new(view: &'v View<'v>) -> Self {
        Self { view, children: OnceCell::new(), contents: OnceCell::new() }
    }

    pub fn children(&self, owner: &Uid) -> &[&'v LiveObject] {
        let index = self.children.get_or_init(|| {
            let mut index: HashMap<_, Vec<_>> = HashMap::default();
            for object in self.view.seen() {
                object.owners.iter().for_each(|owner| index.entry(&owner.uid).or_default().push(object));
            }
            index
        });
        index.get(owner).map_or(&[], Vec::as_slice)
    }

    pub fn contents(&self, namespace: &str) -> &[&'v LiveObject] {
        let index = self.contents.get_or_init(|| {
            let mut index: HashMap<_, Vec<_>> = HashMap::default();
            for resource in self.view.catalog().searchable().filter(|resource| resource.namespaced) {
                self.view
                    .seen_of(&resource.kind)
                    .for_each(|object| index.entry(object.id.ns()).or_default().push(object));
            }
            index
        });
        index.get(namespace).map_or(&[], Vec::as_slice)
    }
}

impl Scope<'_> {
    /// A namespaced object owns only within its namespace; any other may own anywhere.
    pub(super) fn widen_reach(&mut self, id: &ObjectRef) {
        self.reach.everywhere |= id.namespace.is_none();
        let namespace = if id.is(NAMESPACE) { Some(&id.name) } else { id.namespace.as_ref() };
        if let Some(namespace) = namespace.filter(|namespace| !self.reach.namespaces.contains(*namespace)) {
            self.reach.namespaces.insert(namespace.clone());
        }
    }

    /// Asks, from a sample of the members, for what the rules will read. Each question that first comes up later costs
    /// a round trip, and an attempt over every member.
    pub(super) fn search_ahead(&mut self) -> Result<()> {
        let (context, view) = (self.context, self.context.view);
        let (mut groups, mut samples, mut workloads) = (HashMap::<_, usize>::default(), Vec::new(), 0);
        for member in context.roots.iter().flat_map(|root| &root.members) {
            let seen = groups.entry((&member.id.kind, &member.id.namespace)).or_default();
            *seen += 1;
            workloads += usize::from(WORKLOADS.contains(&member.id.kind.parts()));
            if *seen <= WORTH_A_LIST || member.id.is(NAMESPACE) {
                let id = view.catalog().normalize(&member.id, "");
                samples.extend(view.peek(&id, Depth::for_planning(&id.kind)));
                self.widen_reach(&id);
            }
        }
        self.search();
        if workloads > 0 && !context.progress.begun {
            context.controllers.rbac();
            webhooks::callers(view);
        }
        view.settle()?;
        for sample in &samples {
            if sample.id.kind.is_custom() {
                context.controllers.of(&sample.id);
            }
            if sample.is(SERVICE_ACCOUNT) {
                view.caller();
            }
            if sample.workload().is_some() {
                context.controllers.needs(sample);
                view.is_being_deleted(sample);
            }
        }
        // Where most pods are somebody else's, ours are read one by one once they are known.
        for kind in [POD, REPLICA_SET].map(GroupKind::from) {
            if samples.iter().any(|sample| sample.workload().is_some())
                && view.seen_of(&kind).nth(workloads * 5).is_none()
            {
                view.seen_of(&kind).for_each(|object| _ = view.detailed(object));
            }
        }
        view.settle()
    }

    pub(super) fn search(&mut self) {
        let view = self.context.view;
        let everywhere = self.reach.everywhere || self.reach.namespaces.len() > WORTH_A_LIST;
        for resource in view.catalog().searchable() {
            let list = |namespace: &str| view.search(&resource.kind, namespace).err();
            let mut note = |namespace: &str, failure| {
                self.unsearched.entry(namespace.into()).or_default().insert(resource.kind.clone(), failure);
            };
            if everywhere && (resource.namespaced || self.reach.everywhere) {
                let Some(failure) = list("") else { continue };
                if self.reach.everywhere {
                    note("", failure);
                }
            }
            for namespace in self.reach.namespaces.iter().filter(|_| resource.namespaced) {
                list(namespace).into_iter().for_each(|failure| note(namespace, failure));
            }
        }
    }
}
