//! The request to restore a backup.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use kube_unwind_plan::model::backup::BackupHeader;
use kube_unwind_plan::render::Detail;
use kube_unwind_plan::render::page::USUAL_WIDTH;
use kube_unwind_plan::render::restore::RestoreOutline;
use kube_unwind_plan::restore::Candidate;
use kube_unwind_plan::util::budget::Budget;
use serde::Serialize;

use crate::public::cluster::Cluster;
use crate::public::error::Error;
use crate::public::event::{Observer, Report};
use crate::public::identity::ObjectRef;
use crate::public::rules::Rules;
use crate::restore;
use crate::run::{DEFAULT_TIMEOUT, Run};
use crate::state::backup::{BackupError, keys, read};

/// What to restore, and how. The fields mean what the flags of `unwind restore` do.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[allow(missing_docs)]
pub struct Restore {
    pub backup: PathBuf,
    /// A file with an age identity that opens the backup.
    pub key: PathBuf,
    pub other_cluster: bool,
    pub no_wait: bool,
    pub dry_run: bool,
    /// Zero means no limit.
    pub timeout: Duration,
    pub rules: Rules,
}

impl Restore {
    /// A restore of one backup, with the command line's defaults.
    pub fn new(backup: impl Into<PathBuf>, key: impl Into<PathBuf>) -> Self {
        Self {
            backup: backup.into(),
            key: key.into(),
            other_cluster: false,
            no_wait: false,
            dry_run: false,
            timeout: DEFAULT_TIMEOUT,
            rules: Rules::default(),
        }
    }
}

/// What a restore will create, what it skips, and what cannot come back.
#[derive(Clone, Debug, Serialize)]
#[serde(transparent)]
pub struct RestorePlan {
    outline: Arc<RestoreOutline>,
}

impl RestorePlan {
    pub(crate) fn new(outline: RestoreOutline) -> Self {
        Self { outline: Arc::new(outline) }
    }

    /// The objects that will be created.
    pub fn creations(&self) -> impl Iterator<Item = ObjectRef> {
        self.outline.creations().map(Into::into)
    }

    /// The plan for people to read. With `full`, it names every object.
    pub fn to_text(&self, full: bool) -> String {
        self.to_text_within(full, USUAL_WIDTH)
    }

    /// Like [`RestorePlan::to_text`], for a terminal with so many columns.
    pub fn to_text_within(&self, full: bool, columns: usize) -> String {
        self.outline.to_page(if full { Detail::Full } else { Detail::Summary }).to_text(columns)
    }
}

struct Opened {
    header: BackupHeader,
    candidates: Vec<Arc<Candidate>>,
}

fn open(path: &Path, key: &Path) -> Result<Opened, BackupError> {
    // A backup that is missing is the better message, if the key is missing too.
    let file = read::open(path).map_err(BackupError::unusable(path))?;
    let contents = read::contents(&file, &keys::identities(key)?).map_err(BackupError::unusable(path))?;

    let mut budget = Budget::for_objects();
    let mut candidates = Vec::new();
    for saved in contents.objects.into_values() {
        candidates.push(Arc::new(read::candidate(saved, &mut budget).map_err(BackupError::unusable(path))?));
    }
    Ok(Opened { header: contents.header, candidates })
}

impl Cluster {
    /// Plans a restore, has it confirmed with [`Observer::confirm_restore`], and creates the objects. It never
    /// overwrites one, so it can be run again.
    pub async fn restore(&self, request: &Restore, observer: &dyn Observer) -> Result<Report, Error> {
        let work = async {
            let run = Run::new(self, observer, request.timeout);
            let (path, key) = (request.backup.clone(), request.key.clone());
            let Opened { header, candidates } =
                run.read_files("the backup and its key", move || open(&path, &key))??;
            run.bounded(Box::pin(restore::run(&run, request, &header, &candidates))).await
        };
        self.operation("restore", work).await
    }
}
