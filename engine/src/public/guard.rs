//! Running the guard, and installing it.

use std::net::SocketAddr;
use std::time::Duration;

use crate::guard::{self, installation};
use crate::public::cluster::Cluster;
use crate::public::error::Error;
use crate::public::event::Observer;
use crate::public::rules::Rules;
use crate::run::Run;

/// How the guard runs.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Guard {
    /// The kinds to guard.
    pub rules: Rules,
    /// Where to serve `/healthz`.
    pub health_address: Option<SocketAddr>,
    /// Reports what one pass would change, and ends.
    pub dry_run: bool,
}

impl Cluster {
    /// Guards until [`Cluster::interrupt`] is called. Only a failure of the first pass is an error.
    pub async fn guard(&self, settings: &Guard, observer: &dyn Observer) -> Result<(), Error> {
        let run = Run::new(self, observer, Duration::ZERO);
        self.operation("guard", guard::run(&run, settings)).await
    }
}

/// Describes an installation of the guard.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GuardInstallation {
    /// The namespace to create and run in.
    pub namespace: String,
    /// An image whose entry point is `unwind`.
    pub image: String,
    /// The kinds to guard.
    pub rules: Rules,
}

impl Default for GuardInstallation {
    fn default() -> Self {
        Self {
            namespace: "unwind-system".into(),
            image: concat!("unwind:", env!("CARGO_PKG_VERSION")).into(),
            rules: Rules::default(),
        }
    }
}

impl GuardInstallation {
    /// The manifests as YAML. RBAC cannot match groups by pattern, so those are covered only as far as `cluster`
    /// serves them now.
    pub async fn to_yaml(&self, cluster: Option<&Cluster>) -> Result<String, Error> {
        let Some(cluster) = cluster else {
            return Ok(installation::to_yaml(self, None));
        };

        let catalog = cluster.operation("guard-manifests", cluster.until_interrupted(cluster.api.catalog())).await?;
        Ok(installation::to_yaml(self, Some(&catalog)))
    }
}
