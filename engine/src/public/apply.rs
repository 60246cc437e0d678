//! The request to apply a release.

use std::time::Duration;

use crate::apply::{self, Input};
use crate::public::backup::Backup;
use crate::public::cluster::Cluster;
use crate::public::error::Error;
use crate::public::event::{Observer, Report};
use crate::public::files::Manifests;
use crate::public::options::{Include, Pattern};
use crate::public::rules::Rules;
use crate::run::{DEFAULT_TIMEOUT, Run};

/// A release that another one holds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Component {
    /// Its release name, in its user's namespace.
    pub name: String,
    /// What to apply if it is absent.
    pub manifests: Option<Manifests>,
}

impl Component {
    /// With no manifests, the release must exist already.
    pub fn new(name: impl Into<String>, manifests: Option<Manifests>) -> Self {
        Self { name: name.into(), manifests }
    }
}

/// What to apply, and how. The fields mean what the flags of `unwind apply` do.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Apply {
    pub name: String,
    /// Step 0, unless an object's annotation says otherwise.
    pub manifests: Manifests,
    /// Steps 1, 2 and so on.
    pub steps: Vec<Manifests>,
    pub uses: Vec<Component>,
    pub adopt: bool,
    pub force_conflicts: bool,
    pub replace: bool,
    pub allow_empty: bool,
    pub no_wait: bool,
    pub dry_run: bool,
    /// Zero means no limit.
    pub timeout: Duration,
    pub rules: Rules,
    /// For the prune, as in [`Delete`](crate::Delete).
    pub include: Vec<Include>,
    /// For the prune.
    pub keep: Vec<Pattern>,
    /// For the prune.
    pub abandon: bool,
    /// For the prune, and for what is replaced or updated.
    pub protect_data: bool,
    /// For the prune.
    pub hold_volumes: bool,
    /// Lets the prune and the replacements destroy data without [`Observer::confirm_data_loss`].
    pub destroy_data: bool,
    /// Of what is pruned or replaced. It starts as [`Backup::default`]. With `None`, no backup is saved.
    pub backup: Option<Backup>,
}

impl Apply {
    /// An apply of one release, with the command line's defaults.
    pub fn new(name: impl Into<String>, manifests: Manifests) -> Self {
        Self {
            name: name.into(),
            manifests,
            steps: Vec::new(),
            uses: Vec::new(),
            adopt: false,
            force_conflicts: false,
            replace: false,
            allow_empty: false,
            no_wait: false,
            dry_run: false,
            timeout: DEFAULT_TIMEOUT,
            rules: Rules::default(),
            include: Vec::new(),
            keep: Vec::new(),
            abandon: false,
            protect_data: false,
            hold_volumes: false,
            destroy_data: false,
            backup: Some(Backup::default()),
        }
    }

    /// Checks what can be checked without a cluster.
    pub fn validate(&self) -> Result<(), Error> {
        Input::of(self, "default").map_err(Error::with_default_wording)?;
        Ok(())
    }
}

impl Cluster {
    /// Applies a release step by step, waits for it to be ready, and prunes what it no longer has.
    pub async fn apply(&self, request: &Apply, observer: &dyn Observer) -> Result<Report, Error> {
        let work = async {
            let input = Input::of(request, self.namespace())?;
            let run = Run::new(self, observer, request.timeout).with_backup(request.backup.as_ref());
            apply::run(&run, request, &input).await
        };
        self.operation("apply", work).await
    }
}
