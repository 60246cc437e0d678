//! The Event that says who deleted what.

use kube_unwind_plan::k8s::identity::{Name, ObjectRef, Uid};
use kube_unwind_plan::k8s::kinds::NAMESPACE;
use kube_unwind_plan::render;
use kube_unwind_plan::teardown::plan::Plan;
use kube_unwind_plan::util::text::{count, excerpt};

use crate::client::objects::Address;
use crate::run::Run;

/// What the first plan says about a teardown. Later plans have less in them.
pub struct Audit {
    targets: String,
    /// The Namespace that the Event is about.
    about: ObjectRef,
}

impl Audit {
    pub fn new(run: &Run, first: &Plan) -> Self {
        let of_target = first.sources.iter().find_map(|source| source.namespace());
        let home: Name = of_target.cloned().unwrap_or_else(|| run.cluster.namespace().into());

        // An Event is stored in the namespace of its subject, or in `default` if that has none.
        let namespace = ObjectRef::cluster_scoped(NAMESPACE, &home);
        let about = if first.deletes(&namespace) { namespace } else { ObjectRef::new(NAMESPACE, &home, &home) };
        Self { targets: render::source::deleted_by(first), about }
    }

    /// A caller who may not create Events leaves none.
    pub async fn record(&self, run: &Run<'_>, deleted: usize) {
        let Ok(caller) = run.api.caller().await else { return };
        let caller = caller.unwrap_or_default();
        let user = if caller.user.is_empty() { "A user whom the server does not name" } else { &caller.user };
        let message = excerpt(&format!("{user} deleted {} with unwind: {}", count(deleted, "object"), self.targets));
        run.api.create_event(&Address::built_in(&self.about), &Uid::default(), "Normal", "Deleted", &message).await;
    }
}
