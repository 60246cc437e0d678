//! What is kept of a Pulumi stack or a Terraform state: identities and dependencies, and never a value.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::k8s::identity::{Name, ObjectRef, Uid};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct State {
    /// A digest of the entries, so that a teardown is continued only with a file that asks for the same.
    pub id: Name,
    /// In the order of the file.
    pub entries: Vec<StateEntry>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct StateEntry {
    pub subject: Stated,
    /// Entries with different providers may be in different clusters.
    pub provider: Name,
    /// The option that asks to keep it.
    pub keep: Option<Name>,
    /// Positions among the entries.
    pub depends_on: BTreeSet<usize>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Stated {
    Object {
        /// A kind in lower case means the built-in kind of that name.
        id: ObjectRef,
        uid: Option<Uid>,
        field_manager: Option<Name>,
    },
    HelmRelease {
        namespace: Name,
        name: Name,
        revision: Option<i64>,
        /// When that revision was deployed, in Unix seconds.
        deployed: Option<i64>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        chart: Option<Name>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        chart_version: Option<Name>,
    },
}
