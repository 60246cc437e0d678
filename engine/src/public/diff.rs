//! What an apply would change.

use serde::Serialize;

use crate::apply::{Input, diff};
use crate::public::apply::Apply;
use crate::public::cluster::Cluster;
use crate::public::error::Error;
use crate::public::identity::ObjectRef;

/// What would happen to an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Effect {
    Create,
    Update,
    Prune,
    /// The apply would be refused or rejected.
    Fail,
}

/// One object that an apply would change.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Difference {
    pub object: ObjectRef,
    pub effect: Effect,
    /// A unified diff, or for [`Effect::Fail`] the reason.
    pub text: String,
}

impl Cluster {
    /// What an apply would change. Objects that would not change do not appear.
    pub async fn diff(&self, request: &Apply) -> Result<Vec<Difference>, Error> {
        let work = async {
            let input = Input::of(request, self.namespace())?;
            self.until_interrupted(diff::of_apply(self, request, &input)).await
        };
        self.operation("diff", work).await
    }
}
