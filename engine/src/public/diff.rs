//! What an apply would change.

use serde::Serialize;

use crate::apply::{Input, diff};
use crate::public::apply::Apply;
use crate::public::cluster::Cluster;
use crate::public::error::Error;
use crate::public::event::{Event, Observer};
use crate::public::identity::ObjectRef;
use crate::public::plan::Plan;
use crate::run::Run;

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
    /// A unified diff. For [`Effect::Fail`] it is the reason, and for [`Effect::Prune`] what is destroyed with the object.
    pub text: String,
}

struct IgnoreWarnings;

impl Observer for IgnoreWarnings {
    fn event(&self, _: &Event) {}

    fn confirm(&self, _plan: &Plan) -> bool {
        false
    }
}

impl Cluster {
    /// What an apply would change. Objects that would not change do not appear.
    pub async fn diff(&self, request: &Apply) -> Result<Vec<Difference>, Error> {
        self.diff_with_warnings(request, &IgnoreWarnings).await
    }

    /// Like [`Cluster::diff`], and gives `observer` the warnings that the apply would give about its input.
    pub async fn diff_with_warnings(&self, request: &Apply, observer: &dyn Observer) -> Result<Vec<Difference>, Error> {
        let work = async {
            let input = Input::of(request, self.namespace())?;
            let run = Run::new(self, observer, request.timeout);
            self.until_interrupted(diff::of_apply(&run, request, &input)).await
        };
        self.operation("diff", work).await
    }
}
