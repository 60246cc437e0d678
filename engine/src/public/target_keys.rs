//! Compares the targets of two teardowns without a cluster.

use std::collections::BTreeSet;

use kube_unwind_plan::model::target::Target;

use crate::public::delete::Delete;
use crate::public::error::Error;

/// The words for the kinds that have no namespace, and that take other objects with them.
const CLUSTER_SCOPED: [&str; 7] =
    ["namespace", "namespaces", "ns", "customresourcedefinition", "customresourcedefinitions", "crd", "crds"];

impl Delete {
    /// A key for each target, which is the same however the target is spelt. This is for the Terraform provider.
    #[doc(hidden)]
    pub fn target_keys(&self, namespace: &str) -> Result<BTreeSet<String>, Error> {
        let mut keys = BTreeSet::new();
        for mut target in self.request(namespace).map_err(Error::with_default_wording)?.targets {
            // Only a cluster knows whether two words, such as `ns` and `namespace`, are one kind.
            if let Target::Object { kind, namespace, .. } = &mut target {
                if CLUSTER_SCOPED.contains(&&*kind.to_lowercase()) {
                    *namespace = "".into();
                }
                kind.clear();
            }
            keys.insert(target.key().0);
        }
        Ok(keys)
    }
}
