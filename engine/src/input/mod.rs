//! What the user gives: targets, manifests, rules and saved plans.

pub mod error;
pub mod files;
pub mod saved_plan;

use std::str::FromStr;

use kube_unwind_plan::installers;
use kube_unwind_plan::model::error::Error as PlanError;
use kube_unwind_plan::model::target;

use crate::error::Error;

/// A target as on the command line: `NAME`, `helm:NAME`, `KIND/NAME` and so on. Make one with `str::parse`.
///
/// Unless it names a namespace, it is in that of the [`Cluster`](crate::Cluster) that is asked about it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Target(pub(crate) String);

impl FromStr for Target {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        parse_target(text, "default").map_err(Error::with_default_wording)?;
        Ok(Self(text.to_owned()))
    }
}

pub fn parse_target(text: &str, namespace: &str) -> Result<target::Target, PlanError> {
    Ok(installers::parse_target(text, namespace)?)
}

/// The words for the kinds that have no namespace, and that take other objects with them.
const CLUSTER_SCOPED: [&str; 7] =
    ["namespace", "namespaces", "ns", "customresourcedefinition", "customresourcedefinitions", "crd", "crds"];

/// A key that is the same however a target is spelt. The Terraform provider compares teardowns by it.
#[doc(hidden)]
pub fn target_key(text: &str, namespace: &str) -> Result<String, Error> {
    let mut target = parse_target(text, namespace).map_err(Error::with_default_wording)?;
    // Only a cluster knows whether two words, such as `ns` and `namespace`, are one kind.
    if let target::Target::Object { kind, namespace, .. } = &mut target {
        if CLUSTER_SCOPED.contains(&&*kind.to_lowercase()) {
            *namespace = "".into();
        }
        kind.clear();
    }
    // A state is known by its contents, which are not read here.
    Ok(if let target::Target::State { file, .. } = &target { file.key() } else { target.key().0 })
}
