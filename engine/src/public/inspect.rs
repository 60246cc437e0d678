//! The questions that change nothing: `list`, `status` and `why`.

use kube_unwind_plan::inspect::survey::{self, Listing, Status};
use kube_unwind_plan::inspect::why::{self, Finding};
use kube_unwind_plan::model::progress::Progress;

use crate::delete::Delete;
use crate::error::{Result, RunError};
use crate::public::cluster::Cluster;
use crate::public::error::Error;
use crate::public::input_error::InputError;

impl Cluster {
    /// The installations of every installer, in one namespace or in all.
    pub async fn list(&self, namespace: Option<&str>) -> Result<Listing, Error> {
        Ok(self
            .until_interrupted(self.api.observe(|view| survey::installations(view, namespace.unwrap_or(""))))
            .await?)
    }

    /// The members, holders and progress of the one target of `of`.
    pub async fn status(&self, of: &Delete) -> Result<Status, Error> {
        let request = of.request(self.namespace())?;
        if request.targets.len() != 1 {
            return Err(RunError::from(InputError::SeveralTargets).into());
        }
        let read = self
            .api
            .observe(|view| survey::status(view, &request, &Progress::resume(view, self.namespace(), &request)?));
        Ok(self.until_interrupted(read).await?)
    }

    /// Why a deletion is stuck, or would be.
    pub async fn why(&self, of: &Delete) -> Result<Vec<Finding>, Error> {
        let request = of.request(self.namespace())?;
        let read =
            self.api.observe(|view| why::why(view, &request, &Progress::resume(view, self.namespace(), &request)?));
        Ok(self.until_interrupted(read).await?)
    }

    /// Why anything is stuck, in one namespace or in the whole cluster.
    pub async fn stuck(&self, namespace: Option<&str>) -> Result<Vec<Finding>, Error> {
        Ok(self.until_interrupted(self.api.observe(|view| why::everything(view, namespace.unwrap_or("")))).await?)
    }
}
