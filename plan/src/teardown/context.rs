//! What does not change while one plan is worked out.

use std::collections::{BTreeMap, BTreeSet};

use super::matcher::Matcher;
use super::platform::Platform;
use super::targets;
use crate::external::{self, Sharing};
use crate::graph::{Effort, Graph};
use crate::k8s::identity::Name;
use crate::k8s::object::Object;
use crate::model::error::Result;
use crate::model::inventory::Inventory;
use crate::model::options::Options;
use crate::model::progress::Progress;
use crate::model::request::Request;
use crate::model::target::{Source, TargetKey};
use crate::snapshot::view::View;

pub struct PlanContext<'v> {
    pub view: &'v View<'v>,
    pub request: &'v Request,
    pub options: &'v Options,
    pub progress: &'v Progress,
    /// The targets' own inventories.
    pub targets: Vec<Inventory>,
    pub target_sources: BTreeMap<TargetKey, Source>,
    /// It is there if the cluster is emptied.
    pub platform: Option<Platform>,
    pub keep: Matcher,
    pub dependents: Matcher,
    pub graph: Graph<'v>,
}

impl<'v> PlanContext<'v> {
    pub fn new(view: &'v View<'v>, request: &'v Request, progress: &'v Progress) -> Result<Self> {
        let resolved = targets::resolve(view, request, progress)?;
        let namespaces = namespaces_of(&resolved.inventories, request);
        let effort = if progress.has_begun { Effort::DuringTeardown } else { Effort::BeforeTeardown };
        Ok(Self {
            view,
            request,
            options: &request.options,
            progress,
            targets: resolved.inventories,
            target_sources: resolved.sources,
            platform: resolved.platform,
            keep: Matcher::keep(&request.options, view.catalog(), progress)?,
            dependents: Matcher::dependents(&request.options, view.catalog(), progress)?,
            graph: Graph::new(view, &request.options.rules, namespaces, effort),
        })
    }

    /// The external resource that an object stands for, and who else holds it.
    pub fn sharing(&self, object: &Object) -> Option<Sharing<'v>> {
        external::sharing(self.view, &self.options.rules, object)
    }
}

fn namespaces_of(targets: &[Inventory], request: &Request) -> BTreeSet<Name> {
    let members = targets.iter().flat_map(|inventory| &inventory.members).map(|member| &member.id);
    let pruned = request.pruned_members().iter().map(|entry| &entry.id);
    members.chain(pruned).filter_map(|id| id.related_namespace().cloned()).collect()
}
